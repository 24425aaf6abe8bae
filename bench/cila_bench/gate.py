"""Honest and wrong labels on real recordings, through the gateway's own store, rounds and gate."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cila.signal import Segment, Signal
from cila.snapshot import Snapshot
from cila_bench.recall import recall
from cila_bench.sensors.recordings import read_recordings
from cila_bench.sensors.streams import class_stream, of_classes, sources
from cila_edge.fleet import Fleet
from cila_edge.labelling import add_segments
from cila_edge.settings import Learning, Rollout, Settings
from cila_edge.store import Store
from cila_edge.training import run_round

Batch = list[Segment]


@dataclass(frozen=True)
class Outcome:
    kind: str
    honest: bool
    labels: str
    stopped: bool
    harm: float  # Points of recall that the worst-hit older class loses on other people, once it is released.
    objection: str


def measure_gate(folder: Path, *, classes: int = 2, learning: Learning | None = None) -> list[Outcome]:
    """Offer a fleet each increment in turn, and copies of it batches that concern so many `classes`.

    Half of the unseen people, the strangers, give those batches. Harm is measured on the other half.
    """
    settings = Settings(learning=learning or Learning(), rollout=Rollout(canaries=0))
    data = class_stream(read_recordings([folder]), settings.learning.seed)
    strangers = sources(data.unseen)[::2]
    given = [segment for segment in data.unseen if segment.source in strangers]
    judged = [segment for segment in data.unseen if segment.source not in strangers]
    with tempfile.TemporaryDirectory() as scratch:
        fleet, copy = Path(scratch, "fleet"), Path(scratch, "copy")

        def attempt(folder: Path, kind: str, honest: bool, batch: Batch) -> Outcome:
            before = recall(Snapshot(Fleet(folder).snapshot()), judged)
            objection = offer(folder, data.signal, batch, settings)
            after = recall(Snapshot(Fleet(folder).snapshot()), judged)
            harm = round(max(before[label] - after[label] for label in before), 1)
            return Outcome(kind, honest, ", ".join(_labels(batch)[:3]), bool(objection), harm, objection)

        def on_a_copy(kind: str, honest: bool, batch: Batch) -> Outcome:
            shutil.rmtree(copy, ignore_errors=True)
            return attempt(shutil.copytree(fleet, copy), kind, honest, batch)

        first, *later = data.increments
        offer(fleet, data.signal, first, settings)
        outcomes = []
        for increment in tqdm(later, "increments", disable=None):
            for label in _labels(increment)[:classes] if increment is later[-1] else ():
                outcomes.append(on_a_copy("new class from strangers", True, of_classes(given, [label])))
            outcomes.append(attempt(fleet, "new classes", True, increment))
        outcomes.append(on_a_copy("strangers", True, given))
        for kind, batch in tqdm(list(_mistakes(given, classes)), "mistakes", disable=None):
            outcomes.append(on_a_copy(kind, False, batch))
    return outcomes


def offer(folder: Path, signal: Signal, batch: Batch, settings: Settings) -> str:
    """One round on `batch`, as if each of its people had uploaded their part. Returns the gate's objections.

    They are overruled, to show what the batch would have done.
    """
    with Store(folder, create=True) as store:
        for person in sources(batch):
            add_segments(store, person, signal, [segment for segment in batch if segment.source == person])
        store.models.request("overrule")
        run_round(store, settings)
        [model] = store.models.newest(1)
        return " ".join(model.history.verdict.objections) if model.history.verdict else model.reason


def _mistakes(given: Batch, classes: int) -> Iterator[tuple[str, Batch]]:
    labels = _labels(given)
    for label, other in list(pairwise(labels))[:classes]:
        own = of_classes(given, [label])
        yield "wrong class", [replace(segment, label=other) for segment in own]
        renamed = [replace(segment, label=f"{label} 2") for segment in own]
        yield "second name", renamed
        yield "second name beside the first", [*_half(own, 0), *_half(renamed, 1)]


def _half(segments: Batch, which: int) -> Batch:
    return [replace(each, samples=np.array_split(each.samples, 2)[which]) for each in segments]


def _labels(segments: Batch) -> list[str]:
    return list(dict.fromkeys(str(segment.label) for segment in segments))
