// A shell in a deployment.

import { path, socket } from "./api.js";
import { button, fill, h } from "./dom.js";
import { Screen } from "./vt.js";

const [STDIN, OUTPUT, EXITED, RESIZE] = [0, 1, 3, 5];
const MAX_HISTORY = 1000;
const ARROWS = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D", Home: "H", End: "F" };
const KEYS = { Enter: "\r", Backspace: "\x7f", Tab: "\t", Escape: "\x1b", Insert: "\x1b[2~", Delete: "\x1b[3~", PageUp: "\x1b[5~", PageDown: "\x1b[6~" };
"OP OQ OR OS [15~ [17~ [18~ [19~ [20~ [21~".split(" ").forEach((it, index) => (KEYS[`F${index + 1}`] = `\x1b${it}`));

function encode({ key, ctrlKey, altKey, metaKey, shiftKey }, modes) {
  if (metaKey || (ctrlKey && (shiftKey || altKey))) return null;
  if (ARROWS[key]) return `\x1b${ctrlKey ? "[1;5" : modes.has(1) ? "O" : "["}${ARROWS[key]}`;
  if (ctrlKey) return /^[ -uw-~]$/.test(key) ? String.fromCharCode(key.charCodeAt(0) & 31) : null;
  return (altKey && /^[a-z.]$/.test(key) ? `\x1b${key}` : KEYS[key]) ?? null;
}

function drawLine(cells, cursor) {
  const runs = [];
  cells.forEach(({ text, style }, x) => {
    if (runs.at(-1)?.style === style && x !== cursor && x !== cursor + 1) runs.at(-1).text += text;
    else runs.push({ text, style, isCursor: x === cursor });
  });
  const span = ({ text, style, isCursor }) => {
    const flags = ["bold", "italic", "underline"].filter((it) => style[it]);
    const element = h("span", { class: [...flags, isCursor ? "cursor" : ""].join(" ") }, text);
    const colors = [style.color ?? "var(--terminal-ink)", style.background ?? "var(--terminal)"];
    [element.style.color, element.style.background] = style.inverse ? colors.reverse() : colors;
    return element;
  };
  return h("div", {}, runs.map(span));
}

export function terminalTab(page, deployment) {
  const [past, present, ruler] = [h("div"), h("div"), h("div", { class: "ruler", "aria-hidden": "true" }, "0".repeat(100))];
  // Text goes by a field, so that composing, pasting and a phone's keyboard work.
  const field = h("textarea", { "aria-label": "Terminal input", autofocus: true, autocapitalize: "off", spellcheck: "false" });
  const view = h("div", { class: "terminal", onclick: () => void (getSelection().isCollapsed && field.focus()) }, ruler, past, present, field);
  const state = h("span", { class: "quiet", role: "status" }, "Connecting");
  let [connection, screen, frame] = [];

  const send = (kind, bytes) => connection.readyState === WebSocket.OPEN && connection.send(new Uint8Array([kind, ...bytes]));
  const type = (text) => send(STDIN, new TextEncoder().encode(text));
  const draw = () => {
    frame = null;
    past.append(...screen.history.splice(0).slice(-MAX_HISTORY).map((it) => drawLine(it, -2)));
    [...past.children].slice(0, -MAX_HISTORY).forEach((it) => it.remove());
    fill(present, screen.lines.map((it, y) => drawLine(it, y === screen.y && screen.modes.has(25) ? screen.x : -2)));
    view.scrollTop = view.scrollHeight;
  };
  const size = () => {
    const { width, height } = ruler.getBoundingClientRect();
    return { rows: Math.max(2, Math.floor((view.clientHeight - 16) / height)), columns: Math.max(10, Math.floor((view.clientWidth - 16) / (width / 100))) };
  };
  const resize = () => {
    const { rows, columns } = size();
    screen.resize(rows, columns);
    send(RESIZE, [rows >> 8, rows & 255, columns >> 8, columns & 255]);
    draw();
  };
  const connect = () => {
    connection?.close();
    const [wanted, decoder] = [size(), new TextDecoder()];
    const { url, protocols } = socket(page.api + path`/deployments/${deployment.id}/terminal`, wanted);
    const own = (connection = Object.assign(new WebSocket(url, protocols), { binaryType: "arraybuffer" }));
    let ending = "It cannot be reached. Is it running?";
    screen = new Screen(wanted.rows, wanted.columns, type);
    own.onopen = () => {
      [state.textContent, ending] = ["Connected, as root. Shift and Tab leaves it.", "Disconnected"];
      resize();
    };
    own.onclose = () => own === connection && (state.textContent = ending);
    own.onmessage = ({ data }) => {
      const message = new DataView(data);
      if (message.getUint8(0) === EXITED) ending = `The shell ended with status ${message.getInt32(1)}.`;
      else if (message.getUint8(0) >= OUTPUT) screen.write(decoder.decode(data.slice(1), { stream: true }));
      frame ??= requestAnimationFrame(draw);
    };
  };

  field.onkeydown = (event) => {
    const text = event.isComposing || (event.key === "Tab" && event.shiftKey) ? null : encode(event, screen.modes);
    if (text === null) return;
    event.preventDefault();
    type(text);
  };
  const flush = (event) => {
    if (event.isComposing) return;
    const text = field.value.replaceAll("\n", "\r").replaceAll("\x1b", "");
    type(event.inputType === "insertFromPaste" && screen.modes.has(2004) ? `\x1b[200~${text}\x1b[201~` : text);
    field.value = "";
  };
  field.oninput = flush;
  field.addEventListener("compositionend", flush);

  // It has a size only once it is on the page.
  const observer = new ResizeObserver(() => view.isConnected && (connection ? resize() : connect()));
  observer.observe(view);
  page.signal.addEventListener("abort", () => [observer.disconnect(), connection?.close()]);
  return [h("div", { class: "actions bar" }, button("New shell", () => [connect(), field.focus()]), state), view];
}
