// The chosen device's signal: choosing the device, fetching from it, and zooming.

import { tell } from "./actions.js";
import { runCommand } from "./device.js";
import { $, empty, prose, show } from "./dom.js";
import { clock, duration, short } from "./format.js";
import { ask, FEW_LABELS, fleet, look, view } from "./gateway.js";
import { Lesson } from "./lesson.js";
import { Plot } from "./plot.js";

const CONTEXT_S = 5; // Shown on each side of a segment under review.

const plot = new Plot($("#plot"), () => {
  lesson.narrow();
  draw();
});
const lesson = new Lesson(plot, review);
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

/** Show an alert's or a queued segment's signal. With `inQueue`, the form then stands for its whole group. */
export async function review({ id, device, span }, inQueue = false) {
  await choose(device);
  if (view.device !== device) return;
  plot.load(null);
  lesson.begin(inQueue ? id : null);
  const around = { ...span, start_s: span.start_s - CONTEXT_S, stop_s: span.stop_s + CONTEXT_S };
  if (await fetchSignal(around, span)) lesson.focus();
}

$("#fetch").onclick = () => {
  lesson.leaveGroup();
  fetchSignal(Number($("#seconds").value));
};
$("#seconds").onchange = () => (plot.trace ? $("#fetch").click() : draw());
$("#zoom-in").onclick = zoomIn;
$("#zoom-out").onclick = zoomOut;

fleet.on(({ chosen }) => {
  if (chosen && chosen.row.name !== view.device) turnTo(chosen.row.name);
  draw();
});

function turnTo(name) {
  [view.device, view.labels, fetching, failure, wider] = [name, FEW_LABELS, null, "", []];
  plot.load(null);
  lesson.begin(null);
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

function draw() {
  const { chosen } = fleet.latest;
  $("#workbench").hidden = !chosen;
  // Until the newly chosen device is drawn, a label must not reach it from the other's picture.
  $("#device").inert = Boolean(chosen) && chosen.row.name !== view.device;
  if (!chosen || $("#device").inert) return;
  const { status: device, recent_labels: labels } = chosen;
  $("#fetch").hidden = device.private;
  $("#fetch").disabled = !device.online;
  $("#fetch").textContent = fetching ? "Fetching…" : "Fetch signal";
  $("#fetch").classList.toggle("primary", !plot.trace);
  $("#zoom-in").hidden = !plot.trace || plot.isAllSelected;
  $("#zoom-in").disabled = !device.online || !plot.isEnough;
  $("#zoom-out").hidden = !wider.length;
  show($("#caption"), plot.trace ? caption(plot.trace, device) : "Signal");
  if (plot.trace) plot.draw(labels, device.unknowns);
  else show($("#plot"), placeholder(device));
  lesson.draw();
}

function caption({ signal, span }, { recent, heard_at: heardAt }) {
  const until = recent.epoch === span.epoch ? ` until ${clock(heardAt - recent.stop_s + span.stop_s)}` : "";
  return `${duration(span.stop_s - span.start_s)} at ${short(signal.rate_hz)} Hz${until}. Drag to select.`;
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
