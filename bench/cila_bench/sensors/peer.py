"""A published method on Cila's network, views and schedule, so that only the method differs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from cila.kinds import TAKE_KINDS
from cila.signal import Segment
from cila_bench.methods import Method, Setup
from cila_bench.methods.variants import Variant
from cila_bench.sensors.contestant import Footprint, blank_window, count_macs
from cila_bench.sensors.streams import Stream
from cila_train.encoder import Encoder, batches
from cila_train.sensors import cut, sensor_learner, suited


class _AllFeatures(Encoder):
    """All that Cila's prototypes read, standardised for a softmax.

    The CNN alone would be no fair peer: its input has lost its level, and with it every posture.
    """

    def __init__(self, inner: Encoder, width: int) -> None:
        super().__init__(width, 128, 64)
        del inner.projector
        self.inner, self.norm = inner, nn.BatchNorm1d(width)

    def forward(self, windows: Tensor) -> Tensor:
        features: Tensor = self.norm(self.inner.describe(windows))
        return features

    def calibrate(self, inputs: Tensor) -> None:
        self.inner.calibrate(inputs)


def _schedule(settings: Variant, stream: Stream) -> Variant:
    """One round with two views, as published. On takes it has all the steps that Cila's rounds may take."""
    ours = suited(settings, stream.signal)
    steps = round(ours.steps * sum(ours.rounds)) if stream.signal.kind in TAKE_KINDS else ours.steps
    return replace(ours, steps=steps, rounds=(1.0,), against_prototypes=False, templates=False)


class Peer:
    def __init__(self, method: Callable[[Setup], Method], stream: Stream, settings: Variant) -> None:
        parts = sensor_learner(stream.signal, settings)
        self._stream = stream
        self._encoder = _AllFeatures(parts.encoder, parts.encoder.features(blank_window(stream)).shape[1])
        self._method = method(
            Setup(self._encoder, parts.views, _schedule(settings, stream), len(stream.labels))
        )

    def learn(self, segments: Sequence[Segment]) -> None:
        new = cut(segments, self._stream.labels, self._stream.signal.window)
        self._method.learn(
            replace(new, inputs=torch.cat([*map(self._encoder.inner.frames, batches(new.inputs))]))
        )

    def predict(self, windows: Tensor) -> Tensor:
        return self._method.scores(windows).argmax(1)

    def embed(self, windows: Tensor) -> Tensor:
        return self._encoder.features(windows)

    @torch.no_grad()
    def footprint(self) -> Footprint:
        macs = count_macs(self._encoder, lambda: self.embed(blank_window(self._stream)))
        return Footprint.of(self._method.tensors(), macs + self._encoder.width * len(self._stream.labels))
