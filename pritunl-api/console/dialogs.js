// Every change is shown as a dry run first, and made when that is confirmed.

import { call } from "./api.js";
import { button, fill, h, notify, plural, quiet, trouble } from "./dom.js";

const MAX_STEPS = 200;

export function plan({ changes, notes }) {
  const step = ({ action, kind, name, detail }) =>
    h("li", { class: action }, h("b", {}, action), ` ${kind} `, h("code", {}, name), detail && `: ${detail}`);
  return [
    changes.length ? h("ul", { class: "plan" }, changes.slice(0, MAX_STEPS).map(step)) : quiet("Nothing would change."),
    changes.length > MAX_STEPS && quiet(`And ${changes.length - MAX_STEPS} more.`),
    notes.map((it) => quiet(it)),
  ];
}

export const refusal = ({ message, findings = [] }) => [
  trouble(message),
  findings.map((it) => trouble(`${it.path}:${it.line}: ${it.message}`)),
];

/** Runs `work` a moment after the last call, and drops the result of any that has been overtaken. */
export function whenIdle(work, show) {
  let [timer, turn] = [0, 0];
  return (delay = 300) => {
    const own = ++turn;
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const result = await work().then((value) => [value], (error) => [null, error]);
      if (own === turn) show(...result);
    }, delay);
  };
}

/** `request` turns the values of `fields` into a method, a route and options. */
export function confirmChange(page, { title, verb, fields = [], request, isDangerous, hasNoDryRun, onDone }) {
  const preview = h("div", { "aria-live": "polite" });
  const submit = h("button", { class: isDangerous ? "danger" : "primary", disabled: !hasNoDryRun }, verb);
  const send = (query) => {
    const [method, route, options] = request(Object.fromEntries(new FormData(form)));
    return call(method, route, { ...options, query });
  };
  const show = (outcome, error) => {
    submit.disabled = Boolean(error);
    fill(preview, error ? refusal(error) : plan(outcome));
  };
  const rehearse = hasNoDryRun ? () => {} : whenIdle(() => send({ dry_run: true }), show);
  const onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      const outcome = await send();
      dialog.close();
      notify(`${title}: ${outcome ? plural(outcome.changes.length, "step") : "done"}`);
      if (onDone) onDone(outcome);
      else page.refresh();
    } catch (error) {
      submit.disabled = false;
      fill(preview, refusal(error));
    }
  };
  const actions = h("div", { class: "actions" }, button("Cancel", () => dialog.close()), submit);
  const oninput = () => {
    submit.disabled = !hasNoDryRun;
    rehearse();
  };
  const form = h("form", { onsubmit, oninput }, h("h2", { id: "question" }, title), fields, preview, actions);
  const dialog = h("dialog", { "aria-labelledby": "question", onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
  rehearse(0);
}

export const input = (label, attributes) => h("label", {}, label, h("input", attributes));

/** Each option is its value and its text. */
export const select = (label, name, options, chosen) =>
  h("label", {}, label, h("select", { name }, options.map(([value, text]) => h("option", { value, selected: value === chosen }, text))));
