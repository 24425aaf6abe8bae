"""Windows of another signal: converted where that is possible, and otherwise kept and explained."""

from dataclasses import replace

import numpy as np
import pytest

import motions
from cila.errors import CilaError
from cila.messages import Ack, Samples, Window
from cila_export.state import State
from cila_train.settings import Settings
from station import SIGNAL, Station

QUICK = {"trains": True, "rollout": {"canaries": 0}, "triggers": {"quiet_s": 1}}
IN_G = replace(SIGNAL, units=("g",) * 3 + ("",) * 3)
SHOWING_METRES = replace(SIGNAL, shown=("m/s²",) * 3 + ("",) * 3)


@pytest.fixture
def station(tmp_path):
    with Station(tmp_path / "fleet", **QUICK) as station:
        yield station


def send(puppet, label, signal, samples):
    """As windows that lie end to end."""
    size, first = signal.window, puppet.sequence + 1
    parts = [samples[start : start + size] for start in range(0, len(samples) - size + 1, size)]
    puppet.sequence += len(parts)
    windows = [
        Window(number, Samples.of(signal, number * size / signal.rate_hz, part), label)
        for number, part in enumerate(parts, first)
    ]
    assert puppet.upload(windows)
    return puppet.last(Ack).problem


def test_another_rate_order_and_window_are_converted_and_learned(station, monkeypatch):
    given, learn = [], State.learned
    monkeypatch.setattr(
        State, "learned", lambda model, new, **more: given.extend(new) or learn(model, new, **more)
    )
    station.device("anna").teach("still", 10)

    def tones(rate_hz, count):
        return np.sin(np.arange(count)[:, None] / rate_hz * 2 * np.pi * np.arange(1, 7), dtype=np.float32)

    theirs = replace(SIGNAL, channels=tuple(map(str.upper, SIGNAL.channels[::-1])), rate_hz=52.0, window=104)
    assert not send(station.device("ben"), "hum", theirs, tones(52, 1040)[:, ::-1])
    station.run(3)
    assert (station.status().labels, station.status().signal) == (("still", "hum"), SIGNAL)
    np.testing.assert_allclose(given[1].samples[20:-20], tones(50, 1000)[20:-20], atol=0.01)


@pytest.mark.parametrize(
    ("signal", "scale", "why"),
    [
        (SHOWING_METRES, 1, "m/s² instead of g"),
        (replace(SIGNAL, channels=tuple("abcdef")), 1, "lacks"),
        (replace(SIGNAL, rate_hz=0.1), 1, "too far"),
        (replace(SIGNAL, shown=("g",)), 1, "malformed"),
        (IN_G, 1e30, "too large"),
    ],
)
def test_what_cannot_be_used_is_kept_and_both_ends_say_why(tmp_path, signal, scale, why):
    with Station(tmp_path) as station:
        anna, ben = station.device("anna"), station.device("ben")
        assert not send(anna, "still", IN_G, motions.segment("still", 2).samples / 9.81)
        assert why in send(ben, "walk", signal, motions.segment("walk", 3).samples * scale)
        assert station.status().windows == {"waiting": 2, "unusable": 3}
        [concern] = station.status("ben").concerns
        assert concern.startswith("3 of its windows are kept but not learned") and why in concern


def test_a_signal_without_units_does_not_let_two_others_mix(tmp_path):
    with Station(tmp_path) as station:
        anna, samples = station.device("anna"), motions.segment("walk", 2).samples
        assert not send(anna, "a", SIGNAL, samples) and not send(anna, "b", IN_G, samples)
        assert "instead of g" in send(anna, "c", SHOWING_METRES, samples)
        station.fleet.withdraw(next(batch.id for batch in station.fleet.batches() if batch.label == "b"))
        assert station.status().windows == {"waiting": 4, "withdrawn": 2}
        assert station.status().signal.shown == SHOWING_METRES.shown


def test_a_label_too_short_for_the_fleets_window_is_kept_and_explained(station):
    station.device("anna").teach("still", 10)
    send(station.device("ben"), "walk", replace(SIGNAL, rate_hz=100.0), motions.segment("walk", 1).samples)
    station.run(4)
    assert station.status().windows == {"learned": 10, "unusable": 1}
    assert "shorter than one of the fleet's windows" in station.status("ben").concerns[0]


def test_recordings_in_other_units_are_refused_before_and_after_a_state(station, tmp_path):
    still = motions.segment("still")
    in_g = motions.write_csv(tmp_path / "g" / "still.csv", replace(still, samples=still.samples / 9.81))
    in_metres = motions.write_csv(tmp_path / "metres" / "still.csv", still)
    State.new(SHOWING_METRES, Settings(steps=2, replay_windows=0)).learned([still])[0].save(
        tmp_path / "state"
    )

    station.fleet.add([in_g])
    for refused in (lambda: station.fleet.add([in_metres]), lambda: station.adopt(tmp_path / "state")):
        with pytest.raises(CilaError, match="m/s²"):
            refused()
    station.fleet.withdraw(station.fleet.batches()[0].id)
    station.adopt(tmp_path / "state")
    with pytest.raises(CilaError, match="m/s²"):
        station.fleet.add([in_g])
    assert station.fleet.add([in_metres]) == 20
