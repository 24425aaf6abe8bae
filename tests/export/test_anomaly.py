"""A made-up machine: its healthy speeds become a monitor, and naming one fault hides no other."""

import csv
import zlib

import numpy as np
import onnxruntime
import pytest

from cila.head import Head
from cila.signal import Segment, Signal
from cila_cli.main import main
from cila_export.state import State
from cila_train.settings import Settings

SIGNAL = Signal(("x", "y", "z"), ("",) * 3, 400.0, 256)
QUICK = Settings(steps=3, replay_windows=40, prototype_views=100, carry_views=200)
# The shaft's turns a second, the strength of its imbalance, and that of a bearing's whine.
STATES = {
    "slow": (11, 0.01, 0),
    "fast": (29, 0.03, 0),
    "between": (19, 0.02, 0),
    "imbalance": (29, 0.09, 0),
    "bearing": (29, 0.03, 0.03),
}


def run(state, label=None, count=40, seed=0):
    turns, imbalance, whine = STATES[state]
    random, seconds = np.random.default_rng([seed, zlib.crc32(state.encode())]), np.arange(256 * count) / 400
    shaft = imbalance * np.sin(2 * np.pi * turns * seconds[:, None] + [0, 1.6, 0]) * [1, 1, 0.2]
    samples = (
        shaft + whine * np.sin(2 * np.pi * 141 * seconds)[:, None] + random.normal(0, 0.005, shaft.shape)
    )
    return Segment(np.float32(samples + np.eye(3)[2]), label or state, state)


def windows(state, count=20):
    return np.ascontiguousarray(run(state, count=count, seed=1).windows(256, 256))


def flagged(head):
    found = {
        state: np.mean([each.anomaly >= 1 for each in head.classify(windows(state))]) for state in STATES
    }
    assert set(found.values()) <= {0, 1}
    return {state for state, share in found.items() if share}


@pytest.fixture(scope="module")
def healthy():
    return State.new(SIGNAL, QUICK).learned([run("slow", "normal"), run("fast", "normal")])[0]


def test_one_class_with_two_speeds_flags_all_else(healthy):
    assert healthy.signal.kind == "vibration"
    assert flagged(Head(healthy.snapshot)) == {"between", "imbalance", "bearing"}


def test_a_speed_that_is_seldom_used_gets_a_centre_of_its_own():
    state, _ = State.new(SIGNAL, QUICK).learned([run("slow", "normal", 95), run("fast", "normal", 5)])
    assert flagged(Head(state.snapshot)) == {"between", "imbalance", "bearing"}


@pytest.mark.parametrize("replay_windows", [0, 40])
def test_naming_a_fault_hides_no_other(healthy, tmp_path, replay_windows):
    healthy.limited(replay_windows).save(tmp_path)
    state, _ = State.load(tmp_path).learned([run("imbalance")])
    assert flagged(Head(state.snapshot)) == {"between", "bearing"}
    state, _ = state.learned([run("between", "normal")])
    assert flagged(Head(state.snapshot)) == {"bearing"}


def test_teaching_a_fault_on_the_device_hides_no_other(healthy):
    head = Head(healthy.snapshot)
    head.teach(run("imbalance", count=8).windows(256, 256), "imbalance")
    assert flagged(head) == {"between", "bearing"}
    assert {each.label for each in head.classify(windows("imbalance"))} == {"imbalance"}


def test_stock_onnxruntime_gives_the_anomaly_and_it_decides_unknown(healthy):
    batch = np.concatenate([windows(state, 3) for state in STATES])
    [anomalies] = onnxruntime.InferenceSession(healthy.snapshot.data).run(["anomaly"], {"windows": batch})
    predictions, region = Head(healthy.snapshot).classify(batch), healthy.regions["normal"]
    in_float = region.centres.scores(healthy.snapshot.run(batch).statistics) / region.threshold
    from_prototype = [each.distance / healthy.snapshot.metadata.unknown_threshold for each in predictions]
    assert anomalies == pytest.approx(np.maximum(in_float, from_prototype), rel=0.02)
    assert [each.label == "unknown" for each in predictions] == list(anomalies >= 1)


def test_sensitivity_scales_the_score_and_moves_the_threshold(healthy):
    usual, keen = (Head(healthy.snapshot, sensitivity=each).classify(windows("fast"))[0] for each in (1, 30))
    assert keen.anomaly == pytest.approx(30 * usual.anomaly)
    assert (usual.label, keen.label) == ("normal", "unknown")


def test_a_devices_own_normal_outlives_a_save_and_a_release(healthy, tmp_path):
    head = Head(healthy.snapshot)
    head.learn_normal(run("between").windows(256, 256))
    head.save(tmp_path / "head")
    later, _ = healthy.learned([run("bearing")])
    for snapshot in healthy.snapshot, later.snapshot:
        assert flagged(Head.load(tmp_path / "head", snapshot)) == set(STATES) - {"between"}


def test_teach_normal_and_predict_from_the_command_line(healthy, tmp_path, monkeypatch, capsys):
    def anomalies(*words):
        main(["predict", "model.onnx", *words])
        return [float(row["anomaly"]) for row in csv.DictReader(capsys.readouterr().out.splitlines())]

    monkeypatch.chdir(tmp_path)
    healthy.snapshot.save("model.onnx")
    for name, seed in ("past", 0), ("now", 1):
        table = np.column_stack([np.arange(256 * 30) / 400, run("between", count=30, seed=seed).samples])
        np.savetxt(f"{name}.csv", table, "%.7g", ",", header="time_s,x,y,z", comments="")
    main(["teach", "model.onnx", "past.csv", "--head", "head", "--normal"])
    assert "30 windows as normal" in capsys.readouterr().out
    assert min(anomalies("now.csv")) > 1 > max(anomalies("now.csv", "--head", "head"))
