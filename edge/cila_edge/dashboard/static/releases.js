// Each release: what the gate found, what it cost, and the way back from it.

import { actionButton } from "./actions.js";
import { $, chip, empty, facts, h, prose, show } from "./dom.js";
import { bytes, clock, counted, duration, energy, percent, short, whole } from "./format.js";
import { ask, look, releases } from "./gateway.js";

const FEW_CLASSES = 10;
const TONES = { running: "good", trial: "busy", rejected: "bad", stopped: "bad", "rolled back": "warn" };
const FINDINGS = { forgotten: "bad", new: "new", unverified: "" }; // In the order shown; the kept come last.
const TRIGGERS = {
  start: "a learned state",
  labels: "new labels",
  drift: "drift",
  schedule: "the schedule",
  operator: "the operator",
  withdrawal: "an undone label",
  overrule: "an overruled gate",
  federation: "the federation",
};
const OPERATIONS = {
  training: "Training",
  export: "Export to int8",
  transfer: "Transfer",
  shadow: "Shadow trial",
  swap: "Swap",
  inference: "Inference",
  update: "Lesson",
};

let showsAllClasses = false;

releases.on(draw);

function draw({ entries, chosen }) {
  $("#releases").classList.toggle("none", !chosen);
  show(
    $("#release-list"),
    entries.map((entry, index) => row(entry, entry.key === chosen.entry.key, index === 0)),
  );
  show(
    $("#release"),
    chosen
      ? details(chosen)
      : empty(
          "No release yet",
          "Label a few segments of signal above, or give the gateway recordings: ",
          h("code", "cila fleet add PATH"),
        ),
  );
}

const title = ({ release, model }) => (release ? `Release ${release}` : `Candidate, model ${model}`);

const row = (entry, isChosen, isNewest) =>
  h(
    "button.row",
    // Whoever looks at the newest goes on seeing the newest.
    { key: entry.key, "aria-current": isChosen, onclick: () => look({ chosen: isNewest ? "" : entry.key }) },
    h(
      "span.main",
      h("strong", entry.release ? title(entry) : "Candidate"),
      h("span.soft", `${clock(entry.at)} · ${counted(entry.classes, "class", "classes")}`),
    ),
    entry.standing in TONES && chip(entry.standing, TONES[entry.standing]),
  );

function details({ entry, history, reason, has_withdrawn_labels: isOutdated, spent, rollback, quarantine }) {
  const { verdict, training } = history;
  const notes = [
    entry.repeats &&
      `These are the weights of release ${entry.repeats} again, and the gate's figures are from then.`,
    reason,
    ...(verdict?.objections ?? []).filter((objection) => !reason.includes(objection)),
    isOutdated && "It learned labels that were later undone.",
  ];
  return [
    h(
      "header",
      h("h3.title", title(entry)),
      h("div.controls", quarantine && overruleButton(entry), rollback && rollbackButton(entry, rollback)),
    ),
    h(
      "div",
      notes.filter(Boolean).map((note) => h("p.banner.warn", prose(note))),
    ),
    facts([
      ["Gate", gate(entry, verdict)],
      [
        "Forgetting",
        verdict?.forgetting == null ? "–" : `${Math.round(1000 * verdict.forgetting) / 10} points`,
      ],
      ["CILA's weight", training ? short(training.weight) : "–"],
      ["Learned from", history.windows ? counted(history.windows, "window") : "–"],
      ["Prompted by", TRIGGERS[history.trigger] ?? history.trigger],
      ["Model", entry.model],
    ]),
    h("div.figures", recall(verdict, history.labels), costs(training?.costs ?? [], spent)),
  ];
}

function gate(entry, verdict) {
  if (entry.standing === "rejected") return chip("failed", "bad");
  if (!verdict) return chip("not run");
  return verdict.objections.length ? chip("overruled", "warn") : chip("passed", "good");
}

function recall(verdict, labels) {
  if (!verdict)
    return h(
      "div",
      h("h3", "Classes"),
      h(
        "p.chips",
        labels.map((label) => chip(label)),
      ),
    );
  const rank = ({ finding }) => [...Object.keys(FINDINGS), "kept"].indexOf(finding);
  const change = ({ before, after }) => (after ?? 0) - (before ?? 0);
  const classes = verdict.classes.toSorted((a, b) => rank(a) - rank(b) || change(a) - change(b));
  const toggle = () => {
    showsAllClasses = !showsAllClasses;
    draw(releases.latest);
  };
  return h(
    "div",
    h(
      "table.recall",
      h("thead", h("tr", h("th", { colspan: 2 }, "Recall by class"), h("th", "Before"), h("th", "After"))),
      h("tbody", classes.slice(0, showsAllClasses ? undefined : FEW_CLASSES).map(recallRow)),
    ),
    classes.length > FEW_CLASSES &&
      h(
        "button.quiet.more",
        { onclick: toggle },
        showsAllClasses ? "Fewer" : `All ${classes.length} classes`,
      ),
    classes.some(({ finding }) => finding === "unverified") &&
      h("p.soft.footnote", "Unverified: too few held-out windows to judge by. Label more of such a class."),
  );
}

function recallRow({ label, finding, basis, windows, before, after }) {
  const evidence = windows ? counted(windows, `${basis} window`) : "No window to test it on";
  const meter = h(
    `div.meter.${finding}`,
    { style: { "--before": before ?? 0, "--after": after ?? 0 } },
    before !== null && h("span.tick"),
  );
  return h(
    "tr",
    { title: `${label}: ${evidence}` },
    h(
      "th",
      { scope: "row" },
      h("div.named", h("span", label), finding in FINDINGS && chip(finding, FINDINGS[finding])),
    ),
    h("td", meter),
    h("td.soft", before === null ? "–" : percent(before)),
    h("td", after === null ? "–" : percent(after)),
  );
}

function costs(onGateway, onDevices) {
  const line = ({ operation, seconds, bytes: size, energy_mj: energyMj, basis, count }) =>
    h(
      "tr",
      h(
        "th",
        { scope: "row" },
        OPERATIONS[operation] ?? operation,
        count > 0 && h("small.soft", ` ×${whole(count)}`),
      ),
      h("td", duration(seconds / (count || 1))),
      h("td", bytes(size / (count || 1))),
      h("td", energy(energyMj / (count || 1)), " ", h("small.soft", basis)),
    );
  const place = ({ operation }) => Object.keys(OPERATIONS).indexOf(operation);
  const group = (name, lines) => [
    h("thead", h("tr", h("th", name), h("th", "Time"), h("th", "Bytes"), h("th", "Energy"))),
    h("tbody", lines.toSorted((a, b) => place(a) - place(b)).map(line)),
  ];
  if (!onGateway.length && !onDevices.length) return h("p.soft", "No cost has been reported for it.");
  return h(
    "table.costs",
    onGateway.length > 0 && group("On the gateway", onGateway),
    onDevices.length > 0 && group("On a device, each", onDevices),
  );
}

function rollbackButton(entry, { model, release }) {
  const target = release ? `release ${release}` : `model ${model}`;
  const isTrial = entry.standing === "trial";
  const words = {
    question: isTrial ? "Stop this trial?" : `Roll back to ${target}?`,
    consequence: `Every device will run the weights of ${target}. The labelled windows learned since go to quarantine, and their devices forget them.`,
    verb: isTrial ? "Stop the trial" : "Roll back",
  };
  const rollBack = async () => {
    await ask("POST", "rollback", { model });
    await look({ chosen: "" });
    return isTrial ? "The trial is stopped." : `Rolled back to ${target}.`;
  };
  const text =
    { trial: "Stop the trial", running: `Roll back to ${target}` }[entry.standing] ?? "Roll back to this";
  return actionButton("button", { key: "rollback", confirm: words }, text, rollBack);
}

function overruleButton({ model }) {
  const words = {
    question: "Release these labels after all?",
    consequence:
      "The gateway will learn the windows in quarantine, and release the result whatever the gate finds.",
    verb: "Overrule",
  };
  const overrule = async () => {
    await ask("POST", "overrule", { model });
    return "Training begins.";
  };
  return actionButton("button", { key: "overrule", confirm: words }, "Overrule quarantine", overrule);
}
