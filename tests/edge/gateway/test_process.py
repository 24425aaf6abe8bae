"""The commands as a user runs them, and a gateway that is killed, over the real broker."""

import json
import sqlite3
import stat
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import motions
from children import children_where, is_gone
from cila.messages import Guess
from cila_cli.main import main
from cila_edge.fleet import Fleet
from station import Station
from waiting import wait_until

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture
def cila(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        main([str(word) for word in words])
        return capsys.readouterr().out

    return run


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*options):
        command = [sys.executable, "-m", "cila_cli", "gateway", *map(str, options)]
        started.append(psutil.Popen(command, cwd=tmp_path))
        return started[-1]

    yield start
    for process in started:
        process.poll() is None and process.kill()
        process.wait()


def training_job(gateway):
    """Once it has the lock, so that it is past its imports and at work."""

    def is_at_work(child):
        return "cila_edge.trainer" in child.cmdline() and any(
            "training.lock" in file.path for file in child.open_files()
        )

    return next(iter(children_where(is_at_work, gateway)), None)


@pytest.mark.timeout(900)
def test_killing_the_job_and_the_gateway_in_training_loses_and_repeats_nothing(start, state_folder, tmp_path):
    fleet = Fleet(tmp_path / "fleet")
    fleet.enrol("anna")
    (fleet.folder / "gateway.toml").write_text("[triggers]\nlabels = 1\n[rollout]\ncanaries = 0\n")
    gateway = start("--state", state_folder)
    wait_until(lambda: fleet.status().gateway_running, 240)
    assert {link.laddr.ip for link in gateway.net_connections() if link.status == "LISTEN"} == {"127.0.0.1"}

    fleet.add([motions.write_csv(tmp_path / "wave.csv", motions.segment("wave", 10))])
    wait_until(lambda: training_job(gateway), 240).kill()
    wait_until(lambda: "killed by signal 9" in fleet.status().trouble)
    job = wait_until(lambda: training_job(gateway), 240)
    job.suspend()  # So that it cannot finish first.
    assert not any("torch" in region.path for region in gateway.memory_maps())
    gateway.kill()
    gateway.wait()
    assert not fleet.status().gateway_running
    is_gone(job) or job.resume()
    wait_until(lambda: is_gone(job))
    assert fleet.status().windows == {"waiting": 10}

    gateway = start("--state", state_folder)
    wait_until(lambda: fleet.status().windows == {"learned": 10}, 240)
    assert [model.history.windows for model in fleet.models()] == [10, 0]
    gateway.terminate()
    assert gateway.wait() == 0


def test_a_second_gateway_a_wrong_state_and_a_mistyped_setting_get_one_line(cila, tmp_path):
    with pytest.raises(SystemExit, match="holds no state"):
        cila("gateway", "--state", "nowhere")
    Path("typo.toml").write_text("[triggers]\nlabel = 5\n")
    with pytest.raises(SystemExit, match=r"closest is 'triggers\.labels'"):
        cila("gateway", "--config", "typo.toml")
    with pytest.raises(SystemExit, match="holds no fleet"):
        cila("fleet", "status")
    recording = motions.write_csv(tmp_path / "wave.csv", motions.segment("wave"))
    for words in ("fleet", "add", recording), ("gateway", "--leave"):
        with pytest.raises(SystemExit, match="holds no fleet"):
            cila(*words)
    assert not Path("fleet").exists()
    cila("fleet", "init")
    assert "20 windows wait" in cila("fleet", "add", recording)
    with Station(tmp_path / "fleet"), pytest.raises(SystemExit, match="already serves"):
        cila("gateway")


def test_enrolment_and_the_store_are_private_and_never_overwritten(cila):
    cila("fleet", "enrol", "anna")
    for path in "anna.enrolment", "fleet", "fleet/store.sqlite":
        assert not stat.S_IMODE(Path(path).stat().st_mode) & 0o077
    for words, complaint in (
        (["anna"], "exists"),
        (["../ben"], "cannot name"),
        (["anna", "--out=x"], "already"),
    ):
        with pytest.raises(SystemExit, match=complaint):
            cila("fleet", "enrol", *words)
    cila("fleet", "revoke", "anna")
    assert [d["revoked"] for d in json.loads(cila("fleet", "status", "--json"))["devices"]] == [True]


def test_the_operators_verbs_show_what_they_did(cila, tmp_path):
    with Station(tmp_path / "fleet") as station:
        station.plant()
        anna = station.device("anna")
        anna.extras = {"trouble": "\x1b[2Jcleared", "guess": Guess("walk", "walk", 0.9)}
        anna.teach("jog'; --", 5, "walk")
        station.plant()
        station.run()
        status = cila("fleet", "status")
        assert "2: still" in status and "?[2Jcleared" in status
    assert "model 1" in cila("fleet", "rollback")
    assert "jog'; --  5 quarantined" in cila("fleet", "quarantine")
    assert [model["status"] for model in json.loads(cila("fleet", "models", "--json"))] == [
        "rolled back",
        "released",
    ]
    with pytest.raises(SystemExit, match="no batch 7"):
        cila("fleet", "withdraw", 1, 7)
    assert "5 quarantined" in cila("fleet", "batches")
    cila("fleet", "withdraw", 1)
    assert cila("fleet", "quarantine") == "Nothing is in quarantine.\n"
    cila("fleet", "backup", "all.zip"), cila("fleet", "restore", "all.zip", "--fleet", "again")
    assert cila("fleet", "batches", "--fleet", "again") == cila("fleet", "batches")


@pytest.mark.parametrize("version", [1, 2])
def test_the_stored_samples_open_and_a_later_or_damaged_store_is_named(cila, version):
    cila("fleet", "restore", SAMPLES / f"fleet-{version}.zip")
    fleet = Fleet("fleet")
    status, [model] = fleet.status(), fleet.models()
    assert (status.release, status.devices[0].received) == (1, 3)
    assert status.windows == {"learned": 2, "waiting": 1}
    assert (model.history.training.weight, model.history.verdict.classes[0].finding) == (1.0, "unverified")
    with closing(sqlite3.connect("fleet/store.sqlite")) as store:
        store.execute("PRAGMA user_version = 99")
    with pytest.raises(SystemExit, match="format 99"):
        cila("fleet", "status")
    Path("fleet/store.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(SystemExit, match="cila fleet restore"):
        cila("fleet", "status")
