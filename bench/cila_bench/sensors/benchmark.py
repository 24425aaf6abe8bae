"""Every chosen method and report, over the seeds."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import pooch

from cila.energy.cost import Basis
from cila.snapshot import Snapshot
from cila_bench.methods.variants import Variant
from cila_bench.metrics import Spread
from cila_bench.sensors import catalogue
from cila_bench.sensors.catalogue import DEFAULT, TSCIL
from cila_bench.sensors.isolation import isolated
from cila_bench.sensors.published import DATA_SETS, read_published
from cila_bench.sensors.recordings import Recordings, read_recordings
from cila_bench.sensors.reports import labels
from cila_bench.sensors.reports.command import through_the_command
from cila_bench.sensors.reports.flatness import flatness
from cila_bench.sensors.reports.speed import race
from cila_bench.sensors.reports.teaching import teaching
from cila_bench.sensors.reports.unknown import unknown
from cila_bench.sensors.run import Figures, Run, run
from cila_bench.sensors.streams import Stream, class_stream, sources, wearer_stream

log = logging.getLogger(__name__)

Report = Literal["teaching", "unknown", "labels", "flatness", "speed", "speed-tscil", "command"]
_NEEDS = {"teaching": DEFAULT, "unknown": DEFAULT, "labels": DEFAULT}


@dataclass(frozen=True)
class Plan:
    methods: Sequence[str] = ("ablations", "peers")  # Or groups of them; see `catalogue`.
    reports: Sequence[Report] = ("teaching", "unknown")
    seeds: Sequence[int] = (0, 1, 2)
    stream: Literal["classes", "wearers"] = "classes"
    settings: Variant = field(default_factory=lambda: Variant(replay_windows=200))
    limit_s: float = math.inf  # In a race, a peer tries no longer schedule once one has taken this.


@dataclass(frozen=True)
class Trial:
    """All that one seed gave."""

    seed: int
    labels: tuple[str, ...]
    unseen: list[str]
    methods: dict[str, Figures]
    matrices: dict[str, list[list[float]]]
    reports: dict[str, Figures]


@dataclass(frozen=True)
class Result:
    stream: str
    split_by: str
    replay_windows: int
    energy: Basis | None
    methods: dict[str, dict[str, Spread]]
    reports: dict[str, dict[str, Spread]]
    trials: list[Trial]


def load(
    paths: Sequence[Path],
    *,
    window: int | None = None,
    rate_hz: float | None = None,
    kind: str | None = None,
    cache: Path | None = None,
) -> Recordings:
    """A user's recordings, or a published set. One that is asked for by name is fetched into `cache`."""
    if len(paths) == 1:
        [path] = paths
        if str(path) in DATA_SETS and not path.exists():
            path = DATA_SETS[str(path)].download.fetch(cache or pooch.os_cache("cila"))
        if recordings := read_published(path, window):
            return recordings
    return read_recordings(paths, window=window, rate_hz=rate_hz, kind=kind)


def benchmark(recordings: Recordings, plan: Plan) -> Result:
    """Each run has a process of its own, so a script calls this under `if __name__ == "__main__":`."""
    methods = catalogue.chosen([*plan.methods, *(_NEEDS[each] for each in plan.reports if each in _NEEDS)])
    make = wearer_stream if plan.stream == "wearers" else class_stream
    streams = [make(recordings, seed) for seed in dict.fromkeys(plan.seeds)]
    # A file that stands for no person holds too few classes to be a wearer.
    reports = [each for each in plan.reports if each != "teaching" or recordings.source == "person"]
    trials, energy = [], None
    for stream in streams:
        settings, runs = replace(plan.settings, seed=stream.seed), {}
        for method in methods:
            runs[method] = done = isolated(run, method, stream, settings)
            energy = done.costs[0].basis
            log.info("Seed %d, %s: %.1f%%", stream.seed, method, done.figures["accuracy"])
        trials.append(
            Trial(
                stream.seed,
                stream.labels,
                sources(stream.unseen),
                {name: each.figures for name, each in runs.items()},
                {name: each.matrix for name, each in runs.items()},
                {name: _report(name, stream, settings, runs, plan.limit_s) for name in reports},
            )
        )
    return Result(
        plan.stream,
        recordings.source,
        plan.settings.replay_windows,
        energy,
        _spreads([each.methods for each in trials]),
        _spreads([each.reports for each in trials]),
        trials,
    )


def _report(name: Report, stream: Stream, settings: Variant, runs: dict[str, Run], limit_s: float) -> Figures:
    match name:
        case "teaching" | "unknown":
            snapshots = [Snapshot(data) for data in runs[DEFAULT].snapshots]
            return (teaching if name == "teaching" else unknown)(stream, snapshots)
        case "labels":
            return _label_regimes(stream, settings, runs)
        case "flatness":
            return isolated(flatness, stream, settings)
        case "speed" | "speed-tscil":
            return isolated(race, "er" if name == "speed" else TSCIL, stream, settings, limit_s)
        case "command":
            return isolated(through_the_command, stream, settings)


def _label_regimes(stream: Stream, settings: Variant, runs: dict[str, Run]) -> Figures:
    figures = {}
    for percent in labels.PERCENTS:
        for regime in labels.REGIMES:
            if percent == 100 and regime in labels.REGIMES[:2]:  # Both are the default stream.
                score = runs[DEFAULT].figures["accuracy"]
            else:
                score = isolated(labels.score, stream, settings, regime, percent)
            figures[f"{regime} {percent}%"] = score
            log.info("Seed %d, %s with %d%% labelled: %.1f%%", stream.seed, regime, percent, score)
    return figures


def _spreads(trials: Sequence[dict[str, Figures]]) -> dict[str, dict[str, Spread]]:
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        for row, figures in trial.items():
            for name, figure in figures.items():
                found[row][name].append(figure)
    return {row: {name: Spread.of(each) for name, each in figures.items()} for row, figures in found.items()}
