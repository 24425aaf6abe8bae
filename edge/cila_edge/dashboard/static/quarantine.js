// The batches that were kept from the fleet with one model: why, their signal, and the decision on each.

import { actionButton } from "./actions.js";
import { h, prose } from "./dom.js";
import { clock, counted, quoted } from "./format.js";
import { ask, look, releases } from "./gateway.js";
import { drawLane, lanesOf } from "./lanes.js";

const FEW_SIGNALS = 4; // Are fetched unasked.

const signals = new Map(); // By batch: a function that draws its signal, or says why there is none.

export function quarantineOf({ key, model }, { batches, can_overrule: canOverrule }, modelReason) {
  for (const { id } of batches.filter(({ undecided }) => undecided).slice(0, FEW_SIGNALS)) fetchSignal(id);
  if (!batches.length && !canOverrule) return null;
  // A decision may bring a newer model. The card stays, to say what became of each batch.
  const decide = (method, path, body, line) => async () => {
    await ask(method, path, body);
    await look({ chosen: key });
    return line;
  };
  return h(
    "div.quarantine",
    h("div.bar", h("h3", "Quarantine"), !batches.length && overruleButton(model, decide)),
    batches.map((batch) => row(batch, decide, modelReason)),
  );
}

async function fetchSignal(batch) {
  if (signals.has(batch)) return;
  signals.set(batch, () => h("p.soft", "Fetching its signal…"));
  try {
    const lanes = lanesOf(await ask("GET", `labels/${batch}/signal`));
    signals.set(batch, () => h("div.lanes.small", lanes.map(drawLane)));
  } catch (error) {
    signals.set(batch, () => h("p.soft", error.message));
  }
  releases.refresh();
}

function row(batch, decide, modelReason) {
  const { id, label, device, at, windows, reason, summary, undecided } = batch;
  const notes = [
    `from ${device}`,
    undecided && counted(windows.quarantined, "window"),
    clock(at),
    `batch ${id}`,
  ];
  return h(
    "div.batch",
    { key: id },
    h(
      "div.label",
      h("p", h("strong", label), h("span.soft", notes.filter(Boolean).join(" · "))),
      undecided && h("div.controls", acceptButton(batch, decide), discardButton(batch, decide)),
    ),
    undecided ? reason !== modelReason && h("p.soft", prose(reason)) : h("p", summary),
    undecided &&
      (signals.get(id)?.() ?? h("button.quiet", { onclick: () => fetchSignal(id) }, "Show signal")),
  );
}

function acceptButton({ id, label, device }, decide) {
  const confirm = {
    question: `Accept ${quoted(label)} from ${device}?`,
    consequence: "The gateway will learn this batch, and release the result whatever the gate finds.",
    verb: "Accept",
  };
  const attributes = { key: `accept ${id}`, confirm, "aria-label": `Accept ${label} from ${device}` };
  return actionButton(
    "button",
    attributes,
    "Accept",
    decide("POST", `labels/${id}/accept`, {}, "Training begins."),
  );
}

function discardButton({ id, label, device }, decide) {
  const confirm = {
    question: `Discard ${quoted(label)} from ${device}?`,
    consequence: "The fleet will never learn this batch, and its device forgets it.",
    verb: "Discard",
  };
  const attributes = { key: `discard ${id}`, confirm, "aria-label": `Discard ${label} from ${device}` };
  return actionButton(
    "button",
    attributes,
    "Discard",
    decide("DELETE", `labels/${id}`, {}, "It is discarded."),
  );
}

/** A rebuild or a federation's model has no batch to decide on. */
function overruleButton(model, decide) {
  const confirm = {
    question: `Release model ${model} after all?`,
    consequence: "The gateway will build it again, and release the result whatever the gate finds.",
    verb: "Overrule",
  };
  const overrule = decide("POST", "overrule", { model }, "Training begins.");
  return actionButton("button", { key: `overrule ${model}`, confirm }, "Overrule the gate", overrule);
}
