"""Each public set as a stream. The check after an increment is on data that it has not learned."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cila.errors import InputError
from cila.reading import gather, stretches
from cila.signal import Segment, Signal
from cila_bench.sensors.recordings import Recordings, natural_order
from cila_bench.sensors.streams import Stream, class_stream

LABELLED_SHARE = 0.1


def gas(folder: Path, seed: int) -> Stream:
    """UCI Gas Sensor Array Drift's batchN.dat. A tenth of each gas is labelled, and two rows at least."""
    batches = [_libsvm(path) for path in _listed(folder, "batch*.dat")]
    random, lessons = np.random.default_rng(seed), []
    for batch in batches:
        lesson: list[Segment] = []
        for label in sorted({str(row.label) for row in batch}):
            rows = [row for row in batch if row.label == label]
            lesson += [
                rows[i] for i in random.permutation(len(rows))[: max(2, int(LABELLED_SHARE * len(rows)))]
            ]
        lessons.append(lesson)
    columns = batches[0][0].samples.shape[1]
    signal = Signal(tuple(f"f{i}" for i in range(columns)), ("",) * columns, 1.0, 1)
    return _in_turn(signal, seed, lessons, batches)


def digits(folder: Path, seed: int) -> Stream:
    """The Free Spoken Digit Dataset's DIGIT_SPEAKER_TAKE.wav: digits in stages, scored on unseen speakers."""
    files = _listed(folder, "?_*_*.wav")
    signal = gather(files[0], kind="sound")[0]
    named = ((clip, Path(clip.source).stem.split("_")) for clip in stretches(files, signal))
    clips = [replace(clip, label=digit, source=speaker) for clip, (digit, speaker, _) in named]
    stream = class_stream(Recordings(signal, clips, "person"), seed)
    return replace(stream, checks=[*(len(stream.checks) - 1) * [[]], stream.unseen])


def csi(folder: Path, seed: int) -> Stream:
    """A folder of labelled recordings for each sitting. Only the first is learned."""
    first, *later = _listed(folder, "*/")
    signal, lesson = gather(first)
    stream = _in_turn(signal, seed, [lesson], [lesson, *(gather(each, signal)[1] for each in later)])
    return replace(stream, increments=[lesson, *(len(later) - 1) * [[]]])


def csi_relabelled(folder: Path, seed: int) -> Stream:
    """The same, but each sitting is learned once it has been scored."""
    stream = csi(folder, seed)
    return replace(stream, increments=[stream.increments[0], *stream.checks[:-1]])


def _in_turn(signal: Signal, seed: int, lessons: list[list[Segment]], batches: list[list[Segment]]) -> Stream:
    """After each lesson, the next batch is scored."""
    labels = tuple(sorted({str(each.label) for batch in batches for each in batch}))
    return Stream(signal, seed, labels, lessons[: len(batches) - 1], batches[1:], [])


def _listed(folder: Path, pattern: str) -> list[Path]:
    if len(paths := sorted(folder.glob(pattern), key=lambda path: natural_order(path.name))) < 2:
        raise InputError(f"{folder} holds fewer than two of {pattern}; docs/signals.md gives the layout.")
    return paths


def _libsvm(path: Path) -> list[Segment]:
    """Lines of `gas 1:value 2:value ...`, where `;concentration` may follow the gas."""
    try:
        lines = [line.split() for line in path.read_text().splitlines() if line.strip()]
        values = np.array([[cell.partition(":")[2] for cell in line[1:]] for line in lines], np.float32)
    except ValueError as error:
        raise InputError(f"{path} is not a batch of the gas sensor set; unpack it again.") from error
    return [
        Segment(row[None], line[0].split(";")[0], path.name) for row, line in zip(values, lines, strict=True)
    ]
