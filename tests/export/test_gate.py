"""The gate's split of recordings, and its measure of how wearers differ."""

from dataclasses import replace

import numpy as np
import pytest

from cila.signal import Signal
from cila_export.gate import holdout, suspicion
from cila_export.gate.evidence import Answer
from cila_export.gate.segments import StoredSegment
from cila_export.trial import people_in

SIGNAL = Signal(("x",), ("",), 10.0, 10)


def recording(name, length=20):
    samples, label = np.zeros((10 * length, 1)), name.split("/")[0]
    return StoredSegment(samples, label, name, signal=SIGNAL, ids=tuple(range(length)))


def test_each_class_is_split_by_person_or_else_by_file_or_else_by_time():
    names = "walk/p1-a walk/p2-a walk/p1-b walk/p2-b run/p1-a run/p1-b sit/p1-a"
    segments = [*map(recording, names.split()), recording("hop/p1-a", 5)]
    split, bases = holdout.split_recordings(segments, people_in(segments))
    assert bases == {"walk": "person", "run": "file", "sit": "time"}
    held = [(each.source, len(each)) for each in split.held]
    assert held == [("walk/p2-a", 20), ("walk/p2-b", 20), ("run/p1-b", 20), ("sit/p1-a", 4)]
    assert [sum(map(len, part)) for part in (split.learned, split.gaps)] == [20 + 20 + 20 + 15 + 5, 1]


def worn(label, wearers, spread, shift=0.0):
    """Windows that pass for a walk, from `wearers` whose means have the variance `spread`."""
    random = np.random.default_rng(len(label))
    return [
        Answer("held", label, f"{label}{wearer}", None, "walk", label, offset, offset)
        for wearer, mean in enumerate(random.normal(shift, spread**0.5, (wearers, 32)))
        for offset in random.normal(mean, 0.7, (12, 32))
    ]


@pytest.mark.parametrize(
    ("spread", "wearers", "shift", "is_second_name"),
    [
        (0.05, 1, 0.0, True),
        (0.05, 1, 0.75, False),  # Where wearers are alike, a small difference is a new class...
        (0.6, 1, 0.75, True),  # ...and where they differ, it may be only the wearer...
        (0.6, 8, 0.75, False),  # ...unless many of them show it.
        (0.6, 8, 0.0, True),
    ],
)
def test_a_new_class_is_measured_against_the_spread_of_held_out_wearers(
    spread, wearers, shift, is_second_name
):
    found = suspicion.second_name(worn("stroll", wearers, spread, shift), {"walk": worn("walk", 20, spread)})
    assert bool(found) == is_second_name


@pytest.mark.parametrize(("shift", "is_second_name"), [(0.0, True), (0.75, False)])
def test_a_candidate_may_have_more_dimensions_than_the_running_snapshot(shift, is_second_name):
    def wider(answers):
        return [replace(answer, offset_after=np.resize(answer.offset_after, 40)) for answer in answers]

    found = suspicion.second_name(
        wider(worn("stroll", 8, 0.6, shift)), {"walk": wider(worn("walk", 20, 0.6))}
    )
    assert bool(found) == is_second_name


@pytest.mark.parametrize(("shift", "is_second_name"), [(0.0, True), (2.0, False)])
def test_a_devices_own_centre_sees_what_the_embedding_does_not(shift, is_second_name):
    def labelled(label, place):
        random = np.random.default_rng(len(label))
        return [
            replace(answer, device="anna", statistics=random.normal(place, 1, 50))
            for answer in worn(label, 1, 0)
        ]

    assert (
        bool(suspicion.second_name(labelled("stroll", shift), {"walk": labelled("walk", 0)}))
        == is_second_name
    )
