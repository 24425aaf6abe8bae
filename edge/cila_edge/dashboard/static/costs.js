// The cost of each update, as a plot and as the tables that other cards use too.

import { $, empty, h, show } from "./dom.js";
import { bytes, clock, counted, duration, energy, whole } from "./format.js";
import { costs, look } from "./gateway.js";

// In the order in which they happen.
const OPERATIONS = {
  lesson: "Lesson",
  training: "Training",
  export: "Export to int8",
  transfer: "Transfer",
  trial: "Canary trial",
  swap: "Swap",
  inference: "Inference",
};
const MEASURES = [
  { name: "Time", field: "seconds", format: duration },
  { name: "Energy", field: "energy_mj", format: energy },
];

const nameOf = ({ operation }) => (Object.hasOwn(OPERATIONS, operation) ? OPERATIONS[operation] : operation);
const placeOf = ({ operation }) => Object.keys(OPERATIONS).indexOf(operation);
const inOrder = (rows) => rows.toSorted((a, b) => placeOf(a) - placeOf(b));

let chosenId = null; // By default the newest.

$("#updates").onchange = (event) => look({ updates: event.target.value });
costs.on(draw);

/** The head and the body of a table. A row with a `count` is shown as its mean. */
export function costRows(title, rows) {
  const line = ({ count, ...cost }) =>
    h(
      "tr",
      h("th", { scope: "row" }, nameOf(cost), count > 0 && h("small.soft", ` ×${whole(count)}`)),
      h("td", duration(cost.seconds / (count || 1))),
      h("td", bytes(cost.bytes / (count || 1))),
      h("td", energy(cost.energy_mj / (count || 1)), " ", h("small.soft", cost.basis)),
    );
  return [
    h("thead", h("tr", h("th", title), h("th", "Time"), h("th", "Bytes"), h("th", "Energy"))),
    h("tbody", rows.map(line)),
  ];
}

export function totals(onGateway, onDevices) {
  if (!onGateway.length && !onDevices.length) return h("p.soft", "No cost has been reported for it.");
  return h(
    "table.costs",
    onGateway.length > 0 && costRows("On the gateway", inOrder(onGateway)),
    onDevices.length > 0 && costRows("On a device, each", inOrder(onDevices)),
  );
}

function draw(rows) {
  if (!rows.length) {
    return show(
      $("#cost-chart"),
      empty("No update yet", "Each lesson, round, transfer, trial and swap is plotted here."),
    );
  }
  const chosen = rows.find(({ id }) => id === chosenId) ?? rows.at(-1);
  const operations = inOrder([...new Map(rows.map((row) => [row.operation, row])).values()]);
  show(
    $("#cost-chart"),
    h(
      "div.legend",
      operations.map((row) => h(`span.key.point-key.series-${placeOf(row)}`, nameOf(row))),
      h("span.range", "Hollow: estimated energy"),
    ),
    MEASURES.map((measure) => scatter(rows, chosen, measure)),
    h("div.axis.ends", h("span", clock(rows[0].at)), h("span", clock(rows.at(-1).at))),
    details(rows, chosen),
  );
}

function choose(row) {
  chosenId = row === costs.latest.at(-1) ? null : row.id; // Whoever looks at the newest goes on seeing it.
  draw(costs.latest);
}

/** A column for each update. The scale is logarithmic, since a round costs thousands of lessons. */
function scatter(rows, chosen, { name, field, format }) {
  const powers = rows.filter((row) => row[field] > 0).map((row) => Math.log10(row[field]));
  const low = Math.floor(powers.length ? Math.min(...powers) : 0);
  const high = Math.max(Math.ceil(Math.max(...powers)), low + 1);
  const height = (value) => (value > 0 ? (Math.log10(value) - low) / (high - low) : 0);
  const column = (row) =>
    h(
      `div.column.series-${placeOf(row)}`,
      {
        key: row.id,
        "aria-current": row === chosen,
        title: `${nameOf(row)}: ${format(row[field])}`,
        onclick: () => choose(row),
      },
      h(`span.point.${field === "energy_mj" ? row.basis : ""}`, {
        style: { "--height": height(row[field]) },
      }),
    );
  return h(
    "div.scatter",
    { role: "img", "aria-label": `${name} of ${counted(rows.length, "update")}, on a logarithmic scale` },
    h("div.scale", h("span", format(10 ** high)), h("strong", name), h("span", format(10 ** low))),
    h("div.columns", rows.map(column)),
  );
}

function details(rows, chosen) {
  const { at, device, model, windows, parts } = chosen;
  const notes = [
    device ?? "The gateway",
    model && `model ${model}`,
    windows > 0 && counted(windows, "window"),
    clock(at),
  ];
  const step = (text, by) => {
    const other = rows[rows.indexOf(chosen) + by];
    return h("button.quiet", { "aria-disabled": !other, onclick: () => other && choose(other) }, text);
  };
  return h(
    "div.update",
    h(
      "div.bar",
      h("p", notes.filter(Boolean).join(" · ")),
      h("div.controls", step("Earlier", -1), step("Later", 1)),
    ),
    h("table.costs", costRows(parts.length ? "Update, and its parts" : "Update", [chosen, ...parts])),
  );
}
