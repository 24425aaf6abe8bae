// Each release: what the gate found, what it cost, and the way back from it.

import { actionButton } from "./actions.js";
import { totals } from "./costs.js";
import { $, chip, empty, facts, h, prose, show } from "./dom.js";
import { clock, counted, listed, percent, quoted, short } from "./format.js";
import { ask, look, releases } from "./gateway.js";
import { quarantineOf } from "./quarantine.js";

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
  edit: "an edit of the classes",
  federation: "the federation",
};

let showsAllClasses = false;

releases.on(draw);

export async function showUndecided() {
  await look({ chosen: releases.latest.entries.find(({ undecided }) => undecided)?.key ?? "" });
  $("#releases").scrollIntoView();
}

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

const title = ({ model, rolled_back_from: from }) => (from ? `Back to model ${model}` : `Model ${model}`);

const row = (entry, isChosen, isNewest) =>
  h(
    "button.row",
    // Whoever looks at the newest goes on seeing the newest.
    { key: entry.key, "aria-current": isChosen, onclick: () => look({ chosen: isNewest ? "" : entry.key }) },
    h(
      "span.main",
      h("strong", title(entry)),
      h("span.soft", `${clock(entry.at)} · ${counted(entry.classes, "class", "classes")}`),
      entry.undecided && h("span.soft.toned.warn", "Needs a decision"),
    ),
    entry.standing in TONES && chip(entry.standing, TONES[entry.standing]),
  );

function details({ entry, model, spent, lost, rollback, quarantine }) {
  const { verdict, training, labels } = model.history;
  // The gate judged these weights against the model before them, which says nothing of a rollback.
  const isRollback = entry.rolled_back_from !== null;
  return [
    h("header", h("h3.title", title(entry)), rollback && rollbackButton(entry, rollback)),
    h(
      "div",
      warnings(entry, model, lost).map((note) => h("p.banner.warn", prose(note))),
    ),
    facts(isRollback ? [["Rolled back from", `model ${entry.rolled_back_from}`]] : origin(entry, model)),
    h("div", quarantineOf(entry, quarantine, model.reason)),
    h(
      "div.figures",
      verdict && !isRollback
        ? recall(verdict)
        : h(
            "div",
            h("h3", "Classes"),
            h(
              "p.chips",
              labels.map((label) => chip(label)),
            ),
          ),
      totals(isRollback ? [] : (training?.costs ?? []), spent),
    ),
  ];
}

function warnings(entry, { reason, has_withdrawn_labels: isOutdated, history }, lost) {
  const isRollback = entry.rolled_back_from !== null;
  const objections = isRollback ? [] : (history.verdict?.objections ?? []);
  const isEdit = history.edits.length > 0 && !isRollback;
  return [
    lost.length > 0 &&
      !isEdit &&
      `It does not know ${listed(lost.map(quoted))}, which the fleet knew before.`,
    reason,
    ...objections.filter((objection) => !reason.includes(objection)),
    isOutdated && "It learned labels that were later undone.",
  ].filter(Boolean);
}

function origin(entry, { history, trial, untried }) {
  const { verdict, training, windows, trigger, edits } = history;
  const edited = (edit) => `${quoted(edit.old)} is ${edit.new ? `now ${quoted(edit.new)}` : "removed"}`;
  return [
    ["Gate", gate(entry, verdict)],
    verdict?.forgetting != null && ["Forgetting", `${Math.round(1000 * verdict.forgetting) / 10} points`],
    training && ["CILA's weight", short(training.weight)],
    windows > 0 && ["Learned from", counted(windows, "window")],
    ["Prompted by", TRIGGERS[trigger] ?? trigger],
    edits.length > 0 && ["Edits", listed(edits.map(edited))],
    trial && ["Canary trial", h(`span.toned.${untried ? "warn" : ""}`, trial)],
  ];
}

function gate(entry, verdict) {
  if (entry.standing === "rejected") return chip("failed", "bad");
  if (!verdict) return chip("not run");
  return verdict.objections.length ? chip("overruled", "warn") : chip("passed", "good");
}

function recall(verdict) {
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

function rollbackButton(entry, { model, lost }) {
  const isTrial = entry.standing === "trial";
  const consequences = [
    `Every device will run model ${model}.`,
    lost.length > 0 && `The fleet will no longer know ${listed(lost.map(quoted))}.`,
    "The labelled windows learned since go to quarantine, and their devices forget them.",
  ];
  const confirm = {
    question: isTrial ? "Stop this trial?" : `Roll back to model ${model}?`,
    consequence: consequences.filter(Boolean).join(" "),
    verb: isTrial ? "Stop the trial" : "Roll back",
  };
  const rollBack = async () => {
    await ask("POST", "rollback", { model });
    await look({ chosen: "" });
    return isTrial ? "The trial is stopped." : `Rolled back to model ${model}.`;
  };
  const text =
    { trial: "Stop the trial", running: `Roll back to model ${model}` }[entry.standing] ??
    "Roll back to this";
  return actionButton("button", { key: "rollback", confirm }, text, rollBack);
}
