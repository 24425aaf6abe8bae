"""Which units a recording's values show by physics, whatever its headings say.

Size alone shows nothing, since a still class may have a hundredth of a violent one's values. The evidence
is gravity, a gyroscope's agreement with the turning of gravity, and whole numbers. Without any, the unit
is left empty.
"""

import re

import numpy as np
from numpy.typing import NDArray

from cila.names import name_key, numbered
from cila.reading.rows import quantile
from cila.signal import Floats, find_triads
from cila.units import COUNTS, FRACTIONS

_GRAVITY = {"g": 1.0, "m/s²": 9.81, "mg": 1000.0}
_FASTEST_RAD_S = 70  # Beyond the range of any common gyroscope.
_ACCELEROMETER = re.compile(r"a|.*acc.*|gravity")
_GYROSCOPE = re.compile(r"g|.*gyr.*|rotationrate")
_SEGMENTS = 48  # How many are looked at, spread over the samples.


def shown_units(channels: tuple[str, ...], values: Floats, rate_hz: float) -> tuple[str, ...]:
    """For each channel, the unit that the values themselves show, or nothing."""
    length = min(len(values), int(np.clip(rate_hz, 16, 128)))
    if length < 16:
        return ("",) * len(channels)
    count = len(values) // length
    chosen = np.linspace(0, count - 1, _SEGMENTS).astype(int) if count > _SEGMENTS else slice(None)
    segments = values[: count * length].reshape(count, length, -1)[chosen].astype(float)
    flat = segments.reshape(-1, len(channels))
    whole, peak = (flat == np.round(flat)).mean(axis=0), np.abs(flat).max(axis=0)
    counts = (whole == 1) & (peak >= 200) & (np.ptp(flat, axis=0) > 0)
    shown = np.where(counts, COUNTS, np.where((whole < 0.5) & (peak < 50), FRACTIONS, "")).astype(object)
    triads = _sensors(channels)
    accelerometers = [axes for sensor, axes in triads.items() if _ACCELEROMETER.fullmatch(sensor)]
    for sensor, axes in triads.items():
        if whole[axes].min() == 1:
            continue
        unit = None
        if axes in accelerometers or not sensor:
            unit = _by_gravity(segments[..., axes], sure_of_sensor=bool(sensor))
        elif _GYROSCOPE.fullmatch(sensor):
            if quantile(np.abs(flat[:, axes]).max(axis=1), 0.95) > _FASTEST_RAD_S:
                unit = "deg/s"
            elif len(accelerometers) == 1:
                unit = _by_turning(segments[..., accelerometers[0]], segments[..., axes], rate_hz)
        if unit:
            shown[axes] = unit
    return tuple(map(str, shown))


def _sensors(channels: tuple[str, ...]) -> dict[str, list[int]]:
    """The positions of each 3-D sensor's axes, by its name. Plain x, y, z and ch1 to ch3 have no name."""
    if channels[:3] == numbered(3):
        return {"": [0, 1, 2]}
    keys = [name_key(name) for name in channels]
    return {
        "".join(x for x, y in zip(keys[axes[0]], keys[axes[1]], strict=True) if x == y): axes
        for axes in find_triads(keys)
    }


def _by_gravity(segments: NDArray[np.float64], sure_of_sensor: bool) -> str | None:
    """Motion averages out over a second, and leaves gravity. `segments` is (count, time, 3)."""
    pull = quantile(np.linalg.norm(segments.mean(axis=1), axis=1))
    force = quantile(np.sqrt(np.square(segments).sum(axis=2).mean(axis=1)))
    low, high, share = (0.6, 2.5, 0.5) if sure_of_sensor else (0.85, 1.15, 0.8)
    fitting = (unit for unit, gravity in _GRAVITY.items() if low < pull / gravity < high)
    return next(fitting, None) if pull > share * force else None


def _by_turning(force: NDArray[np.float64], spin: NDArray[np.float64], rate_hz: float) -> str | None:
    """A turning sensor sees gravity turn back: by the spin if that is in rad/s, by a 57th if in deg/s."""
    lag = force.shape[1] // 4
    down = force / (np.linalg.norm(force, axis=2, keepdims=True) + 1e-12)
    swept = np.cumsum(np.cross(down, spin), axis=1) / rate_hz
    expected, seen = ((x[:, lag:] - x[:, :-lag]) for x in (swept, down))
    expected, seen = ((x - x.mean(axis=(0, 1))).ravel() for x in (expected, seen))
    agreement = abs(expected @ seen)
    if (
        seen.size < 500
        or seen.std() < 0.02
        or agreement <= 0.6 * np.linalg.norm(expected) * np.linalg.norm(seen)
    ):
        return None
    ratio = agreement / (expected @ expected)
    # A pendulum's swing hides most of its turning too, but at no more than a few rad/s.
    if 0.5 < np.degrees(ratio) < 2 and np.abs(spin).max() > 20:
        return "deg/s"
    return "rad/s" if 0.5 < ratio < 2 else None
