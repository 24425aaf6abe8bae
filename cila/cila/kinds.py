"""The kinds of signal. A kind decides a model's front end, its training views and its default window."""

import math
import re

from cila.errors import InputError
from cila.labels import label_key
from cila.signal import DEFAULT_WINDOW, MAX_WINDOW, Signal

KINDS = "activity", "vibration", "gesture", "keyword", "sound", "table", "csi"
TAKE_KINDS = "gesture", "keyword"  # Each of their examples is one whole take, and their answers are events.
TAKES_REASON = "the recordings hold short takes"  # Why such a kind is chosen; see `reading.take_kinds`.
SHORTEST_GESTURE_WINDOW = 16
_BACKGROUND = "background", "_background_noise_", "idle", "noise"
_GESTURE_FRAMES = 64
_SOUND_FRAME_S, _LONGEST_SOUND_FRAME = 0.032, 512
_HOPS = {"gesture": 10, "keyword": 5}  # In a window. A microcontroller has no time for more of a keyword's.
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
    if kind in ("sound", "keyword"):
        return min(round(rate_hz), MAX_WINDOW)
    return 1 if kind == "table" else DEFAULT_WINDOW


def frame_step(signal: Signal) -> int:
    """Samples from one of the front end's frames to the next.

    A gesture's frame is the mean of so many samples, and a frame of sound is the spectrum of twice as many.
    """
    kind, _ = choose_kind(signal)
    if kind in ("sound", "keyword"):
        return min(_LONGEST_SOUND_FRAME, 1 << round(math.log2(_SOUND_FRAME_S * signal.rate_hz))) // 2
    return math.ceil(signal.window / _GESTURE_FRAMES) if kind == "gesture" else 1


def event_hop(signal: Signal) -> int:
    """Samples from one window to the next, for a decoder of events. It is a whole number of frames.

    >>> event_hop(Signal(("sound",), ("",), 16_000, 16_000, kind="keyword"))
    3072
    """
    step = frame_step(signal)
    return step * max(1, round(signal.window // step / _HOPS.get(signal.kind, 2)))


def is_background(label: str) -> bool:
    """Whether a class has one of the usual names for what lies between gestures or words."""
    return label_key(label) in _BACKGROUND


def check_kind(signal: Signal) -> None:
    """Refuse a signal that its kind's front end cannot take."""
    kind, channels = signal.kind, len(signal.channels)
    if kind not in KINDS:
        raise InputError(f"There is no kind of signal called {kind!r}; choose from {', '.join(KINDS)}.")
    if (kind == "table") != (signal.window == 1):
        raise InputError(f"Only a table has a window of one row, and this {kind} has {signal.window}.")
    if kind in ("sound", "keyword") and (
        channels > 1 or signal.rate_hz < LOWEST_SOUND_HZ or signal.window < _SHORTEST_SOUND_WINDOW
    ):
        raise InputError(
            f"Sound needs one channel at {LOWEST_SOUND_HZ:,} Hz or more, in windows of at least "
            f"{_SHORTEST_SOUND_WINDOW:,} samples; choose another --kind or a longer --window."
        )
    if kind == "gesture" and signal.window < SHORTEST_GESTURE_WINDOW:
        raise InputError(f"A gesture needs a --window of at least {SHORTEST_GESTURE_WINDOW} samples.")
    if kind == "csi" and channels < _FEWEST_SUBCARRIERS:
        raise InputError(f"CSI needs {_FEWEST_SUBCARRIERS} subcarriers or more; choose another --kind.")
