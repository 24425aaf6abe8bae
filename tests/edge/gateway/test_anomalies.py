"""Alerts, the labelling queue, a device's normal and drift, with real devices and from the command line."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cila.errors import InputError
from cila.messages import Alert, Orders, Span, Statistics, Unfamiliar
from cila.reading import gather
from cila_cli.main import main
from cila_edge.grouping import alike
from cila_edge.store import alerts
from cila_edge.store.models import Scale
from station import SIGNAL, WINDOW_S, Station

QUICK = {"trains": True, "rollout": {"canaries": 0}, "triggers": {"quiet_s": 1}}


@pytest.fixture
def station(tmp_path, state_folder):
    """It knows still, walk and shake."""
    with Station(tmp_path / "fleet", **QUICK) as station:
        station.adopt(state_folder)
        yield station


@pytest.fixture
def pair(station, tmp_path):
    with station.runner("anna", tmp_path / "anna") as anna, station.runner("ben", tmp_path / "ben") as ben:
        station.run(3)
        yield anna, ben


@pytest.fixture
def cila(station, capsys):
    """Runs `cila fleet ...` while the gateway and its devices keep talking."""

    def run(*words):
        with ThreadPoolExecutor() as pool:
            command = pool.submit(main, ["fleet", *map(str, words), "--fleet", str(station.folder)])
            while not command.done():
                station.run(1)
        command.result()
        station.run(2)
        return capsys.readouterr().out

    return run


def sense(runner, *motions):
    for motion in motions:
        runner.sense(motion, 10)
        runner.station.run(2)


def test_an_alert_begins_and_ends_in_the_status_the_events_and_the_log(station, pair, cila, caplog):
    caplog.set_level("INFO")
    anna, _ = pair
    sense(anna, "walk", "spin")
    device = station.status("anna")
    assert device.alert.peak > 1 and [finding.kind for finding in device.findings] == ["alert"]
    assert "Alerts   anna" in cila("status") and "going on" in cila("alerts")
    station.restart()
    sense(anna, "walk")
    [alert] = station.fleet.alerts()
    assert alert.ended and alert.seconds >= 8 * WINDOW_S and not station.status("anna").findings
    began, ended = [event for event in reversed(station.fleet.events()) if "alert" in event.text]
    assert "`" not in began.text + began.advice.text and "`cila fleet queue`" in caplog.text
    assert ended.text in caplog.text and ended.text in cila("events")


def test_alerts_of_an_outage_arrive_afterwards_and_once(station, pair):
    anna, _ = pair
    anna.online = False
    sense(anna, "spin", "walk", "wave", "walk")
    assert not station.fleet.alerts()
    anna.online = True
    station.run(8)
    assert [alert.ended for alert in station.fleet.alerts()] == [True, True]
    assert not len(anna.device.alerts.backlog)


def test_an_ended_alert_is_acknowledged_only_once_it_is_stored(station, monkeypatch):
    anna, alert = station.device("anna"), Alert(7, Span(1, 0, 5), 3.0, 5.0, ended=True)
    station.store.db.run("PRAGMA query_only = ON")  # As on a full disk.
    anna.beat(alerts=(alert,))
    assert anna.last(Orders).stored == ()
    station.store.db.run("PRAGMA query_only = OFF")
    anna.beat(alerts=(alert,))
    assert anna.last(Orders).stored == (7,)

    monkeypatch.setattr(alerts, "KEPT_ALERTS", 3)
    station.device("ben").beat(alerts=(Alert(1, Span(1, 0, 5), 3.0, 5.0),))
    anna.beat(alerts=tuple(Alert(10 + i, Span(1, 0, 5), 3.0, 1e300, ended=True) for i in range(9)))
    assert [alert.device for alert in station.fleet.alerts()] == ["anna"] * 3 + ["ben"]


def test_one_label_names_a_group_across_devices_and_leaves_the_other(station, pair, cila, tmp_path):
    anna, ben = pair
    sense(anna, "spin", "walk", "wave", "walk"), sense(ben, "spin", "walk")
    spin, wave = sorted(station.fleet.queue.groups(), key=lambda group: group.id)
    assert (spin.devices, wave.devices) == (("anna", "ben"), ("anna",))
    assert [group["id"] for group in json.loads(cila("queue", "--json"))] == [spin.id, wave.id]
    assert "ben" in cila("queue", "show", spin.id)
    cila("queue", "signal", spin.id, file := tmp_path / "spin.csv")
    assert gather([file])[0].channels == SIGNAL.channels

    ben.restart()  # He still has its excerpt.
    assert "Labelled as 'spin'" in cila("queue", "label", spin.id, "spin")
    station.run(6)
    assert [(batch.label, batch.stage) for batch in station.fleet.batches()] == [("spin", "learned")] * 2
    assert [group.id for group in station.fleet.queue.groups()] == [wave.id]
    cila("queue", "dismiss", wave.id)
    assert cila("queue") == "The labelling queue is empty.\n" and "wave" not in station.status().labels
    with pytest.raises(SystemExit, match="not in the labelling queue"):
        cila("queue", "dismiss", wave.id)


def test_a_group_leaves_once_the_fleet_knows_it(station, pair):
    anna, ben = pair
    sense(anna, "spin", "walk")
    assert station.fleet.queue.groups()
    ben.sense("spin", 20, "spin")
    station.run(8)
    assert not station.fleet.queue.groups()


def test_labelling_part_of_a_segment_leaves_the_rest(station, pair, cila):
    station.gateway.trainer.works = False
    sense(pair[0], "spin", "walk")
    [[whole]] = (group.segments for group in station.fleet.queue.groups())
    cila("queue", "label", whole.id, "spin", "--part", 0, 10.3)
    [[rest]] = (group.segments for group in station.fleet.queue.groups())
    assert (rest.span.start_s, rest.span.stop_s) == (whole.span.start_s + 10.3, whole.span.stop_s)
    assert [batch.label for batch in station.fleet.labels_in("anna", whole.span)] == ["spin"]
    assert not station.fleet.labels_in("anna", rest.span)


def test_a_label_and_an_export_say_what_they_lack(station, pair, cila, tmp_path, monkeypatch):
    monkeypatch.setattr("cila_edge.fleet.Fleet", lambda _: station.fleet)  # With the station's clock.
    station.gateway.trainer.works = False
    pair[0].sense("spin", 1)
    station.run(2)
    said = cila("label", "anna", "spin", "--seconds", 60)
    assert "labelled 1 window." in said and "It held only" in said
    said = cila("export", tmp_path / "fleet.onnx")
    assert "model 1, which knows still, walk, shake" in said and "yet to learn the latest labels" in said


def test_a_group_marked_normal_waits_for_an_offline_device(station, pair):
    anna, _ = pair
    sense(anna, "spin", "walk")
    anna.online = False
    [(_, command)] = station.fleet.queue.mark_normal(station.fleet.queue.groups()[0].id)
    assert not station.fleet.queue.groups()
    anna.online = True
    station.run(2), sense(anna, "spin")
    assert station.fleet.wait(command, 0).windows and len(station.fleet.alerts()) == 1
    assert not station.fleet.queue.groups()


def test_a_device_settles_and_forgets_its_normal(station, pair, cila):
    anna, _ = pair
    cila("normal", "settle", "anna", "--seconds", 50)
    assert station.status("anna").normal == "settling"
    sense(anna, "wave", "wave", "wave")
    device = station.status("anna")
    assert device.normal == "learned" and device.guess.anomaly < 1
    cila("normal", "forget", "anna"), sense(anna, "wave")
    device = station.status("anna")
    assert device.normal == "none" and device.alert


def test_an_older_runner_is_queued_and_refused_what_it_cannot_do(station):
    early = station.fleet.enrol("anna")
    command = station.fleet.normal.forget("anna")  # It has not said yet what it understands.
    anna = station.device("anna", early)
    anna.beat(unknowns=(Span(anna.session_id, 0, 6),))
    assert "older Cila" in station.fleet.wait(command, 0).error
    station.status()
    [group] = station.fleet.queue.groups()
    with pytest.raises(InputError, match="anna runs an older Cila"):
        station.fleet.queue.dismiss(group.id)
    assert station.fleet.queue.label(group.id, "spin")[0].stage == "sent"


def test_a_chain_of_small_differences_is_not_one_group_and_bad_signatures_stand_alone():
    def segment(place, spread=1.0):
        return Unfamiliar(0, Span(1, 0, 1), 0, 50, 2, "", np.float32([place] * 4).tobytes(), spread)

    scale = Scale(np.ones(4, "<f4").tobytes(), 3.0)
    assert alike([segment(place) for place in range(6)], scale) == [[0, 1], [2, 3], [4, 5]]
    assert alike([segment(np.nan), segment(0, -1), segment(0), segment(0)], scale) == [[0], [1], [2, 3]]


@pytest.mark.parametrize("remedy", ["put right", "accepted"])
def test_a_drift_alarm_follows_the_sensor_through_releases_and_restarts(tmp_path, remedy):
    with Station(tmp_path) as station:
        station.plant()
        anna, numbers = station.device("anna"), iter(range(1, 1000))

        def blocks(count, shift):
            for _ in range(count):
                block = Statistics(next(numbers), "walk", "id", 16, 0, 32 + 32 * shift**2, (shift,) * 32)
                anna.beat(statistics=(block,)), station.run(1)
            return station.status("anna")

        assert not blocks(20, 0.0).drifted
        [finding] = blocks(15, 5.0).findings
        assert finding.kind == "drift" and "put the sensor right" in finding.text
        assert station.gateway._triggers.drifting == {"anna"}
        station.plant(), station.restart()
        assert blocks(5, 5.0).drifted and not station.gateway._triggers.drifting
        if remedy == "accepted":
            station.fleet.normal.accept_drift("anna")
        device = blocks(30, 5.0 if remedy == "accepted" else 0.0)
        assert device.drift < 1 and not device.findings
        assert sum("has drifted" in event.text for event in station.fleet.events()) == 1
