"""All that one increment leaves for the next. A state is never changed: each step returns a new one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import torch

from cila.energy import Cost, find_meter, measure
from cila.errors import InputError, StateError
from cila.kinds import TAKE_KINDS, check_kind, choose_kind
from cila.labels import spelled
from cila.plausibility import Scale, without_spikes
from cila.reading.layout import LARGEST_VALUE
from cila.signal import Segment, Signal
from cila.snapshot import Snapshot
from cila.takes import all_takes, cuts
from cila_export import stored
from cila_export.calibrate import Export, Ranges, export
from cila_train import checkpoint
from cila_train.encoder import SensorEncoder
from cila_train.examples import Examples
from cila_train.learner import CILA, Learner, Strategy
from cila_train.regions import MAX_REGIONS, Region, region_tensors, restored_regions, tolerance_of
from cila_train.sensors import cut, sensor_learner
from cila_train.settings import Settings

MAX_CLASSES = 256
MAX_WINDOW_VALUES = 2**18
REPLAY_BYTES = 64_000_000


@dataclass(frozen=True)
class Report:
    """What one increment did."""

    signal: Signal
    labels: tuple[str, ...]
    new_labels: tuple[str, ...]
    windows: int
    weight: float  # CILA's λ
    contrastive_loss: float
    distillation_loss: float
    int8_agreement: float
    costs: tuple[Cost, ...]  # Training, then export.
    # For each recording that was cut into takes, the second at which each starts and stops.
    cuts: Mapping[str, Sequence[tuple[float, float]]] = field(default_factory=dict)


@dataclass(frozen=True)
class State:
    signal: Signal
    learner: Learner
    labels: tuple[str, ...] = ()
    scales: Mapping[str, Scale] = field(default_factory=dict)
    regions: Mapping[str, Region] = field(default_factory=dict)
    exported: Export | None = None
    notes: stored.Notes = field(default_factory=stored.Notes)

    @classmethod
    def new(cls, signal: Signal, settings: Settings, strategy: Strategy = CILA) -> Self:
        if (values := len(signal.channels) * signal.window) > MAX_WINDOW_VALUES:
            raise InputError(
                f"A window holds at most {MAX_WINDOW_VALUES:,} values over all its channels, not {values:,}; "
                "give a shorter --window."
            )
        check_kind(signal := replace(signal, kind=choose_kind(signal)[0]))
        if settings.small and signal.kind not in TAKE_KINDS:
            raise InputError(
                f"The small network is for gestures and keywords, not for the kind {signal.kind}."
            )
        return cls(signal, sensor_learner(signal, settings, strategy)).limited(settings.replay_windows)

    @property
    def export(self) -> Export:
        if self.exported is None:
            raise StateError("Nothing has been learned yet, so there is no snapshot.")
        return self.exported

    @property
    def snapshot(self) -> Snapshot:
        return self.export.snapshot

    @property
    def settings(self) -> Settings:
        return self.learner.settings

    def remembered(self) -> list[Segment]:
        """The replay buffer's windows."""
        if self.learner.replay is None:
            return []
        kept = self.learner.replay.examples
        rows = zip(kept.inputs, kept.classes.tolist(), kept.sources.tolist(), strict=True)
        return [
            Segment(window.T.numpy(), self.labels[number], str(source)) for window, number, source in rows
        ]

    def learned(self, segments: Sequence[Segment], *, freeze_encoder: bool = False) -> tuple[Self, Report]:
        """The state after one increment, with its snapshot."""
        segments = without_spikes(segments, self.signal)
        if self.signal.kind in TAKE_KINDS:
            segments = list(all_takes(segments, self.signal))
        labels, new = self._examples(segments)
        if new.inputs.abs().max() > LARGEST_VALUE:
            raise InputError(f"These recordings hold values too large to learn from, over {LARGEST_VALUE:g}.")
        scales, learner = _scales(new, labels, self.scales), self.learner.copy()
        with measure(find_meter(), "training") as training:
            losses = learner.learn(new, freeze_encoder=freeze_encoder)
            regions = self._regions(learner, labels, new)
            training.bytes = new.inputs.nbytes
        state = replace(self, learner=learner, labels=labels, scales=scales, regions=regions)
        with measure(find_meter(), "export") as exporting:
            state = state.with_snapshot(new.labelled)
            exporting.bytes = len(state.snapshot.data)
        return state, Report(
            self.signal, labels, labels[len(self.labels) :], len(new), self.learner.weight,
            losses.contrastive, losses.distillation, state.export.agreement, (training.cost, exporting.cost),
            cuts(segments),
        )  # fmt: skip

    def idle_report(self) -> Report:
        """For an increment that had nothing new to learn."""
        return Report(self.signal, self.labels, (), 0, self.learner.weight, 0.0, 0.0, 1.0, ())

    def with_snapshot(self, new: Examples, least: Ranges | None = None) -> Self:
        """With a snapshot that is calibrated on `new` and on the replay buffer, and covers `least` too."""
        known = self.learner.replay.examples + new if self.learner.replay else new
        if not known:
            return self  # With no replay, unlabelled windows alone leave the encoder as it was.
        classes = torch.cat([known.classes, (self.learner.templates or known).classes])
        if not least and self.exported and len(classes.unique()) < len(self.labels):
            least = self.exported.ranges  # It must still fit the classes of which no window is left.
        regions = self.regions if _uses_regions(self.signal, self.labels) else {}
        exported = export(self.learner, self.signal, self.labels, regions, new, least, self.notes.options)
        return replace(self, exported=exported)

    def limited(self, replay_windows: int) -> Self:
        """Keeping at most so many raw windows from now on, and no more than fit in `REPLAY_BYTES`."""
        most = min(replay_windows, REPLAY_BYTES // (4 * len(self.signal.channels) * self.signal.window))
        learner = self.learner.copy()
        learner.settings = replace(learner.settings, replay_windows=most)
        learner.replay = learner.replay and learner.replay[:most]  # The most useful windows come first.
        return replace(self, learner=learner)

    def _regions(self, learner: Learner, labels: Sequence[str], new: Examples) -> dict[str, Region]:
        """With the windows of `new`. A class that has no region yet also gets its replayed windows."""
        if not _uses_regions(self.signal, labels):
            return {}
        assert isinstance(learner.encoder, SensorEncoder)
        regions, tolerance = dict(self.regions), tolerance_of(self.signal.kind)
        replayed = self.learner.replay.examples if self.learner.replay else new[:0]
        for number, label in enumerate(labels):
            own = new[new.classes == number]
            if label not in regions:
                own = replayed[replayed.classes == number] + own
            if own:
                regions[label] = Region.learned(
                    regions.get(label), own.inputs, learner.encoder.frontend, learner.views, tolerance
                )
        return regions

    def _examples(self, segments: Sequence[Segment]) -> tuple[tuple[str, ...], Examples]:
        """The labels with those that are new, and the windows of `segments`."""
        window = self.signal.window
        usable = [each for each in segments if len(each.samples) >= window]
        if not usable:
            raise InputError(
                f"Every segment is shorter than the window of {window} samples; give a shorter --window."
            )
        labels, spelling = list(self.labels), {}
        for label in dict.fromkeys(each.label for each in usable if each.label is not None):
            spelling[label] = spelled(label, labels)
            if spelling[label] not in labels:
                labels.append(spelling[label])
            if len(labels) > MAX_CLASSES:
                raise InputError(
                    f"A model knows at most {MAX_CLASSES} classes; is each file named for its label?"
                )
        if not labels:
            raise InputError("The first increment needs at least one labelled window.")
        usable = [replace(each, label=each.label and spelling[each.label]) for each in usable]
        return tuple(labels), cut(usable, labels, window)

    def save(self, folder: Path) -> None:
        header = stored.Header(self.signal, self.labels, self.settings, dict(self.scales), self.notes)
        tensors = checkpoint.tensors(self.learner) | region_tensors(self.regions, self.labels)
        tensors["peaks"] = self.export.ranges.peaks
        stored.write_file(
            folder / stored.FILE_NAME,
            header,
            {name: each.numpy() for name, each in tensors.items()},
            self.snapshot,
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        header, arrays, snapshot = stored.read(folder)
        tensors = {name: torch.from_numpy(each) for name, each in arrays.items()}
        checkpoint.restore(learner := sensor_learner(header.signal, header.settings), tensors)
        scales = header.scales
        if not scales and learner.replay:  # Format 1 has none.
            scales = _scales(learner.replay.examples, header.labels, {})
        regions = restored_regions(tensors, header.labels, tolerance_of(header.signal.kind))
        exported = Export(snapshot, Ranges(tensors["peaks"], snapshot.metadata.unknown_threshold))
        return cls(header.signal, learner, header.labels, scales, regions, exported, header.notes)


def _uses_regions(signal: Signal, labels: Sequence[str]) -> bool:
    """A take's statistics depend on the rest around it, which only a live stream shows."""
    return signal.kind == "vibration" or (signal.kind not in TAKE_KINDS and len(labels) <= MAX_REGIONS)


def _scales(new: Examples, labels: Sequence[str], known: Mapping[str, Scale]) -> dict[str, Scale]:
    scales = dict(known)
    for number in new.labelled.classes.unique().tolist():
        label, windows = labels[number], new.inputs[new.classes == number].numpy()
        scales[label] = known[label].widened(label, windows) if label in known else Scale.of(windows)
    return scales
