// Trades a link's code, or a token, for a session.

import { call, session } from "./api.js";
import { fill, h, heading, trouble } from "./dom.js";

export async function logIn(proof) {
  session.set((await call("POST", "/v1/session", { body: proof })).session);
}

export function loginPage(refusal, onDone) {
  const token = h("input", { type: "password", name: "token", required: true, autocomplete: "off", autofocus: true });
  const problem = h("div", {}, refusal && trouble(refusal));
  const onsubmit = (event) => {
    event.preventDefault();
    logIn({ token: token.value.trim() }).then(onDone, (error) => fill(problem, trouble(error.message)));
  };
  return h(
    "form",
    { class: "card login", onsubmit },
    heading("Log in", []),
    h("p", {}, "Run ", h("code", {}, "pods console"), " for a link, or paste a token from ", h("code", {}, "pods token create"), "."),
    h("label", {}, "Token", token),
    problem,
    h("button", { class: "primary" }, "Log in"),
  );
}
