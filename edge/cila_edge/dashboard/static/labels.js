// The labels that the chosen device was given, and what became of each.

import { actionButton } from "./actions.js";
import { $, h, show } from "./dom.js";
import { ago, duration } from "./format.js";
import { ask, fleet } from "./gateway.js";

const FEW = 2;
let showsAll = false;

fleet.on(draw);

function draw({ chosen, now }) {
  const labels = chosen?.labels ?? [];
  const toggle = () => {
    showsAll = !showsAll;
    draw(fleet.latest);
  };
  show(
    $("#label-list"),
    labels.length > 0 &&
      h(
        "div.bar",
        h("h3", "Latest labels"),
        labels.length > FEW && h("button.quiet", { onclick: toggle }, showsAll ? "Fewer" : "Show more"),
      ),
    labels.slice(0, showsAll ? undefined : FEW).map((batch) => row(batch, now)),
  );
}

const row = (batch, now) =>
  h(
    "div.label",
    { key: batch.id },
    h(
      "p",
      h(batch.withdrawn ? "s" : "strong", batch.label),
      h(
        "span.soft",
        `${duration(batch.span.stop_s - batch.span.start_s)} · ${ago(batch.at, now)} · ${fate(batch)}`,
      ),
    ),
    !batch.withdrawn && !batch.answer?.error && undoButton(batch),
  );

function undoButton({ id, label, windows }) {
  const confirm = windows.learned && {
    question: `Undo “${label}”?`,
    consequence: "The fleet has learned it. The gateway will rebuild the model without it, and release that.",
    verb: "Undo and rebuild",
  };
  return actionButton(
    "button.quiet",
    { key: `undo ${id}`, confirm, "aria-label": `Undo ${label}` },
    "Undo",
    async () => {
      const { rebuilds } = await ask("DELETE", `labels/${id}`);
      return `“${label}” is undone.${rebuilds ? " The model is being rebuilt without it." : ""}`;
    },
  );
}

function fate({ withdrawn, on_device: onDevice, windows, answer }) {
  if (withdrawn) return "undone";
  if (windows.quarantined) return onDevice ? "in quarantine, still used here" : "in quarantine";
  if (windows.unusable) return "kept, but the fleet cannot learn it";
  if (windows.waiting) return "waits for the next round";
  if (Object.keys(windows).length) return "learned by the fleet";
  return answer ? answer.error || "learned on the device" : "no windows here yet";
}
