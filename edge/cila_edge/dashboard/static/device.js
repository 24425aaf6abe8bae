// The chosen device's health, and the normal that it learns for itself.

import { actionButton, withAnswers } from "./actions.js";
import { $, chip, elided, facts, h, prose, show } from "./dom.js";
import { ago, clock, duration, percent, score, whole } from "./format.js";
import { ask, fleet } from "./gateway.js";

const SETTLING_S = [60, 600, 3600, 86_400, 7 * 86_400];

export const runCommand = (name) => h("code", `cila run /dev/ttyACM0 --enrolment ${name}.enrolment`);

export const toneOf = ({ kind }) => (kind === "alert" || kind === "failed" ? "bad" : "warn");

fleet.on(({ chosen, now }) => show($("#device-head"), chosen ? head(chosen, now) : welcome()));

const welcome = () =>
  h(
    "div.empty.welcome",
    h("h2", "Add your first device"),
    h(
      "ol",
      h("li", "Enrol it, beside the gateway.", h("code", "cila fleet enrol wrist")),
      h("li", "Run it on a serial port or a recording.", runCommand("wrist")),
      h("li", "Fetch its signal here and label a few segments. The gateway makes the first model from them."),
    ),
  );

function head({ row, status: device }, now) {
  const refused = Object.entries(device.refused).map(([why, count]) => `${whole(count)} ${why}`);
  const anomaly = device.guess?.anomaly;
  return [
    h(
      "header",
      h("h2.title", row.name),
      chip(row.link, device.online ? "good" : ""),
      device.online && device.commands.includes("Settle") && h("div.controls", normalButtons(device)),
    ),
    h(
      "div",
      device.findings.map((finding) =>
        h(
          `div.banner.bar.${toneOf(finding)}`,
          h("p", prose(finding.text)),
          finding.kind === "drift" && driftButton(device),
        ),
      ),
    ),
    facts([
      ["Prediction", elided(device.guess?.label ?? "–")],
      ["Anomaly", anomaly == null ? "–" : h(`span.toned.${anomaly >= 1 ? "bad" : ""}`, score(anomaly))],
      ["Own normal", device.normal === "settling" ? `${duration(device.settling_s)} to go` : device.normal],
      ["Drift", h(`span.toned.${device.drifted ? "warn" : ""}`, score(device.drift))],
      ["Model", device.model ?? "–"],
      [
        "Unknown",
        device.windows ? `${percent(device.unknown / device.windows)} of ${whole(device.windows)}` : "–",
      ],
      ["Uploaded", [whole(device.received), device.waiting > 0 && ` (${whole(device.waiting)} to come)`]],
      ["Last heard", device.heard_at ? ago(device.heard_at, now) : "never"],
      refused.length > 0 && ["We refused", refused.join(", ")],
    ]),
    device.events.length > 0 && latestEvents(device),
  ];
}

/** Gestures, words or changes of state, newest first. */
function latestEvents({ events, recent, heard_at: heardAt }) {
  const item = ({ span, label }) =>
    h(
      "li",
      { key: span.start_s },
      chip(label, label === "unknown" ? "warn" : ""),
      h("span.soft", clock(heardAt - Math.max(0, recent.stop_s - span.start_s))),
    );
  return h("ol.latest", { "aria-label": "Latest events" }, events.toReversed().map(item));
}

function driftButton({ name }) {
  const confirm = {
    question: `Accept the drift of ${name}?`,
    consequence:
      "The alarm ends, and drift is measured from its present signal. Do this if the change is meant to stay.",
    verb: "Accept",
  };
  return actionButton("button", { key: `drift ${name}`, confirm }, "Accept the change", async () => {
    await ask("POST", `devices/${name}/drift/accept`);
    return `The drift of ${name} is accepted.`;
  });
}

function normalButtons({ name, normal }) {
  const settle = async ({ seconds }) =>
    withAnswers(
      await ask("POST", `devices/${name}/settling`, { seconds: Number(seconds) }),
      seconds ? `${name} is learning its normal.` : `${name} keeps the normal that it has learned so far.`,
    );
  const forget = async () =>
    withAnswers(await ask("DELETE", `devices/${name}/normal`), `${name} has forgotten its normal.`);
  const settling = {
    question: `Let ${name} learn its normal?`,
    consequence:
      "All that it senses in this time will count as normal, so let the machine run only while healthy.",
    field: h(
      "select",
      { name: "seconds", "aria-label": "For how long" },
      SETTLING_S.map((value) => h("option", { value }, `The next ${duration(value)} of signal`)),
    ),
    verb: "Start",
  };
  const forgetting = {
    question: `Make ${name} forget its normal?`,
    consequence: "Its anomaly will be measured against the fleet's classes again. This cannot be undone.",
    verb: "Forget",
  };
  return [
    normal === "settling"
      ? actionButton("button.quiet", { key: `stop ${name}` }, "Stop learning", () => settle({ seconds: 0 }))
      : actionButton("button.quiet", { key: `settle ${name}`, confirm: settling }, "Learn normal", settle),
    normal !== "none" &&
      actionButton("button.quiet", { key: `forget ${name}`, confirm: forgetting }, "Forget normal", forget),
  ];
}
