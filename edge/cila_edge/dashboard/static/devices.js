// The list of devices.

import { toneOf } from "./device.js";
import { $, chip, elided, empty, h, prose, show } from "./dom.js";
import { counted, percent, whole } from "./format.js";
import { fleet, look, view } from "./gateway.js";
import { choose } from "./workbench.js";

const FEW = 8; // Devices that need no search.
const PAGE = 50;
const UPDATES = { fetching: "updating", trial: "canary", deferred: "update put off" };

$("#find").oninput = (event) => look({ find: event.target.value, limit: PAGE });
$("#attention").onclick = () => look({ attention: !view.attention, limit: PAGE });

fleet.on(({ devices, counts, chosen }) => {
  $("#find").hidden = counts.enrolled <= FEW && !view.find;
  $("#attention").hidden = !counts.attention && !view.attention;
  $("#attention").textContent = `${counted(counts.attention, "needs", "need")} attention`;
  $("#attention").ariaPressed = view.attention;

  const more = counts.matching - devices.length;
  show(
    $("#device-list"),
    devices.map((device) => deviceRow(device, device.name === chosen.row.name)),
    more > 0 &&
      h("button.quiet.more", { onclick: () => look({ limit: view.limit + PAGE }) }, `${whole(more)} more`),
    !devices.length &&
      (chosen
        ? empty("No device matches", "Clear the search or the filter.")
        : empty("No device yet", "Each one shows here with what it senses.")),
  );
});

function deviceRow({ name, link, guess, model, update, findings, private: isPrivate }, isChosen) {
  const tones = findings.map(toneOf);
  const tone = tones.includes("bad") ? "bad" : link !== "online" ? "" : (tones[0] ?? "good");
  const notes = [model ? `Model ${model}` : "No model", UPDATES[update], ...findings.map(firstSentence)];
  return h(
    "button.row",
    { key: name, "aria-current": isChosen, onclick: () => choose(name) },
    h(`span.dot.${tone}`, { role: "img", "aria-label": link }),
    h("span.main", h("strong", name), h("span.soft", prose(notes.filter(Boolean).join(" · ")))),
    h(
      "span.aside",
      guess ? prediction(guess) : h("span.soft", link === "online" && isPrivate ? "private" : link),
    ),
  );
}

// The advice that follows it is on the device's own card.
const firstSentence = ({ text }) => text.split(/(?<=\.) /)[0];

const prediction = ({ label, nearest, confidence }) =>
  label === "unknown"
    ? [chip(label, "warn"), h("span.soft", elided(`nearest ${nearest}`))]
    : [elided(label), h("span.soft", percent(confidence))];
