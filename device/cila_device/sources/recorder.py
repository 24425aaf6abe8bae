"""Labelled recordings from a port, saved in the form that `cila learn` reads."""

import csv
import itertools
import logging
import math
import wave
from pathlib import Path

import numpy as np

from cila.errors import InputError
from cila.labels import spelled
from cila.reading.splits import HELD_OUT
from cila.signal import Block, Floats, Signal
from cila_device.sources.base import Source

log = logging.getLogger(__name__)


def record(source: Source, label: str, folder: Path | str, *, seconds: float | None = None) -> Path:
    """Save `seconds` of samples, or all until Ctrl-C or the end, as the next `folder/label/label.N.csv`.

    Sound is saved as WAV.
    """
    folder = Path(folder)
    label = spelled(label, (path.name for path in folder.glob("*/")))
    if label.startswith(".") or label.casefold() in {"training", *HELD_OUT} or set(label) & set("/\\"):
        raise InputError(f"'{label}' cannot name a folder of recordings; choose another label.")
    file: _RecordingFile | None = None
    try:
        while (block := source.read()) is not None:
            if source.signal and len(block.samples):
                file = file or _RecordingFile(folder / label, source.signal, seconds)
                if not file.add(block):
                    break
    except KeyboardInterrupt:
        if file is None:
            raise
    finally:
        if file:
            file.close()
    if file is None:
        raise InputError(f"{source.name} sent no samples; nothing was saved.")
    log.info("Saved %d samples; %d gaps, %d rejected lines.", file.samples, file.gaps, source.rejected_lines)
    return file.path


class _RecordingFile:
    """A file that grows as samples come, so that a crash keeps those before it."""

    def __init__(self, folder: Path, signal: Signal, seconds: float | None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        kind = _Wav if signal.kind == "sound" else _Csv
        names = (folder / f"{folder.name}.{number:03}{kind.suffix}" for number in itertools.count(1))
        self.path = next(path for path in names if not path.exists())
        self.samples = self.gaps = 0
        self._wanted = math.ceil(seconds * signal.rate_hz) if seconds else None
        self._file = kind(self.path, signal)
        from tqdm import tqdm  # Here, to spare a runner its memory.

        self._progress = tqdm(
            desc=f"Recording {folder.name}", total=self._wanted, unit=" samples", disable=None
        )

    def add(self, block: Block) -> bool:
        """Whether more samples are wanted after these."""
        samples = block.samples[: self._wanted and self._wanted - self.samples]
        after_gap = bool(self.samples) and not block.continues
        self._file.write(samples, after_gap=after_gap)
        self.gaps += after_gap
        self.samples += len(samples)
        self._progress.update(len(samples))
        return self.samples != self._wanted

    def close(self) -> None:
        self._progress.close()
        self._file.close()


class _Csv:
    suffix = ".csv"

    def __init__(self, path: Path, signal: Signal) -> None:
        self._rate_hz, self._next_s = signal.rate_hz, 0.0
        self._file = path.open("x", encoding="utf-8", newline="")
        self._writer = csv.writer(self._file, lineterminator="\n")
        columns = zip(signal.channels, signal.units, strict=True)
        self._writer.writerow(["time_s", *(f"{name} ({unit})" if unit else name for name, unit in columns)])

    def write(self, samples: Floats, *, after_gap: bool) -> None:
        if after_gap:  # How long a break lasted is seldom known; it must show.
            self._next_s += max(1.0, 10 / self._rate_hz)
        times = self._next_s + np.arange(len(samples)) / self._rate_hz
        self._writer.writerows(
            [f"{time:.6f}", *map(str, row)] for time, row in zip(times, samples, strict=True)
        )
        self._file.flush()
        self._next_s += len(samples) / self._rate_hz

    def close(self) -> None:
        self._file.close()


class _Wav:
    """In 16 bits. `wave` corrects the header after each write."""

    suffix = ".wav"

    def __init__(self, path: Path, signal: Signal) -> None:
        self._rate_hz, self._file = round(signal.rate_hz), path.open("xb")
        self._writer = wave.Wave_write(self._file)
        self._writer.setparams((1, 2, self._rate_hz, 0, "NONE", ""))

    def write(self, samples: Floats, *, after_gap: bool) -> None:
        silence = bytes(2 * self._rate_hz * after_gap)  # A second of it, since WAV cannot show a gap.
        values = np.clip(np.rint(samples * 2**15), -(2**15), 2**15 - 1)
        self._writer.writeframes(silence + values.astype(np.int16).tobytes())
        self._file.flush()

    def close(self) -> None:
        self._writer.close()
        self._file.close()
