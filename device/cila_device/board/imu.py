"""A board's six axes, under the names and in the units that a model was taught with."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

from cila.errors import InputError
from cila.names import listed, name_key, numbered
from cila.signal import DEFAULT_WINDOW, Signal, find_triads
from cila.units import canonical

IMU = Signal(("ax", "ay", "az", "gx", "gy", "gz"), ("g",) * 3 + ("deg/s",) * 3, 50.0, DEFAULT_WINDOW)


class _Triad(NamedTuple):
    what: str
    names: str  # A pattern for a channel's `name_key`, without its x, y or z.
    scales: dict[str, float]  # From the unit in `IMU`.


_TRIADS = (
    _Triad("accelerometer", r"a?|acc(el(eration|erometer)?)?", {"g": 1, "mg": 1000, "m/s²": 9.80665}),
    _Triad("gyroscope", r"g|gyr(o(scope)?)?|rotationrate", {"deg/s": 1, "rad/s": math.pi / 180}),
)


def sensor_for(model: Signal) -> tuple[Signal, list[float]]:
    """The signal that the board then gives, and the scales of its accelerometer and its gyroscope."""
    channels, units, scales = list(IMU.channels), list(IMU.units), [1.0, 1.0]
    found = _axes(model)
    for index, positions in found.items():
        unit = _unit(model, positions, _TRIADS[index])
        scales[index] = _TRIADS[index].scales[unit]
        channels[3 * index : 3 * index + 3] = (model.channels[position] for position in positions)
        units[3 * index : 3 * index + 3] = [unit] * 3
    count = 3 if model.channels == numbered(3) else 6  # Channels with no names are matched by their number.
    return replace(IMU, channels=tuple(channels[:count]), units=tuple(units[:count])), scales


def _axes(model: Signal) -> dict[int, list[int]]:
    """For each of `_TRIADS` that the model uses, the positions of its x, y and z."""
    if model.channels in (numbered(3), numbered(6)):
        return {first // 3: [first, first + 1, first + 2] for first in range(0, len(model.channels), 3)}
    keys = [name_key(name) for name in model.channels]
    found: dict[int, list[int]] = {}
    for positions in find_triads(keys):
        stem = "".join(x for x, y in zip(keys[positions[0]], keys[positions[1]], strict=True) if x == y)
        stem = re.sub(r"^(imu|raw|total)|axis", "", stem)
        found |= {index: positions for index, triad in enumerate(_TRIADS) if re.fullmatch(triad.names, stem)}
    if 3 * len(found) != len(keys):
        raise InputError(
            f"This model needs the channels {listed(model.channels)}, and the board has an accelerometer and "
            f"a gyroscope; learn from all axes of one or both, with names such as {listed(IMU.channels)}."
        )
    return found


def _unit(model: Signal, positions: list[int], triad: _Triad) -> str:
    """What the recordings stated, or else what their values showed."""
    shown = model.shown or ("",) * len(model.channels)
    units = {canonical(model.units[position]) or shown[position] for position in positions}
    if len(units) > 1 or not units <= triad.scales.keys():
        raise InputError(
            f"The board cannot tell how to scale its {triad.what} for this model. Learn it again from "
            f"recordings in {' or '.join(triad.scales)}, and name their units with --units."
        )
    return units.pop()
