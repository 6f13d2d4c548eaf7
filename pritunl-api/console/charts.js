// A deployment's processor and memory use. The daemon keeps no history, so it begins when the page opens.

import { path } from "./api.js";
import { h, quiet, svg } from "./dom.js";

const [WIDTH, HEIGHT, SPAN] = [300, 80, 120_000];
const histories = new Map();

function chart(title, points, least, words) {
  const top = Math.max(least, ...points.map((it) => it[1])) * 1.15;
  const end = points.at(-1)?.[0];
  const line = points.map(([at, value]) => [WIDTH * (1 - (end - at) / SPAN), HEIGHT * (1 - value / top)]);
  const area = line.length > 0 && svg("polygon", { points: [[line[0][0], HEIGHT], ...line, [WIDTH, HEIGHT]].join(" ") });
  return h(
    "figure",
    { class: "card chart" },
    h("figcaption", {}, title, h("b", {}, line.length ? words(points.at(-1)[1]) : "measuring")),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" }, area, svg("polyline", { points: line.join(" ") })),
    h("small", {}, `The last 2 minutes, up to ${words(top)}`),
  );
}

export function charts(page, { id, memory }) {
  if (!histories.has(id)) histories.set(id, []);
  const samples = histories.get(id);
  const draw = async () => {
    const used = await page.get(path`/deployments/${id}/consumption`).catch(() => null);
    if (!used) return quiet("It is not running, so there is nothing to measure.");
    const at = performance.now();
    if (!(at - samples.at(-1)?.at < 500)) samples.push({ at, ...used });
    while (at - samples[0].at > SPAN) samples.shift();
    const share = (it, index) => [it.at, Math.max(0, (100 * (it.cpu_milliseconds - samples[index].cpu_milliseconds)) / (it.at - samples[index].at))];
    return h(
      "div",
      { class: "charts" },
      chart("CPU", samples.slice(1).map(share), 10, (it) => `${it.toFixed(0)}% of a core`),
      chart(`Memory, of ${memory} MiB`, samples.map((it) => [it.at, it.memory_bytes / 2 ** 20]), 8, (it) => `${it.toFixed(0)} MiB`),
    );
  };
  return page.live(draw, 1000);
}
