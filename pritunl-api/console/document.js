// Markdown, and a unit's file with the result of each block.

import { call, path } from "./api.js";
import { badge, duration, h } from "./dom.js";
import { lastLines } from "./logs.js";
import { nameOf } from "./operations.js";

const TAGS = new Set("div p span a em strong del code pre blockquote ul ol li table thead tr th td br hr".split(" "));
const TONES = { succeeded: "good", failed: "bad", running: "busy" };
/** Each costs a request, and a unit may have a thousand. */
const MAX_OUTPUTS = 30;

export const parse = (text) => call("POST", "/v1/markdown", { body: { text } });

/** Headings start at level `top`, so that they stand below the page's own. */
export function markdown(node, top, onFence) {
  if (typeof node === "string") return node;
  const children = node.children.map((it) => markdown(it, top, onFence));
  const level = /^h([1-6])$/.exec(node.tag);
  if (level) return h(`h${Math.min(6, top + Number(level[1]) - 1)}`, {}, children);
  if (node.fence && onFence) return onFence(...node.fence, h("pre", { tabindex: 0 }, children));
  return h(TAGS.has(node.tag) ? node.tag : "span", node.href ? { href: node.href, rel: "noreferrer", target: "_blank" } : {}, children);
}

function figure(info, code, result, output) {
  const caption = result && [
    result.reason && h("span", { class: "reason" }, result.reason),
    result.milliseconds != null && h("span", {}, duration(result.milliseconds)),
    badge(result.state.replace("_", " "), TONES[result.state]),
  ];
  const printed = output && h("pre", { class: "output", "aria-label": "Its last output" }, output);
  return h("figure", { class: `block ${result?.state ?? ""}` }, h("figcaption", {}, h("code", {}, info), caption), code, printed);
}

/** Returns a function that draws a unit, as a deployment has run it if there is one. */
export function specDocument(page) {
  let known = {};
  const outputs = new Map();
  // Only a block that has run again, or is running, can have printed more.
  const outputOf = async (deployment, result) => {
    const key = `${deployment.id} ${result.source}`;
    const stamp = JSON.stringify(result);
    if (result.state === "running" || result.phase === "reload" || outputs.get(key)?.stamp !== stamp) {
      outputs.set(key, { stamp, text: await lastLines(page, deployment.id, result.source).catch(() => "") });
    }
    return [result.line, outputs.get(key).text];
  };
  return async (unit, deployment) => {
    const commit = (deployment ?? unit).commit;
    if (known.commit !== commit) {
      const { text } = await page.get(path`/units/${nameOf(unit)}/commits/${commit}`);
      known = { commit, text, tree: await parse(text) };
    }
    if (!known.text.includes("```")) return h("pre", { class: "card" }, known.text);
    const { blocks = [] } = deployment ? await page.get(path`/deployments/${deployment.id}/blocks`).catch(() => ({})) : {};
    const ran = blocks.filter((it) => it.state !== "not_run").sort((a, b) => (b.state === "failed") - (a.state === "failed"));
    const printed = new Map(await Promise.all(ran.slice(0, MAX_OUTPUTS).map((it) => outputOf(deployment, it))));
    const results = new Map(blocks.map((it) => [it.line, it]));
    const fence = (line, info, code) => figure(info, code, results.get(line), printed.get(line));
    return h("article", { class: "card prose" }, markdown(known.tree, 3, fence));
  };
}
