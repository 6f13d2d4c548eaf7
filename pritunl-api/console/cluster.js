// Nodes, disks and the audit trail.

import { call, path } from "./api.js";
import { confirmChange, input } from "./dialogs.js";
import { badge, button, h, heading, table, time } from "./dom.js";
import { menu } from "./operations.js";

const TONES = { ready: "good", drained: "busy", lost: "bad" };

const change = (page, verb, subject, request, more) => button(verb, () => confirmChange(page, { title: `${verb} ${subject}`, verb, request, ...more }));
const room = ({ used, total }, unit) => [h("meter", { value: used, max: total }), ` ${used} of ${total}${unit}`];

/** `list` gives a page's rows and the cursor of the next. */
async function listing(page, title, headings, empty, list, interval) {
  const draw = async () => {
    const [rows, next] = await list();
    return h("section", { class: "card" }, table(headings, rows, empty), page.pager(next));
  };
  return [heading(title, []), await page.live(draw, interval)];
}

export function nodesPage(page) {
  const buttons = ({ name, state }) => {
    const act = (verb, method, action, more) => change(page, verb, name, () => [method, path`/v1/nodes/${name}` + action], more);
    return [state === "drained" ? act("Resume", "POST", "/resume") : act("Drain", "POST", "/drain"), act("Remove", "DELETE", "", { isDangerous: true })];
  };
  const row = (it) => [
    it.id,
    it.name,
    [badge(it.state, TONES[it.state]), it.leader && badge("leader")],
    it.zone,
    it.runtime,
    it.deployments,
    room(it.processors, ""),
    room(it.memory, " MiB"),
    page.canChange && menu(`Actions for ${it.name}`, buttons(it)),
  ];
  const headings = ["Node", "State", "Zone", "Runtime", "Deployments", "Processors promised", "Memory promised", ""];
  return listing(page, "Nodes", headings, "There are none.", async () => {
    const { nodes, next } = await call("GET", "/v1/nodes", { query: page.paging, signal: page.signal });
    return [nodes.map(row), next];
  }, 5000);
}

export function disksPage(page) {
  const buttons = (it) => {
    const route = page.api + path`/disks/${`${it.pod}:${it.name}`}`;
    const snapshot = { hasNoDryRun: true, fields: input("The snapshot's name", { name: "name", required: true }) };
    return [
      change(page, "Snapshot", it.name, ({ name }) => ["PUT", route + path`/snapshots/${name}`], snapshot),
      change(page, it.protected ? "Unprotect" : "Protect", it.name, () => ["PUT", `${route}/protection`, { body: { protected: !it.protected } }]),
      change(page, "Destroy", it.name, () => ["DELETE", route], { isDangerous: true }),
    ];
  };
  const row = (it) => [
    it.id,
    it.name,
    it.pod,
    `${it.size} GiB, ${it.form === "folder" ? "a plain folder" : it.filesystem}`,
    it.node ?? "never used",
    it.holder ?? "free",
    [it.protected && badge("protected"), it.encrypted && badge("encrypted"), !it.declared && badge("no longer declared"), it.destroying && badge("being destroyed", "busy")],
    page.canChange && menu(`Actions for ${it.name}`, buttons(it)),
  ];
  return listing(page, "Disks", ["Disk", "Pod", "Size", "Node", "Holder", "", ""], "There are none. A pod declares them in its resources.yaml.", async () => {
    const { disks, next } = await page.get("/disks", page.paging);
    return [disks.map(row), next];
  });
}

export function auditPage(page) {
  const result = ({ error, status }) => badge(error ?? status ?? "hung up", status && status < 400 ? "good" : "bad");
  const row = (it) => [it.time, time(it.time), it.caller, it.from ?? "socket", h("code", {}, `${it.method} ${it.path}`), result(it)];
  return listing(page, "Audit trail of this node", ["Time", "Caller", "From", "Request", "Result"], "Nothing has been asked of it yet.", async () => {
    const { entries, next } = await call("GET", "/v1/audit", { query: page.paging, signal: page.signal });
    return [entries.map(row), next];
  });
}
