// The chosen device: its health, and its signal to be labelled.

import { act, tell } from "./actions.js";
import { $, chip, elided, empty, facts, h, prose, show } from "./dom.js";
import { ago, clock, counted, duration, percent, short, whole } from "./format.js";
import { ask, fleet, look, view } from "./gateway.js";
import { Plot } from "./plot.js";

const CONTEXT_S = 5; // Shown on each side of an unknown segment.

const plot = new Plot($("#plot"), draw);
const form = $("#lesson");
let fetching = null; // The request whose answer is wanted.
let failure = "";
let wider = []; // The traces that were zoomed in from; the widest is first.

export async function choose(name) {
  if (name !== view.device) {
    turnTo(name);
    history.replaceState(null, "", `?${new URLSearchParams({ device: name })}`); // For a reload.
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
$("#zoom-in").onclick = zoomIn;
$("#zoom-out").onclick = zoomOut;
form.label.oninput = draw;
form.onsubmit = (event) => {
  event.preventDefault();
  act("label", label);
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
  [view.device, fetching, failure, wider] = [name, null, "", []];
  form.reset();
  plot.load(null);
  draw();
}

/** The device's trace or why there is none, or null if the operator has moved on meanwhile. */
async function request(segment) {
  const asked = (fetching = ask("POST", `devices/${view.device}/signal`, { segment }));
  draw();
  const answer = await asked.then(
    (trace) => ({ trace }),
    (error) => ({ why: error.message }),
  );
  if (asked !== fetching) return null;
  fetching = null;
  return answer;
}

async function fetchSignal(segment, selection) {
  const answer = await request(segment);
  if (!answer) return false;
  [failure, wider] = [answer.why, []];
  plot.load(answer.trace, selection);
  draw();
  return Boolean(answer.trace);
}

/** A long trace is thinned, so the selection is fetched again in more detail. */
async function zoomIn() {
  const { trace, selection } = plot;
  const answer = await request(selection);
  if (answer?.why) tell(answer.why, "bad");
  if (answer?.trace) {
    wider.push(trace);
    plot.load(answer.trace);
  }
  draw();
}

function zoomOut() {
  fetching = null;
  plot.load(wider.pop(), plot.selection);
  draw();
}

async function label() {
  const [device, typed] = [view.device, form.label.value];
  const segment = plot.selection ?? Number($("#seconds").value);
  const { label, windows } = await ask("POST", `devices/${device}/labels`, { segment, label: typed });
  if (form.label.value === typed) form.reset();
  return windows === null
    ? `${device} will learn “${label}” when it answers.`
    : `${device} took ${counted(windows, "window")} as “${label}”.`;
}

function draw() {
  const { chosen, now, status } = fleet.latest;
  $("#workbench").hidden = !chosen;
  if (!chosen) return show($("#device-head"), welcome());
  // Until the newly chosen device is drawn, a label must not reach it from the other's picture.
  $("#device").inert = chosen.row.name !== view.device;
  if ($("#device").inert) return;
  show($("#device-head"), head(chosen, now));
  drawWorkbench(chosen, status.labels);
}

function drawWorkbench({ status: device, labels }, classes) {
  $("#fetch").hidden = device.private;
  $("#fetch").disabled = !device.online;
  $("#fetch").textContent = fetching ? "Fetching…" : "Fetch signal";
  $("#fetch").classList.toggle("primary", !plot.trace);
  $("#zoom-in").hidden = !plot.trace || plot.isAllSelected;
  $("#zoom-in").disabled = !device.online || !plot.windows;
  $("#zoom-out").hidden = !wider.length;
  show($("#caption"), plot.trace ? caption(plot.trace, device) : "Signal");
  if (plot.trace)
    plot.draw(
      labels.filter((batch) => !batch.withdrawn && !batch.answer?.error),
      device.unknowns,
    );
  else show($("#plot"), placeholder(device));

  form.hidden = !plot.trace && !(device.private && device.online);
  form.querySelector("button").disabled = plot.windows === 0;
  const name = form.label.value.trim().toLowerCase();
  const isNew = name && !classes.some((known) => known.toLowerCase() === name);
  show($("#marked"), marked(), isNew && [" ", chip("new class", "new")]);
}

function caption({ signal, span }, { recent, heard_at: heardAt }) {
  const until = recent.epoch === span.epoch ? ` until ${clock(heardAt - recent.stop_s + span.stop_s)}` : "";
  return `${duration(span.stop_s - span.start_s)} at ${short(signal.rate_hz)} Hz${until}. Drag to select.`;
}

function marked() {
  if (!plot.trace) return $("#seconds").selectedOptions[0].text;
  const { window, rate_hz: rateHz } = plot.trace.signal;
  if (!plot.windows) return `Select at least ${duration(window / rateHz)}, which is one window.`;
  const length = duration(plot.selection.stop_s - plot.selection.start_s);
  return [h("strong", `${length} selected`), h("span.soft", ` · ${counted(plot.windows, "window")}`)];
}

function placeholder(device) {
  if (failure) return empty("No signal came", prose(failure));
  if (device.revoked) return empty("This device is revoked", "Its labels stay until you undo them.");
  if (!device.heard_at) return empty("It has not connected yet", "Start it: ", runCommand(device.name));
  if (!device.online) return empty("This device is offline", "Its signal can be fetched when it is back.");
  if (device.private)
    return empty("This device is private", "No signal leaves it, but it can still be taught.");
  return empty(
    "The signal stays on the device until you ask",
    "Fetch it, select a segment, and say what it is.",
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
    h("div", device.online && row.concerns.map((concern) => h("p.banner.warn", prose(concern)))),
    facts([
      ["Prediction", elided(row.guess?.label ?? "–")],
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
