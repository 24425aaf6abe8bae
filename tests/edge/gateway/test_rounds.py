"""Whole rounds with the real learner: releases, the gate, quarantine, withdrawal and erasure."""

from dataclasses import replace

import pytest

import motions
from cila.errors import InputError, StateError
from cila.head import Head
from cila.messages import Orders, Statistics
from cila.snapshot import Snapshot
from cila_edge.fleet import Fleet
from cila_export.state import State
from station import SIGNAL, Station

QUICK = {"trains": True, "rollout": {"canaries": 0}, "triggers": {"labels": 9999, "quiet_s": 1}}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A fleet that began empty and learned still and walk, with a hold-out of each."""
    folder = tmp_path_factory.mktemp("first")
    with Station(folder / "fleet", **QUICK) as station:
        anna = station.device("anna")
        anna.teach("still", 60), anna.teach("walk", 60)
        station.run()
        station.fleet.backup(folder / "backup.zip")
    return folder / "backup.zip", anna.enrolment


@pytest.fixture
def station(archive, tmp_path):
    Fleet.restore(archive[0], tmp_path / "fleet")
    with Station(tmp_path / "fleet", **QUICK) as station:
        station.anna = station.device("anna", archive[1])
        yield station


def calls(station, motion):
    """What the fleet's snapshot mostly calls a motion."""
    guesses = [
        g.nearest for g in Head(Snapshot(station.fleet.snapshot())).classify(motions.windows(motion, seed=99))
    ]
    return max(guesses, key=guesses.count)


def findings(model):
    return {score.label: score.finding for score in model.history.verdict.classes}


def test_an_empty_gateway_learns_its_signal_and_first_model_from_a_device(station):
    status = station.status()
    assert (status.signal, status.labels) == (SIGNAL, ("still", "walk"))
    assert status.windows == {"learned": 94, "spare": 2, "held": 24}
    assert (calls(station, "still"), calls(station, "walk")) == ("still", "walk")
    assert station.anna.release == station.fleet.releases()[0].manifest


def test_a_handful_of_windows_becomes_an_unverified_class_under_one_spelling(station):
    (
        station.anna.teach("Wave", 2, "wave"),
        station.anna.teach("wave ", 1, "wave"),
        station.anna.teach("WALK", 1, "walk"),
    )
    station.run()
    model = station.fleet.models()[0]
    assert findings(model) == {"Wave": "unverified", "still": "kept", "walk": "kept"}
    assert calls(station, "wave") == "Wave" and model.history.windows == 4
    assert [cost.operation for cost in model.history.training.costs] == ["training", "export"]


def test_wrong_labels_are_quarantined_and_honest_ones_beside_them_get_through(station):
    station.anna.teach("stroll", 60, "walk"), station.anna.teach("shake", 30)
    station.run(4)
    released, rejected, _ = station.fleet.models()
    assert rejected.status == "rejected" and "'walk'" in rejected.reason
    assert released.history.labels == ("still", "walk", "shake") and calls(station, "walk") == "walk"
    [entry] = station.fleet.quarantine()
    assert [(batch.label, batch.windows) for batch in entry.batches] == [("stroll", {"quarantined": 60})]
    assert any(rejected.reason in event.text for event in station.fleet.events())

    with pytest.raises(InputError, match="Nothing is in quarantine"):
        station.fleet.overrule(released.id)
    station.fleet.overrule(rejected.id)
    station.run()
    assert station.status().labels == ("still", "walk", "shake", "stroll") and not station.fleet.quarantine()


def test_withdrawing_a_learned_batch_rebuilds_the_model_with_all_the_rest(station):
    for label, motion in ("oops", "spin"), ("wave", "wave"):
        station.anna.teach(label, 20, motion)
        station.run()
    assert station.fleet.withdraw(next(b.id for b in station.fleet.batches() if b.label == "oops"))
    station.run()
    assert station.status().labels == ("still", "walk", "wave") and calls(station, "wave") == "wave"
    assert station.fleet.rollback().id == 1  # Never to a model that has the withdrawn labels.


def test_withdrawing_from_the_first_model_starts_afresh(station):
    station.fleet.withdraw(next(b.id for b in station.fleet.batches() if b.label == "walk"))
    station.run()
    assert station.status().labels == ("still",)


def test_a_rebuild_that_would_lose_a_class_waits_for_the_operator(station):
    station.anna.teach("oops", 10, "spin"), station.anna.teach("wave", 20)
    station.run()
    wave, oops, *_ = station.fleet.batches()
    station.store.db.run("DELETE FROM windows WHERE batch = ?", wave.id)  # As a full store does.
    station.anna.teach("walk", 5)  # It is not to blame.
    station.fleet.withdraw(oops.id)
    station.run(3)
    assert station.fleet.batches()[0].windows == {"learned": 5}
    [entry] = station.fleet.quarantine()
    assert entry.model.reason == "'wave' is missing from it." and "oops" in station.status().labels
    station.fleet.overrule(entry.model.id)
    station.run()
    assert station.status().labels == ("still", "walk") and not station.fleet.quarantine()


def test_a_round_whose_labels_are_withdrawn_under_it_is_run_again(station, monkeypatch):
    learn = State.learned

    def interrupted(state, segments, **options):
        station.fleet.withdraw(next(b.id for b in station.fleet.batches() if b.label == "oops"))
        return learn(state, segments, **options)

    monkeypatch.setattr(State, "learned", interrupted)
    station.anna.teach("oops", 10, "spin"), station.anna.teach("wave", 10)
    station.run(3)
    assert [model.history.labels for model in station.fleet.models()] == [
        ("still", "walk", "wave"),
        ("still", "walk"),
    ]
    assert len(list(station.store.states.folder.iterdir())) == 2


def test_more_classes_than_a_model_holds_do_not_block_other_labels(station):
    for number in range(260):
        station.anna.teach(f"class {number}", 1, "spin")
    station.anna.teach("walk", 5)
    station.run(4)
    released, rejected, _ = station.fleet.models()
    assert "at most 256 classes" in rejected.reason and released.history.windows == 5


def test_drift_trains_on_the_unlabelled_windows_that_wait(station, monkeypatch):
    given, learn = [], State.learned
    monkeypatch.setattr(
        State,
        "learned",
        lambda state, segments, **options: given.extend(segments) or learn(state, segments, **options),
    )
    station.anna.teach(None, 40, "walk")
    for number in range(1, 31):
        assert not given or number > 20
        shift = 0.0 if number <= 20 else 5.0
        block = Statistics(number, "walk", "id", 16, 0, 32 + 32 * shift**2, (shift,) * 32)
        station.anna.beat(statistics=(block,)), station.anna.beat(statistics=(block,))
        station.run(1)
    assert [(segment.label, len(segment.samples)) for segment in given] == [(None, 40 * 128)]
    assert station.fleet.models()[0].history.trigger == "drift"
    assert any("anna has drifted" in event.text for event in station.fleet.events())
    levels = [level for (level,) in station.store.db.run("SELECT level FROM drift")]
    assert (
        len(levels) == 30
        and max(levels[:20]) < 1 <= max(levels)
        and not station.anna.last(Orders).sample_every
    )


def test_a_state_from_cila_learn_is_copied_and_its_replay_guards_it(state_folder, tmp_path):
    original = {path: path.read_bytes() for path in state_folder.iterdir()}
    with Station(tmp_path, **QUICK) as station:
        station.adopt(state_folder)
        anna = station.device("anna")
        anna.teach("wave", 30)
        station.run()
        unverified = dict.fromkeys(["still", "walk", "shake"], "unverified")
        assert findings(station.fleet.models()[0]) == unverified | {"wave": "new"}
        anna.teach("jiggle", 60, "shake")
        station.run()
        assert "second name for 'shake'" in station.fleet.quarantine()[0].model.reason
    assert {path: path.read_bytes() for path in state_folder.iterdir()} == original


def test_recordings_that_the_fleet_has_are_neither_added_again_nor_held_out(tmp_path):
    walk, more = (
        motions.write_csv(tmp_path / f"walk.{seed}.csv", motions.segment("walk", seed=seed))
        for seed in (1, 2)
    )
    with Station(tmp_path / "fleet", **QUICK) as station:
        added = station.fleet.add([walk])
        assert station.fleet.add([walk], hold_out=True) == 0 < added
        assert station.fleet.add([walk, more]) == added
        station.fleet.withdraw(1)
        assert station.fleet.add([walk]) == added


def test_recordings_can_be_added_to_learn_or_to_verify(state_folder, tmp_path):
    with Station(tmp_path / "fleet", **QUICK) as station:
        station.adopt(state_folder)
        held = motions.write_csv(tmp_path / "walk.csv", motions.segment("walk", 150, seed=5))
        assert station.fleet.add([held], hold_out=True) == 75
        assert station.fleet.add([motions.write_csv(tmp_path / "wave.csv", motions.segment("wave"))]) == 20
        station.run()
        assert findings(station.fleet.models()[0]).items() >= {"walk": "kept", "wave": "unverified"}.items()


def test_a_state_of_another_signal_is_not_mixed_with_stored_windows(state_folder, tmp_path):
    with Station(tmp_path) as station:
        anna = station.device("anna")
        anna.upload(anna.windows("walk", 1, signal=replace(SIGNAL, channels=tuple("abcdef"))))
        with pytest.raises(StateError, match="another signal"):
            station.adopt(state_folder)


@pytest.mark.parametrize(("gate", "left"), [({}, {}), ({"hold_out_windows": 50}, {"held": 12})])
def test_a_learner_that_keeps_no_windows_leaves_none_on_the_disk(tmp_path, gate, left):
    with Station(tmp_path, **QUICK, learning={"steps": 10, "replay_windows": 0}, gate=gate) as station:
        anna = station.device("anna")
        windows = anna.windows("walk", 30) + anna.windows("still", 30)
        anna.upload(windows)

        def on_disk():
            everything = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
            return sum(window.samples.data[-64:] in everything for window in windows)

        assert on_disk() == 60
        station.run(3)
        assert station.status().labels == ("walk", "still") and station.status().windows == left
        assert on_disk() == left.get("held", 0)
        station.device("ben").teach("stroll", 30, "walk")  # This needs no stored window.
        station.run(3)
        assert "second name for 'walk'" in station.fleet.quarantine()[0].model.reason
