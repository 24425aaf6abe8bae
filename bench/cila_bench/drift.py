"""How soon the gateway notices drift, and how often it cries wolf, on wearers that training never saw.

A stream is one wearer's recordings as shuffled bouts, with a change halfway. It passes through the
device's own statistics and the gateway's own detector. No window is played twice.
A stream with an alarm is then run again, with the change undone at the moment of the alarm.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

import numpy as np
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from cila.errors import InputError
from cila.head import Head
from cila.signal import Floats, Segment
from cila.snapshot import Outputs, Snapshot
from cila_bench.sensors.recordings import read_recordings
from cila_bench.sensors.streams import Stream, class_stream, sources
from cila_device.runner.watch import Watch
from cila_edge.learning.drift import DriftDetector
from cila_export.state import State
from cila_train.settings import Settings

BOUT_WINDOWS = 24
MOST_BOUTS = 200
ROTATION_DEGREES = 45
GAIN = 1.5
CHANGES = "none", "other activities", "wearer", "rotation", "gain"  # The first two are no drift.

Bouts = list[tuple[str | None, Floats]]


@dataclass(frozen=True)
class Finding:
    change: str
    streams: int
    alarmed: int  # Streams with an alarm after the change. Where it is no drift, each is a false one.
    median_delay_s: float | None
    lapsed: int  # Of those alarms, the ones that ended although the change was still there.
    cleared: int  # The ones that ended before the stream did, if the change was undone at the alarm.
    median_clearing_s: float | None
    watched_s: float  # The median time from the change to a stream's end.
    early_alarms: int  # Before the change, so false.
    hours: float
    accuracy: float  # Percent of the windows after the change that are named rightly: does it matter?


def measure_drift(
    folder: Path, *, repeats: int = 5, seed: int = 0, steps: int | None = None
) -> list[Finding]:
    """Learn from three quarters of the people, then play `repeats` streams of each other one and change."""
    recordings = read_recordings([folder])
    data = class_stream(recordings, seed)
    if recordings.source != "person" or len(sources(data.unseen)) < 2:
        raise InputError("Drift needs four people or more, named in the files as in walk/person1.csv.")
    snapshot = _learn(data, Settings(seed=seed, steps=steps or Settings.steps))
    return [
        _measure(snapshot, change, _streams(data, change, repeats, np.random.default_rng(seed)))
        for change in tqdm(CHANGES, "changes", disable=None)
    ]


def _measure(snapshot: Snapshot, change: str, streams: Iterable[tuple[Bouts, Bouts, Bouts]]) -> Finding:
    signal, head = snapshot.metadata.signal, Head(snapshot)
    window_s = signal.window / signal.rate_hz
    delays, clearings, lengths, hits = [], [], [], []
    early = lapsed = played = 0
    for before, after, unchanged in streams:
        windows, change_at = _joined(before + after), len(_joined(before))
        starts, ends = _alarms(snapshot, windows)
        early += sum(at <= change_at for at in starts)
        if alarm_at := next((at for at in starts if at > change_at), None):
            delays.append((alarm_at - change_at) * window_s)
            lapsed += any(at > alarm_at for at in ends)
            put_right = np.concatenate([windows[:alarm_at], _joined(before + unchanged)[alarm_at:]])
            _, ends = _alarms(snapshot, put_right)
            clearings += [(at - alarm_at) * window_s for at in ends if at > alarm_at][:1]
        hits += [guess.label == label for label, own in after for guess in head.classify(own)]
        lengths.append((len(windows) - change_at) * window_s)
        played += len(windows)
    return Finding(
        change,
        streams=len(lengths),
        alarmed=len(delays),
        median_delay_s=round(median(delays)) if delays else None,
        lapsed=lapsed,
        cleared=len(clearings),
        median_clearing_s=round(median(clearings)) if clearings else None,
        watched_s=round(median(lengths)),
        early_alarms=early,
        hours=round(played * window_s / 3600, 1),
        accuracy=round(100 * fmean(hits), 1),
    )


def _streams(
    data: Stream, change: str, repeats: int, rng: np.random.Generator
) -> Iterator[tuple[Bouts, Bouts, Bouts]]:
    """What comes before the change, after it, and in its absence, `repeats` times for each person."""
    people = [
        _bouts([segment for segment in data.unseen if segment.source == person], data.signal.window)
        for person in sources(data.unseen)
    ]
    for index, bouts in list(enumerate(people)) * repeats:
        before, after = _halves(bouts, rng, by_activity=change == "other activities")
        unchanged = after
        mixing = np.eye(len(data.signal.channels), dtype=np.float32)
        if change == "wearer":
            _, after = _halves(people[(index + rng.integers(1, len(people))) % len(people)], rng)
        elif change == "rotation":  # Every three channels turn together, about a random axis.
            axis, triads = rng.normal(size=3), len(mixing) // 3
            turn = Rotation.from_rotvec(ROTATION_DEGREES * axis / np.linalg.norm(axis), degrees=True)
            mixing[: 3 * triads, : 3 * triads] = np.kron(np.eye(triads), turn.as_matrix())
        elif change == "gain":
            mixing *= GAIN ** rng.choice([-1, 1])
        yield before, [(label, mixing @ windows) for label, windows in after], unchanged


def _alarms(snapshot: Snapshot, windows: Floats) -> tuple[list[int], list[int]]:
    """When alarms start and when they end, each as the count of windows seen by then."""
    watch, detector, outputs = Watch(), DriftDetector(), snapshot.run(windows)
    watch.begin(snapshot)
    changes: list[int] = []
    for seen in range(1, len(windows) + 1):
        watch.see(Outputs(*(each[seen - 1 : seen] for each in outputs)))
        while watch.blocks:
            was_alarm = detector.level >= 1
            if (detector.see(watch.blocks.popleft(), snapshot.deviations) >= 1) != was_alarm:
                changes.append(seen)
    return changes[::2], changes[1::2]


def _joined(bouts: Bouts) -> Floats:
    return np.concatenate([windows for _, windows in bouts])


def _learn(data: Stream, settings: Settings) -> Snapshot:
    state = State.new(data.signal, settings)
    for increment in tqdm(data.increments, "increments", disable=None):
        state, _ = state.learned(increment)
    return state.snapshot


def _bouts(segments: list[Segment], window: int) -> Bouts:
    cut = [(segment.label, segment.windows(window, window)) for segment in segments]
    return [
        (label, own[i : i + BOUT_WINDOWS]) for label, own in cut for i in range(0, len(own), BOUT_WINDOWS)
    ]


def _halves(bouts: Bouts, rng: np.random.Generator, *, by_activity: bool = False) -> tuple[Bouts, Bouts]:
    shuffled = [bouts[index] for index in rng.permutation(len(bouts))[:MOST_BOUTS]]
    labels = list(dict.fromkeys(label for label, _ in shuffled))
    if len(labels) < 2:
        raise InputError("Each person needs recordings of two classes or more.")
    if not by_activity:
        return shuffled[::2], shuffled[1::2]
    # Each activity goes on for as long as it can, which is the harder case.
    in_order = sorted(shuffled, key=lambda bout: labels.index(bout[0]))
    first = labels[: len(labels) // 2]
    return [bout for bout in in_order if bout[0] in first], [
        bout for bout in in_order if bout[0] not in first
    ]
