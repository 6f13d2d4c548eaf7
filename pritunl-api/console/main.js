// Turns the address into a page, and keeps that page current.

import { call, keepFollowing, lines, path, session } from "./api.js";
import { appliancePage, cataloguePage } from "./appliances.js";
import { auditPage, disksPage, nodesPage } from "./cluster.js";
import { deploymentPage } from "./deployment.js";
import { button, fill, h, heading, pause, trouble, update } from "./dom.js";
import { newUnitPage } from "./editor.js";
import { logIn, loginPage } from "./login.js";
import { podPage, podsPage } from "./pods.js";
import { unitPage } from "./unit.js";

const PAGE_SIZE = 50;
const PAGES = new Map([
  ["pods", (page, pod) => (pod ? podPage(page, pod) : podsPage(page))],
  ["units", unitPage],
  ["deployments", deploymentPage],
  ["new", newUnitPage],
  ["appliances", (page, name) => (name ? appliancePage(page, name) : cataloguePage(page))],
  ["nodes", nodesPage],
  ["disks", disksPage],
  ["audit", auditPage],
]);

const [header, main] = ["header", "main"].map((it) => document.querySelector(it));
let leave = new AbortController();
let identity;

/** What a page is given. All that it starts ends with `signal`. */
class Page {
  regions = [];

  constructor(organization, query, caller, signal) {
    Object.assign(this, { organization, query, caller, signal });
    this.api = path`/v1/organizations/${organization}`;
    this.base = path`#/${organization}`;
    this.canChange = !caller.read_only;
    this.paging = { limit: PAGE_SIZE, cursor: query.get("cursor") };
  }

  get(route, query) {
    return call("GET", this.api + route, { query, signal: this.signal });
  }

  /** An element that is drawn again when `this.pod`, or with none anything, changes; and at any interval. */
  async live(draw, interval) {
    const element = h("div", { class: "live" });
    let [isBusy, isStale] = [false, false];
    const redraw = async () => {
      isStale = true;
      if (isBusy) return;
      isBusy = true;
      while (isStale && !this.signal.aborted) {
        isStale = false;
        const content = await draw().catch((error) => (error instanceof TypeError && element.firstChild ? null : trouble(error.message)));
        if (content !== null && !this.signal.aborted) update(element, content);
        if (isStale) await pause(200);
      }
      isBusy = false;
    };
    await redraw();
    this.regions.push(redraw);
    if (interval) {
      const timer = setInterval(() => document.hidden || redraw(), interval);
      this.signal.addEventListener("abort", () => clearInterval(timer));
    }
    return element;
  }

  refresh() {
    this.regions.forEach((redraw) => redraw());
  }

  /** Links to the first page of a listing, and to the next. */
  pager(next) {
    const here = location.hash.split("?")[0];
    const links = [
      this.paging.cursor && h("a", { href: here }, "First page"),
      next && h("a", { href: `${here}?${new URLSearchParams({ cursor: next })}` }, "Next page"),
    ];
    return links.some(Boolean) && h("nav", { class: "pager", "aria-label": "Pages" }, links);
  }

  follow() {
    const hear = async (signal) => {
      for await (const batch of lines(`${this.api}/watch`, { signal })) {
        document.body.classList.remove("offline");
        const updates = batch.filter((it) => it.startsWith("data:")).map((it) => JSON.parse(it.slice(5)));
        if (updates.some(({ pods }) => !this.pod || pods.length === 0 || pods.includes(this.pod))) this.refresh();
      }
    };
    keepFollowing(this.signal, hear, () => document.body.classList.add("offline"));
  }
}

function setTheme(theme) {
  localStorage.setItem("pods-theme", theme);
  document.documentElement.dataset.theme = theme;
}

function choose(label, options, chosen, act) {
  const option = (it) => h("option", { selected: it === chosen }, it);
  return h("select", { "aria-label": label, onchange: (event) => act(event.target.value) }, options.map(option));
}

function drawHeader(page, current, organizations) {
  const parts = [["pods", "Pods"], ["appliances", "Appliances"], ["disks", "Disks"]];
  if (!page.caller.organization) parts.push(["nodes", "Nodes"], ["audit", "Audit"]);
  const link = ([name, text]) => h("a", { href: `${page.base}/${name}`, "aria-current": name === current && "page" }, text);
  const logOut = async () => {
    await call("DELETE", "/v1/session").catch(() => {});
    session.clear();
    show();
  };
  const all = [...new Set([...organizations, page.organization])];
  fill(
    header,
    button("Skip to the page", () => main.focus(), "skip"),
    h("img", { src: "/console/icon.svg", alt: "", width: 28, height: 28 }),
    h("nav", { "aria-label": "Main" }, parts.map(link)),
    h("span", { class: "badge bad lost" }, "The daemon does not answer"),
    h(
      "div",
      { class: "actions" },
      !page.canChange && h("span", { class: "badge" }, "read-only"),
      choose("Organisation", all, page.organization, (it) => (location.hash = path`#/${it}`)),
      choose("Theme", ["system", "light", "dark"], document.documentElement.dataset.theme, setTheme),
      button("Log out", logOut),
    ),
  );
}

async function content(signal) {
  const [route, search] = location.hash.slice(2).split("?");
  const query = new URLSearchParams(search);
  const [organization, name = "pods", ...rest] = route.split("/").map(decodeURIComponent);
  let refusal;
  if (query.has("login")) {
    history.replaceState(null, "", `#/${route}`);
    refusal = await logIn({ code: query.get("login") }).catch((error) => error.message);
  }
  if (!session.get()) {
    fill(header);
    return loginPage(refusal, show);
  }
  if (identity?.session !== session.get()) {
    const [caller, { organizations }] = await Promise.all(["/v1/caller", "/v1/organizations"].map((it) => call("GET", it)));
    identity = { session: session.get(), caller, organizations };
  }
  const { caller, organizations } = identity;
  const page = new Page(organization || caller.organization || "default", query, caller, signal);
  drawHeader(page, ["units", "deployments", "new"].includes(name) ? "pods" : name, organizations);
  if (!PAGES.has(name)) throw new Error("there is no such page");
  const drawn = await PAGES.get(name)(page, ...rest);
  page.follow();
  return drawn;
}

async function show() {
  leave.abort();
  leave = new AbortController();
  const { signal } = leave;
  document.querySelector("dialog")?.remove();
  main.setAttribute("aria-busy", "true");
  const drawn = await content(signal).catch((error) => [heading("Not available", []), trouble(error.message)]);
  if (signal.aborted) return;
  fill(main, drawn);
  main.removeAttribute("aria-busy");
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

document.documentElement.dataset.theme = localStorage.getItem("pods-theme") ?? "system";
addEventListener("hashchange", show);
addEventListener("logout", show);
show();
