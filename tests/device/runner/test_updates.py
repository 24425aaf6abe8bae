import itertools
from contextlib import contextmanager

import msgspec
import pytest

import motions
from cila.errors import StateError
from cila.messages import CHUNK_BYTES, Chunk, Want
from cila.release import Part, new_signing_key, sign
from cila.signal import Block
from cila_device.runner import device
from cila_device.runner.power import is_charging
from cila_device.runner.store import Store
from rig import KEY, Rig


@pytest.fixture
def rig(tmp_path, snapshot):
    with Rig(tmp_path) as rig:
        rig.first = rig.offer(5, snapshot.data)
        assert rig.run().release == rig.first
        yield rig


def test_a_release_is_run_after_a_restart_with_no_gateway(rig, later_snapshot):
    rig.offer(6, later_snapshot.data)
    spent = {spent.operation: spent.bytes for spent in rig.run().spent}
    assert spent == {"transfer": len(later_snapshot.data), "swap": len(later_snapshot.data)}
    rig.restart()
    assert set(rig.play("wave")) == {"wave"}
    assert rig.store.read("SELECT DISTINCT digest FROM chunks") == [(Part.of(later_snapshot.data).digest,)]


def test_a_swap_loses_no_window_and_no_lesson(rig, later_snapshot):
    rig.play("spin", 6, label="spin")
    samples = motions.segment("spin", 8, seed=1).samples[:512]
    heard = rig.device.hear(Block(samples[:200]), motions.SIGNAL)
    release = rig.offer(6, later_snapshot.data)
    assert rig.run().release == release
    heard += rig.device.hear(Block(samples[200:], start_s=4.0, continues=True), motions.SIGNAL)
    assert [start_s for start_s, _ in heard] == pytest.approx([0, 2.56, 5.12, 7.68])
    assert [prediction.label for _, prediction in heard] == ["spin"] * 4


def forged(rig, data):
    rig.orders["release"] = bytes(64) + sign(KEY, 6, data)[64:]


def altered(rig, data):
    rig.offer(6, data)
    rig.parts[Part.of(data).digest] = data[:-1] + bytes([data[-1] ^ 1])


def foreign(rig, data):
    rig.orders["release"] = sign(new_signing_key(), 6, data)


def imageless(rig, data):
    rig.engine.needs_image = True
    rig.offer(6, data)


def unfit(rig, data):
    def refuse(*_):
        raise StateError("It does not fit the board.")

    rig.engine.install = refuse
    rig.offer(6, data)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (forged, "forged"),
        (altered, "altered"),
        (foreign, "foreign"),
        (imageless, "no image"),
        (unfit, "does not fit"),
        (lambda rig, data: rig.offer(4, data), "older"),
        (lambda rig, data: rig.offer(5, data), "older"),
        (lambda rig, data: rig.offer(6, bytes(9_000_000)), "oversize"),
        (lambda rig, data: rig.offer(6, data[:5000]), "not a Cila snapshot"),
        (lambda rig, data: rig.orders.update(release=b"?"), "unreadable"),
    ],
)
def test_a_bad_release_is_refused_with_its_reason(rig, later_snapshot, spoil, reason):
    spoil(rig, later_snapshot.data)
    beat = rig.run()
    assert (beat.release, beat.update.stage) == (rig.first, "refused")
    assert reason in beat.update.reason
    assert set(rig.play("walk")) == {"walk"}
    rig.orders = {}
    rig.restart()
    good = rig.offer(7, later_snapshot.data)
    assert rig.run().release == good


def test_a_transfer_resumes_after_lost_chunks_and_a_restart(rig, later_snapshot):
    rig.heard.clear()
    rig.loses = lambda message: isinstance(message, Chunk) and message.offset > 0
    release = rig.offer(6, later_snapshot.data)
    assert rig.run(20).update.stage == "fetching"
    rig.restart()
    rig.loses = lambda message: False
    assert rig.run().release == release
    offsets = [want.offset for want in rig.all(Want)]
    assert offsets.count(0) == 1
    assert offsets.count(CHUNK_BYTES) > 2


def test_a_rollback_to_held_weights_needs_no_transfer(rig, snapshot):
    rig.heard.clear()
    release = rig.offer(9, snapshot.data)
    assert (rig.run().release, rig.all(Want)) == (release, [])


@pytest.mark.parametrize("crashes", [False, True])
def test_each_write_of_an_update_may_fail(tmp_path, snapshot, later_snapshot, monkeypatch, crashes):
    writing = Store.writing
    for failing in itertools.count():
        with Rig(tmp_path / str(failing)) as rig, monkeypatch.context() as patch:
            old = rig.offer(1, snapshot.data)
            rig.run(3)
            rig.play("spin", 6, label="spin")
            rig.run(1)
            writes = itertools.count()

            @contextmanager
            def faulty(store, writes=writes, failing=failing):
                with writing(store):
                    yield
                    if (write := next(writes)) == failing or (crashes and write > failing):
                        raise OSError("the disk failed")

            patch.setattr(Store, "writing", faulty)
            new = rig.offer(2, later_snapshot.data)
            rig.run(20)
            has_failed = next(writes) > failing
            assert set(rig.play("walk")) == {"walk"}
            patch.undo()
            rig.restart()
            assert rig.device.updates.release in ({old, new} if crashes else {new})
            assert set(rig.play("spin", seed=1)) == {"spin"}
            assert rig.run().release == new
            if not has_failed:
                break
    assert failing >= 4  # Making room, two chunks or more, and naming the release.


def test_a_damaged_stored_release_is_fetched_again(rig):
    rig.store.write("UPDATE chunks SET data = zeroblob(length(data)) WHERE offset = 0")
    rig.restart()
    assert "stored release is damaged" in rig.device.health.trouble
    assert rig.run().release == rig.first


def test_a_canary_tries_a_release_without_using_it(rig, later_snapshot):
    release = rig.offer(6, later_snapshot.data, trial=True)
    rig.run()
    assert "wave" not in rig.play("wave", 10)
    rig.play("walk", 10, label="Walk")
    beat = rig.run()
    trial = beat.update.trial
    assert (beat.release, trial.windows, trial.labelled) == (rig.first, 20, 10)
    assert min(trial.kept, trial.running_right, trial.candidate_right) >= 9
    rig.orders["trial"] = False
    assert (rig.run().release, rig.run().update) == (release, None)


def test_a_trial_shows_what_a_candidate_forgot_and_can_be_abandoned(rig, snapshot, later_snapshot):
    running = rig.offer(6, later_snapshot.data)
    rig.run()
    rig.offer(7, snapshot.data, trial=True)
    rig.run()
    rig.play("wave", 10)
    assert msgspec.structs.astuple(rig.run().update.trial)[:3] == (10, 10, 0)
    rig.orders = {"release": running}
    assert (rig.run().release, rig.run().update) == (running, None)


def test_an_update_waits_until_the_device_is_idle(tmp_path, snapshot, later_snapshot):
    with Rig(tmp_path, snapshot, update_when="idle") as rig:
        release = rig.offer(1, later_snapshot.data)
        for _ in range(4):
            rig.play("walk")
            beat = rig.run(3)
        assert (beat.update.stage, rig.all(Want)) == ("deferred", [])
        rig.play("still")
        assert rig.run(3).release == release


def test_an_update_waits_until_the_device_is_charging(tmp_path, snapshot, later_snapshot, monkeypatch):
    for name, facts in {"battery": "", "mouse": "POWER_SUPPLY_SCOPE=Device\n"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "uevent").write_text(f"POWER_SUPPLY_STATUS=Discharging\n{facts}")
    monkeypatch.setattr(device, "is_charging", lambda: is_charging(tmp_path))
    with Rig(tmp_path, snapshot, update_when="charging") as rig:
        release = rig.offer(1, later_snapshot.data)
        assert rig.run().update.stage == "deferred"
        (tmp_path / "battery/uevent").write_text("POWER_SUPPLY_STATUS=Charging\n")
        assert rig.run().release == release
