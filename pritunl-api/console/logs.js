// What a deployment has printed.

import { keepFollowing, lines, path } from "./api.js";
import { fill, h, pause, trouble } from "./dom.js";

const MAX_LINES = 1000;
const MAX_LENGTH = 4000;
const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "medium" });

const plain = (text) => text.slice(0, MAX_LENGTH).replace(/\x1b\[[0-?]*[ -/]*[@-~]|[\0-\x08\x0b-\x1f\x7f]/g, "");
const read = (page, id, query, signal) => lines(page.api + path`/deployments/${id}/logs`, { query, signal });

export async function lastLines(page, id, source) {
  const all = await Array.fromAsync(read(page, id, { source, tail: 12 }, page.signal));
  return all.flat().map((it) => plain(JSON.parse(it).text)).join("\n");
}

export function logsTab(page, deployment) {
  const view = h("div", { class: "output log", role: "log", "aria-live": "off", tabindex: 0, "aria-label": "Logs" });
  const problem = h("div");
  const row = ({ time, source, text }) => h("div", {}, h("span", {}, `${CLOCK.format(new Date(time))} ${source} `), plain(text));
  let stop = new AbortController();
  const start = (source) => {
    stop.abort();
    stop = new AbortController();
    const follow = async (signal) => {
      fill(view);
      for await (const batch of read(page, deployment.id, { follow: true, tail: MAX_LINES, source: source || null }, signal)) {
        const wasAtEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 40;
        fill(problem);
        view.append(...batch.slice(-MAX_LINES).map((it) => row(JSON.parse(it))));
        [...view.children].slice(0, -MAX_LINES).forEach((it) => it.remove());
        if (wasAtEnd) view.scrollTop = view.scrollHeight;
        // A flood leaves the browser time for the rest of the page.
        await pause(50, signal);
      }
    };
    keepFollowing(AbortSignal.any([page.signal, stop.signal]), follow, (error) => fill(problem, trouble(error?.message ?? "The logs have ended.")));
  };
  start();
  const filter = h("input", { type: "search", placeholder: "such as reload:30", onchange: (event) => start(event.target.value.trim()) });
  return [h("label", { class: "inline" }, "Only this block, service or input", filter), problem, view];
}
