// What the devices found unlike anything they know: the labelling queue, and the alerts.

import { $, chip, empty, h, show } from "./dom.js";
import { ago, counted, duration, listed, quoted, score, whole } from "./format.js";
import { fleet } from "./gateway.js";
import { review } from "./workbench.js";

const FEW_DEVICES = 2; // That a group's row names.

fleet.on(({ queue, alerts, counts, status, now }) => {
  document.title = counts.alerts ? `${counted(counts.alerts, "alert")} · Cila` : "Cila";
  $("#alerts").hidden = !alerts.length;
  const when = status.model ? "When" : "Once there is a model and";
  show(
    $("#queue-list"),
    queue.map((group) => groupRow(group, now)),
    counts.groups > queue.length && h("p.soft.more", `${whole(counts.groups - queue.length)} older`),
    !queue.length && empty("Nothing to label", `${when} a device senses something new, it waits here.`),
  );
  show(
    $("#alert-list"),
    alerts.map((alert) => alertRow(alert, now)),
  );
});

function groupRow({ id, segments, size, devices, seconds, peak, nearest, last_at: lastAt }, now) {
  const notes = [
    size > 1 ? `${size} segments, ${duration(seconds)}` : duration(seconds),
    peak > 0 && `anomaly ${score(peak)}`,
    nearest && `nearest to ${quoted(nearest)}`,
    ago(lastAt, now),
  ];
  return h(
    "button.row",
    { key: id, onclick: () => review(segments[0], true) },
    h(
      "span.main",
      h("strong", devices.length > FEW_DEVICES ? counted(devices.length, "device") : listed(devices)),
      h("span.soft", notes.filter(Boolean).join(" · ")),
    ),
    h("span.link", "Review"),
  );
}

const alertRow = (alert, now) =>
  h(
    "button.row",
    { key: alert.id, onclick: () => review(alert) },
    h(
      "span.main",
      h("strong", alert.device),
      h(
        "span.soft",
        `Began ${ago(alert.at, now)} · ${duration(alert.seconds)} · anomaly up to ${score(alert.peak)}`,
      ),
    ),
    alert.ended ? chip("ended") : chip("going on", "bad"),
  );
