"""Who made a recording, and what is learned and scored when."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cila.errors import InputError
from cila.signal import Segment
from cila_bench.sensors.recordings import Recordings, read_recordings
from cila_bench.sensors.streams import class_stream, sources, split, wearer_stream
from motions import SIGNAL, segment, write_csv

NAMES = "anna", "björn", "cleo"


def written(folder, pattern):
    for label in "walk", "shake":
        for number, name in enumerate(NAMES):
            path = folder / pattern.format(label=label, number=9 + number, name=name)
            write_csv(path, segment(label, 1, number))
    return folder


def numbered(classes, people, samples=SIGNAL.window):
    """Every sample has a value of its own."""
    values = np.arange(classes * people * samples, dtype=np.float32).reshape(classes, people, samples, 1)
    segments = [
        Segment(values[c, p], f"class{c:02}", f"person{p + 1}") for c in range(classes) for p in range(people)
    ]
    return Recordings(SIGNAL, segments)


@pytest.mark.parametrize(
    "pattern",
    [
        "{label}/person{number}-0.csv",
        "increment{number}/{label}/person{number}-7.csv",
        "Subject_0{number}/{label}.csv",
        "p{number}/{label}/take1.csv",
    ],
)
def test_numbered_people_are_found_in_files_and_folders(tmp_path, pattern):
    found = read_recordings([written(tmp_path / "user7", pattern)])
    assert sources(found.segments) == ["person9", "person10", "person11"]
    assert {each.label for each in found.segments} == {"walk", "shake"}


@pytest.mark.parametrize("pattern", ["{label}/{name}_{label}2.csv", "{label}.{name}.csv"])
def test_named_people_are_found(tmp_path, pattern):
    assert sources(read_recordings([written(tmp_path, pattern)]).segments) == list(NAMES)


def test_a_folder_for_each_name_is_given_as_several_paths(tmp_path):
    found = read_recordings(list(written(tmp_path, "{name}/{label}.csv").iterdir()))
    assert sources(found.segments) == list(NAMES)
    assert {each.label for each in found.segments} == {"walk", "shake"}


@pytest.mark.parametrize("pattern", ["{label}/take{number}.csv", "{label}/{number}.csv"])
def test_without_people_whole_files_are_kept_back(tmp_path, pattern):
    found = read_recordings([written(tmp_path, pattern)])
    _, seen, unseen = split(found, seed=0)
    assert found.source == "recording"
    assert sorted(each.label for each in unseen) == ["shake", "walk"]
    assert len(seen) == 4 and not set(sources(seen)) & set(sources(unseen))
    with pytest.raises(InputError, match="needs people"):
        wearer_stream(found, 0)


def test_one_recording_of_each_class_is_refused_and_not_cut_in_two():
    lone = Recordings(SIGNAL, [segment("walk"), segment("shake")], "recording")
    with pytest.raises(InputError, match="more than one person or file"):
        split(lone, 0)


def test_a_class_that_cannot_be_scored_is_left_out_aloud(caplog):
    segments = [segment(label, 1, seed) for label in ("walk", "shake") for seed in (0, 1)] + [segment("wave")]
    stream = class_stream(Recordings(SIGNAL, segments, "recording"), 0)
    assert sorted(stream.labels) == ["shake", "walk"]
    assert "wave" in caplog.text


def test_a_seed_gives_the_split_behind_the_published_figures():
    stream = class_stream(numbered(classes=7, people=10), seed=0)
    assert [int(label[5:]) for label in stream.labels] == [2, 4, 3, 6, 5, 0, 1]
    assert [len({each.label for each in increment}) for increment in stream.increments] == [2, 2, 3]
    assert sources(stream.unseen) == ["person3", "person10"]


@given(st.integers(2, 20), st.integers(2, 12), st.integers(0, 99))
def test_each_class_comes_once_and_unseen_people_never(classes, people, seed):
    stream = class_stream(numbered(classes, people, samples=1), seed)
    arrived = [list(dict.fromkeys(each.label for each in increment)) for increment in stream.increments]
    assert tuple(label for group in arrived for label in group) == stream.labels
    assert len(stream.labels) == classes and min(map(len, arrived)) >= (3 if classes > 10 else 2)
    for increment, check, group in zip(stream.increments, stream.checks, arrived, strict=True):
        assert {each.label for each in check} == set(group)
        assert len(sources(increment)) + len(sources(check)) == len(sources(increment + check)) == people


def test_wearers_are_checked_a_window_away_from_all_that_is_learned():
    stream = wearer_stream(numbered(classes=3, people=9, samples=8 * SIGNAL.window), seed=1)
    people = [person for increment in stream.increments for person in sources(increment)]
    assert len(stream.increments) == 5 and len(people) == len(set(people)) == 7
    assert not set(people) & set(sources(stream.unseen))
    for increment, check in zip(stream.increments, stream.checks, strict=True):
        for learned, kept in zip(increment, check, strict=True):
            assert replace(learned, samples=None) == replace(kept, samples=None)
            assert kept.samples.min() - learned.samples.max() > SIGNAL.window
