// A trace as lines, in one lane for each sensor.

import { h } from "./dom.js";
import { short } from "./format.js";

const FLATTENED = 3; // In a lane this many times taller than any of its lines, none can be read.

export function lanesOf({ signal, span, pieces }) {
  const ranges = pieces[0].channels.map((_, channel) =>
    rangeOf(pieces.flatMap((piece) => piece.channels[channel])),
  );
  const x = (seconds) => ((1000 * (seconds - span.start_s)) / (span.stop_s - span.start_s)).toFixed(1);
  return grouped(signal, ranges).map(({ channels, colours }) => {
    const [low, high] = rangeOf(channels.flatMap((channel) => ranges[channel]));
    const y = (value) => (high > low ? (100 * (high - value)) / (high - low) : 50).toFixed(1);
    const line = ({ start_s: start, stop_s: stop }, samples) =>
      `M${samples.map((value, index) => `${x(start + ((stop - start) * index) / samples.length)} ${y(value)}`)}`;
    return {
      range: `${short(low)} to ${short(high)} ${signal.units[channels[0]]}`,
      lines: channels.map((channel, index) => ({
        name: signal.channels[channel],
        series: `series-${colours[index] % 3}`,
        d: pieces.map((piece) => line(piece, piece.channels[channel])).join(""),
      })),
    };
  });
}

export const drawLane = ({ range, lines }) =>
  h(
    "div.lane",
    h(
      "div.legend",
      lines.map(({ name, series }) => h(`span.key.${series}`, name)),
      h("span.range", range),
    ),
    h(
      "svg",
      {
        viewBox: "0 0 1000 100",
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": lines.map(({ name }) => name).join(", "),
      },
      lines.map(({ series, d }) => h(`path.${series}`, { d })),
    ),
  );

/**
 * The axes of one sensor, such as accX, accY and accZ, share a lane and its scale.
 * Where their levels lie far apart, as when a faint vibration rides on gravity, each gets its own.
 */
function grouped(signal, ranges) {
  const sensor = (index) =>
    `${signal.channels[index].replace(/[xyz](?=[^xyz]*$)/i, "")} ${signal.units[index]}`;
  const height = ([low, high]) => high - low;
  return [...Map.groupBy(ranges.keys(), sensor).values()].flatMap((channels) => {
    const own = channels.map((channel) => ranges[channel]);
    return height(rangeOf(own.flat())) > FLATTENED * Math.max(...own.map(height))
      ? channels.map((channel, index) => ({ channels: [channel], colours: [index] }))
      : { channels, colours: [...channels.keys()] };
  });
}

const rangeOf = (values) => [
  values.reduce((a, b) => Math.min(a, b)),
  values.reduce((a, b) => Math.max(a, b)),
];
