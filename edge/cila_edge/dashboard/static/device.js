// The chosen device: its health, its signal, and the labels that it was given.

import { act, confirmAndAct } from "./actions.js";
import { $, chip, empty, facts, h, show } from "./dom.js";
import { ago, clock, counted, duration, percent, short, whole } from "./format.js";
import { ask, fleet, look, view } from "./gateway.js";
import { Plot } from "./plot.js";

const CONTEXT_S = 5; // Shown on each side of an unknown segment.
const FEW_LABELS = 2;

const plot = new Plot($("#plot"), draw);
const form = $("#lesson");
let fetching = null; // The request whose answer is wanted.
let failure = "";
let isLabelling = false;
let showsAllLabels = false;

export async function choose(name) {
  if (name !== view.device) {
    turnTo(name);
    await look({ device: name });
  }
  $("#device").scrollIntoView({ block: "nearest" });
}

export async function review(name, span) {
  await choose(name);
  const around = { ...span, start_s: span.start_s - CONTEXT_S, stop_s: span.stop_s + CONTEXT_S };
  if (view.device !== name || !(await fetchSignal(around, span))) return;
  form.scrollIntoView({ block: "nearest" });
  // On a phone, the keyboard would cover the signal before it has been seen.
  if (!matchMedia("(pointer: coarse)").matches) form.label.focus({ preventScroll: true });
}

$("#fetch").onclick = () => fetchSignal(Number($("#seconds").value));
$("#seconds").onchange = () => (plot.trace ? $("#fetch").click() : draw());
form.label.oninput = draw;
form.onsubmit = (event) => {
  event.preventDefault();
  act(label);
};

fleet.on(({ chosen, status }) => {
  if (chosen && chosen.row.name !== view.device) turnTo(chosen.row.name);
  show(
    $("#classes"),
    status.labels.map((name) => h("option", { value: name })),
  );
  draw();
});

function turnTo(name) {
  [view.device, fetching, failure, showsAllLabels] = [name, null, "", false];
  plot.load(null);
  draw();
}

async function fetchSignal(segment, selection) {
  const request = (fetching = ask("POST", `devices/${view.device}/signal`, { segment }));
  draw();
  const [trace, why] = await request.then(
    (trace) => [trace, ""],
    (error) => [null, error.message],
  );
  if (request !== fetching) return false;
  [fetching, failure] = [null, why];
  plot.load(trace, selection);
  draw();
  return Boolean(trace);
}

async function label() {
  const device = view.device;
  const segment = plot.selection ?? Number($("#seconds").value);
  isLabelling = true;
  draw();
  try {
    const { label, windows } = await ask("POST", `devices/${device}/labels`, {
      segment,
      label: form.label.value,
    });
    form.reset();
    return windows === null
      ? `${device} will learn “${label}” when it answers.`
      : `${device} took ${counted(windows, "window")} as “${label}”.`;
  } finally {
    isLabelling = false;
  }
}

function undo({ id, label, windows }) {
  const withdraw = async () => {
    const { rebuilds } = await ask("DELETE", `labels/${id}`);
    return `“${label}” is undone.${rebuilds ? " The model is being rebuilt without it." : ""}`;
  };
  if (!windows.learned) return act(withdraw);
  const consequence =
    "The fleet has learned it. The gateway will rebuild the model without it, and release that.";
  return confirmAndAct({ question: `Undo “${label}”?`, consequence, verb: "Undo and rebuild" }, withdraw);
}

function draw() {
  const { chosen, now, status } = fleet.latest;
  $("#workbench").hidden = !chosen;
  if (!chosen) return show($("#device-head"), welcome());
  // Until the newly chosen device is drawn, a label must not reach it from the other's picture.
  $("#device").inert = chosen.row.name !== view.device;
  if ($("#device").inert) return;
  show($("#device-head"), head(chosen, now));
  show($("#label-list"), labelList(chosen.labels, now));
  drawWorkbench(chosen, status.labels);
}

function drawWorkbench({ status: device, labels }, classes) {
  $("#fetch").hidden = device.private;
  $("#fetch").disabled = !device.online;
  $("#fetch").textContent = fetching ? "Fetching…" : "Fetch signal";
  $("#fetch").classList.toggle("primary", !plot.trace);
  show($("#caption"), plot.trace ? caption(plot.trace, device) : "Signal");
  if (plot.trace)
    plot.draw(
      labels.filter((batch) => !batch.withdrawn && !batch.answer?.error),
      device.unknowns,
    );
  else show($("#plot"), placeholder(device));

  form.hidden = !plot.trace && !(device.private && device.online);
  form.querySelector("button").disabled = isLabelling || plot.windows === 0;
  const name = form.label.value.trim().toLowerCase();
  const isNew = name && !classes.some((known) => known.toLowerCase() === name);
  show($("#marked"), marked(), isNew && [" ", chip("new class", "new")]);
}

function caption({ signal, span }, { recent, heard_at: heardAt }) {
  const until = recent.epoch === span.epoch ? ` until ${clock(heardAt - recent.stop_s + span.stop_s)}` : "";
  return `${duration(span.stop_s - span.start_s)} at ${short(signal.rate_hz)} Hz${until}. Drag to mark a segment.`;
}

function marked() {
  if (!plot.trace) return $("#seconds").selectedOptions[0].text;
  const { window, rate_hz: rateHz } = plot.trace.signal;
  if (!plot.windows) return `Mark at least ${duration(window / rateHz)}, which is one window.`;
  const length = duration(plot.selection.stop_s - plot.selection.start_s);
  return [h("strong", `${length} marked`), h("span.soft", ` · ${counted(plot.windows, "window")}`)];
}

function placeholder(device) {
  if (failure) return empty("No signal came", failure);
  if (device.revoked) return empty("This device is revoked", "Its labels stay until you undo them.");
  if (!device.heard_at) return empty("It has not connected yet", "Start it: ", runCommand(device.name));
  if (!device.online) return empty("This device is offline", "Its signal can be fetched when it is back.");
  if (device.private)
    return empty("This device is private", "No signal leaves it, but it can still be taught.");
  return empty(
    "The signal stays on the device until you ask",
    "Fetch it, mark a segment, and say what it is.",
  );
}

const runCommand = (name) => h("code", `cila run /dev/ttyACM0 --enrolment ${name}.enrolment`);

const welcome = () =>
  h(
    "div.empty.welcome",
    h("h2", "Add your first device"),
    h(
      "ol",
      h("li", "Enrol it, beside the gateway.", h("code", "cila fleet enrol wrist")),
      h("li", "Run it on a serial port or a recording.", runCommand("wrist")),
      h(
        "li",
        "Fetch its signal here and label a few segments. The gateway makes the first release from them.",
      ),
    ),
  );

function head({ row, status: device }, now) {
  const refused = Object.entries(device.refused).map(([why, count]) => `${whole(count)} ${why}`);
  return [
    h("header", h("h2.title", row.name), chip(row.link, device.online ? "good" : "")),
    h("div", device.online && row.concerns.map((concern) => h("p.banner.warn", concern))),
    facts([
      ["Prediction", h("p.clipped", row.guess?.label ?? "–")],
      ["Release", device.release ?? "–"],
      [
        "Unknown",
        device.windows ? `${percent(device.unknown / device.windows)} of ${whole(device.windows)}` : "–",
      ],
      ["Drift", device.drift.toFixed(2)],
      ["Uploaded", [whole(device.received), device.waiting > 0 && ` (${whole(device.waiting)} to come)`]],
      ["Last heard", device.heard_at ? ago(device.heard_at, now) : "never"],
      refused.length > 0 && ["We refused", refused.join(", ")],
    ]),
  ];
}

function labelList(labels, now) {
  const shown = showsAllLabels ? labels : labels.slice(0, FEW_LABELS);
  const toggle = () => {
    showsAllLabels = !showsAllLabels;
    draw();
  };
  const row = (batch) =>
    h(
      "div.label",
      { key: batch.id },
      h(
        "p",
        h(batch.withdrawn ? "s.clipped" : "strong.clipped", batch.label),
        h(
          "span.soft",
          `${duration(batch.span.stop_s - batch.span.start_s)} · ${ago(batch.at, now)} · ${fate(batch)}`,
        ),
      ),
      !batch.withdrawn &&
        !batch.answer?.error &&
        h("button.quiet", { onclick: () => undo(batch), "aria-label": `Undo ${batch.label}` }, "Undo"),
    );
  return [
    labels.length > 0 &&
      h(
        "div.bar",
        h("h3", "Latest labels"),
        labels.length > FEW_LABELS &&
          h("button.quiet", { onclick: toggle }, showsAllLabels ? "Fewer" : "Show more"),
      ),
    shown.map(row),
  ];
}

function fate({ withdrawn, on_device: onDevice, windows, answer }) {
  if (withdrawn) return "undone";
  if (windows.quarantined) return onDevice ? "in quarantine, still used here" : "in quarantine";
  if (windows.unusable) return "kept, but the fleet cannot learn it";
  if (windows.waiting) return "waits for the next round";
  if (Object.keys(windows).length) return "learned by the fleet";
  return answer ? answer.error || "learned on the device" : "no windows here yet";
}
