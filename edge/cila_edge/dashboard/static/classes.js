// The fleet's classes, and renaming, merging and removing them.

import { actionButton } from "./actions.js";
import { $, chip, empty, h, show } from "./dom.js";
import { counted, percent, quoted } from "./format.js";
import { ask, classes } from "./gateway.js";

const EVERYWHERE = "This reaches the model, the stored windows and every device's lessons.";

const editing = $("#edit-classes");
editing.onclick = () => {
  editing.ariaPressed = editing.ariaPressed !== "true";
  draw(classes.latest);
};
classes.on(draw);

function draw(all) {
  editing.hidden = !all.length;
  show(
    $("#class-list"),
    all.map((each) => row(each, all)),
    !all.length && empty("No class yet", "Each label that you give becomes one."),
  );
}

function row({ label, in_model: inModel, recall, windows }, all) {
  const stored = Object.values(windows).reduce((sum, count) => sum + count, 0);
  const notes = [
    recall !== null && `${percent(recall)} recall`,
    stored > 0 && counted(stored, "stored window"),
  ];
  return h(
    "div.label",
    { key: label },
    h(
      "p",
      h("strong", label),
      !inModel && chip("not in the model"),
      h("span.soft", notes.filter(Boolean).join(" · ")),
    ),
    editing.ariaPressed === "true" &&
      h("div.controls", renameButton(label), all.length > 1 && mergeButton(label, all), removeButton(label)),
  );
}

/** `describe` gets the edit that the gateway made, and says what the class is now. */
function editButton(label, confirm, describe) {
  const { verb } = confirm;
  const attributes = { key: `${verb} ${label}`, confirm, "aria-label": `${verb} ${label}` };
  return actionButton("button.quiet", attributes, verb, async ({ to }) => {
    const edit = await ask("POST", `classes/${verb.toLowerCase()}`, { label, to });
    return `${quoted(label)} is ${describe(edit)}. The next model has the change.`;
  });
}

function renameButton(label) {
  const attributes = {
    name: "to",
    value: label,
    "aria-label": "New name",
    autocomplete: "off",
    autocapitalize: "none",
    required: true,
  };
  const confirm = {
    question: `Rename ${quoted(label)}?`,
    consequence: EVERYWHERE,
    field: h("input", attributes),
    verb: "Rename",
  };
  return editButton(label, confirm, (edit) => `now ${quoted(edit.new)}`);
}

function mergeButton(label, all) {
  const confirm = {
    question: `Merge ${quoted(label)} into another class?`,
    consequence: `${EVERYWHERE} No rollback parts them again.`,
    // The options are made only when asked for, since there is a button for each of many classes.
    get field() {
      const others = all.filter((other) => other.label !== label);
      return h(
        "select",
        { name: "to", "aria-label": "Merge into", required: true },
        h("option", { value: "" }, "Choose a class"),
        others.map((other) => h("option", { value: other.label }, other.label)),
      );
    },
    verb: "Merge",
  };
  return editButton(label, confirm, (edit) => `now part of ${quoted(edit.new)}`);
}

function removeButton(label) {
  const consequence =
    "Its windows are deleted on the gateway and on every device. No rollback brings it back.";
  return editButton(
    label,
    { question: `Remove ${quoted(label)}?`, consequence, verb: "Remove" },
    () => "removed",
  );
}
