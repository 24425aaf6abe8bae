"""A published method on Cila's network, views and schedule, so that only the method differs."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from cila.signal import Segment
from cila_bench.methods import Method, Setup
from cila_bench.methods.variants import Variant
from cila_bench.sensors.contestant import Footprint, blank_window, count_macs
from cila_bench.sensors.streams import Stream
from cila_train.encoder import Encoder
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


class Peer:
    def __init__(self, method: Callable[[Setup], Method], stream: Stream, settings: Variant) -> None:
        parts = sensor_learner(stream.signal, settings)
        self._stream = stream
        self._encoder = _AllFeatures(parts.encoder, parts.encoder.features(blank_window(stream)).shape[1])
        self._method = method(
            Setup(self._encoder, parts.views, suited(settings, stream.signal), len(stream.labels))
        )

    def learn(self, segments: Sequence[Segment]) -> None:
        self._method.learn(cut(segments, self._stream.labels, self._stream.signal.window))

    def predict(self, windows: Tensor) -> Tensor:
        return self._method.scores(windows).argmax(1)

    def embed(self, windows: Tensor) -> Tensor:
        return self._encoder.features(windows)

    @torch.no_grad()
    def footprint(self) -> Footprint:
        macs = count_macs(self._encoder, lambda: self.embed(blank_window(self._stream)))
        return Footprint.of(self._method.tensors(), macs + self._encoder.width * len(self._stream.labels))
