// A unit's commits, what differs between them, and its events.

import { path } from "./api.js";
import { badge, h, quiet, section, short, table, time } from "./dom.js";
import { commitButtons, menu, nameOf } from "./operations.js";

const SIGNS = { "+": "added", "-": "removed", "@": "hunk" };

export function historyTab(page, unit, to, from) {
  const route = path`/units/${nameOf(unit)}`;
  return page.live(async () => {
    const [{ commits }, { diff }] = await Promise.all([page.get(`${route}/commits`), page.get(`${route}/diff`, { from, to })]);
    const shown = to ?? `${commits.length}`;
    const link = (text, ...ends) => h("a", { href: `${page.base}${route}/history/${ends.map(encodeURIComponent).join("/")}` }, text);
    const row = (it) => [
      it.index,
      link(`Commit ${it.index}`, it.index),
      short(it.id),
      time(it.created),
      it.deployments,
      [it.default && badge("for new deployments", "good"), `${it.index}` !== shown && link(`Compare with ${shown}`, shown, it.index)],
      menu(`Actions for commit ${it.index}`, commitButtons(page, unit, `${it.index}`)),
    ];
    const lines = diff.split("\n").slice(0, -1).map((it) => h("span", { class: SIGNS[it[0]] }, `${it}\n`));
    return [
      h("section", { class: "card" }, table(["Commit", "Id", "Applied", "Deployments", "", ""], commits.reverse().map(row))),
      section(from ? `From commit ${from} to ${shown}` : `What commit ${shown} changed`, diff ? h("pre", { class: "diff card" }, lines) : quiet("Nothing differs.")),
    ];
  });
}

export function eventsTab(page, target) {
  return page.live(async () => {
    const { events } = await page.get(path`/units/${target}/events`);
    const rows = events.map((it, index) => [index, time(it.time), it.subject, it.text]).reverse();
    return h("section", { class: "card" }, table(["Time", "Of", "What happened"], rows, "Nothing has happened yet."));
  });
}
