// The top of the page, and the gateway's own account of what it did.

import { actionButton } from "./actions.js";
import { $, chip, empty, h, prose, show } from "./dom.js";
import { ago, bytes, counted, whole } from "./format.js";
import { ask, fleet } from "./gateway.js";
import { showUndecided } from "./releases.js";

fleet.on(({ status, counts, events, now }) => {
  $("main").hidden = false;
  $("#trouble").hidden = !status.trouble;
  show($("#trouble"), prose(status.trouble));
  $("#advice").hidden = !status.advice || !counts.enrolled; // With no device, the welcome says it.
  show($("#advice"), status.advice && advice(status));
  show($("#state"), state(status));
  show($("#summary"), tiles(status, counts));
  show(
    $("#event-list"),
    events.map(({ id, at, text, advice }) =>
      h(
        "p.event",
        { key: id },
        h("span", prose(text), advice && h("span.soft", ` ${advice.text}`)),
        h("time.soft", ago(at, now)),
      ),
    ),
    !events.length && empty("Nothing yet", "Rounds of training, releases and rollbacks are listed here."),
  );
});

const advice = ({ advice, quarantined }) => [
  h(
    "p",
    quarantined > 0 && `${counted(quarantined, "batch was", "batches were")} kept from the fleet. `,
    advice.text,
  ),
  quarantined > 0 && h("button", { onclick: showUndecided }, "Review"),
];

function state(status) {
  if (!status.gateway_running) return chip("No broker", "bad");
  if (status.training) return chip("Training", "busy");
  return status.on_trial ? chip("On trial", "busy") : chip("Running", "good");
}

function tiles(status, counts) {
  const { waiting = 0, quarantined = 0 } = status.windows;
  const canTrain = waiting > 0 && !status.training && !status.on_trial;
  return [
    tile(
      "Devices online",
      [whole(counts.online), h("small", ` of ${whole(counts.enrolled)}`)],
      counts.attention ? `${counted(counts.attention, "needs", "need")} attention` : "None needs attention",
    ),
    tile(
      "Alerts",
      h(`span.toned.${counts.alerts ? "bad" : ""}`, whole(counts.alerts)),
      counts.groups ? `${counted(counts.groups, "group")} to label` : "Nothing to label",
    ),
    tile(
      "Model",
      [
        status.model ?? "–",
        status.model && h("small", ` with ${counted(status.labels.length, "class", "classes")}`),
      ],
      status.model
        ? `On ${whole(counts.current)} of ${counted(counts.enrolled, "device")}${status.untried ? " · went out untried" : ""}`
        : "None yet",
    ),
    tile(
      "Waiting to be learned",
      [whole(waiting), h("small", waiting === 1 ? " window" : " windows")],
      quarantined ? `${whole(quarantined)} in quarantine` : `${bytes(status.store_bytes)} in the store`,
      canTrain && actionButton("button.quiet", { key: "train" }, "Train now", train),
    ),
  ];
}

const tile = (name, value, note, action) =>
  h("div.card.tile", h("span.soft", name), h("strong", value), h("span.soft", note), action);

async function train() {
  await ask("POST", "train");
  return "Training begins.";
}
