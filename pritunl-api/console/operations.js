// The buttons that act on a unit or on one of its deployments.

import { path } from "./api.js";
import { confirmChange, input, select } from "./dialogs.js";
import { button, h } from "./dom.js";

export const nameOf = (unit) => `${unit.pod}:${unit.name}`;

const words = (text) => text.split(/[\s,]+/).filter(Boolean);
const number = (label, name, value, min) => input(label, { type: "number", name, value, min, required: true });
const tags = (value) => input("Tags, with spaces between them", { name: "tags", value });

async function commitField(page, unit, chosen) {
  const { commits } = await page.get(path`/units/${nameOf(unit)}/commits`);
  const option = (it) => [`${it.index}`, `${it.index}: ${it.id.slice(0, 8)}, ${new Date(it.created).toLocaleString()}`];
  return select("Commit", "commit", commits.reverse().map(option), chosen);
}

/** A deployment is named by its id, as its number moves when an older one goes. */
function actor(page, unit, deployment) {
  const target = deployment ? `${nameOf(unit)}/${deployment.id}` : nameOf(unit);
  return (verb, action, { method = "POST", fields = () => [], body = () => undefined, revision, ...rest } = {}) => {
    const request = (values) => [method, page.api + path`/units/${target}/${action}`, { body: body(values), revision }];
    const title = `${verb} ${(deployment ?? unit).name}`;
    return button(verb, async () => confirmChange(page, { title, verb, fields: await fields(), request, ...rest }));
  };
}

/** Those that take a commit, with this one chosen. */
export function commitButtons(page, unit, chosen) {
  if (!page.canChange) return [];
  const act = actor(page, unit);
  const commit = () => commitField(page, unit, chosen);
  if (unit.kind === "image") {
    return [act("Build", "build", { fields: async () => [await commit(), tags("")], body: (it) => ({ ...it, tags: words(it.tags) }) })];
  }
  const strategies = [["", "In place, unless a change needs more"], ["in_place", "In place"], ["replace", "Replace each deployment"]];
  return unit.kind !== "instance" ? [] : [
    act("Roll out", "rollout", {
      fields: async () => [await commit(), select("Strategy", "strategy", strategies), number("Deployments at a time", "batch", 1, 1)],
      body: (it) => ({ commit: it.commit, strategy: it.strategy || null, batch: Number(it.batch) }),
    }),
    act("Migrate", "migrate", { fields: commit, body: (it) => it }),
    act("Deploy", "deploy", {
      fields: async () => [await commit(), number("How many, beyond its count", "count", 1, 1)],
      body: (it) => ({ ...it, count: Number(it.count) }),
    }),
  ];
}

export function unitButtons(page, unit) {
  if (!page.canChange) return [];
  const act = actor(page, unit);
  const isInstance = unit.kind === "instance";
  return [
    unit.kind === "job" && act("Run", "run"),
    isInstance &&
      act("Scale", "count", {
        method: "PUT",
        revision: unit.pod_revision,
        fields: () => number("Count", "count", unit.count, 0),
        body: (it) => ({ count: Number(it.count) }),
      }),
    commitButtons(page, unit),
    isInstance && act("Roll back", "rollback", { body: () => ({}) }),
    isInstance && act("Reboot", "reboot"),
  ];
}

export function deploymentButtons(page, unit, deployment, onDestroyed) {
  if (!page.canChange || unit.phase) return [];
  const act = actor(page, unit, deployment);
  const isInstance = unit.kind === "instance";
  const whileUp = () => [
    deployment.status === "unhealthy" && act("Retry", "retry"),
    act("Reboot", "reboot"),
    isInstance && act("Migrate", "migrate", { fields: () => commitField(page, unit), body: (it) => it }),
    isInstance && !deployment.primary && act("Make primary", "primary"),
    isInstance && act("Archive", "archive"),
  ];
  return [
    deployment.state === "archived" ? isInstance && act("Restore", "restore") : whileUp(),
    act("Tag", "tags", {
      method: "PUT",
      revision: unit.pod_revision,
      fields: () => tags(deployment.tags.join(" ")),
      body: (it) => ({ tags: words(it.tags) }),
    }),
    act("Destroy", "destroy", { isDangerous: true, onDone: onDestroyed }),
  ];
}

/** Buttons that show on request. */
export function menu(label, buttons) {
  const all = buttons.flat(Infinity).filter(Boolean);
  const close = (event) => {
    const details = event.currentTarget.closest("details");
    details.open = false;
    details.firstChild.focus();
  };
  const onkeydown = (event) => event.key === "Escape" && close(event);
  const summary = h("summary", { "aria-label": label }, "Actions");
  return all.length > 0 && h("details", { class: "menu", name: "menu", onkeydown: (it) => void onkeydown(it) }, summary, h("div", { onclick: close }, all));
}
