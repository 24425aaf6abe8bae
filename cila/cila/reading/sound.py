"""Reads WAV, FLAC and Ogg files: as one channel of sound, or as the channels of another sensor."""

import io
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from cila.errors import InputError
from cila.kinds import LOWEST_SOUND_HZ
from cila.names import numbered
from cila.reading.files import MAX_WHOLE_BYTES, File
from cila.reading.layout import LARGEST_VALUE
from cila.reading.options import Hints
from cila.reading.rows import Rows
from cila.signal import Floats, Signal

CLIPS = ".wav", ".flac", ".ogg"
SOUND = ("sound",)
_CHUNK_SAMPLES = 500_000


def clip_chunks(file: File) -> Iterator[tuple[float, Floats]]:
    """The rate, with each part of the samples. They are shaped (time, channels)."""
    import soundfile  # Here, since it loads a library that tables do not need.

    try:
        with ExitStack() as stack:
            data = stack.enter_context(file.open())
            is_plain = not file.member and not file.name.lower().endswith(".gz")
            source = data.fileno() if is_plain else io.BytesIO(file.read(MAX_WHOLE_BYTES, "packed sound"))
            clip = stack.enter_context(soundfile.SoundFile(source, closefd=False))
            while len(samples := clip.read(_CHUNK_SAMPLES, "float32", always_2d=True)):
                if not np.abs(samples).max() < LARGEST_VALUE:
                    raise InputError("it holds samples that are not numbers; export it again.")
                yield float(clip.samplerate), samples
    except soundfile.LibsndfileError as error:
        raise InputError(f"it cannot be read as sound ({error.error_string}); save it as WAV.") from error


def clip_channels(count: int, rate_hz: float, hints: Hints) -> tuple[str, ...]:
    """`SOUND` if a clip's channels are to be averaged, which suits stereo but not a sensor's axes."""
    if hints.options.insists_on("channels") and count > 1:
        is_sound = False
    elif hints.signal:
        is_sound = len(hints.signal.channels) == 1
    else:
        is_sound = (
            hints.kind in ("sound", "keyword") if hints.kind else count == 2 and rate_hz >= LOWEST_SOUND_HZ
        )
    return SOUND if is_sound or count == 1 else numbered(count)


def padded(first: Rows, rate_hz: float, signal: Signal) -> Rows:
    """A clip's first rows, centred in silence if they are all of it and fill no window of `signal`."""
    needed = round(1.002 * signal.window * rate_hz / signal.rate_hz)  # Resampling may lose a few.
    if (missing := needed - len(first)) <= 0 or len(first) == _CHUNK_SAMPLES:
        return first
    values = np.pad(first.values, [(missing // 2, missing - missing // 2), (0, 0)])
    return Rows.of(values, np.arange(1, needed + 1))
