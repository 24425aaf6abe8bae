"""Small recordings, written as text."""

import numpy as np

from cila.signal import Signal

XYZ = Signal(("ax", "ay", "az"), ("", "", ""), 50.0, 32)


def noise(count=96, channels=3, seed=0):
    return np.random.default_rng(seed).normal(0, 1, (count, channels)).round(3)


def lines(values, times=None, header="time_ms,ax,ay,az"):
    """Samples 20 ms apart unless `times` are given; False leaves the time out."""
    times = np.arange(len(values)) * 20 if times is None else times
    stamps = [[]] * len(values) if times is False else [[time] for time in times]
    rows = [",".join(map(str, [*stamp, *row])) for stamp, row in zip(stamps, values.tolist(), strict=True)]
    return [header, *rows] if header else rows


def write(path, lines, end="\n", encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(line + end for line in lines).encode(encoding))
    return path


def lengths(segments):
    return [len(segment.samples) for segment in segments]


def with_column(table, name, cells):
    """`table` with one more column. It has no header if `name` is None."""
    cells = [*([] if name is None else [name]), *cells]
    return [f"{line},{cell}" for line, cell in zip(table, cells, strict=True)]


def samples(segments):
    return np.concatenate([segment.samples for segment in segments])
