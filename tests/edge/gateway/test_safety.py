"""The gateway removes only what it wrote, and notices when that is damaged."""

import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

import motions
from cila.errors import CilaError, InputError, StateError
from cila.snapshot import Snapshot
from cila_edge.fleet import Fleet
from cila_edge.store import Store
from cila_export.state import State
from station import Station

QUICK = {"trains": True, "rollout": {"canaries": 0}, "triggers": {"quiet_s": 1}}
SAMPLE = Path(__file__).parents[2] / "samples" / "fleet-1.zip"


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def contents(path):
    with closing(sqlite3.connect(path)) as db:
        tables = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        return {table: db.execute(f"SELECT * FROM {table}").fetchall() for (table,) in tables}


def test_rounds_and_exports_leave_the_users_files_alone(state_folder, tmp_path):
    shutil.copytree(state_folder, tmp_path / "states" / "v1")
    (tmp_path / "states" / ".DS_Store").write_text("mine")
    recording = motions.write_csv(tmp_path / "wave.csv", motions.segment("wave"))
    (other_model := tmp_path / "other.onnx").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with Station(tmp_path, **QUICK) as station:
        station.adopt(tmp_path / "states" / "v1")
        station.fleet.add([recording])
        station.run(3)
        for path in recording, other_model:
            with pytest.raises(InputError):
                station.fleet.export(path)
        station.fleet.export(tmp_path / "model.onnx"), station.fleet.export(tmp_path / "model.onnx")
    assert "wave" in Snapshot.load(tmp_path / "model.onnx").metadata.labels
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("left", [None, b"", bytes(4096)])
def test_a_lost_store_never_becomes_a_new_fleet_or_a_backup(tmp_path, left):
    with Station(tmp_path / "fleet") as station:
        station.plant()
        station.fleet.backup(archive := tmp_path / "backup.zip")
    good, store, fleet = archive.read_bytes(), tmp_path / "fleet" / "store.sqlite", station.fleet
    store.unlink() if left is None else store.write_bytes(left)
    for act in fleet.init, fleet.status, lambda: fleet.enrol("anna"), lambda: fleet.backup(archive):
        with pytest.raises(StateError, match=r"store\.sqlite is .*cila fleet restore"):
            act()
    assert archive.read_bytes() == good and (store.read_bytes() if store.exists() else None) == left


def test_a_backup_replaces_only_one_of_its_own_fleet(tmp_path):
    ours, theirs = Fleet.restore(SAMPLE, tmp_path / "ours"), Fleet(tmp_path / "theirs")
    theirs.init()
    shutil.copy(SAMPLE, archive := tmp_path / "backup.zip")
    with pytest.raises(InputError, match="another fleet"):
        theirs.backup(archive)
    ours.backup(archive)
    assert Fleet.restore(archive, tmp_path / "again").batches() == ours.batches()


@pytest.mark.parametrize("fill", [b"\0", b"\xff"])
def test_any_damaged_sector_of_the_store_is_noticed_or_changes_nothing(tmp_path, fill):
    Fleet.restore(SAMPLE, tmp_path / "fleet")
    path, noticed = tmp_path / "fleet" / "store.sqlite", 0
    good, expected = path.read_bytes(), contents(path)
    for offset in range(0, len(good), 512):
        path.write_bytes(good[:offset] + fill * 512 + good[offset + 512 :])
        try:
            with Store(path.parent) as store:
                store.check()
        except StateError as error:
            noticed += "store.sqlite is damaged" in str(error)
        else:
            assert contents(path) == expected, offset
    assert noticed > 30


def test_a_damaged_window_is_never_learned_or_backed_up(tmp_path):
    with Station(tmp_path / "fleet", **QUICK) as station:
        anna = station.device("anna")
        anna.upload(windows := anna.windows("walk", 10))
        station.fleet.backup(archive := tmp_path / "backup.zip")
        good, path = archive.read_bytes(), station.store.db.path
        station.store.db.run("PRAGMA wal_checkpoint(TRUNCATE)")
        overwrite(path, path.read_bytes().index(windows[3].samples.data[1000:1100]), bytes(512))
        with pytest.raises(StateError, match="1 windows do not match"):
            station.fleet.backup(archive)
        assert archive.read_bytes() == good
        station.run(4)
        assert (station.status().windows, station.status().dropped) == ({"learned": 9}, {"damaged": 1})
        station.fleet.backup(archive)


def test_a_damaged_state_is_named_and_a_rollback_gets_past_it(state_folder, tmp_path):
    with Station(tmp_path / "fleet", **QUICK) as station:
        station.adopt(state_folder)
        anna = station.device("anna")
        anna.teach("wave", 10)
        station.run(3)
        state = station.fleet.running().state
        overwrite(state / "state.safetensors", 40_960, b"\xff" * 512)
        with pytest.raises(StateError, match=f"{state} is damaged"):
            station.fleet.backup(tmp_path / "backup.zip")
        anna.teach("spin", 10)
        station.run(3)
        assert f"{state} is damaged" in station.status().trouble
        station.fleet.rollback()
        station.run(3)
        assert station.status().labels == ("still", "walk", "shake", "spin")
        station.fleet.backup(tmp_path / "backup.zip")


def test_a_damaged_backup_is_refused(tmp_path):
    with Station(tmp_path / "fleet") as station:
        station.device("anna").teach("walk", 2)
        station.plant()
        station.fleet.backup(archive := tmp_path / "backup.zip")
    good = archive.read_bytes()
    for offset in 0, 512, 50_000, *range(len(good) - 1024, len(good), 64):
        archive.write_bytes(good[:offset] + b"\xff" * 64 + good[offset + 64 :])
        with pytest.raises(CilaError, match=r"backup\.zip .*damaged"):
            Fleet.restore(archive, tmp_path / "new")
        assert not (tmp_path / "new").exists()


def test_a_version_1_store_is_migrated_in_place_to_todays_tables(tmp_path):
    with zipfile.ZipFile(SAMPLE) as bundle:
        bundle.extractall(tmp_path / "old")
    before = contents(tmp_path / "old" / "store.sqlite")
    layout = "SELECT t.name, c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c ORDER BY 1, cid"
    with Store(tmp_path / "old") as old, Store(tmp_path / "new", create=True) as new:
        old.check()
        assert old.db.run(layout) == new.db.run(layout)
        segments = old.windows.load("learned") + old.windows.load("waiting")
        assert b"".join(it.samples.tobytes() for it in segments) == b"".join(
            data for _, data in before["samples"]
        )
        assert {segment.signal for segment in segments} == {old.facts.signal}
        assert old.devices.secrets() == {name: secret for name, secret, _ in before["devices"]}
        assert old.models.releases()[0].manifest == before["releases"][0][3]
        assert old.facts.signing_key in dict(before["facts"])["signing_key"]


@pytest.mark.parametrize("from_the_start", [True, False])
def test_replay_windows_of_zero_holds_for_a_state_from_cila_learn(state_folder, tmp_path, from_the_start):
    none_kept = {"steps": 10, "replay_windows": 0}
    with Station(tmp_path, learning=none_kept if from_the_start else {}) as station:
        station.adopt(state_folder)
    if not from_the_start:
        with Station(tmp_path, **QUICK, learning=none_kept) as station:
            station.run()
    assert State.load(state_folder).remembered()
    assert [State.load(state).remembered() for state in (tmp_path / "states").iterdir()] == [[]]
