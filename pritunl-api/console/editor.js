// Writes a unit. A dry run after each pause gives both its problems and its plan.

import { call, path } from "./api.js";
import { input, plan, whenIdle } from "./dialogs.js";
import { button, fill, h, heading, notify, plural, quiet, trouble } from "./dom.js";
import { nameOf } from "./operations.js";

const STARTER = `# Web

\`\`\`yaml
name: web
kind: instance
count: 1
zone: +/zone/local
shape: +/shape/small
vpc: +/vpc/vpc
subnet: +/subnet/primary
image: +/image/host
\`\`\`

\`\`\`shell
echo "Hello from $(pci get +/instance/self/private_ips)"
\`\`\`
`;

/** What has been typed and not applied. It may hold secrets, so it stays in memory. */
const drafts = new Map();
addEventListener("beforeunload", (event) => drafts.size > 0 && event.preventDefault());

/** A text field, over a copy of its text that has the line numbers and the marks. */
function codeField(file, onEdit) {
  const copy = h("pre", { "aria-hidden": "true" });
  const field = h("textarea", { "aria-label": file.path, wrap: "off", spellcheck: "false", autocapitalize: "off" }, file.text);
  const mark = (findings) => {
    const byLine = Map.groupBy(findings, (it) => it.line);
    const line = (text, index) => {
      const [found] = byLine.get(index + 1) ?? [];
      if (!found) return h("div", {}, text);
      const characters = [...text];
      const [start, end] = [found.column - 1, found.column - 1 + Math.max(1, found.length)];
      const [before, within, after] = [[0, start], [start, end], [end]].map((it) => characters.slice(...it).join(""));
      return h("div", { class: found.severity }, before, h("mark", {}, within), after, h("i", {}, found.message));
    };
    fill(copy, field.value.split("\n").map(line));
  };
  field.oninput = () => {
    file.text = field.value;
    mark([]);
    onEdit();
  };
  const jump = ({ line, column }) => {
    const lines = field.value.split("\n").slice(0, line);
    const at = [...lines.slice(0, -1), [...lines.at(-1)].slice(0, column - 1).join("")].join("\n").length;
    element.closest("details")?.setAttribute("open", "");
    field.focus();
    field.setSelectionRange(at, at);
  };
  const element = h("div", { class: "code" }, h("div", {}, copy, field));
  mark([]);
  return { element, mark, jump, path: file.path };
}

/** `source` is what the API gives for a unit. `refetch` gets that again, and `podField` names a new pod. */
function editor(page, key, source, { refetch, podField }) {
  const draft = drafts.get(key) ?? { source, files: [{ ...source.upload.files[0] }, { path: "resources.yaml", text: "" }] };
  const [problems, steps] = [h("div", { "aria-live": "polite" }), h("div")];
  const rollout = h("input", { type: "checkbox", name: "rollout", checked: Boolean(refetch), onchange: () => rehearse(0) });
  const apply = h("button", { class: "primary", disabled: true }, "Apply");
  const pod = () => podField?.querySelector("input").value.trim() ?? source.pod;

  const put = (query) => {
    const files = draft.files.filter((it, index) => index === 0 || it.text.trim());
    const body = { ...draft.source.upload, files, rollout: rollout.checked ? {} : null };
    return call("PUT", page.api + path`/pods/${pod()}`, { body, query, revision: draft.source.revision });
  };
  // The revision is the whole pod's, and a change to another unit is no conflict.
  const send = (query) =>
    put(query).catch(async (error) => {
      const newer = error.error === "revision_stale" && (await refetch?.());
      if (!newer || JSON.stringify(newer.upload) !== JSON.stringify(draft.source.upload)) throw Object.assign(error, { newer });
      draft.source = newer;
      return put(query);
    });

  const conflict = (newer) => [
    trouble("Someone else has changed this unit since you opened it."),
    h("details", {}, h("summary", {}, "Their text"), h("pre", {}, newer.upload.files[0].text)),
    h(
      "div",
      { class: "actions bar" },
      button("Take theirs", () => [drafts.delete(key), form.replaceWith(editor(page, key, newer, { refetch }))]),
      button("Keep mine", () => [(draft.source = newer), rehearse(0)]),
    ),
  ];
  const show = (outcome, error) => {
    const findings = outcome?.warnings ?? error.findings ?? [];
    fields.forEach((field) => field.mark(findings.filter((it) => it.path === field.path)));
    const item = (it) =>
      h("li", { class: it.severity }, button(`Line ${it.line}`, () => fields.find((field) => field.path === it.path)?.jump(it), "link"), ` ${it.message}`, h("small", {}, it.help));
    const listed = findings.length ? h("ul", { class: "problems" }, findings.map(item)) : error ? trouble(error.message) : quiet("None.");
    fill(problems, error?.newer ? conflict(error.newer) : listed);
    fill(steps, outcome ? plan(outcome) : quiet("There is none until the errors are mended."));
    apply.disabled = !outcome?.changes.length;
  };
  const rehearse = whenIdle(() => send({ dry_run: true }), show);
  const onEdit = () => {
    drafts.set(key, draft);
    apply.disabled = true;
    rehearse();
  };
  const fields = draft.files.map((it) => codeField(it, onEdit));
  const onsubmit = async (event) => {
    event.preventDefault();
    apply.disabled = true;
    try {
      notify(`Applied: ${plural((await send()).changes.length, "step")}`);
      drafts.delete(key);
      location.hash = refetch ? location.hash.replace(/\/edit$/, "") : page.base + path`/pods/${pod()}`;
    } catch (error) {
      show(null, error);
    }
  };
  const onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && apply.click());
  podField?.addEventListener("input", () => rehearse());
  rehearse(0);
  const resources = h("details", { open: Boolean(draft.files[1].text) }, h("summary", {}, "Add or change resources"), fields[1].element);
  const actions = h("div", { class: "actions bar" }, apply, h("label", { class: "inline" }, rollout, "Roll it out"));
  const form = h(
    "form",
    { class: "editor", onsubmit, onkeydown },
    h("div", {}, podField, fields[0].element, resources),
    h("aside", { class: "card" }, h("h2", {}, "Problems"), problems, h("h2", {}, "Plan"), steps, actions),
  );
  return form;
}

export async function editTab(page, unit) {
  const refetch = () => page.get(path`/units/${nameOf(unit)}/source`);
  const [source, { template }] = await Promise.all([refetch(), page.get(path`/pods/${unit.pod}`)]);
  if (!template) return editor(page, unit.id, source, { refetch });
  return quiet("It is part of an appliance, which changes by its ", h("a", { href: page.base + path`/appliances/${template}?pod=${unit.pod}` }, "parameters"), ".");
}

export function newUnitPage(page, pod) {
  const source = { pod, revision: pod ? null : 0, upload: { partial: true, files: [{ path: "unit.md", text: STARTER }] } };
  const podField = pod ? null : input("The pod's name", { name: "pod", value: "demo", required: true });
  const trail = [["Pods", page.base], ...(pod ? [[pod, page.base + path`/pods/${pod}`]] : [])];
  return [heading(pod ? "New unit" : "New pod", trail), editor(page, `${page.base} ${pod}`, source, { podField })];
}
