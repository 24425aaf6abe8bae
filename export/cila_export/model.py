"""`cila.Model`: the learner as Python programs use it."""

import os
from collections.abc import Iterable, Sequence, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeGuard, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cila import inference
from cila.class_edits import checked_edit
from cila.compatibility import SignalMismatch, channel_order
from cila.errors import InputError, StateError
from cila.evaluation import Answered, Evaluation
from cila.files import locked
from cila.head import Head, Prediction
from cila.inference import EventRow, Recordings, Row
from cila.kinds import TAKE_KINDS
from cila.names import numbered
from cila.reading import ReadOptions
from cila.reading.finding import Paths
from cila.reading.units import shown_units
from cila.signal import MAX_WINDOW, Block, Floats, Segment, Signal, window_samples
from cila.snapshot import Snapshot
from cila.takes import one_take, window_for_takes
from cila_export import history
from cila_export.checking import Outcome, learn_recordings, learn_segments
from cila_export.edits import edited
from cila_export.increment import read_increment
from cila_export.state import State
from cila_train.settings import Settings


class Model:
    """Learns classes one increment at a time. A call that raises an error leaves the model as it was.

    Its methods take the paths of recordings, or an array of windows shaped (count, channels, time).
    Takes of gestures or keywords may also be a list of arrays of any lengths, each shaped (channels, time).
    The first increment fixes the signal, as far as these arguments do not:

    - `rate_hz` is needed for arrays, and for files that have no time column.
    - `window` is in samples or a time such as "2s", and `kind` is one of `cila.kinds.KINDS`.
    - `channels` names the rows of an array. Names such as ax, ay and az mark the axes of a 3-D sensor.
    - `replay_windows` is the most raw windows that the model keeps.
    - `steps` scales how long an increment trains. With 0 the network is never trained.
    - `small` gives gestures and keywords a narrower network, for a board with little flash.
    - `options` say how to read recordings whose columns or labels are ambiguous.
    """

    def __init__(
        self,
        rate_hz: float | None = None,
        *,
        window: int | str | None = None,
        kind: str | None = None,
        channels: Sequence[str] | None = None,
        replay_windows: int = Settings.replay_windows,
        steps: int | None = None,
        small: bool = False,
        seed: int = 0,
        options: ReadOptions | None = None,
    ) -> None:
        if rate_hz is not None and not 0 < rate_hz < np.inf:
            raise InputError(f"rate_hz must be a positive number, not {rate_hz}.")
        for name, value in ("replay_windows", replay_windows), ("steps", steps or 0):
            if value < 0:
                raise InputError(f"{name} must be 0 or more, not {value}.")
        self._rate_hz, self._window, self._kind, self._channels = rate_hz, window, kind, channels
        settings = Settings(seed=seed, replay_windows=replay_windows, small=small)
        self._settings = settings if steps is None else replace(settings, steps=steps)
        self._options = options or ReadOptions()
        self._state: State | None = None

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        """Open what `save` or `cila learn --state` wrote."""
        model = cls()
        model._state = State.load(Path(folder))
        return model

    def save(self, folder: Path | str) -> None:
        """Write the state. `cila undo` can go back to the one that it replaces."""
        with locked(Path(folder)):
            history.commit(self.state, Path(folder), "saved a model from Python")
            history.limit_windows(Path(folder), self.state.settings.replay_windows)
            history.erase_other_classes(Path(folder), self.labels)

    def export(self, path: Path | str) -> None:
        """Write the int8 ONNX file that devices run."""
        self.snapshot.save(path)

    @property
    def state(self) -> State:
        if self._state is None:
            raise StateError("Nothing has been learned yet; call `learn` first.")
        return self._state

    @property
    def labels(self) -> tuple[str, ...]:
        return self._state.labels if self._state else ()

    @property
    def signal(self) -> Signal:
        return self.state.signal

    @property
    def snapshot(self) -> Snapshot:
        return self.state.snapshot

    def learn(
        self,
        data: Paths | ArrayLike,
        labels: Iterable[object] | None = None,
        *,
        check: bool = True,
        force: bool = False,
    ) -> Outcome:
        """One increment: new classes, more of old ones, or both. A window labelled None is unlabelled.

        The result's `quality` says how well it went. An increment that plainly harms the model raises
        `RefusedIncrement`, unless you `force` it. Without `check`, the same model is learned sooner,
        with neither its quality nor that protection.
        """
        known = self._state.signal if self._state else None
        if _are_paths(data, labels):
            options = self._options.over(self._state.notes.options if self._state else ReadOptions())
            increment = read_increment(
                data, known, self.labels, options, kind=self._kind, window=self._window, rate_hz=self._rate_hz
            )
            state = self._state or State.new(increment.signal, self._settings)
            self._state, outcome = learn_recordings(
                state, increment, data, self._rate_hz, check=check, force=force
            )
            return outcome
        of_takes = (known.kind if known else self._kind) in TAKE_KINDS
        windows = _takes(data, known) if of_takes else list(_array(data, known))
        signal = self._signal_of(
            np.hstack(windows)[None, :, :MAX_WINDOW] if of_takes else np.stack(windows), known
        )
        segments = [
            Segment(window.T, label, f"window {number}")
            for number, (window, label) in enumerate(zip(windows, _names(labels, windows), strict=True))
        ]
        if of_takes and not (known or self._window):
            signal = replace(signal, window=window_for_takes(segments, signal))
        state = self._state or State.new(signal, self._settings)
        self._state, outcome = learn_segments(state, segments, check=check, force=force)
        return outcome

    @overload
    def predict(self, data: Paths) -> list[Row]: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, data: ArrayLike) -> list[Prediction]: ...
    def predict(self, data: Paths | ArrayLike) -> list[Row] | list[Prediction]:
        """The int8 snapshot's answer for each window. Those for recordings also say where the window is."""
        if _are_paths(data):
            return list(
                inference.predict(Head(self.snapshot), Recordings(data, None, self._rate_hz, self._options))
            )
        return Head(self.snapshot).classify(self._windows(data))

    def events(self, data: Paths | ArrayLike) -> list[EventRow]:
        """Each gesture, word or steady activity in recordings, or in one stream shaped (channels, time)."""
        head = Head(self.snapshot)
        if _are_paths(data):
            return list(inference.events(head, Recordings(data, None, self._rate_hz, self._options)))
        return list(inference.stream_events(head, [Block(_takes([data], self.signal)[0].T)]))

    def probabilities(self, windows: ArrayLike) -> NDArray[np.float64]:
        """Shaped (count, labels), given that each window is of some known class."""
        snapshot = self.snapshot
        embeddings = snapshot.embed(self._windows(windows)).astype(float)
        scores = 2 * embeddings @ snapshot.prototypes.T - np.square(snapshot.prototypes).sum(1)
        odds = np.exp((scores - scores.max(1, keepdims=True)) / snapshot.metadata.temperature)
        return np.asarray(odds / odds.sum(1, keepdims=True))

    def evaluate(self, data: Paths | ArrayLike, labels: Iterable[object] | None = None) -> Evaluation:
        """Compare the answers with the true labels. `unknown` counts as a miss."""
        if _are_paths(data, labels):
            return inference.evaluate(
                Head(self.snapshot), Recordings(data, None, self._rate_hz, self._options)
            )
        windows = self._windows(data)
        outputs = self.snapshot.run(windows)
        rows = zip(
            _names(labels, windows),
            windows,
            outputs.embeddings,
            Head(self.snapshot).match(outputs),
            strict=True,
        )
        answers = (
            Answered(f"window {i}", 0.0, truth, window, embedding, answer)
            for i, (truth, window, embedding, answer) in enumerate(rows)
            if truth
        )
        return Evaluation.of(answers, self.labels)

    def rename(self, old: str, new: str) -> None:
        self._edit(old, new)

    def merge(self, old: str, into: str) -> None:
        self._edit(old, into, merge=True)

    def remove(self, label: str) -> None:
        self._edit(label, None)

    def _edit(self, old: str, new: str | None, *, merge: bool = False) -> None:
        checked_edit(self.state.labels, old, new, merge=merge)
        self._state = edited(self.state, old, new)

    def _windows(self, data: Any) -> Floats:
        if (signal := self.signal).kind not in TAKE_KINDS:
            return _array(data, signal, exact=True)
        return np.stack([one_take(Segment(take.T), signal).samples.T for take in _takes(data, signal)])

    def _signal_of(self, windows: Floats, known: Signal | None) -> Signal:
        """The signal of a first increment's windows. Later ones must be in the units of `known`."""
        _, count, length = windows.shape
        if not (rate_hz := known.rate_hz if known else self._rate_hz or float(length == 1)):
            raise InputError("An array does not say how fast it was sampled; give the model a rate_hz.")
        channels = known.channels if known else tuple(self._channels or numbered(count))
        if len(channels) != count:
            raise InputError(f"These windows have {count} channels, but {len(channels)} were named.")
        shown = shown_units(channels, windows.transpose(0, 2, 1).reshape(-1, count), rate_hz)
        found = Signal(
            channels,
            ("",) * count,
            float(rate_hz),
            window_samples(self._window or length, rate_hz),
            shown,
            self._kind or "",
        )
        try:
            channel_order(found, known or found)
        except SignalMismatch as error:
            raise InputError(f"This array does not suit the model: {error}.") from error
        return known or found


def _are_paths(data: Any, labels: object = None) -> TypeGuard[Paths]:
    first = data[0] if isinstance(data, list | tuple) and data else data
    if (found := isinstance(first, str | os.PathLike)) and labels is not None:
        raise InputError("Recordings carry their own labels, in a column or in their folders' names.")
    return found


def _array(data: Any, signal: Signal | None, *, exact: bool = False) -> Floats:
    """`data` as windows of `signal`. Unless `exact`, they may be longer, and are then cut up."""
    try:
        windows = np.asarray(data, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"Windows must be one array of numbers: {error}") from error
    if windows.ndim != 3 or not (exact or windows.size):
        raise InputError(f"Windows must be shaped (count, channels, time), not {windows.shape}.")
    _, count, length = windows.shape
    if signal and (count, length if exact else min(length, signal.window)) != (
        len(signal.channels),
        signal.window,
    ):
        raise InputError(
            f"This model takes windows shaped (count, {len(signal.channels)}, {signal.window}), "
            f"not {windows.shape}."
        )
    if not (finite := np.isfinite(windows).all((1, 2))).all():
        raise InputError(f"Window {finite.argmin()} holds NaN or infinity; leave it out, or fill the gap.")
    return windows


def _takes(data: Any, signal: Signal | None) -> list[Floats]:
    """Arrays shaped (channels, time), of any lengths."""
    takes = [_array([take], None)[0] for take in data]
    if len({len(take) for take in takes} | ({len(signal.channels)} if signal else set())) != 1 or not takes:
        raise InputError("Give one or more takes, each shaped (channels, time), with the model's channels.")
    return takes


def _names(labels: Iterable[object] | None, windows: Sized) -> list[str | None]:
    """A label for each window, as text. One string labels them all."""
    if labels is None:
        raise InputError("An array of windows needs its labels, one for each window.")
    given = [labels] * len(windows) if isinstance(labels, str) else list(labels)
    if len(given) != len(windows):
        raise InputError(f"There are {len(windows)} windows, but {len(given)} labels.")
    # A table library marks a missing label with NaN, which alone differs from itself.
    return [None if label is None or label != label else str(label) for label in given]
