// A guest's screen, by the host's noVNC.

import { path, socket } from "./api.js";
import { button, h, trouble } from "./dom.js";

export async function screenTab(page, deployment) {
  const novnc = await import("/novnc/core/rfb.js").catch(() => null);
  if (!novnc) return trouble("This node has no noVNC. Install the novnc package, or give the daemon --novnc FOLDER.");
  const [view, state] = [h("div", { class: "screen" }), h("span", { class: "quiet", role: "status" }, "Connecting")];
  const { url, protocols } = socket(page.api + path`/deployments/${deployment.id}/screen`);
  const client = new novnc.default(view, url, { wsProtocols: protocols });
  let isOver = false;
  client.addEventListener("connect", () => {
    client.scaleViewport = true;
    state.textContent = "Connected. Click it to type; Shift and Escape leaves it.";
  });
  client.addEventListener("disconnect", () => {
    isOver = true;
    state.textContent = "Disconnected";
  });
  page.signal.addEventListener("abort", () => isOver || client.disconnect());
  const reset = button("Send Ctrl-Alt-Del", () => client.sendCtrlAltDel());
  const leave = (event) => {
    if (event.key !== "Escape" || !event.shiftKey) return;
    event.stopPropagation();
    reset.focus();
  };
  view.addEventListener("keydown", leave, { capture: true });
  return [h("div", { class: "actions bar" }, reset, button("Type", () => client.focus()), state), view];
}
