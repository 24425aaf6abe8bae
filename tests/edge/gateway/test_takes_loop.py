"""Gestures and keywords from a label to a release, with real devices."""

import numpy as np

from cila.snapshot import Snapshot
from cila_edge.learning.round import adopt
from cila_edge.store import Store
from federations import Federation
from gestures import write_takes
from rig import Rig
from station import Station
from takes_live import perform, state_of


def new_fleet(folder, **learning):
    tables = {"triggers": {"quiet_s": 1e6}, "rollout": {"canaries": 1, "trial_windows": 12}}
    return Station(folder / "fleet", trains=True, learning={"steps": 10, **learning}, **tables)


def label(station, runner, name, takes, seed):
    """Perform so many takes, and name them as an operator would."""
    station.now += 60  # So that the label reaches no earlier take.
    perform(runner.device, runner.folder, takes * [name], seed)
    station.run()
    batch = station.fleet.label(runner.name, name, 50)
    station.run()
    assert station.fleet.wait(batch.command, 0).windows == takes
    return batch.id


def train(station):
    station.fleet.train()
    station.run(4)
    return station.fleet.models()[0]


def test_a_new_fleet_learns_gestures_and_a_canary_judges_the_next_one(tmp_path):
    with (
        new_fleet(tmp_path, kind="gesture") as station,
        station.runner("anna", tmp_path / "anna") as anna,
        station.runner("ben", tmp_path / "ben") as ben,
    ):
        station.run()
        perform(anna.device, anna.folder, 20 * ["left"], label="left")
        label(station, anna, "circle", 10, seed=2)
        assert train(station).status == "released"
        assert Snapshot(station.fleet.snapshot()).metadata.signal.kind == "gesture"
        assert station.status().windows == {"learned": 26, "held": 4}
        assert perform(ben.device, ben.folder, ["circle", "left"], 3) == ["circle", "left"]

        batch = label(station, anna, "zigzag", 5, seed=4)
        assert perform(anna.device, anna.folder, ["zigzag", "left"], 5) == ["zigzag", "left"]
        assert len(station.fleet.signal_of(batch)) == 5
        assert train(station).status == "trial"
        perform(ben.device, ben.folder, 6 * ["left", "circle"], 6)
        station.run(4)
        assert "1 for, 0 against" in station.fleet.events()[0].text
        assert perform(ben.device, ben.folder, ["zigzag", "left", "circle"], 7) == [
            "zigzag",
            "left",
            "circle",
        ]
        assert not station.fleet.alerts() and not station.status("ben").drifted


def test_a_new_fleet_learns_keywords(tmp_path):
    with new_fleet(tmp_path, kind="keyword") as station, station.runner("anna", tmp_path / "anna") as anna:
        station.run()
        for seed, word in enumerate(["rise", "fall"]):
            label(station, anna, word, 5, seed)
        assert train(station).status == "released"
        assert perform(anna.device, anna.folder, ["fall", "rise"], 3) == ["fall", "rise"]


def test_windows_from_a_device_that_was_not_told_the_kind_make_no_model(tmp_path):
    with new_fleet(tmp_path, kind="gesture") as station:
        station.device("old").teach("walk", 4)
        assert station.status().windows == {"unusable": 4}
        assert "not cut around the fleet's gestures" in station.status("old").concerns[0]


def test_added_takes_stay_takes_and_can_all_be_withdrawn(tmp_path):
    folder = write_takes(tmp_path / "takes", ["left", "circle"], 6, np.random.default_rng(0))
    with new_fleet(tmp_path) as station:
        assert station.fleet.add(folder) == 12
        model = train(station)
        assert (model.status, model.history.windows, station.status().signal.kind) == (
            "released",
            12,
            "gesture",
        )
        station.fleet.withdraw(*(batch.id for batch in station.fleet.batches()))
        station.run()
        assert station.status().labels == ()


def test_a_federation_shares_gestures(tmp_path):
    federation = Federation(tmp_path)
    for name, labels in {"north": ("left", "right"), "south": ("circle", "zigzag")}.items():
        federation.add(name, [])
        state_of("gesture", labels).save(state := tmp_path / f"{name}-state")
        with Store(tmp_path / name) as store:
            adopt(store, state)
    assert federation.step()
    labels = ["zigzag", "left", "circle", "right"]
    with Rig(tmp_path, federation.gateways["north"].snapshot()) as rig:
        assert perform(rig.device, tmp_path, labels) == labels
