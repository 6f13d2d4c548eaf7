// All pods, and one pod.

import { path } from "./api.js";
import { applianceButtons, usage } from "./appliances.js";
import { confirmChange } from "./dialogs.js";
import { badge, button, h, heading, quiet, section, short, table, time } from "./dom.js";
import { graph } from "./graph.js";
import { nameOf } from "./operations.js";

export const RUN_TONES = { Succeeded: "good", Failed: "bad", Running: "busy", Pending: "busy" };

export function health(unit) {
  if (unit.phase === "Rejected") return badge("rejected", "bad");
  if (unit.kind === "inhibitor") return badge("accepted");
  if (unit.phase) return badge(unit.lastState === "Unknown" ? "no run yet" : unit.lastState.toLowerCase(), RUN_TONES[unit.lastState]);
  const { total, healthy, unhealthy, archived } = unit.tally;
  const live = total - archived;
  if (unit.kind === "image") return unhealthy ? badge("failed", "bad") : live ? badge("building", "busy") : badge(`${archived} built`);
  const wanted = Math.max(live, unit.count);
  const tone = unhealthy ? "bad" : healthy < wanted ? "busy" : wanted ? "good" : "";
  return [badge(`${healthy} of ${wanted} healthy`, tone), archived > 0 && badge(`${archived} archived`)];
}

export function remarks({ rollout, waiting, notes, failureReasons = [], inhibitedBy }) {
  const rolling = rollout && rollout.state !== "done" && `rollout ${rollout.state}${rollout.failure ? `: ${rollout.failure}` : ""}`;
  const all = [rolling, waiting && `waiting: ${waiting}`, inhibitedBy && `held back by ${inhibitedBy}`];
  return [...all, ...notes, ...failureReasons].filter(Boolean);
}

function unitTable(page, units) {
  const row = (it) => [
    it.id,
    h("a", { href: page.base + path`/units/${nameOf(it)}` }, it.name),
    it.kind,
    health(it),
    short(it.commit),
    [remarks(it).join("; "), it.nextRun && ["next at ", time(it.nextRun)]],
  ];
  return table(["Unit", "Kind", "Health", "Commit", ""], units.map(row), "It has no units.");
}

const newUnit = (page, pod) =>
  page.canChange && h("a", { class: "button primary", href: `${page.base}/new${pod ? path`/${pod}` : ""}` }, pod ? "New unit" : "New pod");

export async function podsPage(page) {
  const draw = async () => {
    const { units, next } = await page.get("/units", page.paging);
    const card = ([pod, own]) =>
      h("section", { class: "card pod", "data-key": pod }, h("h2", {}, h("a", { href: page.base + path`/pods/${pod}` }, pod)), unitTable(page, own));
    const empty = units.length === 0 && quiet("There are no pods. Write one here, deploy an appliance, or run ", h("code", {}, "pods apply PATH"), ".");
    return [empty, [...Map.groupBy(units, (it) => it.pod)].map(card), page.pager(next)];
  };
  return [heading("Pods", [], newUnit(page)), await page.live(draw)];
}

export function podPage(page, name) {
  page.pod = name;
  const remove = (pod) => () =>
    confirmChange(page, {
      title: `Delete ${name}`,
      verb: "Delete",
      isDangerous: true,
      request: () => ["DELETE", page.api + path`/pods/${name}`, { revision: pod.revision }],
      onDone: () => (location.hash = page.base),
    });
  return page.live(async () => {
    const [pod, { units, next }, picture] = await Promise.all([
      page.get(path`/pods/${name}`),
      page.get("/units", { pod: name, ...page.paging }),
      page.get(path`/pods/${name}/graph`),
    ]);
    const actions = page.canChange && [pod.template ? applianceButtons(page, pod) : newUnit(page, name), button("Delete", remove(pod))];
    return [
      heading([name, pod.deleting && badge("being deleted", "busy")], [["Pods", page.base]], actions),
      pod.template && page.canChange && (await usage(page, name)),
      h("section", { class: "card" }, unitTable(page, units), page.pager(next)),
      section("Who refers to and may reach whom", graph(page, picture, units)),
    ];
  });
}
