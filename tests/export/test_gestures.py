"""Gestures and keywords, from files to events."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from cila import Model
from cila.errors import InputError
from cila.head import Head
from cila.reading import gather
from cila.signal import Segment
from cila.takes import take_windows
from cila_cli.main import main
from cila_device import verbs
from cila_export.edits import edited
from cila_export.state import State
from cila_export.verbs import learn
from cila_train.settings import Settings
from gestures import GESTURE, rest, stream, take, write, write_takes

QUICK = Settings(steps=30, prototype_views=200, carry_views=400)
LABELS = {"gesture": ["left", "right", "circle", "zigzag"], "keyword": ["rise", "fall", "high", "low"]}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="module", params=LABELS)
def learned(request, tmp_path_factory):
    """A state and its snapshot, which know all labels but the last, from two increments."""
    folder, labels, rng = tmp_path_factory.mktemp("takes"), LABELS[request.param], np.random.default_rng(0)
    signal, segments = gather(write_takes(folder / "first", labels[:2], 10, rng))
    state, _ = State.new(signal, QUICK).learned(segments)
    state.save(folder)
    long = write(folder / labels[2], stream([labels[2]] * 10, rng)[0])
    state, report = State.load(folder).learned(gather(long, signal)[1])
    assert [len(each) for each in report.cuts.values()] == [10]
    state.snapshot.save(folder / "model.onnx")
    return state, folder / "model.onnx", labels


def test_each_take_gets_one_row_and_one_event(learned, tmp_path, rng):
    state, model, labels = learned
    write_takes(tmp_path, labels[:3], 2, rng)
    assert state.labels == tuple(sorted(labels[:2]) + labels[2:3])
    for rows in verbs.predict(model, tmp_path), verbs.events(model, tmp_path):
        assert [row.label for row in rows] == sorted(2 * labels[:3])
    assert verbs.evaluate(model, tmp_path).mean_recall == 1
    assert len(state.snapshot.data) < 100_000


def test_a_stream_gives_each_take_as_one_event_and_a_stranger_as_unknown(learned, tmp_path, rng, capsys):
    _, model, labels = learned
    samples, truth = stream(2 * labels, rng)
    main(["events", str(model), str(write(tmp_path / "stream", samples))])
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert list(rows[0]) == ["file", "start_s", "end_s", "label", "confidence"]
    known = [row for row in rows if row["label"] != "unknown"]
    assert [row["label"] for row in known] == 2 * labels[:3]
    middles = [(float(row["start_s"]) + float(row["end_s"])) / 2 for row in known]
    assert middles == pytest.approx(truth.mean(1)[[0, 1, 2, 4, 5, 6]], abs=0.25)


def test_rest_gives_no_event(learned, tmp_path, rng):
    state, model, _ = learned
    quiet = rest(20, rng, sound=state.signal.kind == "keyword")
    assert list(verbs.events(model, write(tmp_path / "rest", quiet))) == []


def test_five_takes_teach_a_new_one(learned, tmp_path, rng):
    _, model, labels = learned
    head = tmp_path / "head"
    assert verbs.teach(model, write_takes(tmp_path / "new", labels[3:], 5, rng), head) == {labels[3]: 5}
    rows = verbs.events(model, write(tmp_path / "stream", stream(2 * labels, rng)[0]), head=head)
    assert [row.label for row in rows] == 2 * labels


def test_an_edited_model_still_spots_takes(learned, rng):
    state, _, labels = learned
    windows = take_windows(take(labels[1], rng), state.signal)
    after = edited(state, labels[0], None).snapshot.run(windows)
    assert after.presences == state.snapshot.run(windows).presences > 0


def test_a_background_folder_is_a_class_that_gives_no_event(tmp_path, rng):
    def shaking(seconds):
        return rest(seconds, rng) + np.float32(np.sin(np.arange(50 * seconds) / 3) * 3)[:, None]

    write(tmp_path / "data" / "background" / "bus", shaking(30))
    signal, segments = gather(write_takes(tmp_path / "data", ["left", "circle"], 8, rng))
    State.new(signal, QUICK).learned(segments)[0].snapshot.save(model := tmp_path / "model.onnx")
    ride = write(tmp_path / "ride", np.concatenate([shaking(10), stream(["left"], rng)[0]]))
    assert [row.label for row in verbs.events(model, ride) if row.label != "unknown"] == ["left"]
    assert next(verbs.predict(model, write(tmp_path / "bus", shaking(2)))).nearest == "background"


def test_with_no_raw_windows_it_keeps_means_of_takes_and_learns_on(tmp_path, rng):
    state, weights = State.new(GESTURE, replace(QUICK, replay_windows=0)), []
    for labels in ["left", "right"], ["circle", "lift"]:
        state, _ = state.learned([Segment(take(label, rng), label) for label in labels * 12])
        weights.append(state.learner.encoder.blocks[0][0].weight)
        state.save(tmp_path)
        state = State.load(tmp_path)
    assert not state.learner.replay and not weights[0].equal(weights[1])
    assert state.learner.templates.classes.bincount().tolist() == [2] * 4
    windows = np.concatenate([take_windows(take(label, rng), GESTURE) for label in state.labels])
    assert tuple(each.nearest for each in Head(state.snapshot).classify(windows)) == state.labels
    assert edited(state, "right", None).learner.templates.classes.bincount().tolist() == [2] * 3


def test_a_model_takes_arrays_of_any_lengths(rng):
    model, labels = Model(50, kind="gesture", channels=GESTURE.channels), ["left", "circle"]
    model._settings = QUICK
    model.learn([take(label, rng).T for label in labels * 8], labels * 8)
    late = np.concatenate([rest(3, rng), take("circle", rng)])
    assert [each.label for each in model.predict([take("left", rng).T, late.T])] == labels
    assert [each.label for each in model.events(stream(labels, rng)[0].T)] == labels


def test_learn_shows_how_it_cut_a_long_recording(tmp_path, rng, capsys, monkeypatch):
    monkeypatch.setattr("cila_export.verbs.Settings", lambda **_: QUICK)
    for label in "left", "circle":
        write(tmp_path / "data" / label / "long", stream([label] * 5, rng)[0])
    main(["learn", str(tmp_path / "data"), "--state", str(tmp_path / "state")])
    printed = capsys.readouterr().out
    assert "is gesture, since the recordings hold" in printed and "long.csv holds 5 takes: " in printed


def test_a_small_model_stays_small_and_only_takes_can_have_one(learned, tmp_path, rng, monkeypatch):
    usual, _, labels = learned
    monkeypatch.setattr("cila_export.verbs.Settings", lambda **given: replace(QUICK, **given))
    learn(write_takes(tmp_path / "first", labels[:2], 10, rng), tmp_path / "small", small=True, check=False)
    learn(write_takes(tmp_path / "more", labels[1:3], 10, rng), tmp_path / "small", check=False)
    small = Model.load(tmp_path / "small")
    assert [each.nearest for each in small.predict([take(label, rng).T for label in labels[:3]])] == labels[
        :3
    ]
    assert len(State.load(tmp_path / "small").snapshot.data) < 0.7 * len(usual.snapshot.data)
    usual.save(tmp_path / "usual")
    with pytest.raises(InputError, match="has the usual network"):
        learn(tmp_path / "more", tmp_path / "usual", small=True)
    with pytest.raises(InputError, match="not for the kind activity"):
        Model(rate_hz=50, small=True).learn(rng.normal(size=(4, 3, 64)), list("abab"))
