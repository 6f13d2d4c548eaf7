// One unit: its deployments or runs, and its document.

import { path } from "./api.js";
import { specDocument } from "./document.js";
import { badge, duration, h, heading, quiet, section, short, table, tabs, time } from "./dom.js";
import { editTab } from "./editor.js";
import { eventsTab, historyTab } from "./history.js";
import { deploymentButtons, menu, nameOf, unitButtons } from "./operations.js";
import { RUN_TONES, health, remarks } from "./pods.js";

export function standing({ state, status, outlook, built }) {
  if (state === "archived") return built ? badge("built", "good") : badge("archived");
  if (status !== "unknown") return badge(status, status === "healthy" ? "good" : "bad");
  return outlook === "pending" ? badge("changing", "busy") : badge("unknown");
}

export const marks = (it) => [it.primary && badge("primary"), it.by_hand && badge("by hand"), it.tags.map((tag) => badge(tag, "tag"))];

async function deployments(page, unit, onFirst) {
  const { deployments: all, next } = await page.get(path`/units/${nameOf(unit)}/deployments`, page.paging);
  onFirst(all.find((it) => it.state === "deployed"));
  const row = (it) => [
    it.id,
    h("a", { href: page.base + path`/deployments/${it.id}` }, it.name),
    standing(it),
    it.node,
    h("code", {}, it.private_ips.join(", ")),
    [short(it.commit), it.commit !== unit.commit && badge("behind", "busy")],
    [marks(it), it.detail],
    menu(`Actions for ${it.name}`, deploymentButtons(page, unit, it)),
  ];
  const headings = [unit.kind === "image" ? "Build" : "Deployment", "Health", "Node", "Address", "Commit", "", ""];
  return [table(headings, all.map(row), "There are none."), page.pager(next)];
}

async function runs(page, unit) {
  const row = (it) => [
    it.number,
    it.deployment ? h("a", { href: page.base + path`/deployments/${it.deployment}/logs` }, it.number) : it.number,
    badge(it.state.toLowerCase(), RUN_TONES[it.state]),
    time(it.created),
    it.completed && duration(new Date(it.completed) - new Date(it.created)),
    it.trigger ?? (it.occurrence ? "its schedule" : "a request"),
    [it.detail, it.output && h("details", {}, h("summary", {}, "Output"), h("pre", { class: "output" }, it.output))],
  ];
  const all = (await page.get(path`/units/${nameOf(unit)}/runs`)).runs.reverse();
  const kept = table(["Run", "Result", "Asked for", "Took", "For", ""], all.map(row), "It has not run yet.");
  return [unit.nextRun && quiet("The next is at ", time(unit.nextRun), "."), kept];
}

async function overview(page, fetchUnit) {
  let [unit, first] = [];
  const list = await page.live(async () => {
    unit = await fetchUnit();
    if (unit.kind === "inhibitor") return [];
    return h("section", { class: "card" }, await (unit.phase ? runs(page, unit) : deployments(page, unit, (it) => (first = it))));
  });
  const draw = specDocument(page);
  const paper = async () => section(first ? `As ${first.name} has run it` : "Document", await draw(unit, first));
  return [list, unit && (await page.live(paper, 2000))];
}

export async function unitPage(page, target, tab = "overview", ...rest) {
  const fetchUnit = () => page.get(path`/units/${target}`, { deployments: 0 });
  const unit = await fetchUnit();
  page.pod = unit.pod;
  const trail = [["Pods", page.base], [unit.pod, page.base + path`/pods/${unit.pod}`]];
  const top = page.live(async () => {
    const now = await fetchUnit();
    return [heading([now.name, health(now)], trail, unitButtons(page, now)), remarks(now).map((it) => h("p", { class: "remark" }, it))];
  });
  const parts = new Map([
    ["edit", () => editTab(page, unit)],
    ["history", () => historyTab(page, unit, ...rest)],
    ["events", () => eventsTab(page, target)],
  ]);
  const names = [["overview", "Overview"], page.canChange && ["edit", "Edit"], ["history", "History"], ["events", "Events"]];
  const body = parts.get(tab)?.() ?? overview(page, fetchUnit);
  return Promise.all([top, tabs(page.base + path`/units/${target}`, tab, names), body]);
}
