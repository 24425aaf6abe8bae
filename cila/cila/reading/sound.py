"""WAV files, as one channel."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cila.errors import InputError
from cila.reading.layout import LARGEST_VALUE, Column
from cila.reading.rows import Rows
from cila.signal import Signal

SOUND = (Column(0, "sound"),)
_CHUNK_SAMPLES = 500_000


def open_sound(path: Path) -> tuple[float, Iterator[Rows]]:
    """The rate and the samples."""
    import soundfile  # Here, since it loads a library that tables do not need.

    @contextmanager
    def refusing() -> Iterator[None]:
        try:
            yield
        except soundfile.LibsndfileError as error:
            raise InputError(f"it cannot be read as sound ({error.error_string}); save it as WAV.") from error

    def chunks() -> Iterator[Rows]:
        done, shares = 0, np.full((file.channels, 1), 1 / file.channels, np.float32)
        with refusing(), file:
            while len(chunk := file.read(_CHUNK_SAMPLES, "float32", always_2d=True)):
                if not np.abs(chunk).max() < LARGEST_VALUE:
                    raise InputError("it holds samples that are not numbers; export it again.")
                yield Rows.of(chunk @ shares, done + 1 + np.arange(len(chunk)))
                done += len(chunk)

    with refusing():
        file = soundfile.SoundFile(os.fsencode(path))
    return float(file.samplerate), chunks()


def padded(first: Rows, rate_hz: float, signal: Signal) -> Rows:
    """A clip's first rows, centred in silence if they are all of it and fill no window of `signal`."""
    needed = round(1.002 * signal.window * rate_hz / signal.rate_hz)  # Resampling may lose a few.
    if (missing := needed - len(first)) <= 0 or len(first) == _CHUNK_SAMPLES:
        return first
    values = np.pad(first.values, [(missing // 2, missing - missing // 2), (0, 0)])
    return Rows.of(values, np.arange(1, needed + 1))
