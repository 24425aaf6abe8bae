"""`cila.Model` and `cila.sklearn.Classifier`, as Python programs use them."""

import pickle
import subprocess
import sys
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cila
from cila.errors import CilaError, ImplausibleValues, InputError
from cila.sklearn import Classifier
from cila_cli.main import main
from cila_export import calibrate, model
from cila_export.state import State
from cila_export.verbs import learn
from cila_train.settings import Settings
from motions import SIGNAL, segment, windows, write_csv


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(model, "Settings", partial(Settings, steps=3, prototype_views=60, carry_views=200))
    monkeypatch.setattr(calibrate, "CALIBRATION_VIEWS", 200)


@pytest.fixture
def loaded(state_folder):
    return cila.Model.load(state_folder)


def labelled(*labels, seed=0, count=10):
    return np.concatenate([windows(label, count, seed) for label in labels]), np.repeat(labels, count)


def test_arrays_and_paths_teach_one_model_that_outlives_a_save(tmp_path):
    learner = cila.Model(rate_hz=50)
    assert learner.learn(*labelled("walk", "shake")).new_labels == ("walk", "shake")
    learner.save(tmp_path / "state")
    learner = cila.Model.load(str(tmp_path / "state"))
    learner.learn(write_csv(tmp_path / "more/wave/a.csv", segment("wave")).parents[1])
    learner.export(tmp_path / "model.onnx")

    unseen, labels = labelled("walk", "shake", "wave", seed=1)
    assert [each.label for each in learner.predict(unseen)] == list(labels)
    assert learner.predict(unseen) == cila.Head(cila.Snapshot.load(tmp_path / "model.onnx")).classify(unseen)
    assert (
        learner.evaluate(unseen, labels).mean_recall == learner.evaluate(tmp_path / "more").mean_recall == 1
    )
    assert [row.start_s for row in learner.predict(tmp_path / "more")[:2]] == [0, 2.56]
    assert learner.predict(unseen[:0]) == []


@pytest.mark.parametrize(
    ("data", "labels", "cause"),
    [
        (windows("wave")[0], "wave", r"shaped \(count, channels, time\)"),
        (windows("wave").transpose(0, 2, 1), "wave", r"shaped \(count, 6, 128\)"),
        (windows("wave"), ["wave"], "20 windows, but 1 labels"),
        (windows("wave"), None, "needs its labels"),
        (windows("wave"), "unknown", "another label"),
        (windows("wave") * np.r_[np.ones(19), np.nan][:, None, None], "wave", "Window 19 holds NaN"),
        (windows("wave") * 1e30, "wave", "too large"),
        ("recordings", ["wave"], "their own labels"),
    ],
)
def test_an_error_names_its_cause_and_leaves_the_model_as_it_was(loaded, data, labels, cause):
    with pytest.raises(CilaError, match=cause):
        loaded.learn(data, labels)
    assert loaded.labels == ("still", "walk", "shake")
    assert loaded.state.learner.increments == 1


def test_the_same_windows_are_not_learned_twice(tmp_path):
    learner = cila.Model(rate_hz=50)
    learner.learn(*labelled("walk", "shake"))
    learner.export(tmp_path / "once.onnx")
    assert learner.learn(*labelled("walk", "shake")).windows == 0
    learner.export(tmp_path / "twice.onnx")
    assert (tmp_path / "twice.onnx").read_bytes() == (tmp_path / "once.onnx").read_bytes()
    assert learner.learn(*labelled("walk", "shake", "wave")).windows == 10


def test_an_interrupted_increment_leaves_no_trace(state_folder, monkeypatch):
    interrupted, calm = cila.Model.load(state_folder), cila.Model.load(state_folder)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(calibrate, "snapshot_model", Mock(side_effect=KeyboardInterrupt))
        interrupted.learn(*labelled("spin"))
    for each in interrupted, calm:
        each.learn(*labelled("wave"))
    assert interrupted.snapshot.data == calm.snapshot.data


def test_an_array_needs_a_rate_and_the_models_units():
    with pytest.raises(InputError, match="rate_hz"):
        cila.Model().learn(*labelled("walk"))
    learner = cila.Model(50, channels=SIGNAL.channels)
    learner.learn(*labelled("walk"))
    with pytest.raises(InputError, match="g instead of m/s²"):
        learner.learn(windows("wave") / 9.81, "wave")


@pytest.mark.parametrize("replay_windows", [0, 60])
@pytest.mark.parametrize(("factor", "word"), [(1000, "larger"), (0.001, "smaller")])
def test_a_known_class_at_another_scale_is_refused(tmp_path, replay_windows, factor, word):
    learner = cila.Model(50, replay_windows=replay_windows)
    learner.learn(windows("walk")[:, 3:5], "walk")
    learner.save(tmp_path)
    learner = cila.Model.load(tmp_path)
    with pytest.raises(ImplausibleValues, match=f"'walk' are over 100 times {word}"):
        learner.learn(factor * windows("walk", seed=1)[:, 3:5], "walk")
    assert learner.learn(5 * windows("walk", seed=1)[:, 3:5], "walk").windows == 20


def test_a_spike_is_named_and_left_out_but_a_knock_is_learned(loaded, tmp_path, caplog):
    knock, spike = segment("still"), segment("walk", seed=1)
    knock.samples[700:712, 3] += 300 * (-0.5) ** np.arange(12)
    spike.samples[1000, 0] = 1e6
    write_csv(tmp_path / "still/a.csv", knock), write_csv(tmp_path / "walk/b.csv", spike)
    loaded.learn(tmp_path)
    assert [each.getMessage() for each in caplog.records] == [
        f"{tmp_path}/walk/b.csv: left out a spike of 1e+06 in ax at 20 s, and any like it."
    ]
    assert loaded.state.learner.replay.examples.inputs.max() < 1000
    assert loaded.evaluate(*labelled("still", "walk", "shake", seed=2)).mean_recall == 1


def test_the_front_door_opens_without_torch():
    code = "import cila, sys; cila.Head, cila.Snapshot, cila.Fleet; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_classifier_cross_validates_by_group_in_a_pipeline():
    people = [labelled("walk", "shake", "wave", seed=person, count=4) for person in range(3)]
    X, y = (np.concatenate(each) for each in zip(*people, strict=True))
    pipeline = make_pipeline(FunctionTransformer(np.negative), Classifier(rate_hz=50))
    scores = cross_val_score(
        pipeline, X, y, groups=np.repeat(range(3), 12), cv=GroupKFold(3), error_score="raise"
    )
    assert scores.tolist() == [1, 1, 1]


def test_the_classifier_keeps_its_labels_type_and_order_across_increments():
    classifier = clone(Classifier(rate_hz=50, seed=3))
    with pytest.raises(NotFittedError):
        classifier.predict(windows("walk"))
    classifier.partial_fit(labelled("walk", "shake")[0], np.repeat([10, 2], 10))
    classifier.partial_fit(windows("wave"), 20 * [7])
    unseen = labelled("walk", "shake", "wave", seed=1, count=1)[0]
    assert classifier.classes_.tolist() == [2, 7, 10]
    assert classifier.predict(unseen).tolist() == [10, 2, 7]
    confidences = [each.confidence for each in classifier.model_.predict(unseen)]
    assert classifier.predict_proba(unseen).max(1) == pytest.approx(confidences, abs=1e-4)
    assert pickle.loads(pickle.dumps(classifier)).predict(unseen).tolist() == [10, 2, 7]
    assert classifier.fit(windows("wave"), 20 * ["a"]).classes_.tolist() == ["a"]


def test_with_no_steps_the_network_is_never_trained_and_classes_are_still_learned(tmp_path):
    for label in "still", "walk", "shake":
        write_csv(tmp_path / label / label / "1.csv", segment(label, 10))
    learn([tmp_path / "still", tmp_path / "walk"], state := tmp_path / "state", steps=0)
    before = State.load(state).learner.encoder.state_dict()
    learn(tmp_path / "shake", state)
    assert all(
        each.equal(before[name]) for name, each in State.load(state).learner.encoder.state_dict().items()
    )
    assert cila.Model.load(state).predict(windows("shake", 1, seed=9))[0].label == "shake"
    with pytest.raises(InputError, match="has a step count of 0, not 50"):
        learn(tmp_path / "shake", state, steps=50)


def test_windows_are_tried_with_the_steps_that_were_asked_for(tmp_path, monkeypatch):
    for label in "still", "walk":
        write_csv(tmp_path / label / "1.csv", segment(label, 10))
    monkeypatch.setattr("cila_export.window_choice.compare_windows", compare := Mock())
    monkeypatch.setattr("cila_cli.commands.learn.comparison_text", str)
    main(["learn", str(tmp_path), "--try-windows", "--steps", "7"])
    assert compare.call_args.args[-1].steps == 7
