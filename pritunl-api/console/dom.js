// Builds and updates the page. A string only ever becomes a text node.

const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit", "onkeydown"];

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

const nodes = (children) => children.flat(Infinity).filter((it) => it === 0 || it);

export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const fill = (element, ...children) => element.replaceChildren(...nodes(children));

/** Like `fill`, but what is the same stays, with its focus, selection and scrolling. */
export function update(element, ...children) {
  patchChildren(element, h("div", {}, children));
}

function patchChildren(old, wanted) {
  const children = [...wanted.childNodes];
  const keyOf = (node) => node.dataset?.key;
  const keys = new Set(children.map(keyOf));
  // Rows come and go around those that stay, as one that was moved would lose its focus.
  for (const present of [...old.children]) if (keyOf(present) !== undefined && !keys.has(keyOf(present))) present.remove();
  children.forEach((child, index) => {
    const present = old.childNodes[index];
    if (!present) old.append(child);
    else if (keyOf(present) !== keyOf(child)) present.before(child);
    else if (present.nodeName !== child.nodeName) present.replaceWith(child);
    else if (child.nodeType !== Node.TEXT_NODE) patch(present, child);
    else if (present.data !== child.data) present.data = child.data;
  });
  while (old.childNodes.length > children.length) old.lastChild.remove();
}

function patch(old, wanted) {
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    // Whether a disclosure is open is the user's choice.
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = wanted[name];
  patchChildren(old, wanted);
}

export const button = (text, onclick, kind) => h("button", { type: "button", class: kind, "data-key": text, onclick }, text);
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);
export const quiet = (...children) => h("p", { class: "quiet" }, children);
export const trouble = (text) => h("p", { class: "trouble", role: "alert" }, text);
export const short = (id) => h("code", { title: id }, id.slice(0, 8));
export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const section = (title, ...children) => h("section", {}, h("h2", {}, title), children);

export function heading(title, trail, ...actions) {
  document.title = `${[title].flat()[0]} · Pods`;
  const crumbs = trail.map(([text, href]) => h("a", { href }, text));
  return h(
    "div",
    { class: "heading" },
    h("div", {}, crumbs.length > 0 && h("nav", { class: "trail", "aria-label": "Above this page" }, crumbs), h("h1", {}, title)),
    h("div", { class: "actions" }, actions),
  );
}

export function tabs(base, current, all) {
  const link = ([name, text]) => h("a", { href: `${base}/${name}`, "aria-current": name === current && "page" }, text);
  return h("nav", { class: "tabs", "aria-label": "Parts of this page" }, all.filter(Boolean).map(link));
}

/** A row is its key and then its cells. */
export function table(headings, rows, empty) {
  if (rows.length === 0) return quiet(empty);
  const row = ([key, ...cells]) =>
    h("tr", { "data-key": key }, cells.map((cell, index) => h("td", { "data-label": headings[index] || null }, cell)));
  const head = h("thead", {}, h("tr", {}, headings.map((it) => h("th", { scope: "col" }, it))));
  return h("table", { class: "list" }, head, h("tbody", {}, rows.map(row)));
}

export function facts(pairs) {
  const fact = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", { class: "facts" }, pairs.filter((it) => it[1]).map(fact));
}

const TIME = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" });

export const time = (text) => text && h("time", { datetime: text }, TIME.format(new Date(text)));

export function duration(milliseconds) {
  if (milliseconds < 1000) return `${milliseconds} ms`;
  return milliseconds < 120_000 ? `${(milliseconds / 1000).toFixed(1)} s` : `${Math.round(milliseconds / 60_000)} min`;
}

export function notify(text) {
  const notice = h("p", {}, text);
  document.querySelector("#notices").append(notice);
  setTimeout(() => notice.remove(), 6000);
}

/** Resolves after a time, or at once when the signal ends. */
export function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    const done = () => {
      signal?.removeEventListener("abort", done);
      resolve();
    };
    setTimeout(done, milliseconds);
    signal?.addEventListener("abort", done);
  });
}
