"""Where in a recording something happens: bursts of movement or of sound, and the pauses between them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cila.signal import Floats, Signal, find_triads

Levels = NDArray[np.float64]
Span = tuple[int, int]  # The first sample, and the one after the last.

CONTRAST = 4.0  # A burst is at least so many times as strong as a pause.
_THRESHOLD = 0.15  # Of the way from a pause's level to a burst's.
_FAINT = 0.15  # Of the usual burst's energy. Anything weaker is a click or a twitch.
_TAILS = 0.02  # The share of a take's energy that may lie beyond each end of its active part.


class Timescales(NamedTuple):
    trend_s: float  # Slower changes, such as a new posture, are not activity.
    smoothing_s: float
    pause_s: float  # A shorter lull is part of the take.


_MOVEMENT, _SOUND = Timescales(0.5, 0.2, 0.4), Timescales(0.004, 0.03, 0.25)


def timescales(signal: Signal) -> Timescales:
    return _SOUND if signal.kind == "keyword" else _MOVEMENT


def envelope(samples: Floats, signal: Signal) -> Levels:
    """How strong the activity is at each of `samples`, in no particular unit. Each sensor counts equally."""
    scales = timescales(signal)
    values = samples.astype(float) - samples[0]
    changes = standardised(values - _moving_mean(values, scales.trend_s * signal.rate_hz), signal)
    power = np.square(changes).sum(1)
    return np.sqrt(np.maximum(_moving_mean(power[:, None], scales.smoothing_s * signal.rate_hz)[:, 0], 0))


def standardised(values: Levels, signal: Signal) -> Levels:
    """With a mean square of 1 for each sensor. The axes of a 3-D sensor keep their proportions."""
    powers = np.square(values).mean(0)
    for triad in find_triads(signal.channels):
        powers[triad] = powers[triad].mean()
    return np.asarray(values / np.sqrt(np.maximum(powers, 1e-30)))


def has_contrast(levels: Levels) -> bool:
    """Whether there is both a burst and a pause. A hum or a steady walk has neither."""
    low, high = _range(levels)
    return high > CONTRAST * low


def active_part(levels: Levels, longest: int) -> Span:
    """The part of one take that holds nearly all of its activity, or else its most active `longest` samples.

    Rest that is added around the take does not change the answer.
    """
    energy = np.append(0, np.cumsum(np.maximum(levels - _THRESHOLD * levels.max(), 0)))
    if not energy.any():
        return 0, len(levels)
    start, stop = (energy.searchsorted([_TAILS * energy[-1], (1 - _TAILS) * energy[-1]]) - [1, 0]).tolist()
    if stop - start > longest:
        offset = int((energy[longest:] - energy[:-longest]).argmax())
        start, stop = (offset + each for each in active_part(levels[offset : offset + longest], longest))
    return start, stop


def bursts(levels: Levels, signal: Signal) -> list[Span]:
    """The runs of activity that pauses part."""
    if not has_contrast(levels):
        return []
    edges = np.flatnonzero(np.diff(levels > _threshold(levels), prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    lulls, shortest = starts[1:] - stops[:-1], timescales(signal).pause_s * signal.rate_hz
    # Where the pauses are long, a lull within a take may be longer too.
    usual = np.quantile(lulls[lulls >= shortest], 0.75) if (lulls >= shortest).any() else 0.0
    is_pause = lulls >= np.clip(usual / 3, shortest, 2.5 * shortest)
    starts, stops = starts[np.append(True, is_pause)], stops[np.append(is_pause, True)]
    total = np.append(0, np.cumsum(levels))
    energies = total[stops] - total[starts]
    is_strong = energies > _FAINT * np.average(energies, weights=energies)
    return list(zip(starts[is_strong].tolist(), stops[is_strong].tolist(), strict=True))


def _range(levels: Levels) -> tuple[float, float]:
    """The level of a pause, and that of a burst, however rare bursts are."""
    low, high = np.quantile(levels[:: 1 + len(levels) // 2000], [0.1, 0.99])
    loud = levels[levels >= low + _THRESHOLD * (high - low)]
    return float(low), float(np.quantile(loud[:: 1 + len(loud) // 2000], 0.8))


def _threshold(levels: Levels) -> float:
    low, high = _range(levels)
    return low + _THRESHOLD * (high - low)


def _moving_mean(values: Levels, samples: float) -> Levels:
    """Over about so many samples around each row. The first and last rows are held beyond the ends."""
    half = max(1, round(samples / 2))
    total = np.cumsum(
        np.concatenate([values[:1].repeat(half + 1, 0), values, values[-1:].repeat(half, 0)]), 0
    )
    return np.asarray((total[2 * half + 1 :] - total[: len(values)]) / (2 * half + 1))
