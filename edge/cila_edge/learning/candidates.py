"""A builder for each kind of candidate model. None of them writes to the store. This module imports torch."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec.structs import replace as amended

from cila.energy import Cost, find_meter, measure
from cila.errors import CilaError, InputError
from cila.kinds import SHORTEST_GESTURE_WINDOW, is_background
from cila.labels import spelled
from cila.signal import MAX_WINDOW, Segment, Signal
from cila_edge.settings import Settings
from cila_edge.store import Store
from cila_edge.store.history import History, Training, edited_name
from cila_edge.store.models import ModelRecord, Request
from cila_export import sharing
from cila_export.edits import edited
from cila_export.gate import holdout
from cila_export.gate.holdout import Split
from cila_export.gate.segments import StoredSegment
from cila_export.state import State
from cila_train.settings import Settings as LearnerSettings

ROUND_BYTES = 64_000_000
BLANK_LABEL = "(no class)"


@dataclass
class Candidate:
    model: State
    base: ModelRecord | None  # The stored model that it builds on.
    history: History
    # Classes from other sites. The gate lets these go, as they may have been withdrawn there.
    remote_labels: set[str]
    replayed: list[StoredSegment]  # The base's replay buffer, for classes that have no hold-out.
    segments: list[StoredSegment] = field(default_factory=list)  # All that is new in this round...
    split: Split = field(default_factory=Split)  # ...and what is done with it.
    costs: list[Cost] = field(default_factory=list)  # A rebuild may train and export several times.
    error: CilaError | None = None  # Why the model could not be built.
    is_blank: bool = False

    @property
    def labels(self) -> tuple[str, ...]:
        return () if self.is_blank else tuple(self.model.labels)


class Builder:
    """Builds candidates from the store as it stood at `revision`, or None if there is nothing to learn."""

    def __init__(self, store: Store, settings: Settings, request: Request) -> None:
        self.store, self.settings, self.request = store, settings, request
        self.too_short: list[StoredSegment] = []  # Less than one window, once they are converted.
        with store.db.transaction(write=False):
            self.revision, self._signal = store.facts.revision, store.facts.signal
            self.running, self.edits = store.models.running(), store.edits.unapplied()
            known = self.running.history.labels if self.running else ()
            self._spellings = list(filter(None, (edited_name(label, self.edits) for label in known)))
            self.held = self._respelled(store.windows.load("held"))

    @property
    def signal(self) -> Signal:
        assert self._signal, "a store that has windows or a model has a signal"
        return self._signal

    def increment(self) -> Candidate | None:
        """The running model, after it has learned the windows that wait."""
        if self._signal is None:
            return None
        load, limit = self.store.windows.load, self._round_windows()
        segments = self._long_enough(load("waiting", limit=limit))
        if self.running is None and self.signal.kind == "gesture" and segments:
            self._signal = _with_gesture_window(self.signal, segments, self.settings.learning.window_s)
        # A first model needs labels, and a site's unlabelled windows would train the shared encoder.
        if (self.running or segments) and self.store.facts.membership is None:
            segments += self._long_enough(load("unlabelled", limit=limit - sum(map(len, segments))))
        return self._trained(self.running, segments) if segments else None

    def overruled(self, model: int) -> Candidate | None:
        """The running model, after it has learned the accepted batches in quarantine with `model`."""
        load, own = self.store.windows.load, range(model, model + 1)
        accepted = [it.id for it in self.store.batches.ever_quarantined(model) if it.stage == "accepted"]
        segments = [segment for batch in accepted for segment in load("quarantined", models=own, batch=batch)]
        return self._trained(self.running, segments) if segments else None

    def edited(self) -> Candidate | None:
        """The running model with the edits that wait, unless they leave it as it is."""
        if self.running is None or not self._is_edited(self.running):
            return None
        candidate = self._copy_of(self.running)
        candidate.history = amended(candidate.history, edits=self.edits)
        with measure(find_meter(), "export") as exporting:
            model = self._with_edits(candidate.model)
            candidate.model, candidate.is_blank = model or _blank_model(self.signal), model is None
            exporting.bytes = len(candidate.model.snapshot.data)
        candidate.replayed, candidate.costs = _replayed(model) if model else [], [exporting.cost]
        return candidate

    def edited_states(self) -> Iterator[tuple[ModelRecord, State | None]]:
        """Each kept model that the edits change, and its new state; None if it is damaged or has no class."""
        for record in filter(self._is_edited, self.store.models.with_states()):
            is_intact = record.state and self.store.states.is_intact(record.state)
            yield record, self._with_edits(self._load(record)) if is_intact else None

    def _is_edited(self, record: ModelRecord) -> bool:
        return any(edited_name(label, self.edits) != label for label in record.history.labels)

    def _with_edits(self, model: State) -> State | None:
        for edit in self.edits:
            if (label := spelled(edit.old, model.labels)) in model.labels:
                if edit.new is None and set(model.labels) - sharing.remote_labels(model) == {label}:
                    return None  # It was the only class that this fleet had taught it.
                model = edited(model, label, edit.new)
        return model

    def rebuild(self) -> Candidate | None:
        """The last model from before a withdrawn batch, after it has learned everything else again."""
        if self.running is None or not self.running.has_withdrawn_labels:
            return None
        base = next(iter(self.store.models.restorable()), None)
        candidate = self._copy_of(base, rebuilt=True)
        for segments in self._learned_between(base, self.running):
            if candidate.model.labels or any(segment.label for segment in segments):
                self._learn(candidate, segments)
        running = self._load(self.running)
        candidate.remote_labels = sharing.remote_labels(running)
        if not candidate.model.labels:
            candidate.model, candidate.is_blank = _blank_model(self.signal), True
        elif global_model := sharing.global_model_of(running):
            candidate.model = sharing.adopted(candidate.model, global_model)
        return candidate

    def federated(self, unpack: Callable[[], sharing.GlobalModel], version: int) -> Candidate | None:
        """The running model, moved to the federation's global model. A malformed one fails the candidate."""
        if self.running is None:
            return None
        candidate = self._copy_of(self.running, version=version)
        try:
            candidate.model = sharing.adopted(candidate.model, unpack())
        except CilaError as error:
            candidate.error = error
        return candidate

    def hold_out_bound(self, candidate: Candidate) -> int:
        """How many windows of each class the gate keeps."""
        if (bound := self.settings.gate.hold_out_windows) is not None:
            return bound
        classes = len({segment.label for segment in (*self.held, *candidate.segments)})
        return holdout.default_bound(self.signal, classes) if candidate.model.settings.replay_windows else 0

    def _trained(self, base: ModelRecord | None, segments: list[StoredSegment]) -> Candidate:
        candidate = self._copy_of(base)
        candidate.segments = segments = self._respelled(segments)
        candidate.split = split = holdout.split(segments, self.held, self.hold_out_bound(candidate))
        teachers = tuple(sorted({segment.source for segment in segments if segment.label}))
        windows = sum(map(len, split.learned))
        candidate.history = amended(candidate.history, windows=windows, teachers=teachers)
        self._learn(candidate, split.learned)
        return candidate

    def _copy_of(self, base: ModelRecord | None, *, rebuilt: bool = False, version: int = 0) -> Candidate:
        model = self._load(base)
        history = History(self.store.db.clock(), self.request.trigger, rebuilt=rebuilt, version=version)
        return Candidate(model, base, history, sharing.remote_labels(model), _replayed(model))

    def _load(self, record: ModelRecord | None) -> State:
        chosen = self.settings.learning
        if record and record.state:
            self.store.states.check(record.state)
            model = State.load(record.state)
        else:
            steps = chosen.steps or LearnerSettings().steps
            model = State.new(self.signal, LearnerSettings(seed=chosen.seed, steps=steps))
        return model if chosen.replay_windows is None else model.limited(chosen.replay_windows)

    def _learn(self, candidate: Candidate, segments: list[StoredSegment]) -> None:
        # Other sites' classes would not survive training on this site's windows alone.
        frozen = self.store.facts.membership is not None and bool(sharing.global_model_of(candidate.model))
        converted = [segment.converted(candidate.model.signal) for segment in segments]
        try:
            candidate.model, report = candidate.model.learned(converted, freeze_encoder=frozen)
        except InputError as error:
            candidate.error = error
            return
        candidate.costs += report.costs
        losses = report.contrastive_loss, report.distillation_loss
        training = Training(report.weight, *losses, report.int8_agreement, report.costs)
        candidate.history = amended(candidate.history, training=training)

    def _learned_between(self, base: ModelRecord | None, last: ModelRecord) -> Iterator[list[StoredSegment]]:
        """What the models after `base` learned, one round's worth at a time."""
        models, after, limit = range(base.id + 1 if base else 0, last.id + 1), 0, self._round_windows()
        while segments := self.store.windows.load("learned", models=models, after=after, limit=limit):
            yield self._respelled(segments)
            after = max(max(segment.ids) for segment in segments)

    def _long_enough(self, segments: list[StoredSegment]) -> list[StoredSegment]:
        kept: list[StoredSegment] = []
        for segment in segments:
            fills_window = len(segment.converted(self.signal).samples) >= self.signal.window
            (kept if fills_window else self.too_short).append(segment)
        return kept

    def _round_windows(self) -> int:
        window_bytes = 4 * len(self.signal.channels) * self.signal.window
        return min(self.settings.learning.round_windows, ROUND_BYTES // window_bytes)

    def _respelled(self, segments: list[StoredSegment]) -> list[StoredSegment]:
        """`segments` with one spelling for each class: the running model's, or else the first one seen."""
        spellings: dict[str | None, str] = {}
        for label in dict.fromkeys(segment.label for segment in segments):
            if label is not None:
                spellings[label] = spelled(label, self._spellings)
                self._spellings.append(spellings[label])
        return [replace(segment, label=spellings.get(segment.label)) for segment in segments]


def _with_gesture_window(signal: Signal, takes: list[StoredSegment], window_s: float | None) -> Signal:
    """Each lesson came in a window that holds its longest take, so the median of those holds nearly all."""
    gestures = [take for take in takes if not is_background(take.label or "")] or takes
    lengths_s = [take.signal.window / take.signal.rate_hz for take in gestures]
    window = round((window_s or float(np.quantile(lengths_s, 0.5, method="higher"))) * signal.rate_hz)
    return replace(signal, window=min(max(window, SHORTEST_GESTURE_WINDOW), MAX_WINDOW))


def _blank_model(signal: Signal) -> State:
    """A model that has learned only noise. Devices cannot be told to run no model, but they can run this."""
    noise = np.random.default_rng(0).standard_normal((20 * signal.window, len(signal.channels)), np.float32)
    return State.new(signal, LearnerSettings(steps=1)).learned([Segment(noise, BLANK_LABEL)])[0]


def _replayed(model: State) -> list[StoredSegment]:
    found, counts = [], Counter[str | None]()
    for segment in model.remembered():
        counts[segment.label] += 1
        if counts[segment.label] <= holdout.DEFAULT_WINDOWS:
            samples = segment.samples[: model.signal.window]
            found.append(StoredSegment(samples, segment.label, signal=model.signal))
    return found
