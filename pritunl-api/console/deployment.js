// One deployment.

import { call, path } from "./api.js";
import { charts } from "./charts.js";
import { specDocument } from "./document.js";
import { button, facts, h, heading, notify, section, short, tabs, time } from "./dom.js";
import { eventsTab } from "./history.js";
import { logsTab } from "./logs.js";
import { deploymentButtons, nameOf } from "./operations.js";
import { screenTab } from "./screen.js";
import { terminalTab } from "./terminal.js";
import { marks, standing } from "./unit.js";

function details(it) {
  const addresses = [it.private_ips, it.private_ips6, it.public_ips, it.public_ips6, it.cloud_ips].flat();
  return facts([
    ["Node", `${it.node} (${it.runtime})`],
    ["Addresses", addresses.map((address) => h("div", {}, h("code", {}, address)))],
    ["Node ports", it.node_ports.map((port) => `${port.external_port}/${port.protocol} to ${port.internal_port}`).join(", ")],
    ["Disks", it.disks.join(", ")],
    ["Commit", short(it.commit)],
    ["Image", it.image_digest && short(it.image_digest.replace("sha256:", ""))],
    ["Created", time(it.created)],
    ["The next boot brings", it.awaiting_reboot.join(", ")],
  ]);
}

async function runTests(page, id) {
  const { blocks } = await call("POST", page.api + path`/deployments/${id}/test`);
  const failed = blocks.filter((it) => it.state !== "succeeded").length;
  notify(blocks.length ? `Tests: ${blocks.length - failed} passed, ${failed} failed` : "It has no test blocks.");
  page.refresh();
}

export async function deploymentPage(page, id, tab = "overview") {
  const fetchOwn = () => page.get(path`/deployments/${id}`);
  let deployment = await fetchOwn();
  const fetchUnit = () => page.get(path`/units/${deployment.unit}`, { deployments: 0 });
  const unit = await fetchUnit();
  page.pod = unit.pod;
  const above = page.base + path`/units/${nameOf(unit)}`;
  const trail = [["Pods", page.base], [unit.pod, page.base + path`/pods/${unit.pod}`], [unit.name, above]];
  const top = page.live(async () => {
    const [own, now] = await Promise.all([fetchOwn(), fetchUnit()]);
    deployment = own;
    const canTest = page.canChange && unit.kind === "instance" && own.state === "deployed";
    const test = canTest && button("Test", () => runTests(page, id).catch((error) => notify(error.message)));
    return [
      heading([own.name, standing(own), marks(own)], trail, test, deploymentButtons(page, now, own, () => (location.hash = above))),
      own.detail && h("p", { class: "remark" }, own.detail),
      tab === "overview" && details(own),
    ];
  });
  const draw = specDocument(page);
  const overview = () => Promise.all([charts(page, deployment), page.live(async () => section("Document", await draw(unit, deployment)), 2000)]);
  const parts = new Map([
    ["logs", () => logsTab(page, deployment)],
    ["terminal", () => terminalTab(page, deployment)],
    ["screen", () => screenTab(page, deployment)],
    ["events", () => eventsTab(page, `${nameOf(unit)}/${id}`)],
  ]);
  const names = [
    ["overview", "Overview"],
    ["logs", "Logs"],
    page.canChange && ["terminal", "Terminal"],
    page.canChange && deployment.screen && ["screen", "Screen"],
    ["events", "Events"],
  ];
  return Promise.all([top, tabs(page.base + path`/deployments/${id}`, tab, names), (parts.get(tab) ?? overview)()]);
}
