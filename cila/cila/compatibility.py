"""Whether samples of one signal can be used as another: the same channels, units, rate and window.

Files, ports, uploads, heads and federated sites are all checked here, so they cannot disagree.
`Signal.shown` is evidence that equality ignores, so do not cache these results by signal alone.
"""

import math
from dataclasses import replace

import numpy as np

from cila.errors import InputError
from cila.names import listed, name_key, numbered
from cila.resampling import Resampler
from cila.signal import Floats, Signal
from cila.units import FRACTIONS, canonical, differ

RATE_TOLERANCE = 0.02  # Sensors' clocks differ by this much, and a model does not notice.
MAX_UPSAMPLING = 20
MAX_DOWNSAMPLING = 500


class SignalMismatch(InputError):
    """One signal cannot be used as another. The message is a clause about the signal that was found."""


def channel_order(found: Signal, wanted: Signal) -> list[int]:
    """The position in `found` of each channel of `wanted`. Further channels in `found` are left out.

    Raises SignalMismatch unless reordering and resampling can make `found` into `wanted`.
    """
    order = _positions(found.channels, wanted.channels)
    if problem := unit_mismatch(_reordered(found, order), wanted):
        raise SignalMismatch(f"its units are {problem}")
    if wanted.window > 1 and not 1 / MAX_DOWNSAMPLING <= wanted.rate_hz / found.rate_hz <= MAX_UPSAMPLING:
        raise SignalMismatch(f"its rate of {found.rate_hz:g} Hz is too far from {wanted.rate_hz:g} Hz")
    return order


def mismatch(found: Signal, wanted: Signal) -> str | None:
    """Why windows of `found` are not windows of `wanted` as they stand, or None if they are.

    >>> mismatch(Signal(("x",), ("g",), 52, 128), Signal(("X",), ("",), 50, 128))
    'its rate is 52 Hz instead of 50 Hz'
    """
    try:
        order = channel_order(found, wanted)
    except SignalMismatch as error:
        return str(error)
    if order != list(range(len(found.channels))):
        return f"its channels are {listed(found.channels)} instead of {listed(wanted.channels)}"
    if not same_rate(found, wanted):
        return f"its rate is {found.rate_hz:g} Hz instead of {wanted.rate_hz:g} Hz"
    if found.window != wanted.window:
        return f"its windows have {found.window} samples instead of {wanted.window}"
    return None


def converted(samples: Floats, found: Signal, wanted: Signal) -> Floats:
    """`samples` of `found`, shaped (time, channels), in the channel order and at the rate of `wanted`.

    Resampling keeps the duration, so one window from a faster device becomes less than a window.
    """
    samples = samples[:, channel_order(found, wanted)]
    if same_rate(found, wanted) or not len(samples):
        return samples
    resampler = Resampler(found.rate_hz, wanted.rate_hz)
    return np.concatenate([resampler.push(samples), resampler.finish()])


def pooled(signal: Signal, found: Signal) -> Signal:
    """`signal`, with what `found` adds to the knowledge of its units."""
    found = _reordered(found, _positions(found.channels, signal.channels))
    stated = zip(signal.units, found.units, strict=True)
    shown = zip(_shown(signal), found.shown, strict=True)
    return replace(
        signal,
        units=tuple(old or new for old, new in stated),
        shown=tuple(new or old if old in ("", FRACTIONS) else old for old, new in shown),
    )


def same_rate(found: Signal, wanted: Signal) -> bool:
    """Whether `found` needs no resampling. The rows of a table stand alone, so any rate suits one."""
    return wanted.window == 1 or math.isclose(found.rate_hz, wanted.rate_hz, rel_tol=RATE_TOLERANCE)


def unit_mismatch(found: Signal, wanted: Signal) -> str | None:
    """How the units of `found` differ from those of `wanted`, whose channels are in the same order."""
    channels_by_units: dict[tuple[str, str], list[str]] = {}
    for name, stated, shown, wanted_stated, wanted_shown in zip(
        found.channels, found.units, _shown(found), wanted.units, _shown(wanted), strict=True
    ):
        stated, wanted_stated = canonical(stated), canonical(wanted_stated)
        pairs = [(stated, wanted_stated or wanted_shown), (shown, wanted_shown)]
        if shown != "g" and not stated:  # A steady push of 1 m/s² with gravity removed looks like g.
            pairs.append((shown, wanted_stated))
        if units := next((pair for pair in pairs if differ(*pair)), None):
            channels_by_units.setdefault(units, []).append(name)
    parts = (
        f"{unit} instead of {other} in {listed(names)}" for (unit, other), names in channels_by_units.items()
    )
    return "; ".join(parts) or None


def _positions(found: tuple[str, ...], wanted: tuple[str, ...]) -> list[int]:
    """Channels are matched by name, or by position if either side has no names."""
    if found == numbered(len(found)) or wanted == numbered(len(wanted)):
        if len(found) != len(wanted):
            raise SignalMismatch(f"it has {len(found)} channels instead of {len(wanted)} ({listed(wanted)})")
        return list(range(len(found)))
    if found == wanted:
        return list(range(len(found)))
    positions = {name_key(channel): index for index, channel in enumerate(found)}
    if missing := [channel for channel in wanted if name_key(channel) not in positions]:
        raise SignalMismatch(f"it has channels {listed(found)}, and lacks {listed(missing)}")
    return [positions[name_key(channel)] for channel in wanted]


def _reordered(signal: Signal, order: list[int]) -> Signal:
    if signal.shown and order == list(range(len(signal.channels))):
        return signal
    channels, units, shown = (
        tuple(values[index] for index in order) for values in (signal.channels, signal.units, _shown(signal))
    )
    return replace(signal, channels=channels, units=units, shown=shown)


def _shown(signal: Signal) -> tuple[str, ...]:
    return signal.shown or ("",) * len(signal.channels)
