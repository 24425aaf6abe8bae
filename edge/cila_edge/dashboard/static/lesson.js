// The form under the plot, which says what the selection is, or what a whole group of the queue is.

import { act, actionButton, withAnswers } from "./actions.js";
import { $, chip, h, show } from "./dom.js";
import { counted, duration, listed, quoted } from "./format.js";
import { ask, classes, fleet, view } from "./gateway.js";
import { overlaps } from "./plot.js";

const form = $("#lesson");

export class Lesson {
  #plot;
  #review;
  #queued = null; // The id of the queue's segment that is shown.

  /** `review(segment, true)` shows another segment of the group. */
  constructor(plot, review) {
    [this.#plot, this.#review] = [plot, review];
    form.oninput = () => this.draw();
    form.onsubmit = (event) => {
      event.preventDefault();
      act("label", () => this.#label());
    };
  }

  /** Start on a segment of the queue, or with null on any other signal. */
  begin(queued) {
    this.#queued = queued;
    form.reset();
  }

  leaveGroup() {
    this.#queued = null;
  }

  /** Whoever moves the selection means it, and not the group. */
  narrow() {
    form.whole.checked = false;
  }

  focus() {
    form.scrollIntoView({ block: "nearest" });
    // On a phone, the keyboard would cover the signal before it has been seen.
    if (!matchMedia("(pointer: coarse)").matches) form.label.focus({ preventScroll: true });
  }

  draw() {
    const { status: device, recent_labels: labels } = fleet.latest.chosen;
    const group = this.#group;
    form.hidden = !this.#plot.trace && !group && !(device.private && device.online);
    if (form.hidden) return;
    $("#group").hidden = !group;
    if (group) this.#drawGroup(group);

    const isEmpty = !this.#isWhole && !this.#plot.isEnough && !device.private;
    $("#submit-label").disabled = isEmpty;
    const attributes = { key: "normal", disabled: isEmpty || null };
    show(
      $("#mark-normal"),
      actionButton("button", attributes, "This is normal", () => this.#markNormal()),
    );

    const names = (classes.latest ?? []).map(({ label }) => label);
    const typed = form.label.value.trim().toLowerCase();
    const isNew = typed && !names.some((name) => name.toLowerCase() === typed);
    show(
      $("#class-names"),
      names.map((name) => h("option", { value: name })),
    );
    show($("#selected"), this.#extent(), isNew && [" ", chip("new class", "new")]);

    const { recent } = device;
    const span = this.#plot.selection ?? { ...recent, start_s: recent.stop_s - Number($("#seconds").value) };
    const earlier = new Set(labels.filter((batch) => overlaps(batch.span, span)).map(({ label }) => label));
    $("#labelled").hidden = !earlier.size || this.#isWhole;
    $("#labelled").textContent =
      `Some of this is labelled ${listed([...earlier].map(quoted))} already. To correct that, undo it first.`;
  }

  get #group() {
    return fleet.latest.queue.find(({ segments }) => segments.some(({ id }) => id === this.#queued));
  }

  get #isWhole() {
    return Boolean(this.#group) && form.whole.checked;
  }

  #drawGroup({ segments, size, devices }) {
    const place = segments.findIndex(({ id }) => id === this.#queued);
    const next = segments[(place + 1) % segments.length];
    const dismiss = async () => {
      await ask("DELETE", `queue/${this.#queued}`);
      return "Dismissed. If it happens again, it will be back.";
    };
    $("#whole").textContent =
      size > 1
        ? `All ${size} segments like this, on ${counted(devices.length, "device")}`
        : "All of this segment";
    show(
      $("#group .controls"),
      size > 1 &&
        h(
          "button.quiet",
          { type: "button", onclick: () => this.#review(next, true) },
          `Next (${place + 1} of ${size})`,
        ),
      actionButton("button.quiet", { key: `dismiss ${this.#queued}` }, "Dismiss", dismiss),
    );
  }

  #extent() {
    const { trace, selection, windows, hasTakes } = this.#plot;
    if (this.#isWhole) return h("strong", `${duration(this.#group.seconds)} in all`);
    if (!trace) return $("#seconds").selectedOptions[0].text;
    if (!windows && !hasTakes)
      return `Select at least ${duration(trace.signal.window / trace.signal.rate_hz)}, which is one window.`;
    const length = duration(selection.stop_s - selection.start_s);
    const detail = hasTakes ? "each take in it is learned" : counted(windows, "window");
    return [h("strong", `${length} selected`), h("span.soft", ` · ${detail}`)];
  }

  /** Send `fields` about the group or else the selection. Returns the outcome, and who was told. */
  async #send(what, fields) {
    const segment = this.#plot.selection ?? Number($("#seconds").value);
    const [path, devices] = this.#isWhole
      ? [`queue/${this.#queued}`, this.#group.devices]
      : [`devices/${view.device}`, [view.device]];
    const who = devices.length > 1 ? counted(devices.length, "device") : devices[0];
    return [await ask("POST", `${path}/${what}`, { segment, ...fields }), who];
  }

  async #label() {
    const [typed, unit] = [form.label.value, this.#plot.hasTakes ? "take" : "window"];
    const [outcome, who] = await this.#send("labels", { label: typed });
    if (form.label.value === typed) form.label.value = "";
    return withAnswers(
      outcome,
      `${who} took ${counted(outcome.windows, unit)} as ${quoted(outcome.label)}.`,
    );
  }

  async #markNormal() {
    const [outcome, who] = await this.#send("normal");
    return withAnswers(outcome, `${who} took ${counted(outcome.windows, "window")} as normal.`);
  }
}
