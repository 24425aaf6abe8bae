// Changing things: once for each press, a question first where it cannot be taken back, and a line on how it went.

import { $, h, prose, show } from "./dom.js";
import { counted } from "./format.js";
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
  let outcome;
  try {
    outcome = [await change()];
  } catch (error) {
    outcome = [error.message, "bad"];
  }
  await refresh();
  setPending(key, false);
  tell(...outcome); // Only now, or a press in answer to it would be ignored.
}

/** `line`, and whatever else there is to say of how devices answered an action's commands. */
export function withAnswers({ windows, unanswered, errors }, line) {
  const notes = [
    (windows > 0 || !unanswered) && line,
    unanswered > 0 &&
      `Still waiting for ${counted(unanswered, "answer")}; a device acts on it when it is back.`,
    errors.length > 0 && `${counted(errors.length, "segment")} could not be used: ${errors[0]}`,
  ];
  return notes.filter(Boolean).join(" ");
}

/** A button that runs `change`. With `confirm` it asks first, and `change` gets what was filled in. */
export function actionButton(selector, { key, confirm, ...attributes }, text, change) {
  const onclick = async (event) => {
    // The second click of a double click may land on another button, which has moved under the pointer.
    if (event.detail > 1 || pending.has(key)) return;
    const filledIn = confirm ? await confirmed(confirm) : {};
    if (filledIn) act(key, () => change(filledIn));
  };
  const state = { "data-action": key, "aria-disabled": pending.has(key) };
  return h(selector, { type: "button", key, onclick, ...state, ...attributes }, text);
}

/** The value of `field` under its name if the operator agrees, and otherwise null. */
function confirmed({ question, consequence, field, verb }) {
  const [dialog, form] = [$("dialog"), $("dialog form")];
  $("#question").textContent = question;
  $("#consequence").textContent = consequence;
  $("#field").replaceChildren(field ?? "");
  $("#agree").textContent = verb;
  $("#cancel").onclick = (event) => event.detail > 1 || dialog.close();
  $("#agree").onclick = (event) => event.detail < 2;
  dialog.returnValue = "";
  dialog.showModal();
  field?.focus();
  field?.select?.();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? Object.fromEntries(new FormData(form)) : null);
  });
}

function setPending(key, isPending) {
  if (isPending) pending.add(key);
  else pending.delete(key);
  for (const button of document.querySelectorAll(`[data-action="${CSS.escape(key)}"]`)) {
    button.ariaDisabled = isPending;
  }
}
