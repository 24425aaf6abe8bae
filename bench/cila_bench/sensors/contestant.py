"""What the benchmark asks of a method, and Cila itself in that form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from cila.head import Head
from cila.signal import Segment
from cila.snapshot import Snapshot
from cila_bench.methods.variants import ElasticLosses, Variant
from cila_bench.metrics import mean_recall
from cila_bench.sensors.streams import Stream
from cila_export.state import State
from cila_train import checkpoint
from cila_train.examples import UNLABELLED, Examples


@dataclass(frozen=True)
class Footprint:
    buffer_bytes: int
    state_bytes: int  # All that is carried to the next increment, the buffer included.
    macs: int  # For one window, in convolutions and dense layers.

    @classmethod
    def of(cls, kept: Mapping[str, Tensor], macs: int) -> "Footprint":
        buffer = sum(each.nbytes for name, each in kept.items() if name.startswith("replay."))
        return cls(buffer, sum(each.nbytes for each in kept.values()), macs)


class Contestant(Protocol):
    """Windows are shaped (count, channels, time). A class is its place in the stream's labels."""

    def learn(self, segments: Sequence[Segment]) -> None: ...

    def predict(self, windows: Tensor) -> Tensor: ...

    def embed(self, windows: Tensor) -> Tensor:
        """What its last layer reads."""

    def footprint(self) -> Footprint: ...


class Product:
    """Cila as it ships: an increment ends in an int8 snapshot, and a device's head gives the answers."""

    def __init__(self, stream: Stream, settings: Variant) -> None:
        self._stream, self.state = stream, State.new(stream.signal, settings, settings.strategy())
        self._is_frozen = settings.frozen_encoder
        self.snapshots: list[bytes] = []

    def learn(self, segments: Sequence[Segment]) -> None:
        self.state, _ = self.state.learned(segments, freeze_encoder=self._is_frozen)
        self.snapshots.append(self.state.snapshot.data)

    def predict(self, windows: Tensor) -> Tensor:
        answers = Head(self.state.snapshot).classify(windows.numpy())
        return torch.tensor([self._stream.labels.index(each.nearest) for each in answers])

    def answer(self, windows: Tensor) -> Tensor:
        """As `predict`, but with no class for a window that a device would call `unknown`."""
        places = {label: place for place, label in enumerate(self._stream.labels)}
        answers = Head(self.state.snapshot).classify(windows.numpy())
        return torch.tensor([places.get(each.label, UNLABELLED) for each in answers])

    def predict_in_float(self, windows: Tensor) -> Tensor:
        classes = torch.tensor([self._stream.labels.index(label) for label in self.state.labels])
        return classes[self.state.learner.distances(windows).argmin(1)]

    def embed(self, windows: Tensor) -> Tensor:
        return torch.from_numpy(self.state.snapshot.embed(windows.numpy()))

    def footprint(self) -> Footprint:
        encoder, snapshot = self.state.learner.encoder, self.state.snapshot
        window = blank_window(self._stream)
        classes, dimensions = snapshot.prototypes.shape
        head_macs = (encoder.features(window).shape[1] + classes) * dimensions
        kept = checkpoint.tensors(self.state.learner) | {"snapshot": _as_tensor(snapshot)}
        if isinstance(loss := self.state.learner.strategy.loss, ElasticLosses):
            kept["fisher"] = loss.fisher
        return Footprint.of(kept, count_macs(encoder, lambda: encoder.features(window)) + head_macs)


def accuracy(model: Contestant, stream: Stream) -> float:
    """Mean recall on the unseen people. `unknown` is a miss, as in `cila evaluate`; only Cila says it."""
    unseen = back_to_back(stream.unseen, stream)
    answer = model.answer if isinstance(model, Product) else model.predict
    return mean_recall(answer(unseen.inputs), unseen.classes)


def back_to_back(segments: Sequence[Segment], stream: Stream) -> Examples:
    """Every window that overlaps no other, as scores count them."""
    window = stream.signal.window
    parts = [each.windows(window, window) for each in segments]
    classes = np.repeat([stream.labels.index(str(each.label)) for each in segments], list(map(len, parts)))
    return Examples(torch.from_numpy(np.concatenate(parts)), torch.tensor(classes), torch.zeros(len(classes)))


def blank_window(stream: Stream) -> Tensor:
    return torch.zeros(1, len(stream.signal.channels), stream.signal.window)


def count_macs(network: nn.Module, run: Callable[[], object]) -> int:
    """The multiply-accumulates of `network`'s convolutions and dense layers during `run`."""
    counts: list[int] = []
    hooks = [
        layer.register_forward_hook(
            lambda layer, _, out: counts.append(out.numel() * layer.weight[0].numel())
        )
        for layer in network.modules()
        if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Linear)
    ]
    run()
    for hook in hooks:
        hook.remove()
    return sum(counts)


def _as_tensor(snapshot: Snapshot) -> Tensor:
    return torch.frombuffer(bytearray(snapshot.data), dtype=torch.uint8)
