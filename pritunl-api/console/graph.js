// A pod's units in columns, with arrows between them.

import { path } from "./api.js";
import { h, quiet, svg } from "./dom.js";
import { nameOf } from "./operations.js";

const OUTSIDE = "outside";
const [WIDTH, HEIGHT, COLUMN, ROW, MARGIN] = [140, 44, 290, 96, 52];

/** Each unit stands to the right of those that lead to it, but for the links that close a circle. */
function layOut(names, links) {
  const [seen, order] = [new Set(), []];
  const targets = (name) => links.filter((it) => it.from === name).map((it) => it.to);
  const visit = (name) => {
    if (seen.has(name)) return;
    seen.add(name);
    targets(name).forEach(visit);
    order.unshift(name);
  };
  names.forEach(visit);
  const columns = new Map(names.map((it) => [it, 0]));
  order.forEach((name, index) => {
    for (const later of targets(name).filter((it) => order.indexOf(it) > index)) {
      columns.set(later, Math.max(columns.get(later), columns.get(name) + 1));
    }
  });
  const rows = [];
  const place = (name) => {
    const column = columns.get(name);
    rows[column] = (rows[column] ?? -1) + 1;
    return [name, { x: 2 + column * COLUMN, y: MARGIN + rows[column] * ROW }];
  };
  return new Map(names.map(place));
}

const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

function arrow(link, from, to) {
  const [isForward, isReach] = [to.x > from.x, link.kind === "reaches"];
  const lane = HEIGHT / 2 + (isReach ? -1 : 1) * (isForward ? 6 : 16);
  const [x1, x2] = isForward ? [from.x + WIDTH, to.x] : [from.x, to.x + WIDTH];
  const [y1, y2, middle] = [from.y + lane, to.y + lane, (x1 + x2) / 2];
  // One that passes a column goes round its boxes.
  const bow = Math.abs(to.x - from.x) > COLUMN || !isForward ? (isReach ? -1 : 1) * 48 : 0;
  const label = { x: middle, y: (y1 + y2) / 2 + bow * 0.75 + (isReach ? -6 : 15) };
  return svg(
    "g",
    { class: link.kind },
    svg("title", {}, link.details.join(", ")),
    svg("path", { d: `M${x1} ${y1}C${middle} ${y1 + bow} ${middle} ${y2 + bow} ${x2} ${y2}`, "marker-end": `url(#${link.kind})` }),
    svg("text", label, clipped(link.details.join(", "), 22)),
  );
}

export function graph(page, { units: names, links: given, truncated }, units) {
  const links = given.map((it) => ({ ...it, from: it.from ?? OUTSIDE }));
  const places = layOut(links.some((it) => it.from === OUTSIDE) ? [OUTSIDE, ...names] : names, links);
  const brief = (name) => (name.startsWith(`${page.pod}:`) ? name.slice(page.pod.length + 1) : name);
  const box = ([name, { x, y }]) => {
    const tally = units.find((it) => nameOf(it) === name)?.tally;
    const parts = [
      svg("rect", { x, y, width: WIDTH, height: HEIGHT, rx: name === OUTSIDE ? 22 : 8 }),
      svg("text", { x: x + WIDTH / 2, y: y + HEIGHT / 2 + 5 }, clipped(brief(name), 16)),
    ];
    const tone = tally?.unhealthy ? "bad" : tally?.healthy ? "good" : "";
    return name === OUTSIDE ? svg("g", { class: "box" }, parts) : svg("a", { class: `box ${tone}`, href: page.base + path`/units/${name}` }, parts);
  };
  const head = (id) =>
    svg("marker", { id, class: id, viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 7, markerHeight: 7, orient: "auto" }, svg("polygon", { points: "0,0 8,4 0,8" }));
  const extent = (axis) => Math.max(0, ...[...places.values()].map((it) => it[axis]));
  const size = { width: extent("x") + WIDTH + 4, height: extent("y") + HEIGHT + MARGIN };
  const sentence = (it) => h("li", {}, `${brief(it.from)} ${it.kind === "reaches" ? "may reach" : "refers to"} ${brief(it.to)}: ${it.details.join(", ")}`);
  const arrows = links.map((it) => arrow(it, places.get(it.from), places.get(it.to)));
  return h(
    "div",
    { class: "card" },
    h("div", { class: "scroll" }, svg("svg", { class: "graph", ...size }, svg("defs", {}, head("reaches"), head("refers")), arrows, [...places].map(box))),
    quiet("A solid arrow may open connections. A dashed one reads values, waits or selects.", truncated && " Only 40 units are drawn."),
    links.length > 0 && h("details", {}, h("summary", {}, "The same in words"), h("ul", {}, links.map(sentence))),
  );
}
