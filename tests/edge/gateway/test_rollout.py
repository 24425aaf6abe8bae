"""Canaries, the fleet, rollbacks, and catching up after a restore."""

import stat
from dataclasses import replace

import pytest

from cila.errors import InputError, StateError
from cila.messages import Orders, Trial, Want
from cila.release import Part, verify
from cila_edge.fleet import Fleet
from cila_edge.store.models import KEPT_STATES
from station import SIGNAL, Station

CONTENT = Trial(windows=20, known=20, kept=19)
ALARMED = Trial(windows=20, known=20, kept=2)


@pytest.fixture
def station(tmp_path):
    with Station(tmp_path / "fleet", rollout={"canaries": 3}) as station:
        station.plant()
        yield station


def join(station, count, **habits):
    puppets = [station.device(f"d{len(station.puppets)}", **habits) for _ in range(count)]
    station.run()
    return puppets


def running(station):
    station.run()
    return [(device.release, device.model) for device in station.status().devices]


def test_canaries_try_a_candidate_in_shadow_before_anyone_runs_it(station):
    puppets = join(station, 6, trial=Trial(windows=3))
    station.plant("trial")
    assert running(station) == [(1, 1)] * 6 and station.status().on_trial == 2
    assert sum(puppet.last(Orders).trial for puppet in puppets) == 3
    for puppet in puppets:
        puppet.trial = CONTENT
    station.run()
    assert running(station) == [(2, 2)] * 6


def test_a_slow_sensors_trial_lasts_until_its_canaries_could_vote(station):
    with station.store.db.transaction():
        station.store.facts.signal = replace(SIGNAL, rate_hz=20.0)
    [canary] = join(station, 1, trial=Trial(windows=5, known=5, kept=0))
    station.plant("trial")
    station.run(64)
    canary.trial = Trial(windows=10, known=10, kept=0)
    station.run(30)
    assert running(station) == [(1, 1)] and station.status().on_trial is None


@pytest.mark.parametrize(
    ("habits", "reason"),
    [
        ({"trial": ALARMED}, "d0 kept the class of only 2 of 20 windows"),
        ({"trial": Trial(20, 20, 20, 10, running_right=9, candidate_right=3)}, "3 of 10 labelled"),
        ({"stage": "refused"}, "d0 refused it (It has its reasons)"),
    ],
)
def test_a_candidate_that_canaries_object_to_is_stopped_and_its_windows_kept(station, habits, reason):
    teacher, *_ = join(station, 3)
    for puppet in station.puppets:
        vars(puppet).update(habits)
    teacher.teach("walk", 5)
    station.plant("trial")
    station.run(4)
    assert running(station) == [(1, 1)] * 3
    [entry] = station.fleet.quarantine()
    assert entry.model.status == "stopped" and reason in entry.model.reason
    assert [batch.windows for batch in entry.batches] == [{"quarantined": 5}]


def test_one_canary_cannot_outvote_the_others(station):
    join(station, 1, trial=Trial(2**60, 2**60, 0)), join(station, 2, trial=CONTENT)
    station.plant("trial")
    station.run(4)
    assert running(station) == [(2, 2)] * 3


def test_the_device_that_taught_a_correction_does_not_object_to_it(station):
    join(station, 1, trial=ALARMED)
    station.plant("trial", teachers=("d0",))
    station.run(4)
    assert running(station) == [(2, 2)]


def test_a_device_that_defers_is_replaced_as_a_canary_and_catches_up(station):
    late = join(station, 4, trial=CONTENT)[0]
    late.stage = "deferred"
    station.plant("trial")
    station.run(5)
    assert running(station) == [(1, 1), (2, 2), (2, 2), (2, 2)]
    assert station.status("d0").update.startswith("deferred")
    late.stage = None
    assert running(station) == [(2, 2)] * 4


def test_a_trial_ends_without_windows_but_not_without_a_broker_and_survives_a_restart(station):
    join(station, 1, trial=Trial())
    station.plant("trial")
    station.run()
    station.restart()
    station.connected = False
    station.run(60)
    assert station.status().on_trial == 2
    station.connected = True
    station.run(32)
    assert running(station) == [(2, 2)]


def test_a_device_that_was_away_gets_the_newest_release_in_chunks_from_any_offset(station):
    [away] = join(station, 1)
    away.online = False
    station.plant(), station.plant()
    away.beat()
    part = verify(away.enrolment.release_key, away.release).snapshot
    [head], [tail] = away.say(Want(part.digest, 0)), away.say(Want(part.digest, 30_000))
    assert Part.of(head.data[:30_000] + tail.data) == part and head.data.startswith(b"3")
    assert away.say(Want(part.digest, part.size)) == []


@pytest.mark.parametrize(("harmed", "expected"), [(2, (2, 2)), (4, (3, 1))])
def test_a_release_that_blinds_most_of_the_fleet_is_rolled_back(station, harmed, expected):
    puppets = join(station, 8, trial=CONTENT)
    for puppet in puppets:
        puppet.extras = {"windows": 100, "unknown": 5}
    station.plant("trial")
    station.run(4)
    for puppet in puppets[-harmed:]:
        puppet.extras = {"windows": 100, "unknown": 90}
    station.run()
    assert running(station) == [expected] * 8


def test_a_rollback_is_a_new_release_of_old_weights(station):
    [anna] = join(station, 1)
    anna.teach("walk", 4)
    station.plant()
    anna.teach("wave", 5)
    station.plant()
    assert station.fleet.rollback().id == 2 and running(station) == [(4, 2)]
    assert station.status().windows == {"learned": 4, "quarantined": 5}
    with pytest.raises(InputError, match="choose from 1"):
        station.fleet.rollback(to=3)
    station.plant("trial")
    assert station.fleet.rollback().id == 2 and running(station) == [(4, 2)]
    assert station.fleet.rollback().id == 1 and running(station) == [(6, 1)]
    with pytest.raises(InputError, match="no earlier model"):
        station.fleet.rollback()


def test_only_the_newest_states_are_kept(station):
    for _ in range(KEPT_STATES + 3):
        newest = station.plant()
    station.store.states.reserve().mkdir()  # As a killed job leaves it.
    station.store.models.prune()
    kept = list(range(newest, newest - KEPT_STATES, -1))
    assert [model.id for model in station.store.models.restorable()] == kept
    assert set(station.store.states.folder.iterdir()) == {
        model.state for model in station.store.models.restorable()
    }


def moved(station, archive, folder):
    """The same devices, with a gateway that was restored into `folder`."""
    station.close()
    Fleet.restore(archive, folder)
    restored = Station(folder, rollout={"canaries": 3})
    for puppet in station.puppets:
        puppet.station = restored
    restored.puppets = station.puppets
    return restored


def test_a_restored_gateway_has_all_up_to_its_backup_and_counts_on_from_the_fleet(station, tmp_path):
    anna, ben = join(station, 2, trial=CONTENT)
    anna.upload(windows := anna.windows("walk", 7))
    station.fleet.backup(archive := tmp_path / "backup.zip")
    station.plant(), station.plant()
    assert running(station) == [(3, 3)] * 2
    for _ in range(5):
        station.plant()
    ben.beat()
    ben.online = anna.online = False
    anna.release = station.fleet.releases()[-3].manifest

    with moved(station, archive, tmp_path / "again") as restored:
        anna.online, ben.hear = True, lambda frame, hear=ben.hear: ben.online and hear(frame)
        assert anna.upload(windows) and restored.status().windows == {"waiting": 7}
        assert (restored.store.models.running().state / "state.safetensors").read_text() == "weights of 1"
        assert running(restored)[0] == (3, None)  # It is not pushed back to the backup's older model.
        restored.plant("trial")
        restored.run(4)
        assert running(restored)[0] == (4, 2)
        ben.online = True  # He comes back with a higher counter still.
        restored.run()
        assert running(restored) == [(9, 2)] * 2

    for path in archive, *(tmp_path / "again").glob("*.sqlite"), *(tmp_path / "again/broker").rglob("*"):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077


def test_backup_and_restore_overwrite_nothing_and_refuse_damage(station, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a backup"):
        station.fleet.backup(notes)
    with pytest.raises(StateError, match="not a backup"):
        Fleet.restore(notes, tmp_path / "new")
    station.fleet.backup(archive := tmp_path / "backup.zip")
    with pytest.raises(StateError, match="not empty"):
        Fleet.restore(archive, station.folder)
    data = bytearray(archive.read_bytes())
    data[5000] ^= 1
    archive.write_bytes(data)
    with pytest.raises(StateError, match="damaged"):
        Fleet.restore(archive, tmp_path / "new")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup.zip", "fleet", "notes.txt"]
    assert notes.read_text() == "mine"
