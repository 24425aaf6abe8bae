"""`cila bench anomaly`: its figures on cases worked by hand, and the command on made-up motions."""

import json

import numpy as np
import pytest

import motions
from cila.errors import InputError
from cila.head import Head
from cila.signal import Segment
from cila_bench.anomaly.detectors import cila_normal
from cila_bench.anomaly.figures import Accuracy, accuracy, calibrated_threshold
from cila_bench.anomaly.parts import at_same_level, divide
from cila_cli.main import main


def test_figures_worked_by_hand():
    normal = np.full(100, 0.5)
    normal[[10, 50, 51, 52]] = 2  # A lone window raises no alert, and three in a row raise one.
    loud, late, quiet = np.full(32, 3.0), np.repeat([0.1, 3.0], 16), np.full(32, 0.1)
    assert accuracy([normal], [loud, late, quiet], window_s=2, smooth=False) == Accuracy(
        false_alarms=4,
        false_alerts_per_hour=18,
        auroc=50,
        caught=50,
        worst_caught=0,
        alerted=66.7,
        median_delay_s=(3 + 19) / 2 * 2,
    )


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_calibrated_threshold_flags_one_normal_window_in_a_hundred_at_any_scale(scale):
    calibration, later = scale * np.random.default_rng(0).lognormal(size=(2, 20_000))
    found = accuracy([later / calibrated_threshold([calibration])], [], window_s=1, smooth=True)
    assert found.false_alarms == pytest.approx(1, abs=0.4) and found.auroc is None


@pytest.mark.parametrize("files", [1, 3, 4, 11])
def test_no_sample_is_in_two_parts_and_later_ones_are_scored(files):
    samples = np.arange(files * 1000, dtype=np.float32).reshape(files, 1000, 1)
    healthy = [Segment(own, "Healthy", f"take{number}") for number, own in enumerate(samples)]
    parts = divide([Segment(-samples[0], "fault", "take0"), *healthy[::-1]], ["healthy"], window=10)
    learned, calibration, scored = (
        np.concatenate([each.samples for each in run])
        for run in (parts.learned, *parts.calibration, *parts.normal)
    )
    assert np.array_equal(np.sort(np.concatenate([learned, calibration, scored]), None), samples.ravel())
    assert learned.max() < calibration.max() < scored.max() and list(parts.anomalous) == ["fault"]


@pytest.mark.parametrize(
    ("label", "normal", "windows", "words"),
    [
        ("walk", ["wlak"], 80, "choose --normal from walk"),
        ("walk", [], 40, "too short"),
        (None, ["walk"], 80, "no label"),
    ],
)
def test_unusable_recordings_are_refused_with_the_reason(label, normal, windows, words):
    with pytest.raises(InputError, match=words):
        divide([Segment(motions.segment("walk", windows).samples, label, "a.csv")], normal, 128)


def test_the_same_level_removes_an_offset_and_keeps_the_movement():
    walk = motions.segment("walk")
    first, second = at_same_level([walk, Segment(walk.samples + 2, "walk", "other")])
    np.testing.assert_allclose([first.samples, second.samples], [walk.samples + 1] * 2, atol=1e-5)


def test_the_benchmarks_device_normal_is_the_one_that_a_device_learns(snapshot):
    head, past, later = Head(snapshot), motions.windows("walk", 200), motions.windows("wave")
    head.learn_normal(past)
    learned, scored = (snapshot.run(each).statistics / snapshot.deviations for each in (past, later))
    scores = cila_normal([learned], snapshot.metadata.device_threshold).score(scored)
    assert scores == pytest.approx([each.anomaly for each in head.classify(later)], rel=1e-3)


def test_every_method_tells_a_new_motion_from_the_normal_ones(tmp_path, capsys):
    for label in "walk", "wave", "shake":
        for take in range(4):
            motions.write_csv(tmp_path / label / f"take{take}.csv", motions.segment(label, 30, take))
    main(["bench", "anomaly", str(tmp_path), "--normal", "walk", "wave", "--steps", "5", "--json"])
    rows = json.loads(capsys.readouterr().out)
    assert [row["threshold"] for row in rows] == ["own"] * 2 + ["calibrated"] * 7
    for row in rows:
        found = row["accuracy"]
        assert found["auroc"] > 99 and found["caught"] > 95 and found["false_alarms"] < 25, row
        assert found["median_delay_s"] >= 3 * 2.5 and row["bytes"] > 0


def test_one_healthy_recording_is_enough_for_false_alarms(tmp_path, capsys):
    path = motions.write_csv(tmp_path / "pump.csv", motions.segment("spin", 100))
    main(["bench", "anomaly", str(path), "--steps", "5"])
    _, model, *_, note = capsys.readouterr().out.splitlines()
    assert model.split()[:10] == ["Cila's", "model", "own", "0.0", "0.0", "-", "-", "-", "-", "-"]
    assert "--normal" in note
