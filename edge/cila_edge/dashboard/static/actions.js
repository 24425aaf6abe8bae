// Changing things: once for each press, a question first where it cannot be taken back, and a line on how it went.

import { $, h, prose, show } from "./dom.js";
import { refresh } from "./gateway.js";

const TOAST_MS = 8000;
const pending = new Set(); // The keys of the actions whose result the page does not show yet.
let toastTimer;

export function tell(text, tone = "") {
  show($("#toast"), h(`p.${tone}`, prose(text)));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show($("#toast")), TOAST_MS);
}

/** Run `change`, which returns what to tell the operator, unless the action with this `key` is under way. */
export async function act(key, change) {
  if (pending.has(key)) return;
  setPending(key, true);
  try {
    tell(await change());
  } catch (error) {
    tell(error.message, "bad");
  }
  await refresh();
  setPending(key, false);
}

/** A button that runs `change`. With `confirm`, which is as for `confirmed`, it asks first. */
export function actionButton(selector, { key, confirm, ...attributes }, text, change) {
  const onclick = async (event) => {
    // The second click of a double click may land on another button, which has moved under the pointer.
    if (event.detail > 1 || pending.has(key)) return;
    if (!confirm || (await confirmed(confirm))) act(key, change);
  };
  const state = { "data-action": key, "aria-disabled": pending.has(key) };
  return h(selector, { type: "button", key, onclick, ...state, ...attributes }, text);
}

/** Whether the operator agrees. */
export function confirmed({ question, consequence, verb }) {
  const dialog = $("dialog");
  $("#question").textContent = question;
  show($("#consequence"), consequence);
  $("#agree").textContent = verb;
  dialog.returnValue = "";
  $("#cancel").onclick = (event) => event.detail > 1 || dialog.close();
  $("#agree").onclick = (event) => event.detail > 1 || dialog.close("agreed");
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "agreed")));
}

function setPending(key, isPending) {
  if (isPending) pending.add(key);
  else pending.delete(key);
  for (const button of document.querySelectorAll(`[data-action="${CSS.escape(key)}"]`)) {
    button.ariaDisabled = isPending;
  }
}
