"""Learn every detector from the same windows, and score it on the same others."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from cila.signal import Floats, Signal
from cila_bench.anomaly import detectors
from cila_bench.anomaly.detectors import Detector
from cila_bench.anomaly.figures import Accuracy, accuracy, calibrated_threshold
from cila_bench.anomaly.parts import Parts, Run
from cila_export.state import State
from cila_train.settings import Settings

MODEL, DEVICE_NORMAL = "Cila's model", "Cila's device normal"


@dataclass(frozen=True)
class Result:
    method: str
    threshold: Literal["own", "calibrated"]  # Cila's own default, or set by the one rule that all share.
    accuracy: Accuracy
    bytes: int
    learn_s: float
    window_us: float  # Processor time to score one window of many.


class _Learned(NamedTuple):
    detector: Detector
    seconds: float
    inputs: Callable[[Run], Floats]


def compare(signal: Signal, parts: Parts, settings: Settings) -> list[Result]:
    """Cila's two detectors at their own thresholds, and then every detector at a calibrated one."""
    window_s, own, calibrated = signal.window / signal.rate_hz, [], []
    for name, (detector, learn_s, inputs) in _learn(signal, parts, settings).items():
        given = [inputs(run) for run in (*parts.normal, *parts.anomalous.values())]
        start = time.process_time()
        scores = [detector.score(each) for each in given]
        window_us = 1e6 * (time.process_time() - start) / sum(map(len, scores))
        costs, count = (detector.bytes, round(learn_s, 3), round(window_us, 1)), len(parts.normal)
        if name in (MODEL, DEVICE_NORMAL):  # A device smooths only its own normal's scores.
            found = accuracy(scores[:count], scores[count:], window_s, smooth=name == DEVICE_NORMAL)
            own.append(Result(name, "own", found, *costs))
        threshold = calibrated_threshold([detector.score(inputs(run)) for run in parts.calibration])
        scores = [each / threshold for each in scores]
        found = accuracy(scores[:count], scores[count:], window_s, smooth=True)
        calibrated.append(Result(name, "calibrated", found, *costs))
    return own + calibrated


def _learn(signal: Signal, parts: Parts, settings: Settings) -> dict[str, _Learned]:
    """The model comes first, since its front end gives the features of all the others."""
    start = time.process_time()
    snapshot = State.new(signal, settings).learned(parts.learned)[0].snapshot

    def windows(run: Run) -> Floats:
        return np.concatenate([each.windows(signal.window, signal.window) for each in run])

    def features(run: Run) -> Floats:
        return np.asarray((snapshot.run(windows(run)).statistics - centre) / snapshot.deviations)

    learned = {MODEL: _Learned(detectors.cila_model(snapshot), time.process_time() - start, windows)}
    centre = snapshot.run(windows(parts.learned)).statistics.mean(0)  # Or float32 would lose small gaps.
    recordings = [features([each]) for each in parts.learned]
    rows, seed = np.concatenate(recordings), settings.seed % 2**32
    learners: dict[str, Callable[[], Detector]] = {
        DEVICE_NORMAL: lambda: detectors.cila_normal(recordings, snapshot.metadata.device_threshold),
        "GMM, diagonal": lambda: detectors.gaussian_mixture(rows, seed, "diag"),
        "GMM, tied": lambda: detectors.gaussian_mixture(rows, seed, "tied"),
        "k-means": lambda: detectors.k_means(rows, seed),
        "Isolation forest": lambda: detectors.isolation_forest(rows, seed),
        "Nearest neighbours": lambda: detectors.nearest_neighbours(rows),
    }
    for name, learn in learners.items():
        start = time.process_time()
        learned[name] = _Learned(learn(), time.process_time() - start, features)
    return learned
