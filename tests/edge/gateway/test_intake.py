"""What reaches the store, what is acknowledged, and what bad senders and bad disks can do about it."""

import numpy as np
import pytest
from msgspec.structs import force_setattr

from cila.channel import to_gateway
from cila.errors import CilaError, InputError
from cila.identity import new_secret
from cila.messages import Done, Fetch, Label, Orders, Span, Undo, Upload, Want
from station import WINDOW_S, Station


@pytest.fixture
def station(tmp_path):
    with Station(tmp_path / "fleet") as station:
        yield station


def test_a_window_is_stored_once_however_often_it_comes(station):
    anna = station.device("anna")
    windows = anna.windows("walk", 12)
    assert anna.upload(windows[:8])
    station.restart()  # As if the acknowledgement had been lost with the gateway.
    assert anna.upload(windows) and anna.upload(windows[:3])
    [segment] = station.store.windows.load("waiting")
    np.testing.assert_array_equal(segment.samples, np.concatenate([w.samples.array for w in windows]))


def test_a_window_can_be_read_by_another_process_before_it_is_acknowledged(station):
    anna, stored = station.device("anna"), []
    hear = anna.hear
    anna.hear = lambda frame: (stored.append(station.fleet.status().windows), hear(frame))
    anna.teach("walk", 5)
    assert stored == [{"waiting": 5}]


def test_consecutive_windows_of_one_device_and_label_are_joined(station):
    anna, ben = station.device("anna"), station.device("ben")
    first = anna.windows("walk", 30)
    anna.upload(first[:10]), ben.teach("walk", 4), anna.upload(first[10:])
    anna.teach("shake", 3)
    anna.stream_s += 1.0
    anna.teach("shake", 2)
    segments = sorted(station.store.windows.load("waiting"), key=lambda segment: segment.ids)
    assert [(s.source, s.label, len(s.samples) // 128) for s in segments] == [
        ("anna", "walk", 30), ("ben", "walk", 4), ("anna", "shake", 3), ("anna", "shake", 2)
    ]  # fmt: skip
    np.testing.assert_array_equal(segments[0].samples, np.concatenate([w.samples.array for w in first]))


def test_bad_senders_are_counted_while_others_are_served(station):
    anna, ben = station.device("anna"), station.device("ben")

    def smuggle(data):
        [window] = anna.windows("walk", 1)
        force_setattr(window.samples, "data", data)
        anna.put(anna.channel.seal(Upload(anna.session_id, (window,))))

    smuggle(np.full((128, 6), np.nan, "<f4").tobytes())
    smuggle(np.zeros((127, 6), "<f4").tobytes())
    anna.put(anna.channel.seal(Orders()))
    anna.put(bytes(1_000_000))
    anna.put(b"")
    anna.put(to_gateway(new_secret()).seal(Want(bytes(32), 0)))
    anna.put(ben.channel.seal(Upload(ben.session_id, tuple(ben.windows("walk", 1)))))
    anna.put(frame := anna.channel.seal(Want(bytes(32), 2**62)))
    anna.put(frame)
    station.frames.append((anna.enrolment.topics.up("nobody"), b"hello"))
    anna.beat(release=b"signed by no one")
    ben.teach("walk", 3)
    refused = {"malformed": 3, "oversize": 1, "forged": 3, "replayed": 1, "release": 1}
    assert station.status("anna").refused == refused
    assert (station.status().windows, station.status().strangers) == ({"waiting": 3}, 1)


def test_a_flood_costs_only_its_sender_and_only_while_it_lasts(station):
    anna, ben = station.device("anna"), station.device("ben")
    for _ in range(2000):
        anna.put(anna.channel.seal(Want(bytes(32), 0)))
        ben.put(b"A forgery in his name must not count against him.")
    ben.teach("walk", 3)
    assert not anna.beat()
    assert station.status("anna").refused["flood"] == pytest.approx(1500, abs=5)
    anna.teach("walk", 3)


def test_clones_are_noticed_and_neither_loses_a_window(station):
    anna = station.device("anna")
    twin = station.device("anna", anna.enrolment)
    for _ in range(3):
        anna.teach("walk", 2), twin.teach("shake", 2)
    station.run()
    assert station.status("anna").cloned and station.status().windows == {"waiting": 12}
    twin.online = False
    station.run(70)
    assert not station.status("anna").cloned


def test_a_revoked_device_is_not_heard_even_under_a_new_enrolment_of_its_name(station):
    anna = station.device("anna")
    with pytest.raises(InputError, match="enrolled already"):
        station.fleet.enrol("anna")
    station.fleet.revoke("anna")
    assert not anna.upload(anna.windows("walk", 1)) and station.status("anna").revoked
    station.device("anna").teach("walk", 2)
    assert not anna.upload(anna.windows("walk", 1))
    assert station.status().windows == {"waiting": 2}


def test_a_full_disk_acknowledges_nothing_and_heartbeats_go_on(station):
    anna = station.device("anna")
    anna.teach("walk", 3)
    station.store.db.run(f"PRAGMA max_page_count = {station.store.db.one('PRAGMA page_count') + 4}")
    windows = anna.windows("walk", 20)
    assert not anna.upload(windows)
    assert isinstance(anna.beat()[0], Orders) and "full" in station.status().trouble
    station.store.db.run("PRAGMA max_page_count = 100000")
    assert anna.upload(windows)
    assert station.status().windows == {"waiting": 23} and station.status("anna").received == 23


def test_a_full_store_drops_the_least_needed_and_never_an_unlearned_label(tmp_path):
    with Station(tmp_path, limits={"store_mb": 1}, triggers={"labels": 9999}) as station:
        anna = station.device("anna")
        anna.teach("walk", 50)
        station.plant()
        anna.teach(None, 400)
        status = station.status()
        assert status.store_bytes < 1.2e6 and status.windows["learned"] == 50
        assert status.dropped == {"unlabelled": 400 - status.windows["unlabelled"]}
        taken = 0
        while anna.upload(anna.windows("shake", 20)):
            taken += 20
        status = station.status()
        assert status.windows == {"waiting": taken} and status.dropped == {"unlabelled": 400, "learned": 50}
        assert "store is full" in status.trouble
        station.fleet.withdraw(station.fleet.batches()[0].id)
        anna.teach("wave", 5)


@pytest.mark.parametrize("jump_s", [-3e8, 3e8])
def test_the_wall_clock_decides_nothing(station, jump_s):
    anna = station.device("anna")
    anna.teach("walk", 3)
    station.store.db.clock = lambda: 1.8e9 + jump_s
    station.run(5)
    assert station.status("anna").online and station.store.models.next_request() is None
    station.run(5)
    assert station.store.models.next_request().trigger == "labels"


def test_a_label_is_repeated_until_it_is_answered_and_can_be_undone(station):
    anna = station.device("anna")
    anna.stream_s = 100.0
    station.run(1)
    station.now += 2
    batch = station.fleet.label("anna", " wave ", 10)
    command = Label(batch.command, Span(anna.session_id, 92.0, 102.0), "wave")
    assert command in anna.beat()
    station.restart()
    assert command in anna.beat()
    anna.say(Done(batch.command, windows=3))
    assert command not in anna.beat() and station.fleet.wait(batch.command).windows == 3

    windows = anna.windows("wave", 3, command=batch.command)
    anna.upload(windows[:2])
    assert station.fleet.withdraw(batch.id) is False
    anna.upload(windows[2:])  # It was still in the outbox.
    assert anna.last(Undo).target == batch.command and station.status().windows == {"withdrawn": 3}


def test_a_late_label_joins_the_stored_windows_that_it_covers(station):
    anna = station.device("anna")
    anna.teach(None, 10)
    anna.stream_s += 3600  # The device has long forgotten them.
    station.run()
    batch = station.fleet.label("anna", "still", Span(anna.session_id, 1.5 * WINDOW_S, 6 * WINDOW_S))
    assert batch.windows == {"waiting": 4} and station.fleet.wait(batch.command).windows == 4
    assert [(round(s.start_s / WINDOW_S), len(s)) for s in station.store.windows.load("waiting")] == [(2, 4)]


def test_a_late_label_is_counted_once_whether_the_device_can_or_cannot_apply_it(station):
    anna = station.device("anna")
    anna.teach(None, 10)
    station.run()
    applied = station.fleet.label("anna", "still", Span(anna.session_id, 0.0, 3 * WINDOW_S))
    anna.stream_s = 0.1
    anna.upload(anna.windows("still", 3, command=applied.command))
    failed = station.fleet.label("anna", "still", Span(anna.session_id, 8 * WINDOW_S, 10 * WINDOW_S))
    anna.say(Done(failed.command, error="I have restarted since."))
    assert station.fleet.wait(failed.command) == Done(failed.command, windows=2, learned=False)
    assert station.status().windows == {"waiting": 5, "unlabelled": 5}


def test_only_the_device_that_was_asked_can_answer_a_fetch(station):
    anna, ben = station.device("anna"), station.device("ben")
    station.run()
    with pytest.raises(CilaError, match="no answer yet"):
        station.fleet.fetch("anna", 5, timeout_s=0)
    anna.beat()
    command, samples = anna.last(Fetch).command, anna.windows(None, 1)[0].samples
    ben.say(Done(command, error="Not mine."))
    anna.say(Done(command, samples=samples))
    assert station.fleet.wait(command).samples == samples


def test_old_drift_is_thinned_but_keeps_its_alarms(station, monkeypatch):
    monkeypatch.setattr("cila_edge.store.devices.KEPT_DRIFT_POINTS", 10)
    with station.store.db.transaction():
        for point in range(1, 1001):
            station.store.devices.record_drift("anna", float(point in (5, 500)))
    kept = [point for (point,) in station.store.db.run("SELECT id FROM drift ORDER BY id")]
    assert kept == sorted([*range(384, 991, 64), 500, *range(991, 1001)])


def test_labelling_refuses_what_cannot_be_meant(station):
    anna = station.device("anna")
    station.run()
    for name, label, segment in [
        ("nobody", "walk", 5),
        ("anna", "unknown", 5),
        ("anna", "walk", float("nan")),
        ("anna", "walk", Span(anna.session_id, 5.0, 1.0)),
    ]:
        with pytest.raises(InputError):
            station.fleet.label(name, label, segment)
    anna.online = False
    station.run(40)
    with pytest.raises(InputError, match="not online"):
        station.fleet.label("anna", "walk", 5)
    assert station.fleet.batches() == []
