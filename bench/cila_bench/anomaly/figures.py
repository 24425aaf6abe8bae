"""From windows' scores to what a user would see, through the `Monitor` that a device uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from cila.monitor import Monitor
from cila_bench.anomaly.detectors import Scores

QUANTILE = 0.99
EPISODE_WINDOWS = 32  # An anomaly that raises no alert within so many windows is missed.


@dataclass(frozen=True)
class Accuracy:
    """Shares are in percent. With no anomalous recordings, only the first two can be known."""

    false_alarms: float  # Of normal windows.
    false_alerts_per_hour: float
    auroc: float | None = None
    caught: float | None = None  # Of anomalous windows.
    worst_caught: float | None = None  # The same, in the state where it is least.
    alerted: float | None = None  # Of episodes.
    median_delay_s: float | None = None


def calibrated_threshold(runs: Sequence[Scores]) -> float:
    """The smoothed score that one in a hundred of these normal windows reaches."""
    scale = float(np.median(np.concatenate(runs))) or 1.0  # `Monitor` expects scores of about 1.
    smoothed = np.concatenate([_monitored(run / scale, smooth=True)[0] for run in runs])
    return scale * float(np.quantile(smoothed, QUANTILE))


def accuracy(
    normal: Sequence[Scores], anomalous: Sequence[Scores], window_s: float, *, smooth: bool
) -> Accuracy:
    """For runs of back-to-back windows' scores, in which 1 is the threshold."""
    scores, alerting = zip(*(_monitored(run, smooth=smooth) for run in normal), strict=True)
    usual = np.concatenate(scores)
    alerts = sum(now and not before for run in alerting for before, now in pairwise([False, *run]))
    false_alarms, per_hour = _percent(usual >= 1), round(alerts / (len(usual) * window_s / 3600), 1)
    if not anomalous:
        return Accuracy(false_alarms, per_hour)
    states = [_monitored(run, smooth=smooth)[0] for run in anomalous]
    unusual = np.concatenate(states)
    is_anomalous = np.repeat([False, True], [len(usual), len(unusual)])
    waits = [
        _windows_to_alert(episode, float(np.median(usual)), smooth=smooth)
        for run in anomalous
        for episode in np.array_split(run, -(-len(run) // EPISODE_WINDOWS))
    ]
    delays = [wait * window_s for wait in waits if wait]
    return Accuracy(
        false_alarms,
        per_hour,
        auroc=round(100 * float(roc_auc_score(is_anomalous, np.concatenate([usual, unusual]))), 1),
        caught=_percent(unusual >= 1),
        worst_caught=min(_percent(state >= 1) for state in states),
        alerted=round(100 * len(delays) / len(waits), 1),
        median_delay_s=round(median(delays), 1) if delays else None,
    )


def _windows_to_alert(episode: Scores, usual: float, *, smooth: bool) -> int | None:
    """The episode follows a run of usual windows, which the smoothing must first forget."""
    _, alerting = _monitored(np.concatenate([[usual] * EPISODE_WINDOWS, episode]), smooth=smooth)
    return next((count for count, is_on in enumerate(alerting[EPISODE_WINDOWS:], 1) if is_on), None)


def _monitored(run: Scores, *, smooth: bool) -> tuple[Scores, list[bool]]:
    """The scores that a device would report, and whether an alert stands at each."""
    monitor, scores, alerting = Monitor(), [], []
    for anomaly in run.tolist():
        scores.append(monitor.see(anomaly, smooth=smooth))
        alerting.append(monitor.is_alerting)
    return np.array(scores), alerting


def _percent(flags: NDArray[np.bool_]) -> float:
    return round(100 * float(flags.mean()), 1)
