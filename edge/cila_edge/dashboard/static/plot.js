// A fetched signal, on which a segment is selected by pointer, touch or keyboard.

import { elided, h, show } from "./dom.js";
import { short } from "./format.js";
import { drawLane, lanesOf } from "./lanes.js";

const DRAG_PX = 4; // Less is a click, which leaves the selection as it is.
const TICKS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300];
const KEY_STEPS = {
  ArrowLeft: -1,
  ArrowDown: -1,
  ArrowRight: 1,
  ArrowUp: 1,
  PageDown: -10,
  PageUp: 10,
  Home: -100,
  End: 100,
};

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export const overlaps = (a, b) => a.epoch === b.epoch && a.stop_s > b.start_s && a.start_s < b.stop_s;

export class Plot {
  trace = null;
  selection = null; // A span within the trace's.
  #root;
  #onSelect;
  #lanes = [];

  constructor(root, onSelect) {
    [this.#root, this.#onSelect] = [root, onSelect];
    root.addEventListener("pointerdown", (event) => this.#drag(event));
    root.addEventListener("keydown", (event) => this.#press(event));
  }

  /** Unless a `selection` is given, all of the trace is selected. */
  load(trace, selection = trace?.span) {
    [this.trace, this.selection] = [trace, null];
    if (!trace) return;
    this.#lanes = lanesOf(trace);
    this.#select(selection.start_s, selection.stop_s);
  }

  get isAllSelected() {
    const { span } = this.trace;
    return this.selection.start_s === span.start_s && this.selection.stop_s === span.stop_s;
  }

  /** Whether the device will find gestures or words in the selection, and not cut it end to end. */
  get hasTakes() {
    return ["gesture", "keyword"].includes(this.trace?.signal.kind);
  }

  /** Whether there is enough in the selection to be labelled. A take may be shorter than a window. */
  get isEnough() {
    if (!this.hasTakes) return this.windows > 0;
    return this.trace.pieces.some((piece) => overlaps({ ...this.selection, ...piece }, this.selection));
  }

  /** How many whole windows the device will cut from the selection. None spans a gap. */
  get windows() {
    return this.trace?.pieces.reduce((count, piece) => {
      const { rate_hz: rateHz, window } = this.trace.signal;
      const sample = (seconds) =>
        Math.round((clamp(seconds, piece.start_s, piece.stop_s) - piece.start_s) * rateHz);
      return count + Math.floor((sample(this.selection.stop_s) - sample(this.selection.start_s)) / window);
    }, 0);
  }

  /** Above the signal lie the `batches` and the `unknowns` that touch it. */
  draw(batches, unknowns) {
    const { span, signal, pieces } = this.trace;
    const band = (other, text, tone) =>
      overlaps(other, span) && h(`span.band.${tone}`, { style: this.#extent(other) }, elided(text));
    const unseen = signal.channels.length - pieces[0].channels.length;
    show(
      this.#root,
      h(
        "div.plot",
        { style: this.#extent(this.selection) },
        h(
          "div.ribbon",
          unknowns.map((unknown) => band(unknown, "unfamiliar", "warn")),
          batches.toReversed().map((batch) => band(batch.span, batch.label, "good")),
        ),
        h(
          "div.lanes",
          this.#lanes.map(drawLane),
          h("div.mark"),
          this.#handle("start_s", "Start of the segment"),
          this.#handle("stop_s", "End of the segment"),
        ),
        h("div.axis", ticks(span.stop_s - span.start_s)),
        unseen > 0 && h("p.soft", `${unseen} more channels are labelled too, but not drawn.`),
      ),
    );
  }

  #extent({ start_s: from, stop_s: to }) {
    const { start_s: start, stop_s: stop } = this.trace.span;
    const share = (seconds) => `${clamp((100 * (seconds - start)) / (stop - start), 0, 100)}%`;
    return { "--from": share(from), "--to": share(to) };
  }

  #handle(end, name) {
    const { start_s: start, stop_s: stop } = this.trace.span;
    const seconds = (this.selection[end] - start).toFixed(1);
    return h("div.handle", {
      role: "slider",
      tabindex: 0,
      "data-end": end,
      "aria-label": name,
      "aria-valuemin": 0,
      "aria-valuemax": (stop - start).toFixed(1),
      "aria-valuenow": seconds,
      "aria-valuetext": `${seconds} seconds`,
    });
  }

  #select(...ends) {
    const { span } = this.trace;
    const within = (seconds) => clamp(seconds, span.start_s, span.stop_s);
    const [first, last] = [within(Math.min(...ends)), within(Math.max(...ends))];
    this.selection = { epoch: span.epoch, start_s: first, stop_s: last };
  }

  #drag(down) {
    const area = down.target.closest(".lanes");
    if (!area || down.button) return;
    const { trace, selection } = this;
    const { left, width } = area.getBoundingClientRect();
    const secondsAt = (event) =>
      trace.span.start_s + ((event.clientX - left) / width) * (trace.span.stop_s - trace.span.start_s);
    const otherEnd = { start_s: selection.stop_s, stop_s: selection.start_s }[down.target.dataset.end];
    const anchor = otherEnd ?? secondsAt(down);
    let isDragging = false;
    area.setPointerCapture(down.pointerId);
    area.onpointermove = (move) => {
      const [acrossPx, downPx] = [move.clientX - down.clientX, move.clientY - down.clientY].map(Math.abs);
      const isScrolling = down.pointerType !== "mouse" && downPx >= acrossPx;
      isDragging ||= acrossPx >= DRAG_PX && !isScrolling;
      if (!isDragging || trace !== this.trace) return;
      this.#select(anchor, secondsAt(move));
      this.#onSelect();
    };
    // Chromium would take a quick drag for a fling, and spend the next tap on stopping it.
    area.ontouchmove = (move) => {
      if (isDragging) move.preventDefault();
    };
    area.onlostpointercapture = () => (area.onpointermove = area.ontouchmove = null);
  }

  #press(event) {
    const [end, steps] = [event.target.dataset.end, KEY_STEPS[event.key]];
    if (!end || !steps) return;
    event.preventDefault();
    const { start_s: start, stop_s: stop } = this.selection;
    const by = (steps * (this.trace.span.stop_s - this.trace.span.start_s)) / 100;
    if (end === "start_s") this.#select(Math.min(start + by, stop), stop);
    else this.#select(start, Math.max(stop + by, start));
    this.#onSelect();
  }
}

function ticks(lengthS) {
  const step = TICKS_S.find((seconds) => lengthS / seconds <= 6.5) ?? lengthS / 6;
  return Array.from({ length: Math.floor(lengthS / step + 0.01) + 1 }, (_, index) =>
    h("span", { style: { "--at": `${(100 * index * step) / lengthS}%` } }, `${short(index * step)} s`),
  );
}
