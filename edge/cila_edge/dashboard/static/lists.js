// The two lists that lead to a device: all of them, and the segments that they could not name.

import { choose, review } from "./device.js";
import { $, chip, elided, empty, h, show } from "./dom.js";
import { ago, counted, duration, percent, whole } from "./format.js";
import { fleet, look, view } from "./gateway.js";

const FEW = 8; // Devices that need no search.
const PAGE = 50;
const UPDATES = { fetching: "updating", trial: "canary", deferred: "update put off" };

$("#find").oninput = (event) => look({ find: event.target.value, limit: PAGE });
$("#attention").onclick = () => look({ attention: !view.attention, limit: PAGE });

fleet.on(({ devices, counts, chosen, unknowns, now, status }) => {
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
  show(
    $("#unknown-list"),
    unknowns.map((unknown) => unknownRow(unknown, now)),
    counts.unknowns > unknowns.length &&
      h("p.soft.more", `${whole(counts.unknowns - unknowns.length)} older`),
    !unknowns.length &&
      empty(
        "Nothing to label",
        `${status.release ? "When" : "Once there is a release and"} a device senses something new, it waits here.`,
      ),
  );
});

function deviceRow({ name, link, guess, release, update, concerns, private: isPrivate }, isChosen) {
  const tone = link !== "online" ? "" : concerns.length ? "warn" : "good";
  const notes = [release ? `Release ${release}` : "No release", UPDATES[update], ...concerns];
  return h(
    "button.row",
    { key: name, "aria-current": isChosen, onclick: () => choose(name) },
    h(`span.dot.${tone}`, { role: "img", "aria-label": link }),
    h("span.main", h("strong", name), h("span.soft", notes.filter(Boolean).join(" · "))),
    h(
      "span.aside",
      guess ? prediction(guess) : h("span.soft", link === "online" && isPrivate ? "private" : link),
    ),
  );
}

const prediction = ({ label, nearest, confidence }) =>
  label === "unknown"
    ? [chip(label, "warn"), h("span.soft", elided(`nearest ${nearest}`))]
    : [elided(label), h("span.soft", percent(confidence))];

const unknownRow = ({ device, span, at }, now) =>
  h(
    "button.row",
    { key: `${device} ${span.epoch} ${span.start_s}`, onclick: () => review(device, span) },
    h(
      "span.main",
      h("strong", device),
      h("span.soft", `${duration(span.stop_s - span.start_s)}, from ${ago(at, now)}`),
    ),
    h("span.link", "Review"),
  );
