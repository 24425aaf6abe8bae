"""What the operator is told: costs, health, a batch's stage, and what became of a quarantine or a release."""

import json
import shutil
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

import motions
from cila.errors import InputError, StateError
from cila.messages import CostRow, Done, Span, Spent, Trial
from cila_cli.main import main
from cila_edge.gateway import Gateway
from cila_edge.store import costs
from station import SIGNAL, Station

QUICK = {"trains": True, "rollout": {"canaries": 0}, "triggers": {"labels": 9999, "quiet_s": 1}}


@pytest.fixture
def station(tmp_path):
    with Station(tmp_path / "fleet", **QUICK) as station:
        yield station


@pytest.fixture
def cila(station, capsys):
    def run(*words):
        main(["fleet", *map(str, words), "--fleet", str(station.folder)])
        return capsys.readouterr().out

    return run


def test_what_a_release_cost_stays_when_devices_stop_and_everything_restarts(tmp_path, state_folder, capsys):
    tables = QUICK | {"rollout": {"canaries": 1, "trial_windows": 4}}
    with Station(tmp_path / "fleet", **tables) as station, ExitStack() as stack:
        station.adopt(state_folder)
        anna, ben, cleo = (stack.enter_context(station.runner(it, tmp_path / it)) for it in "abc")
        station.run(3)
        anna.sense("wave", 20, "wave"), anna.device.rest()
        station.run(5)
        for runner in anna, ben, cleo:
            runner.sense("walk", 12)
        station.run(15)

        def totals():
            return {each.operation: each.count for each in station.fleet.releases()[0].spent}

        rows = station.fleet.costs()
        built = Counter(row.operation for row in rows if row.model == 2)
        assert built == {"training": 1, "export": 1, "trial": 1, "transfer": 3, "swap": 3}
        [lesson] = [row for row in rows if row.operation == "lesson"]
        assert (lesson.device, lesson.model, len(lesson.parts)) == ("a", 1, 3)
        assert totals() == {"trial": 1, "transfer": 3, "swap": 3}

        cleo.online = False
        ben.restart(), station.run(40)
        station.restart(), anna.restart(), ben.restart(), station.run(10)
        assert station.fleet.costs() == rows and totals() == {"trial": 1, "transfer": 3, "swap": 3}
        main(["fleet", "costs", "--json", "--fleet", str(station.folder)])
        assert [row["id"] for row in json.loads(capsys.readouterr().out)] == [row.id for row in rows]
        main(["fleet", "costs", "--device", "a", "--fleet", str(station.folder)])
        assert "head step" in capsys.readouterr().out


def test_an_older_runners_totals_become_rows_and_count_once(station):
    station.plant()
    for name, basis in ("a", "estimated"), ("b", "estimated"), ("c", "measured"):
        spent = Spent("swap", 1, 0.5, 100, 2.0, basis), Spent("candidate", 1, 9.0, 9, 9.0, basis)
        station.device(name).extras = {"spent": spent}
    station.run(), station.restart(), station.run()
    assert len(station.fleet.costs()) == 3 and set(station.fleet.releases()[0].spent) == {
        Spent("swap", 2, 1.0, 200, 4.0, "estimated"),
        Spent("swap", 1, 0.5, 100, 2.0, "measured"),
    }


def test_rows_are_bounded_and_their_totals_stay(station, monkeypatch):
    monkeypatch.setattr(costs, "KEPT_COSTS", 5)
    station.plant()
    anna = station.device("anna")
    rows = tuple(CostRow(i, "lesson", 1, 0.0, 1e308, 2**62, 1.0, "estimated") for i in range(1, 9))
    anna.beat(costs=rows[:4]), anna.beat(costs=rows)
    assert len(station.fleet.costs()) == 5 and station.fleet.releases()[0].spent[0].count == 8


def test_a_silent_port_is_a_finding_and_has_no_live_prediction(station, state_folder, tmp_path):
    station.adopt(state_folder)
    with station.runner("anna", tmp_path / "anna") as anna:
        station.run(3), anna.sense("walk"), station.run(2)
        assert station.status("anna").guess.label == "walk" and not station.status("anna").findings
        station.now += 12 * 60
        station.run(2)
        device = station.status("anna")
        [finding] = device.findings
        assert (device.online, device.guess, finding.kind) == (
            True,
            None,
            "sensor",
        ) and "12 min" in finding.text
        anna.sense("walk"), station.run(2)
        assert not station.status("anna").findings


def test_a_runner_that_ends_says_why_and_a_drained_outbox_is_empty(station):
    station.fleet.enrol("ben")
    anna = station.device("anna")
    anna.beat(waiting=5, ended="The port has no channel gx.", failed=True), anna.teach("walk", 5)
    anna, ben = station.status().devices
    assert (anna.online, anna.waiting) == (False, 0)
    assert anna.concerns + ben.concerns == [
        "Ended with an error: The port has no channel gx.",
        "Has never connected",
    ]


def test_a_batch_has_its_true_stage(tmp_path):
    with Station(tmp_path) as station:
        station.plant()
        anna, fleet = station.device("anna"), station.fleet
        station.status()
        batch = fleet.label("anna", "walk", Span(anna.session_id, 0, 10))
        stages = [batch.stage]
        for step in (
            lambda: anna.say(Done(batch.command, windows=3, learned=False)),
            lambda: anna.upload(anna.windows("walk", 3, command=batch.command)),
            lambda: station.plant("trial"),
            lambda: station.run(40),
            lambda: station.store.windows.erase_learned(),
        ):
            step(), stages.append(fleet.batch(batch.id).stage)
        assert stages == ["sent", "uploading", "waiting", "on trial", "learned", "learned"]
        assert fleet.batch(batch.id).device_learned is False

        refused = fleet.label("anna", "walk", Span(anna.session_id, 20, 21))
        anna.say(Done(refused.command, error="Too short."))
        anna.upload(anna.windows("walk", 1, signal=replace(SIGNAL, channels=tuple("abcdef"))))
        unusable, failed, _ = fleet.batches()
        assert (unusable.stage, failed.stage, failed.summary) == ("unusable", "failed", "Too short.")
        assert fleet.batches("anna", 1, before=unusable.id) == [failed]


def test_each_quarantined_batch_has_its_own_reason_signal_and_fate(station, cila, tmp_path):
    anna = station.device("anna")
    anna.teach("walk", 40), anna.teach("shake", 40), station.run(3)
    anna.upload(windows := anna.windows("stroll", 30, "walk"))
    cila("add", motions.write_csv(tmp_path / "jiggle.csv", motions.segment("shake", 30, seed=3)))
    station.run(3)
    [entry] = station.fleet.quarantine()
    stroll, jiggle = entry.batches
    assert (stroll.device, jiggle.device) == ("anna", "(files)") and station.status().quarantined == 2
    assert "'walk'" in entry.reasons[stroll.id] and "'walk'" not in entry.reasons[jiggle.id]
    assert "'stroll' from anna" in station.fleet.events()[0].text
    [piece] = station.fleet.signal_of(stroll.id)
    assert piece.data == b"".join(window.samples.data for window in windows)
    cila("signal", stroll.id, file := tmp_path / "stroll.csv")
    assert np.array_equal(np.loadtxt(file, np.float32, delimiter=",", skiprows=1)[:, 1:], piece.array)

    cila("accept", jiggle.id)
    with pytest.raises(InputError, match="cannot be accepted"):
        station.fleet.accept(jiggle.id)
    station.run(3)
    assert station.status().labels == ("walk", "shake", "jiggle") and "Accepted, and learned" in cila(
        "quarantine"
    )
    cila("withdraw", stroll.id)
    entry = station.fleet.quarantine_of(entry.model.id)
    assert [batch.stage for batch in entry.decided] == ["withdrawn", "learned"] and not entry.can_overrule

    assert "does not know jiggle" in cila("rollback")
    release = station.fleet.releases()[0]
    assert (release.model, release.rolled_back_from, release.lost) == (1, 3, ("jiggle",))
    assert station.fleet.batch(jiggle.id).stage == "quarantined"
    station.fleet.overrule(3)
    with pytest.raises(InputError, match="overruled already"):
        station.fleet.overrule(3)


@pytest.mark.parametrize(
    ("trial", "said"), [(Trial(20), "untried: no canary could"), (Trial(20, 20, 20), "1 for")]
)
def test_a_release_says_whether_it_was_tried(tmp_path, trial, said):
    with Station(tmp_path) as station:
        station.plant()
        station.device("anna", trial=trial)
        station.plant("trial")
        station.run(4)
        assert said in station.fleet.running().trial and said in station.fleet.events()[0].text
        assert station.status().untried == ("untried" in said)


def test_a_new_fleet_is_told_each_next_step(station):
    steps = [station.status().advice]
    anna = station.device("anna")
    for label in "walk", "wave":
        steps.append(station.status().advice)
        anna.teach(label, 10), station.run(3)
    assert [step.command.split()[2] for step in steps] == ["enrol", "label", "queue"]
    assert station.status().advice is None


def test_add_takes_the_options_of_learn_and_remembers_them(station, cila, tmp_path):
    for name in "walk_1", "wave_1":
        np.savetxt(tmp_path / f"{name}.csv", motions.segment(name[:4], 4).samples, delimiter=",")
    options = "--rate", 50, "--label-pattern", "^[^_]+", "--channels", ",".join(SIGNAL.channels)
    assert "5 windows" in cila(
        "add", tmp_path / "walk_1.csv", "--window", "2s", "--kind", "vibration", *options
    )
    cila("add", tmp_path / "wave_1.csv")
    signal = station.fleet.status().signal
    assert (signal.window, signal.kind, signal.channels) == (100, "vibration", SIGNAL.channels)
    assert [batch.label for batch in station.fleet.batches()] == ["wave", "walk"]
    with pytest.raises(SystemExit, match="window of 100, not 64"):
        cila("add", tmp_path / "wave_1.csv", "--window", 64)


def test_a_missing_broker_folder_is_refused_until_its_devices_are_revoked(station):
    fleet = station.fleet
    fleet.enrol("anna"), fleet.enrol("ben")
    station.close()
    shutil.rmtree(fleet.folder / "broker")
    for act in lambda: fleet.enrol("cleo"), fleet.observer, Gateway.open(fleet.folder).__enter__:
        with pytest.raises(StateError, match="broker is missing, though devices are enrolled"):
            act()
    fleet.revoke("anna"), fleet.revoke("ben")
    assert not (fleet.folder / "broker").exists() and fleet.enrol("anna")
