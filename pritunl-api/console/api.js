// The public API, which is all that the console talks to.

import { pause } from "./dom.js";

// Unlike a cookie, this is not sent to a guest's port on the same host.
const KEY = "pods-session";

export const session = {
  get: () => localStorage.getItem(KEY),
  set: (secret) => localStorage.setItem(KEY, secret),
  clear: () => localStorage.removeItem(KEY),
};

/** Escapes each value as one segment of a path. */
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

function address(route, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return given.length ? `${route}?${new URLSearchParams(given)}` : route;
}

async function send(method, route, { query, body, revision, signal } = {}) {
  const headers = {};
  if (session.get()) headers.Authorization = `Bearer ${session.get()}`;
  if (body !== undefined) headers["Content-Type"] = "application/json";
  if (revision != null) headers["If-Match"] = `"${revision}"`;
  const reply = await fetch(address(route, query), { method, headers, signal, body: JSON.stringify(body) });
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({ message: reply.statusText }));
  if (reply.status === 401 && route !== "/v1/session" && session.get()) {
    session.clear();
    dispatchEvent(new Event("logout"));
  }
  throw Object.assign(new Error(problem.message), problem);
}

export async function call(method, route, options) {
  const reply = await send(method, route, options);
  return reply.status === 200 ? reply.json() : null;
}

/** The lines of a reply, some at a time. */
export async function* lines(route, options) {
  const reader = (await send("GET", route, options)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const all = (rest + part.value).split("\n");
    rest = all.pop();
    yield all;
  }
}

export function socket(route, query) {
  const url = location.origin.replace(/^http/, "ws") + address(route, query);
  return { url, protocols: ["pods", `bearer.${session.get()}`] };
}

/** Runs `follow` again whenever it ends, while the tab is seen: a browser has few connections to share. */
export async function keepFollowing(signal, follow, onBreak) {
  while (!signal.aborted) {
    const hidden = new AbortController();
    const changed = new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));
    if (document.hidden) {
      await changed;
      continue;
    }
    changed.then(() => hidden.abort());
    const either = AbortSignal.any([signal, hidden.signal]);
    const error = await follow(either).catch((it) => it);
    if (!either.aborted) onBreak(error);
    await pause(2000, either);
  }
}
