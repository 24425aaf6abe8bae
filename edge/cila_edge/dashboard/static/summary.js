// The top of the page, and the gateway's own account of what it did.

import { actionButton } from "./actions.js";
import { $, chip, empty, h, prose, show } from "./dom.js";
import { ago, bytes, counted, whole } from "./format.js";
import { ask, fleet } from "./gateway.js";

fleet.on(({ status, counts, events, now }) => {
  $("main").hidden = false;
  $("#trouble").hidden = !status.trouble;
  show($("#trouble"), prose(status.trouble));
  show($("#state"), state(status));
  show($("#summary"), tiles(status, counts));
  show(
    $("#event-list"),
    events.map(({ id, at, text }) =>
      h("p.event", { key: id }, h("span", prose(text)), h("time.soft", ago(at, now))),
    ),
    !events.length && empty("Nothing yet", "Rounds of training, releases and rollbacks are listed here."),
  );
});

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
      "Release",
      status.release ?? "–",
      status.release ? `On ${whole(counts.current)} of ${counted(counts.enrolled, "device")}` : "None yet",
    ),
    tile("Classes", whole(status.labels.length), status.labels.join(", ") || "None yet"),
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
