// A trace as lines, in one lane for each sensor.

import { h } from "./dom.js";
import { short } from "./format.js";

/** The axes of one sensor, such as accX, accY and accZ, share a lane and its scale. */
export function lanesOf({ signal, span, pieces }) {
  const sensor = (index) =>
    `${signal.channels[index].replace(/[xyz](?=[^xyz]*$)/i, "")} ${signal.units[index]}`;
  const x = (seconds) => ((1000 * (seconds - span.start_s)) / (span.stop_s - span.start_s)).toFixed(1);
  return [...Map.groupBy(pieces[0].channels.keys(), sensor).values()].map((channels) => {
    const values = channels.flatMap((channel) => pieces.flatMap((piece) => piece.channels[channel]));
    const [low, high] = [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
    const y = (value) => (high > low ? (100 * (high - value)) / (high - low) : 50).toFixed(1);
    const line = ({ start_s: start, stop_s: stop }, samples) =>
      `M${samples.map((value, index) => `${x(start + ((stop - start) * index) / samples.length)} ${y(value)}`)}`;
    return {
      range: `${short(low)} to ${short(high)} ${signal.units[channels[0]]}`,
      names: channels.map((channel) => signal.channels[channel]),
      paths: channels.map((channel) => pieces.map((piece) => line(piece, piece.channels[channel])).join("")),
    };
  });
}

export const drawLane = ({ range, names, paths }) =>
  h(
    "div.lane",
    h(
      "div.legend",
      names.map((name, index) => h(`span.key.series-${index % 3}`, name)),
      h("span.range", range),
    ),
    h(
      "svg",
      { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img", "aria-label": names.join(", ") },
      paths.map((d, index) => h(`path.series-${index % 3}`, { d })),
    ),
  );
