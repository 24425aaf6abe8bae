"""Streaming LDA (Hayes and Kanan, 2020) on Cila's fixed statistics: the peer with no network."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cila.signal import Segment
from cila_bench.methods.variants import Variant
from cila_bench.sensors.contestant import Footprint
from cila_bench.sensors.streams import Stream
from cila_train.prototypes import Prototypes
from cila_train.sensors import cut, frontend_and_views

SHRINKAGE = 0.05


class StreamingLda:
    def __init__(self, stream: Stream, settings: Variant) -> None:
        self._stream, self._frontend = stream, frontend_and_views(stream.signal)[0]
        self._prototypes: Prototypes | None = None

    def learn(self, segments: Sequence[Segment]) -> None:
        new = cut(segments, self._stream.labels, self._stream.signal.window)
        if self._prototypes is None:
            self._frontend.calibrate(self._frontend.framing.applied(new.inputs))
        found = Prototypes.of(self._statistics(new.inputs), new.classes, torch.ones(len(new)))
        self._prototypes = found if self._prototypes is None else self._prototypes + found
        covariance = self._prototypes.covariance
        variances = covariance.diag() + 1e-12
        spreads, axes = torch.linalg.eigh(covariance / variances.outer(variances).sqrt())
        self._whitening = axes / ((1 - SHRINKAGE) * spreads + SHRINKAGE).sqrt() / variances.sqrt()[:, None]

    def predict(self, windows: Tensor) -> Tensor:
        assert self._prototypes is not None
        return torch.cdist(self.embed(windows), self._prototypes.means @ self._whitening).argmin(1)

    def embed(self, windows: Tensor) -> Tensor:
        return self._statistics(windows).double().matmul(self._whitening)

    def footprint(self) -> Footprint:
        assert self._prototypes is not None
        # The whitening folds into the means, which leaves one dense layer.
        return Footprint.of(vars(self._prototypes), self._prototypes.means.numel())

    def _statistics(self, windows: Tensor) -> Tensor:
        frames = map(self._frontend.framing.applied, windows.split(256))
        return torch.cat([*map(self._frontend.statistics, frames)])
