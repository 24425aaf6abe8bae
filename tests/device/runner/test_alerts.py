"""Alerts, a device's own normal, and a sensor that stops working."""

import logging
import time

import numpy as np
import pytest

import motions
from cila.compatibility import converted
from cila.head import Head
from cila.messages import MAX_ALERTS, ForgetNormal, Heartbeat, MarkNormal, Settle, Span
from cila.signal import Signal
from cila_device.runner import device
from rig import Rig

WINDOW_S = 2.56


@pytest.fixture
def rig(tmp_path, snapshot):
    with Rig(tmp_path, snapshot) as rig:
        rig.run(1)
        yield rig


def anomalies(rig, motion, windows=8, seed=1):
    return np.array([each.anomaly for each in rig.hear(motions.segment(motion, windows, seed).samples)])


def test_an_alert_begins_grows_and_ends(rig, caplog):
    caplog.set_level(logging.INFO)
    rig.play("walk", 4)
    rig.play("spin", 2, continues=True)
    assert rig.run(5).alerts == ()
    peak = max(each.anomaly for each in rig.hear(motions.segment("spin", 6).samples, continues=True))
    beat = rig.run(1.25)
    [alert] = beat.alerts
    assert (alert.ended, alert.peak) == (False, peak) and beat.guess.anomaly > 1
    assert (alert.span.start_s, alert.span.stop_s) == pytest.approx((4 * WINDOW_S, 12 * WINDOW_S))
    assert alert.age_s == pytest.approx(beat.recent.stop_s - alert.span.start_s)
    rig.play("walk", 6, continues=True)
    assert rig.run().alerts == ()
    assert (rig.alerts[alert.id].span, rig.alerts[alert.id].ended) == (alert.span, True)
    assert "An alert has begun" in caplog.text and "ended after 20 s" in caplog.text


def test_alerts_outlast_an_outage_and_a_restart(rig, monkeypatch):
    rig.stores_reports = False
    for _ in range(MAX_ALERTS + 3):
        rig.play("spin", 3)
        rig.play("walk", 6)
    rig.play("spin", 3)
    assert [alert.ended for alert in rig.run().alerts] == [True] * (MAX_ALERTS - 1) + [False]
    rig.alerts, rig.stores_reports, an_hour_on = {}, True, time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: an_hour_on)
    rig.restart()
    assert rig.run().alerts == ()
    assert [alert.ended for alert in rig.alerts.values()] == [True] * (MAX_ALERTS + 4)
    assert min(alert.age_s for alert in rig.alerts.values()) == pytest.approx(3600 + 3 * WINDOW_S, abs=60)
    rig.restart()
    assert not rig.device.alerts.report()


def test_only_the_newest_alerts_are_kept(rig, monkeypatch):
    monkeypatch.setattr(device, "ALERTS_KEPT", 2)
    rig.restart()
    for windows in 3, 4, 5:
        rig.play("spin", windows)
        rig.play("walk", 6)
    rig.restart()
    rig.run()
    lengths = [(each.span.stop_s - each.span.start_s) / WINDOW_S for each in rig.alerts.values()]
    assert sorted(lengths) == pytest.approx([4, 5])


def test_settling_reports_the_fleets_anomaly_and_resumes_after_a_restart(tmp_path, snapshot):
    with Rig(tmp_path, snapshot, settle_s=50 * WINDOW_S) as rig:
        from_fleet = [each.anomaly for each in Head(snapshot).classify(motions.windows("spin", 30, 1))]
        assert anomalies(rig, "spin", 30) == pytest.approx(from_fleet, rel=1e-4)
        beat = rig.run(5)
        assert (beat.normal, beat.settling_s) == ("settling", pytest.approx(20 * WINDOW_S))
        rig.restart()  # As after a crash, which loses what was learned since the first minute.
        assert rig.run(5).settling_s == pytest.approx(26 * WINDOW_S)
        rig.play("spin", 30, seed=2)
        beat = rig.run(5)
        assert (beat.normal, beat.unfamiliar) == ("learned", ())
        rig.restart()
        assert rig.run(5).normal == "learned"
        assert anomalies(rig, "spin", seed=3).max() < 1 < anomalies(rig, "walk").min()
    assert sum(Head.load(tmp_path / "head", snapshot).normal.counts) == 50


def test_a_fault_that_grows_slowly_is_not_absorbed(tmp_path, snapshot):
    with Rig(tmp_path, snapshot, settle_s=40 * WINDOW_S) as rig:
        rig.play("walk", 40)
        settled = (tmp_path / "head").read_bytes()
        growth = np.linspace(0, 0.1, 600 * 128, dtype=np.float32)[:, None]
        fault = growth * motions.segment("shake", 600).samples * np.float32([1, 1, 0, 1, 1, 1])
        scores = [each.anomaly for each in rig.hear(motions.segment("walk", 600, 1).samples + fault)]
        assert max(scores[:10]) < 1 < min(scores[-100:]) and not rig.run(2).alerts[-1].ended
        rig.device.rest()
        assert (tmp_path / "head").read_bytes() == settled


def test_an_operator_settles_and_forgets_once_each(rig):
    settle = Settle(1, 20 * WINDOW_S)
    assert rig.run(5).normal == "none" and "Settle" in rig.last(Heartbeat).commands
    assert not rig.command(settle).error
    rig.play("spin", 25)
    rig.command(settle)
    assert rig.run(2).normal == "learned"
    rig.command(ForgetNormal(2))
    rig.restart()
    assert rig.run(2).normal == "none" and anomalies(rig, "spin").min() > 1
    rig.command(Settle(3, 3600))
    rig.play("spin", 20)
    rig.command(Settle(4, 0))
    rig.command(ForgetNormal(2))
    assert rig.run(2).normal == "learned"


def test_marking_a_segment_normal_leaves_the_fleets_classes_normal(rig, snapshot):
    rig.play("spin", 20)
    mark = MarkNormal(1, rig.run(5).unfamiliar[0].span)
    assert rig.command(mark).windows == rig.command(mark).windows == 20
    rig.restart()
    assert max(*anomalies(rig, "spin"), *anomalies(rig, "walk"), *anomalies(rig, "still")) < 1
    assert (rig.run(5).unfamiliar, rig.windows) == ((), {})
    assert anomalies(rig, "wave").min() > 1
    assert sum(Head.load(rig.folder / "head", snapshot).normal.counts) == 20


def test_with_no_model_settling_waits_and_marking_is_refused(tmp_path, snapshot):
    with Rig(tmp_path) as rig:
        rig.play("spin", 4)
        assert "no model" in rig.command(MarkNormal(1, Span(rig.run(1).recent.session_id, 0, 99))).error
        rig.command(Settle(2, 4 * WINDOW_S))
        rig.play("spin", 4)
        rig.offer(1, snapshot.data)
        assert rig.run().normal == "settling"
        rig.play("spin", 4)
        assert rig.run(2).normal == "learned"


@pytest.mark.parametrize("other_teaches", ["a lesson", "a normal"])
def test_the_normal_survives_another_writer_of_the_head(tmp_path, snapshot, other_teaches):
    with Rig(tmp_path, snapshot, settle_s=40 * WINDOW_S) as rig:
        rig.play("spin", 30)
        other = Head.load(tmp_path / "head", snapshot)
        if other_teaches == "a lesson":
            other.teach(motions.windows("wave", 10), "wave")
        else:
            other.learn_normal(motions.windows("wave", 10))
        other.save(tmp_path / "head")
        rig.play("spin", 10, seed=2)
    head = Head.load(tmp_path / "head", snapshot)
    assert (sum(head.normal.counts), len(head.lessons)) == ((40, 10) if other.lessons else (50, 0))


def test_a_silent_sensor_has_no_live_prediction(rig):
    rig.play("walk")
    assert (rig.run(5).guess.label, rig.last(Heartbeat).sensor) == ("walk", "ok")
    beat = rig.run(720)
    assert (beat.guess, beat.sensor, beat.silent_s) == (None, "silent", pytest.approx(723, abs=3))
    assert "no samples for 12 min" in beat.trouble
    rig.hear(motions.segment("still", 1).samples[:10])
    beat = rig.run(2)
    assert (beat.guess, beat.sensor, beat.trouble) == (None, "ok", "")
    rig.play("still")
    rig.device.health.sensor.is_plugged_in = False
    assert (rig.run(2).guess, rig.last(Heartbeat).sensor) == (None, "unplugged")


@pytest.mark.parametrize("value", [0, 9.81])
def test_a_stuck_sensor_has_no_live_prediction_even_when_resampled(rig, value):
    found = Signal(motions.SIGNAL.channels, motions.SIGNAL.units, 52.0, 128)
    stuck = converted(np.full((52 * 70, 6), value, np.float32), found, motions.SIGNAL)
    rig.play("walk")
    for block in np.array_split(stuck, 70):
        rig.hear(block, continues=True)
    beat = rig.run(2)
    assert (beat.guess, beat.sensor) == (None, "constant") and "never change" in beat.trouble
    rig.play("still")
    assert rig.run(2).guess.label == "still"
