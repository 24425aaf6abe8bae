// The labels that the chosen device was given, and what became of each.

import { actionButton } from "./actions.js";
import { $, h, show } from "./dom.js";
import { ago, duration, quoted } from "./format.js";
import { ask, FEW_LABELS, fleet, look, view } from "./gateway.js";

const PAGE = 20;

fleet.on(({ chosen, now }) => {
  const labels = chosen?.labels ?? [];
  const button = (text, count) =>
    h("button.quiet", { key: text, onclick: () => look({ labels: count }) }, text);
  show(
    $("#label-list"),
    labels.length > 0 && [
      h(
        "div.bar",
        h("h3", "Latest labels"),
        h(
          "div.controls",
          labels.length > FEW_LABELS && button("Fewer", FEW_LABELS),
          chosen.has_older_labels && button("Show more", view.labels + PAGE),
        ),
      ),
      h(
        "div.list",
        labels.map((batch) => row(batch, now)),
      ),
    ],
  );
});

function row(batch, now) {
  const { id, label, span, at, stage, summary, withdrawn } = batch;
  const isInUse = batch.on_device && batch.device_learned && stage !== "learned";
  const notes = [
    duration(span.stop_s - span.start_s),
    ago(at, now),
    summary + (isInUse ? " The device uses it." : ""),
  ];
  return h(
    "div.label",
    { key: id },
    h("p", h(withdrawn ? "s" : "strong", label), h("span.soft", notes.join(" · "))),
    !withdrawn && stage !== "failed" && undoButton(batch),
  );
}

function undoButton({ id, label, stage }) {
  const confirm = stage === "learned" && {
    question: `Undo ${quoted(label)}?`,
    consequence: "The fleet has learned it. The gateway will rebuild the model without it, and release that.",
    verb: "Undo and rebuild",
  };
  const undo = async () => {
    const { rebuilds } = await ask("DELETE", `labels/${id}`);
    return `${quoted(label)} is undone.${rebuilds ? " The model is being rebuilt without it." : ""}`;
  };
  return actionButton(
    "button.quiet",
    { key: `undo ${id}`, confirm, "aria-label": `Undo ${label}` },
    "Undo",
    undo,
  );
}
