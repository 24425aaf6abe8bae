import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import motions
from cila.channel import to_device
from cila.compatibility import converted
from cila.errors import StateError
from cila.head import Head
from cila.head_file import StoredHead
from cila.messages import Ack, Done, Fetch, Heartbeat, Label, Orders, Samples, Span, Undo, Upload, Window
from cila.signal import Block
from cila_device.runner.lessons import Lessons
from cila_device.runner.store import Store
from rig import SECRET, Rig


@pytest.fixture
def rig(tmp_path, snapshot):
    with Rig(tmp_path, snapshot) as rig:
        rig.run(1)
        yield rig


def test_a_device_with_no_model_uploads_what_its_stream_labels(tmp_path):
    with Rig(tmp_path) as rig:
        assert rig.play("walk", 70, label="walk") == []
        rig.play("still", 5)
        assert rig.run().waiting == 0
        sent = np.concatenate([window.samples.array for window in rig.windows.values()])
        assert np.array_equal(sent, motions.segment("walk", 70).samples[: 70 * 128])
        assert {window.learned for window in rig.windows.values()} == {False}
        assert len(rig.all(Upload)) == 3  # As few as fit in a message each.


def test_windows_wait_through_lost_acknowledgements_and_restarts(rig):
    rig.loses = lambda message: isinstance(message, Ack)
    rig.play("walk", 3, label="walk")
    assert rig.run().waiting == 3
    rig.restart()
    rig.play("shake", 2, label="shake")
    rig.gateway = to_device(SECRET)
    rig.loses = lambda message: False
    assert rig.run().waiting == 0
    assert [window.label for window in rig.windows.values()] == ["walk"] * 3 + ["shake"] * 2


def test_a_drained_outbox_is_reported_within_a_second(tmp_path):
    with Rig(tmp_path, heartbeat_s=60) as rig:
        rig.play("walk", 3, label="walk")
        beat = rig.run(1.5)
        assert (rig.all(Heartbeat)[0].waiting, beat.waiting) == (3, 0)


def test_a_silent_gateway_is_not_sent_the_same_windows_again(rig):
    rig.loses = lambda message: True
    rig.play("walk", 3, label="walk")
    rig.run(60)
    assert len(rig.all(Upload)) == 1


def test_a_late_answer_is_timed_from_its_own_heartbeat(rig):
    rig.loses = lambda message: True
    first = rig.run(5).beat
    rig.run(20)
    rig.tell(Orders(first))
    assert 20 <= rig.client.round_trip_s <= 25


def test_a_cloned_disk_repeats_old_ids_and_never_new_ones(tmp_path):
    with Rig(tmp_path / "original") as original:
        original.play("walk", 2, label="walk")
    shutil.copytree(tmp_path / "original", tmp_path / "clone")
    windows = {}
    for name in "original", "clone":
        with Rig(tmp_path / name) as rig:
            rig.play("shake", 1, label=name)
            rig.run()
            windows |= rig.windows
    assert sorted(window.label for window in windows.values()) == ["clone", "original", "walk", "walk"]


def test_a_label_is_applied_once_and_can_be_undone(rig):
    rig.play("walk")
    rig.now += 60
    assert rig.play("spin", 6) == ["unknown"] * 6
    [offered] = rig.run().unknowns
    label = Label(11, offered, "spin")
    assert rig.command(label).windows == rig.command(label).windows == 6
    assert rig.run().unknowns == ()
    rig.restart()
    rig.run()
    assert rig.command(label) == Done(11, windows=6, learned=True)
    assert rig.taught == [("spin", 6)]
    assert [(window.command, window.learned) for window in rig.windows.values()] == [(11, True)] * 6
    assert set(rig.play("spin", seed=1)) == {"spin"}
    assert not rig.command(Undo(12, 11)).error
    rig.restart()
    assert set(rig.play("spin", seed=1)) == {"unknown"}


def test_an_undo_that_overtakes_its_label_wins(rig):
    rig.play("spin")
    rig.command(Undo(12, 11))
    rig.command(Label(11, rig.device.recent, "spin"))
    rig.run()
    assert (rig.taught, rig.windows) == ([], {})


def test_a_label_from_before_the_first_model_is_learned_with_it(tmp_path, snapshot):
    with Rig(tmp_path) as rig:
        rig.play("spin", 6)
        assert rig.command(Label(11, rig.run().recent, "spin")) == Done(11, windows=6, learned=False)
        rig.offer(1, snapshot.data)
        rig.run()
        assert set(rig.play("spin", seed=1)) == {"spin"}


def label_before_the_first_model(rig, snapshot, signal, windows):
    samples = converted(motions.segment("spin", 8).samples, motions.SIGNAL, replace(signal, shown=()))
    rig.device.hear(Block(samples[: windows * 128]), signal)
    assert rig.command(Label(11, rig.run().recent, "spin")).windows == windows
    rig.offer(1, snapshot.data)
    return rig.run()


def test_a_label_at_another_rate_than_the_first_models_is_resampled(tmp_path, snapshot):
    with Rig(tmp_path) as rig:
        beat = label_before_the_first_model(rig, snapshot, replace(motions.SIGNAL, rate_hz=52.0), 7)
        assert rig.taught == [("spin", 6)] and "lesson" not in beat.trouble
        assert set(rig.play("spin", seed=1)) == {"spin"}
    first = np.frombuffer(Head.load(tmp_path / "head", snapshot).lessons[1].window, "<f4").reshape(6, 128)
    np.testing.assert_allclose(first, motions.windows("spin", 8)[1], atol=0.2)


def test_a_label_that_the_model_cannot_use_is_kept_with_its_reason(tmp_path, snapshot):
    with Rig(tmp_path) as rig:
        beat = label_before_the_first_model(rig, snapshot, replace(motions.SIGNAL, rate_hz=52.0), 1)
        assert "'spin' is kept" in beat.trouble and "shorter than the model's window" in beat.trouble
        rig.play("wave", 2, label="wave")
        rig.run(61)
        rig.restart()
        assert "'spin' is kept" in rig.run(40).trouble and rig.taught == [("wave", 2)]
        rig.command(Undo(12, 11))
        assert "lesson" not in rig.run().trouble


def test_a_problem_at_the_gateway_is_reported_and_does_not_hold_up_the_outbox(rig, caplog):
    rig.problem = "its units are m/s² instead of g"
    rig.play("walk", 70, label="walk")
    rig.step()
    rig.step()
    rig.step()
    assert rig.device.outbox.waiting == 0
    assert rig.problem in rig.run().trouble and rig.problem in caplog.text


def test_only_so_many_labels_wait_for_the_first_model(tmp_path):
    with Rig(tmp_path) as rig:
        rig.play("spin", 1)
        span = rig.run().recent
        errors = [rig.command(Label(number, span, "spin")).error for number in range(1, 66)]
        assert not any(errors[:64]) and "too many lessons" in errors[64]


@pytest.mark.parametrize("step", ["before the head is saved", "after the head is saved"])
@pytest.mark.parametrize("crashes", [False, True])
def test_an_interrupted_lesson_counts_once(rig, monkeypatch, snapshot, step, crashes):
    def fail(*_):
        raise OSError("the disk failed")

    def save_then_fail(head, path, save=StoredHead.overwrite):
        save(head, path)
        monkeypatch.setattr(Store, "writing", fail)

    rig.play("spin", 6)
    [spin] = rig.device.held.between(0, 1e9)
    monkeypatch.setattr(StoredHead, "overwrite", fail if step.startswith("before") else save_then_fail)
    assert rig.command(Label(11, rig.device.recent, "spin")).windows == 6
    assert "the disk failed" in rig.run().trouble
    monkeypatch.undo()
    if crashes:
        rig.restart()
    rig.run()
    once = Head(snapshot)
    once.teach(spin.windows(128, 128), "spin")
    probe = motions.segment("spin", 4, seed=1).windows(128, 128)
    distances = [
        [guess.distance for guess in head.classify(probe)]
        for head in (once, Head.load(rig.folder / "head", snapshot))
    ]
    assert distances[0] == pytest.approx(distances[1], rel=1e-4)
    assert (len(Head.load(rig.folder / "head", snapshot).lessons), len(rig.windows)) == (6, 6)


@pytest.mark.parametrize("event", ["a minute", "a crash", "a label and its undoing"])
def test_a_labelled_stream_is_stored_seldom_and_counts_once(rig, snapshot, event):
    def stored():
        return len(Head.load(rig.folder / "head", snapshot).lessons)

    for seed in range(3):
        rig.play("spin", 2, label="spin", seed=seed)
    assert set(rig.play("spin", seed=4)) == {"spin"}
    assert not (rig.folder / "head").exists()
    if event == "a crash":
        rig.restart()
    elif event != "a minute":
        rig.command(Label(11, rig.device.recent, "wave"))
        rig.command(Undo(12, 11))
    rig.run(61)
    assert stored() == 6
    rig.restart()
    rig.device.rest()
    assert stored() == 6


def test_a_long_labelled_stream_loses_no_lesson(rig):
    for _ in range(100):
        rig.play("spin", 1, label="spin")
    assert len(rig.taught) == 100


@pytest.mark.parametrize(
    ("span", "label", "complaint"),
    [
        (lambda session_id: Span(session_id + 1, 0, 99), "spin", "restarted"),
        (lambda session_id: Span(session_id, 1e300, 1e308), "spin", "no signal"),
        (lambda session_id: Span(session_id, 0, 1), "spin", "a window takes 2.56 s"),
        (lambda session_id: Span(session_id, 0, 99), "unknown", "another label"),
    ],
)
def test_a_label_that_cannot_apply_says_why(rig, span, label, complaint):
    rig.play("spin")
    assert complaint in rig.command(Label(11, span(rig.device.session_id), label)).error
    assert (rig.taught, rig.device.outbox.waiting) == ([], 0)


def test_the_last_seconds_do_not_reach_back_across_an_unplugging(rig):
    rig.play("spin")
    now = rig.run(100).recent
    assert (
        "no signal" in rig.command(Label(11, Span(now.session_id, now.stop_s - 10, now.stop_s), "spin")).error
    )


def test_a_fetch_gives_the_end_of_a_long_segment(rig):
    rig.play("walk", 60)
    samples = rig.command(Fetch(11, rig.device.recent)).samples
    assert np.array_equal(samples.array, motions.segment("walk", 60).samples[: 60 * 128][-4000:])
    assert samples.start_s == pytest.approx((60 * 128 - 4000) / 50)


def test_a_full_outbox_keeps_what_it_has_and_says_what_it_drops(tmp_path, snapshot):
    with Rig(tmp_path, snapshot, outbox_mb=0.034) as rig:
        rig.loses = lambda message: isinstance(message, Ack)
        rig.orders["sample_every"] = 1
        rig.run()
        rig.play("still", 8)
        rig.play("walk", 8, label="walk")
        assert "no room" in rig.command(Label(11, rig.device.recent, "spin")).error
        beat = rig.run()
        assert (beat.waiting, beat.dropped) == (10, 6)
        assert [window.label for window in rig.last(Upload).windows] == [None] * 5 + ["walk"] * 5


def test_a_window_too_large_to_upload_is_still_learned(rig, monkeypatch):
    wide = replace(motions.SIGNAL, window=4096)
    monkeypatch.setattr(rig.device.updates, "snapshot", None)
    rig.device.hear(Block(np.ones((4096, 6), np.float32), "walk"), wide)
    assert "98,304 bytes cannot be uploaded" in rig.run().trouble
    assert "cannot be uploaded" in rig.command(Label(11, rig.device.recent, "walk")).error

    engine = mock.Mock(idempotency_key="", parts=[], **{"own_cost.return_value": None})
    lessons = Lessons(rig.store, engine, None, rig.device.health, rig.device.costs, lambda: 0)
    lessons.from_stream([Window(0, Samples.of(wide, 0, np.ones((4096, 6))), "walk")], teach=True)
    lessons.teach(wide)
    assert engine.teach.call_args.args[0].shape == (1, 6, 4096)


def test_on_a_full_disk_inference_goes_on_and_nothing_false_is_acknowledged(rig):
    [(pages,)] = rig.store.read("PRAGMA page_count")
    rig.store.read(f"PRAGMA max_page_count = {pages}")
    assert rig.play("walk", label="walk") == ["walk"] * 4
    label = Label(11, rig.device.recent, "walk")
    assert rig.command(label) is None
    beat = rig.run()
    assert (beat.waiting, beat.dropped, rig.taught) == (0, 4, [])
    assert "disk is full" in beat.trouble
    rig.store.read("PRAGMA max_page_count = 100000")
    assert rig.command(label).windows == 4
    rig.run()
    assert (rig.taught, len(rig.windows)) == ([("walk", 4)], 4)


def test_absurd_samples_do_not_silence_a_device(rig):
    with np.errstate(all="ignore"):
        rig.device.hear(Block(np.full((20 * 128, 6), 3e38, np.float32), "walk"), motions.SIGNAL)
        rig.hear(np.full((3 * 128, 6), -3e38, np.float32))
        beat = rig.run(5)
    assert (beat.guess.label, len(rig.windows)) == ("unknown", 20)


def test_a_store_serves_one_runner_and_one_format(rig):
    path = rig.folder / "runner.sqlite"
    rig.restart()
    with pytest.raises(StateError, match="Another runner"):
        Store(path)
    rig.close()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(StateError, match="upgrade"):
        Store(path)


@pytest.mark.parametrize("sample", ["runner-1.sqlite", "runner-2.sqlite", "runner-3.sqlite"])
def test_the_stored_outbox_is_sent(tmp_path, sample):
    shutil.copy(Path(__file__).parents[2] / "samples/runner" / sample, tmp_path / "runner.sqlite")
    with Rig(tmp_path) as rig:
        rig.run()
        assert [window.label for window in rig.windows.values()] == ["walk"]
        if sample == "runner-3.sqlite":
            beat = rig.last(Heartbeat)
            assert (len(rig.alerts), len(rig.costs), beat.settling_s) == (1, 1, 600)
            assert len(rig.command(Fetch(11, beat.unfamiliar[0].span)).samples.array) == 3 * 128
