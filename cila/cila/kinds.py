"""The kinds of signal. A kind decides a model's front end, its training views and its default window."""

import math
import re

from cila.errors import InputError
from cila.signal import DEFAULT_WINDOW, MAX_WINDOW, Signal

KINDS = "activity", "vibration", "sound", "table", "csi"
LOWEST_SOUND_HZ = 4000
_LOWEST_VIBRATION_HZ = 190  # People's movements are sampled more slowly, and machines from 200 Hz up.
_LONGEST_VIBRATION_WINDOW = 2048  # A microcontroller has room for no more.
_SHORTEST_SOUND_WINDOW = 1024
_FEWEST_SUBCARRIERS = 16
_MICROPHONE = re.compile(r"(sound|audio|mic(rophone)?)[\W_]*\d*", re.IGNORECASE)
_SUBCARRIER = re.compile(r"csi.*|(sub(carrier)?|sc|amp(litude)?)[\W_]*\d+.*", re.IGNORECASE)


def choose_kind(signal: Signal) -> tuple[str, str]:
    """The kind that `signal` states or else seems to be, and the reason.

    >>> choose_kind(Signal(("bearing",), ("g",), 12_000, 2048))
    ('vibration', 'it is sampled at 12,000 Hz')
    """
    channels = signal.channels
    if signal.kind:
        return signal.kind, "that was stated"
    if signal.window == 1:
        return "table", "each row is an example"
    if len(channels) == 1 and signal.rate_hz >= LOWEST_SOUND_HZ and _MICROPHONE.fullmatch(channels[0]):
        return "sound", f"its one channel is named {channels[0]}"
    if len(channels) >= _FEWEST_SUBCARRIERS and all(map(_SUBCARRIER.fullmatch, channels)):
        return "csi", "its channels are named like Wi-Fi subcarriers"
    kind = "vibration" if signal.rate_hz >= _LOWEST_VIBRATION_HZ else "activity"
    return kind, f"it is sampled at {signal.rate_hz:,.10g} Hz"


def usual_window(kind: str, rate_hz: float) -> int:
    """The default window, where the recordings are long enough to fill it.

    Sound and vibration get about a second, which holds a word or several turns of a shaft.

    >>> [usual_window("vibration", rate_hz) for rate_hz in (200, 1600, 12_000)]
    [256, 2048, 2048]
    """
    if kind == "vibration":
        return min(max(2 ** round(math.log2(rate_hz)), DEFAULT_WINDOW), _LONGEST_VIBRATION_WINDOW)
    return {"sound": min(round(rate_hz), MAX_WINDOW), "table": 1}.get(kind, DEFAULT_WINDOW)


def check_kind(signal: Signal) -> None:
    """Refuse a signal that its kind's front end cannot take."""
    kind, channels = signal.kind, len(signal.channels)
    if kind not in KINDS:
        raise InputError(f"There is no kind of signal called {kind!r}; choose from {', '.join(KINDS)}.")
    if (kind == "table") != (signal.window == 1):
        raise InputError(f"Only a table has a window of one row, and this {kind} has {signal.window}.")
    if kind == "sound" and (
        channels > 1 or signal.rate_hz < LOWEST_SOUND_HZ or signal.window < _SHORTEST_SOUND_WINDOW
    ):
        raise InputError(
            f"Sound needs one channel at {LOWEST_SOUND_HZ:,} Hz or more, in windows of at least "
            f"{_SHORTEST_SOUND_WINDOW:,} samples; choose another --kind or a longer --window."
        )
    if kind == "csi" and channels < _FEWEST_SUBCARRIERS:
        raise InputError(f"CSI needs {_FEWEST_SUBCARRIERS} subcarriers or more; choose another --kind.")
