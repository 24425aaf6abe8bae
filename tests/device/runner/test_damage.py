"""A runner names what is damaged, destroys none of it, and goes on."""

import shutil

import msgspec
import numpy as np
import pytest

import motions
from cila.errors import StateError
from cila.head import Head
from cila.messages import Label
from rig import Rig

SECTOR = 512


@pytest.fixture
def rig(tmp_path, snapshot):
    with Rig(tmp_path / "device") as rig:
        rig.offer(1, snapshot.data)
        rig.run(3)
        yield rig


def wipe(path, offset, byte=b"\0"):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(SECTOR * byte)
    return path.read_bytes()


def teach(rig, command, motion):
    rig.play(motion)
    rig.command(Label(command, rig.device.recent, motion))


def test_a_damaged_head_is_set_aside_at_the_start(rig, caplog):
    for number in 1, 2:
        teach(rig, number, "spin")
        damaged = wipe(rig.folder / "head", 2048, b"\xff")
        rig.restart()
        rig.run(1)
        assert (set(rig.play("walk")), set(rig.play("spin"))) == ({"walk"}, {"unknown"})
        assert (rig.folder / f"head.damaged-{number}").read_bytes() == damaged
    assert "head is damaged" in rig.run(100).trouble and "head is damaged" in caplog.text


def test_a_head_that_is_damaged_during_a_run_is_written_anew(rig, snapshot):
    teach(rig, 1, "spin")
    wipe(rig.folder / "head", 2048)
    rig.play("wave", label="wave")
    assert "head.damaged-1" in rig.run(70).trouble
    assert Head.load(rig.folder / "head", snapshot).labels[-2:] == ["spin", "wave"]


def test_a_head_from_a_later_release_is_left_alone(tmp_path, snapshot):
    (tmp_path / "head").write_bytes(later := msgspec.msgpack.encode({"format": 3}))
    with pytest.raises(StateError, match="upgrade"):
        Rig(tmp_path, snapshot)
    assert (tmp_path / "head").read_bytes() == later


def test_a_damaged_window_is_neither_uploaded_nor_learned(rig):
    for motion in "spin", "wave":
        rig.play(motion, 1, label=motion)
    rig.close()
    path, start = rig.folder / "runner.sqlite", motions.segment("spin", 1).samples[40:44].tobytes()
    for _ in "in the outbox", "among the lessons":
        wipe(path, path.read_bytes().index(start))
    rig.restart()
    assert "damaged windows" in rig.run().trouble
    assert [window.label for window in rig.windows.values()] == ["wave"]
    assert (set(rig.play("spin")), rig.play("wave", 1)) == ({"unknown"}, ["wave"])
    assert rig.store.read("SELECT origin FROM damaged") == [("lessons",), ("outbox",)]


def test_no_bad_sector_in_the_store_stops_a_runner_or_reaches_the_gateway(rig, tmp_path):
    rig.play("spin", 6, label="spin")
    rig.close()
    good = {window.T.tobytes() for window in motions.windows("spin", 6)}
    size, random = (rig.folder / "runner.sqlite").stat().st_size, np.random.default_rng(0)
    offsets = [*range(0, size, 4096), *SECTOR * random.integers(size // SECTOR, size=20)]
    salvaged = []
    for number, offset in enumerate(offsets):
        folder = shutil.copytree(rig.folder, tmp_path / str(number))
        wipe(folder / "runner.sqlite", offset, b"\xff" if number % 2 else b"\0")
        with Rig(folder) as hurt:
            trouble = hurt.device.health.trouble
            hurt.orders, hurt.parts = rig.orders, rig.parts
            trouble += hurt.run(6).trouble
            sent = {window.samples.data for window in hurt.windows.values()}
            assert set(hurt.play("walk")) == {"walk"}
            assert sent <= good
            assert "damaged" in trouble or (sent, hurt.taught) == (good, [("spin", 6)]), offset
            if (folder / "runner.sqlite.damaged-1").exists():
                salvaged.append(len(sent))
    assert np.median(salvaged) == 6


@pytest.mark.parametrize("first_use", ["read", "write"])
def test_a_store_that_is_damaged_during_a_run_is_rebuilt(rig, first_use):
    rig.play("walk", 2, label="walk")
    [(page,)] = rig.store.read("SELECT rootpage FROM sqlite_schema WHERE name = 'outbox'")
    rig.store.read("PRAGMA wal_checkpoint(TRUNCATE)")
    rig.store.read("PRAGMA shrink_memory")
    wipe(rig.folder / "runner.sqlite", 4096 * (page - 1))
    if first_use == "write":
        assert rig.play("walk", 1, label="walk") == ["walk"]
    assert "runner.sqlite.damaged-1" in rig.run().trouble
    rig.play("spin", 3, label="spin")
    rig.orders = {}
    rig.restart()
    rig.run()
    assert [window.label for window in rig.windows.values()] == ["spin"] * 3
    assert set(rig.play("spin")) == {"spin"}
