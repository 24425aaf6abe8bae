"""The methods, the reports and the command, on made-up movements."""

import json
import math
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cila.errors import InputError
from cila_bench.methods.variants import Variant
from cila_bench.sensors import catalogue, tscil_er
from cila_bench.sensors.benchmark import Plan, benchmark, load
from cila_bench.sensors.contestant import count_macs
from cila_bench.sensors.recordings import Recordings
from cila_bench.sensors.reports import labels
from cila_bench.sensors.reports.flatness import flatness
from cila_bench.sensors.reports.speed import Lap, race, result
from cila_bench.sensors.reports.teaching import teaching
from cila_bench.sensors.reports.unknown import auroc, unknown
from cila_bench.sensors.run import run
from cila_bench.sensors.streams import Stream, class_stream, wearer_stream
from cila_bench.sensors.tscil_network import TscilNetwork
from cila_cli.main import main
from gestures import write_takes
from motions import SIGNAL, segment, write_csv

LABELS = "still", "walk", "shake", "wave"
QUICK = Variant(steps=2, first_steps=None, batch=16, replay_windows=20, prototype_views=50, carry_views=200)


def made(windows=8, people=4):
    segments = [
        replace(segment(label, windows, person), source=f"person{person}")
        for label in LABELS
        for person in range(people)
    ]
    return Recordings(SIGNAL, segments)


@pytest.fixture(scope="module")
def stream():
    return class_stream(made(), seed=0)


def test_the_command_reports_and_draws(tmp_path, capsys):
    for each in made().segments:
        write_csv(tmp_path / "data" / each.label / f"{each.source}.csv", each)
    command = ["bench", "sensors", str(tmp_path / "data"), "--steps=2"]
    main([*command, "--methods", "lda", "--seeds", "3", "--json", f"--plots={tmp_path}"])
    found = json.loads(capsys.readouterr().out)
    default = found["methods"]["default"]
    assert default["nearest_accuracy"] == default["float_accuracy"] == {"mean": 100, "deviation": None}
    assert 300 < default["kmacs"]["mean"] < 400 and default["buffer_kb"]["mean"] > 0
    assert found["methods"]["lda"]["buffer_kb"]["mean"] == 0
    assert found["reports"]["teaching"]["after_by_nearest"]["mean"] == 100
    assert [trial["seed"] for trial in found["trials"]] == [3]
    assert [each.read_bytes()[1:4] for each in tmp_path.glob("*.png")] == [b"PNG"] * 3

    main([*command, "--methods", "lda", "--seeds", "0", "1", "--stream=wearers", "--reports"])
    assert "100.0 ± 0.0" in capsys.readouterr().out


def test_an_unknown_method_is_refused_before_anything_is_read():
    with pytest.raises(SystemExit, match=r"no method or group ldb; choose from .*lda"):
        main(["bench", "sensors", "nowhere", "--methods", "ldb"])
    with pytest.raises(InputError):
        benchmark(made(), Plan(["ldb"]))


def test_fine_tuning_forgets_and_replay_does_not(stream):
    settings = replace(QUICK, steps=40, learning_rate=0.01)
    tuned, replayed = (run(name, stream, settings).figures for name in ("fine-tuning", "er"))
    assert tuned["forgetting"] > replayed["forgetting"] + 10
    assert replayed["accuracy"] > tuned["accuracy"] and tuned["buffer_kb"] == 0


def test_every_variant_changes_the_learner_in_its_own_way(stream):
    variants = catalogue.chosen(["ablations", "budgets", "families"])
    found = {catalogue.METHODS[name](stream, QUICK).state.learner.settings for name in variants}
    assert len(found) == len(variants) - 1  # All-at-once differs in its stream.


@pytest.mark.parametrize("method", ["all-at-once", "joint"])
def test_the_upper_bounds_learn_once(stream, method):
    done = run(method, stream, replace(QUICK, steps=15))
    assert done.matrix == [[100]] and "forgetting" not in done.figures


def test_a_stream_of_wearers_is_scored_before_each_increment_too():
    done = run("lda", wearer_stream(made(people=5), 0), QUICK)
    assert done.figures["forward_transfer"] == 100 and math.isnan(done.matrix[0][2])


def test_tscil_has_its_published_size_and_stops_early(stream, monkeypatch):
    network = TscilNetwork(6, 19)
    assert count_macs(network, lambda: network(torch.zeros(1, 6, 128))) == 10_733_952
    monkeypatch.setattr(tscil_er, "LEARNING_RATE", 0.0)  # So that the first epoch is the best.
    monkeypatch.setattr(tscil_er, "PATIENCE_EPOCHS", 2)
    assert run("tscil-er", stream, QUICK).figures["epochs"] == 2 * 3


def test_the_command_is_timed_in_processor_seconds():
    tiny = Recordings(replace(SIGNAL, window=32), made(windows=2, people=2).segments[:4])
    figures = benchmark(tiny, Plan([], ["command"], [0])).reports["command"]
    assert figures["peak_mb"].mean > 100 and figures["cpu_s"].mean > 0


def test_each_side_is_credited_with_its_quickest_lap_that_reaches_the_peers_best():
    theirs = [Lap(25, 60.0, 1.0), Lap(50, 79.6, 2.0), Lap(100, 80.0, 4.0), Lap(200, 75.0, 8.0)]
    figures = result([Lap(0, 79.0, 0.5), Lap(25, 82.0, 1.5)], theirs)
    assert (figures["peer_best"], figures["peer_s"], figures["share_of_time"]) == (80, 2, 0.75)
    short = result([Lap(0, 79.0, 0.5)], theirs)
    assert not short["cila_reached"] and "share_of_time" not in short


@pytest.mark.parametrize(("peer", "limit_s", "lengths"), [("er", math.inf, {1, 2, 4}), ("tscil-er", 0, {1})])
def test_a_race_tries_the_peers_schedules_up_to_its_limit(peer, limit_s, lengths):
    figures = race(peer, class_stream(made(windows=2), 0), replace(QUICK, steps=4), limit_s)
    assert {length for length in range(200) if f"peer_{length}_s" in figures} - {3} == lengths
    assert figures["peer_tried_all"] == bool(limit_s) and "cila_0_s" in figures


def test_unknown_counts_as_a_miss(stream):
    """The unseen people's sensors read a thousand times too much."""
    loud = [replace(each, samples=1000 * each.samples) for each in stream.unseen]
    figures = run("untrained", replace(stream, unseen=loud), QUICK).figures
    assert figures["accuracy"] == 0 < figures["nearest_accuracy"]


def test_reports_find_a_class_that_the_earlier_snapshot_lacks(snapshot, later_snapshot):
    unseen = made(people=6).segments[5::6]
    stream = Stream(SIGNAL, 0, LABELS, [], [], unseen)
    taught, rejected = (report(stream, [snapshot, later_snapshot]) for report in (teaching, unknown))
    assert taught["new_class_recall"] == 100 and taught["new_class_others_gain"] == 0
    assert rejected["new_classes_auroc"] == 100 and rejected["known_rejected"] < 10


def test_teaching_mends_a_wearer_and_scores_no_taught_window(later_snapshot):
    """This wearer's walk is a spin. The sixth window would count against them if it were not the gap."""
    odd = np.concatenate([segment(*part).samples for part in (("spin", 5), ("still", 1), ("spin", 4, 1))])
    unseen = [replace(segment("walk"), samples=odd, source="person1")]
    figures = teaching(Stream(SIGNAL, 0, LABELS, [], [], unseen), [later_snapshot])
    assert figures["before"] == 0 and figures["after"] == 100


@given(*2 * [st.lists(st.integers(0, 5), min_size=1, max_size=9)])
def test_auroc_counts_pairs(positives, negatives):
    pairs = [(p > n) + (p == n) / 2 for p in positives for n in negatives]
    assert auroc(positives, negatives) == pytest.approx(np.mean(pairs))


@pytest.mark.parametrize(("percent", "windows"), [(100, 40), (10, 4), (1, 1)])
def test_regimes_differ_only_in_when_the_same_labels_come(percent, windows):
    six = made(windows=20)
    six.segments.extend(replace(each, label=f"{each.label} again") for each in six.segments[:8])
    stream = class_stream(six, 0)
    found = {regime: labels.arrivals(stream, regime, percent) for regime in labels.REGIMES}
    given = {
        tuple((each.label, each.samples.tobytes()) for each in chain(*increments) if each.label)
        for increments in found.values()
    }
    assert len(given) == 1
    assert sum(len(each.samples) for each in chain(*found["only-labelled"])) == 6 * windows * SIGNAL.window
    classes = {name: [len({each.label for each in step} - {None}) for step in found[name]] for name in found}
    assert classes == {
        "only-labelled": [2, 2, 2],
        "partial": [2, 2, 2],
        "late": [2, 0, 2, 2],
        "none-first": [2, 0, 0, 4],
    }


def test_late_labels_are_learned(stream):
    assert labels.score(stream, QUICK, "late", 10) > 90


def test_the_state_stops_growing(stream):
    figures = flatness(stream, QUICK, increments=5)
    assert figures["late_state_kb"] == pytest.approx(figures["early_state_kb"], rel=0.01)


@pytest.mark.parametrize("labels", [("left", "circle", "lift", "zigzag"), ("rise", "fall", "high", "low")])
def test_gestures_and_keywords_run_beside_their_peers(tmp_path, labels):
    stream = class_stream(load([write_takes(tmp_path, labels, 8, np.random.default_rng(0))]), seed=0)
    assert run("default", stream, QUICK).figures["nearest_accuracy"] == 100
    assert min(run(name, stream, QUICK).figures["accuracy"] for name in ("der++", "cila-paper")) >= 25
