"""An edit of a class reaches the model, the kept states, the store and the devices."""

import json

import numpy as np
import pytest

import motions
from cila.errors import InputError
from cila.head import Head
from cila.messages import Relabel, Undo
from cila.snapshot import Snapshot
from cila_cli.main import main
from cila_edge.store.commands import sendable
from cila_export.state import State
from station import Station

QUICK = {
    "trains": True,
    "learning": {"steps": 4, "replay_windows": 200},
    "rollout": {"canaries": 0},
    "triggers": {"quiet_s": 1},
}


@pytest.fixture
def station(tmp_path):
    with Station(tmp_path / "fleet", **QUICK) as station:
        yield station


def teach(puppet, *labels, **motions_of):
    for label, motion in (dict(zip(labels, labels, strict=True)) | motions_of).items():
        puppet.teach(label, 30, motion)
    puppet.station.run(3)


def accuracy(station):
    head, known = Head(Snapshot(station.fleet.snapshot())), ("walk", "wave", "shake")
    return np.mean(
        [it.label == name for name in known for it in head.classify(motions.windows(name, 50, 99))]
    )


def kept_labels(station):
    return [State.load(state).labels for state in station.store.models.state_folders().values()]


def lessons(runner):
    runner.device.rest()
    return {
        lesson.label for lesson in Head.load(runner.folder / "head", runner.device.updates.snapshot).lessons
    }


def test_a_misspelt_class_merged_gives_the_accuracy_of_a_fleet_without_the_typo(tmp_path, capsys):
    def taught(station, name):
        anna, ben = station.device("anna"), station.device("ben")
        anna.teach("wave", 30), anna.teach("walk", 30), ben.teach(name, 30, "wave")
        station.run(3)
        teach(anna, "shake")

    with Station(tmp_path / "clean", **QUICK) as clean, Station(tmp_path / "typo", **QUICK) as typo:
        taught(clean, "wave"), taught(typo, "wvae")
        assert "wvae" in typo.status().labels and accuracy(typo) < accuracy(clean) - 0.05
        main(["fleet", "classes", "--fleet", str(typo.folder), "merge", "wvae", "Wave"])
        typo.run(3)
        assert accuracy(typo) == pytest.approx(accuracy(clean), abs=0.01)
        assert {segment.label for segment in typo.store.windows.load("held")} == {"wave", "walk", "shake"}
        capsys.readouterr()
        main(["fleet", "classes", "--json", "--fleet", str(typo.folder)])
        listed = {each["label"]: each["devices"] for each in json.loads(capsys.readouterr().out)}
        assert listed == {"wave": ["anna", "ben"], "walk": ["anna"], "shake": ["anna"]}


def test_merging_a_quarantined_second_name_lets_its_windows_through(station):
    anna = station.device("anna")
    teach(anna, "walk", "wave"), teach(anna, wvae="wave")
    assert [(each.label, each.in_model) for each in station.fleet.classes.all()][-1] == ("wvae", False)
    station.fleet.classes.merge("wvae", "wave")
    station.run(5)
    assert station.fleet.batches()[0].stage == "learned" and station.status().labels == ("walk", "wave")


def test_neither_a_rollback_nor_a_rebuild_brings_an_old_name_back(station):
    anna = station.device("anna")
    teach(anna, "walk", wvae="wave"), teach(anna, "shake"), teach(anna, "spin")
    station.fleet.classes.rename("wvae", "wav"), station.fleet.classes.rename("wav", "wave")
    station.run(3)
    assert station.status().labels == ("walk", "wave", "shake", "spin")
    station.fleet.withdraw(station.fleet.batches()[0].id)
    station.run(3)
    assert station.status().labels == ("walk", "wave", "shake")
    assert station.fleet.lost_by_rollback(1) == ("shake",)
    station.fleet.rollback(1)
    assert Snapshot(station.fleet.snapshot()).metadata.labels == station.status().labels == ("walk", "wave")


def test_a_removed_class_leaves_no_raw_window_in_the_fleets_folder(station):
    anna = station.device("anna")
    secret = anna.windows("wave", 30)
    anna.upload(secret), teach(anna), teach(anna, "walk"), teach(anna, "shake")
    anna.upload(withdrawn := anna.windows("Wave", 3, "wave"))
    station.fleet.withdraw(station.fleet.batches()[0].id)
    on_its_way = anna.windows("wave", 3)

    def is_in_a_file(window):
        files = [path for path in station.folder.rglob("*") if path.is_file()]
        return any(window.samples.data[-48:] in path.read_bytes() for path in files)

    def replayed():
        """A state stores its windows in another form, so every state on the disk is opened."""
        return [
            {it.label for it in State.load(path).remembered()}
            for path in station.store.states.folder.iterdir()
        ]

    assert all(map(is_in_a_file, withdrawn)) and ["wave" in labels for labels in replayed()] == [True] * 3
    station.fleet.classes.remove("wave")
    assert anna.upload(on_its_way)
    station.run(3)
    assert not any(map(is_in_a_file, secret + withdrawn + on_its_way))
    assert set.union(*replayed()) == {"walk", "shake"}
    assert kept_labels(station) == [("walk", "shake"), ("walk", "shake"), ("walk",)]
    assert {batch.stage for batch in station.fleet.batches() if batch.label.lower() == "wave"} == {"removed"}
    anna.stream_s += 100  # A new bout.
    teach(anna, "wave")  # Once a device has caught up, the name is free again.
    assert station.status().labels == ("walk", "shake", "wave")


def test_removing_the_last_class_empties_the_fleet(station):
    teach(station.device("anna"), "walk")
    station.fleet.classes.remove("walk")
    station.run(3)
    assert (station.status().labels, station.status().signal, kept_labels(station)) == ((), None, [])


def test_edits_reach_an_offline_device_in_order_and_the_labels_in_its_outbox(station, tmp_path):
    with station.runner("anna", tmp_path / "anna") as anna:
        for label, motion in ("walk", "walk"), ("wvae", "wave"), ("oops", "spin"):
            anna.sense(motion, 12, label), station.run(5)
        anna.online = False
        anna.sense("wave", 5, "wvae"), anna.sense("spin", 5, "oops")
        classes = station.fleet.classes
        classes.rename("wvae", "wav"), classes.rename("wav", "wave"), classes.remove("oops")
        station.run(3)
        station.restart()
        anna.online = True
        station.run(10)
        assert station.status().labels == ("walk", "wave") and lessons(anna) - {"walk"} == {"wave"}
        assert [(each.label, each.windows.total()) for each in classes.all()] == [("walk", 12), ("wave", 17)]


def test_an_edit_stops_a_trial_and_an_older_runner_forgets_its_lessons(tmp_path):
    with Station(tmp_path, **QUICK | {"rollout": {"canaries": 1}}) as station:
        anna = station.device("anna")
        teach(anna, "walk")
        anna.upload(anna.windows("wvae", 20, "wave", command=5))
        station.run(3)
        assert station.fleet.batches()[0].stage == "on trial"
        station.fleet.classes.rename("wvae", "wave")
        station.run(45)
        assert station.status().labels == ("walk", "wave") and anna.last(Undo).target == 5


def test_a_slip_changes_nothing(station):
    teach(station.device("anna"), "walk", "wave")
    classes = station.fleet.classes
    for slip, complaint in (
        (lambda: classes.rename("walk", "Wave"), "merge them"),
        (lambda: classes.rename("walk", "unknown"), "choose another"),
        (lambda: classes.merge("walk", "run"), "no class 'run'"),
        (lambda: classes.remove("run"), "no class 'run'"),
    ):
        with pytest.raises(InputError, match=complaint):
            slip()
    assert not station.status().edits and not station.store.models.next_request()


def test_a_relabel_is_sent_only_when_all_before_it_are_done():
    undos, relabel = [Undo(1, 1), Undo(2, 2)], Relabel(3, "a", "b")
    assert sendable([*undos, relabel, Undo(4, 4)]) == undos and sendable([relabel, *undos]) == [relabel]
