"""A learner with its signal, labels and current snapshot: all that one increment leaves for the next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import torch

from cila.energy import Cost, find_meter, measure
from cila.errors import InputError, StateError
from cila.labels import spelled
from cila.signal import Segment, Signal
from cila.snapshot import Snapshot
from cila_export import stored
from cila_export.calibrate import calibrated
from cila_export.quantise import activation_peaks
from cila_train import checkpoint
from cila_train.encoder import SensorEncoder
from cila_train.examples import Examples
from cila_train.sensors import cut, sensor_learner
from cila_train.settings import Settings

if TYPE_CHECKING:
    from cila_export.sharing import GlobalModel

MAX_CLASSES = 256
MAX_WINDOW_VALUES = 2**18
REPLAY_BYTES = 64_000_000
CALIBRATION_VIEWS = 1500


@dataclass(frozen=True)
class Report:
    """What one increment did."""

    labels: tuple[str, ...]
    new_labels: tuple[str, ...]
    windows: int
    weight: float  # CILA's λ
    contrastive_loss: float
    distillation_loss: float
    int8_agreement: float
    costs: tuple[Cost, Cost]  # Training, then export.


class Model:
    def __init__(self, signal: Signal, settings: Settings) -> None:
        self.signal = signal
        self.labels: tuple[str, ...] = ()
        self.learner = sensor_learner(signal, settings)
        self.peaks = torch.zeros(())  # Of the activations, as the snapshot has them.
        self._snapshot: Snapshot | None = None

    @classmethod
    def new(cls, signal: Signal, settings: Settings | None = None) -> Self:
        if (values := len(signal.channels) * signal.window) > MAX_WINDOW_VALUES:
            raise InputError(
                f"A window holds at most {MAX_WINDOW_VALUES:,} values over all its channels, not {values:,}; "
                "give a shorter --window."
            )
        state = cls(signal, settings or Settings())
        state.limit_replay(state.settings.replay_windows)
        return state

    @property
    def settings(self) -> Settings:
        return self.learner.settings

    @property
    def snapshot(self) -> Snapshot:
        if self._snapshot is None:
            raise StateError("Nothing has been learned yet, so there is no snapshot.")
        return self._snapshot

    def learn(self, segments: Sequence[Segment], *, freeze_encoder: bool = False) -> Report:
        """One increment, and its snapshot. After an error, load the state again."""
        old_labels, weight = self.labels, self.learner.weight
        new = self._examples(segments)
        self.learner.frozen = freeze_encoder
        with measure(find_meter(), "training") as training:
            losses = self.learner.learn(new)
            training.bytes = new.inputs.nbytes
        with measure(find_meter(), "export") as export:
            agreement = self._export(new.labelled)
            export.bytes = len(self.snapshot.data)
        return Report(
            self.labels, self.labels[len(old_labels) :], len(new), weight,
            losses.contrastive, losses.distillation, agreement, (training.cost, export.cost),
        )  # fmt: skip

    def export(self, least_peaks: torch.Tensor, least_threshold: float) -> None:
        """Build the snapshot again from the replay buffer, for classes that range at least this far."""
        assert self.learner.replay
        self._build(self.learner.replay.examples[:0], (least_peaks, least_threshold))

    def adopt(self, global_model: "GlobalModel") -> None:
        """Move to a federation's encoder, with the other sites' classes."""
        from cila_export.sharing import borrow

        borrow(self, global_model)

    def limit_replay(self, windows: int) -> None:
        """Keep at most this many raw windows from now on, and no more than fit in `REPLAY_BYTES`."""
        windows = min(windows, REPLAY_BYTES // (4 * len(self.signal.channels) * self.signal.window))
        self.learner.settings = replace(self.settings, replay_windows=windows)
        if self.learner.replay:  # It is sorted by worth.
            self.learner.replay = self.learner.replay[torch.arange(len(self.learner.replay.lots))[:windows]]

    def remembered(self) -> list[Segment]:
        """The replay buffer's windows."""
        if self.learner.replay is None:
            return []
        kept = self.learner.replay.examples
        return [
            Segment(window.T.numpy(), self.labels[number], str(source))
            for window, number, source in zip(
                kept.inputs, kept.classes.tolist(), kept.sources.tolist(), strict=True
            )
        ]

    def _examples(self, segments: Sequence[Segment]) -> Examples:
        """Also adds the classes that are new."""
        usable = [each for each in segments if len(each.samples) >= self.signal.window]
        if not usable:
            raise InputError(f"No segment has the {self.signal.window} samples of a window.")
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
        self.labels = tuple(labels)
        usable = [replace(each, label=each.label and spelling[each.label]) for each in usable]
        return cut(usable, labels, self.signal.window)

    def _export(self, new: Examples) -> float:
        if not (new or (self.learner.replay and self.learner.replay.examples)):
            return 1.0  # Unlabelled windows change nothing in a frozen encoder.
        return self._build(new, None)

    def _build(self, new: Examples, least: tuple[torch.Tensor, float] | None) -> float:
        learner = self.learner
        assert isinstance(learner.encoder, SensorEncoder)
        views = learner.sample(new, CALIBRATION_VIEWS)
        peaks = activation_peaks(learner.encoder, views.inputs)
        if not least and self._snapshot and len(views.classes.unique()) < len(self.labels):
            # The snapshot must still fit the classes of which no window is left.
            least = self.peaks, self._snapshot.metadata.unknown_threshold
        peaks, least_threshold = (peaks.maximum(least[0]), least[1]) if least else (peaks, 0.0)
        self._snapshot, agreement = calibrated(
            learner, self.signal, self.labels, peaks, views, least_threshold
        )
        self.peaks = peaks
        return agreement

    def save(self, folder: Path) -> None:
        header = stored.Header(self.signal, self.labels, self.settings)
        tensors = checkpoint.tensors(self.learner) | {"peaks": self.peaks}
        stored.write(folder, header, {name: each.numpy() for name, each in tensors.items()}, self.snapshot)

    @classmethod
    def load(cls, folder: Path) -> Self:
        header, arrays, snapshot = stored.read(folder)
        state = cls(header.signal, header.settings)
        tensors = {name: torch.from_numpy(each) for name, each in arrays.items()}
        checkpoint.restore(state.learner, tensors)
        state.labels, state.peaks, state._snapshot = header.labels, tensors["peaks"], snapshot
        return state

    exists = staticmethod(stored.exists)
