// The catalogue of templates, their forms, and what an appliance tells its user.

import { call, path } from "./api.js";
import { confirmChange, input, plan, refusal, whenIdle } from "./dialogs.js";
import { markdown, parse } from "./document.js";
import { badge, button, facts, fill, h, heading, notify, quiet, trouble } from "./dom.js";

const TONES = { READY: "good", ERROR: "bad" };

const prose = async (text) => text && h("div", { class: "prose" }, markdown(await parse(text), 5));
const spelt = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export async function cataloguePage(page) {
  const card = async (it) =>
    h(
      "section",
      { class: "card", "data-key": it.name },
      h("h2", {}, it.logo?.startsWith("data:image/") && h("img", { src: it.logo, alt: "", height: 32 }), it.label),
      await prose(it.description),
      h("p", {}, Object.keys(it.pods).map((pod) => h("a", { class: "badge", href: page.base + path`/pods/${pod}` }, pod))),
      page.canChange && h("a", { class: "button primary", href: page.base + path`/appliances/${it.name}` }, "Deploy"),
    );
  const draw = async () => {
    const { templates, next } = await page.get("/templates", page.paging);
    const none = templates.length === 0 && quiet("There are no templates. Register one with ", h("code", {}, "pods template add SOURCE"), ".");
    return [none, h("div", { class: "cards" }, await Promise.all(templates.map(card))), page.pager(next)];
  };
  return [heading("Appliances", []), await page.live(draw)];
}

function control(field, value, isUpdate) {
  const { name, min, max } = field;
  const common = { name, id: `field-${name}`, "aria-describedby": `problem-${name}`, disabled: isUpdate && field.immutable };
  const required = field.required && !(isUpdate && field.secret);
  if (field.input === "boolean") return h("input", { ...common, type: "checkbox", checked: value === true });
  if (field.input === "choice") {
    const texts = new Set([...(value == null ? [""] : []), ...field.choices.map(spelt), ...(value == null ? [] : [spelt(value)])]);
    return h("select", { ...common, required }, [...texts].map((it) => h("option", { value: it, selected: value != null && it === spelt(value) }, it)));
  }
  const shown = { ...common, required, value: value == null ? null : spelt(value) };
  if (field.input === "integer" || field.input === "number") {
    return h("input", { ...shown, type: "number", min, max, step: field.input === "number" ? "any" : 1 });
  }
  const placeholder = isUpdate && field.secret ? "unchanged" : field.input === "list" ? '["a", "b"]' : field.hint;
  return h("input", { ...shown, type: field.secret ? "password" : "text", placeholder, autocomplete: field.secret ? "new-password" : "off" });
}

async function question(field, present) {
  const element = control(field, present ? present[field.name] : field.default, Boolean(present));
  const again = field.confirm && h("input", { type: element.type, "aria-label": `${field.label}, again`, placeholder: "Again", autocomplete: "new-password" });
  const problem = h("small", { class: "trouble", id: `problem-${field.name}` });
  const label = h("label", { for: element.id }, (field.input === "boolean" && field.hint) || field.label, field.immutable && badge("cannot change"));
  const read = () => {
    if (again) again.setCustomValidity(again.value === element.value ? "" : "The two differ.");
    if (field.input === "boolean") return [[field.name, element.checked]];
    // An empty secret keeps its value, and anything else that is empty goes back to its default.
    return element.value === "" && (field.secret || !present) ? [] : [[field.name, element.value || null]];
  };
  const complain = (text) => {
    problem.textContent = text ? `It ${text}.` : "";
    element.ariaInvalid = `${Boolean(text)}`;
  };
  return { name: field.name, read, complain, element: h("div", { class: "field" }, label, await prose(field.description), element, again, problem) };
}

export async function appliancePage(page, template) {
  const pod = page.query.get("pod");
  const [form, summary, own] = await Promise.all([
    page.get(path`/templates/${template}`, { pod }),
    pod && page.get(path`/pods/${pod}/outputs`),
    pod && page.get(path`/pods/${pod}`),
  ]);
  const questions = await Promise.all(form.fields.map((it) => question(it, summary?.parameters)));
  const [name, key] = [
    input("Name", { required: true, value: pod ?? template, disabled: Boolean(pod), pattern: "[A-Za-z0-9_.\\-]+" }),
    input("A public SSH key that may log in", { required: form.requires_ssh_key && !pod, placeholder: pod ? "unchanged" : "ssh-ed25519 AAAA…" }),
  ];
  const value = (label) => label.querySelector("input").value.trim();
  const steps = h("div", { "aria-live": "polite" });
  const send = (query) => {
    const settings = { parameters: Object.fromEntries(questions.flatMap((it) => it.read())), keep: true, ssh_key: value(key) || null };
    return call("PUT", page.api + path`/pods/${value(name)}/appliance`, { body: { template, settings }, query, revision: own?.revision ?? 0 });
  };
  const show = (outcome, error) => {
    const problems = new Map(Object.entries(error?.parameters ?? {}));
    questions.forEach((it) => it.complain(problems.get(it.name)));
    fill(steps, outcome ? plan(outcome) : refusal(error));
  };
  const rehearse = whenIdle(() => send({ dry_run: true }), show);
  const onsubmit = (event) => {
    event.preventDefault();
    const done = () => {
      notify(`${value(name)} is on its way.`);
      location.hash = page.base + path`/pods/${value(name)}`;
    };
    send().then(done, (error) => show(null, error));
  };
  const oninput = () => {
    questions.forEach((it) => it.read());
    rehearse();
  };
  rehearse(0);
  const fields = h("div", { class: "card" }, await prose(form.description), name, questions.map((it) => it.element), key);
  const aside = h("aside", { class: "card" }, h("h2", {}, "Plan"), steps, h("button", { class: "primary" }, pod ? "Update" : "Deploy"));
  return [heading(form.label, [["Appliances", `${page.base}/appliances`]]), h("form", { class: "editor", onsubmit, oninput }, fields, aside)];
}

export function applianceButtons(page, pod) {
  const request = () => ["POST", page.api + path`/pods/${pod.name}/patch`, { body: {}, revision: pod.revision }];
  return [
    h("a", { class: "button", href: page.base + path`/appliances/${pod.template}?pod=${pod.name}` }, "Parameters"),
    button("Patch", () => confirmChange(page, { title: `Patch ${pod.name}`, verb: "Patch", request })),
  ];
}

export async function usage(page, pod) {
  const it = await page.get(path`/pods/${pod}/outputs`);
  const service = ({ label, url }) => (url ? h("a", { class: "button", href: url, rel: "noreferrer", target: "_blank" }, label) : badge(`${label}: no address yet`));
  const outputs = Object.entries(it.outputs).map(([name, value]) => [name, h("code", {}, spelt(value))]);
  return h(
    "section",
    { class: "card usage" },
    h("div", { class: "actions bar" }, badge(it.status.toLowerCase(), TONES[it.status] ?? "busy"), it.services.map(service)),
    it.error_message && trouble(it.error_message),
    await prose(it.usage),
    outputs.length > 0 && h("details", {}, h("summary", {}, "Outputs, which may be secret"), facts(outputs)),
  );
}
