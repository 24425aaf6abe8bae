"""MiniRocket with a ridge classifier (Dempster et al., 2021), from aeon. It learns all classes at once."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from cila.errors import CilaError
from cila.signal import Floats, Segment
from cila_bench.methods.variants import Variant
from cila_bench.sensors.contestant import Footprint, blank_window
from cila_bench.sensors.streams import Stream
from cila_train.sensors import cut, frontend_and_views

MAX_WINDOWS = 6000  # The ridge's memory grows with their square.
KERNELS, TAPS = 84, 9


class MiniRocket:
    """It reads the frames that Cila's front end reads; those of sound as log levels."""

    def __init__(self, stream: Stream, settings: Variant) -> None:
        if not find_spec("aeon"):
            raise CilaError(
                "MiniRocket needs aeon; in Cila's source folder, run: pip install './bench[aeon]'"
            )
        self._stream, self._frontend = stream, frontend_and_views(stream.signal)[0]
        self._generator = torch.Generator().manual_seed(settings.seed)
        transforms = import_module("aeon.transformations.collection.convolution_based")
        self._transform = transforms.MiniRocket(random_state=settings.seed)
        ridge = RidgeClassifierCV(alphas=np.logspace(-3, 5, 10))
        self._classifier = make_pipeline(StandardScaler(with_mean=False), ridge)

    def learn(self, segments: Sequence[Segment]) -> None:
        new = cut(segments, self._stream.labels, self._stream.signal.window)
        new = new[torch.randperm(len(new), generator=self._generator)[:MAX_WINDOWS]]
        self._classifier.fit(self._transform.fit_transform(self._series(new.inputs)), new.classes.numpy())

    def predict(self, windows: Tensor) -> Tensor:
        return torch.from_numpy(self._classifier.predict(self.embed(windows).numpy()))

    def embed(self, windows: Tensor) -> Tensor:
        return torch.from_numpy(self._transform.transform(self._series(windows)))

    def footprint(self) -> Footprint:
        """Each kernel is counted once a dilation, on one channel: its MACs are a lower bound."""
        weights: NDArray[np.float64] = self._classifier[-1].coef_
        *_, dilations, _, biases = self._transform.parameters
        steps = self._series(blank_window(self._stream)).shape[2]
        kept = {"weights": torch.tensor(weights, dtype=torch.float32), "biases": torch.tensor(biases)}
        return Footprint.of(kept, len(dilations) * KERNELS * TAPS * steps + weights.size)

    def _series(self, windows: Tensor) -> Floats:
        frames = torch.cat([*map(self._frontend.framing.applied, windows.split(256))])
        is_sound = self._stream.signal.kind in ("sound", "keyword")
        return (self._frontend.trace(frames) if is_sound else frames).contiguous().numpy()
