"""What users are told when torch dies of an illegal instruction. tests/device has the installer's part."""

import signal
import subprocess
import sys

import pytest

import motions
from cila.crashes import ILLEGAL_INSTRUCTION
from cila_edge.settings import Settings
from cila_edge.trainer import Trainer
from station import Station
from waiting import wait_until


@pytest.fixture
def torch_dies(tmp_path, monkeypatch):
    def of(cause):
        (tmp_path / "torch.py").write_text(f"import signal; signal.raise_signal({cause:d})")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")

    monkeypatch.chdir(tmp_path)
    motions.write_csv(tmp_path / "data/walk/1.csv", motions.segment("walk"))
    return of


@pytest.mark.parametrize("cause", [signal.SIGILL, signal.SIGSEGV])
def test_a_command_says_where_it_crashed_and_explains_only_an_illegal_instruction(torch_dies, cause):
    torch_dies(cause)
    command = sys.executable, "-m", "cila_cli", "learn", "data", "--state", "state"
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (-cause, "")
    assert "torch.py" in result.stderr
    assert result.stderr.endswith(f"cila: {ILLEGAL_INSTRUCTION}\n") == (cause == signal.SIGILL)


def test_a_gateway_shows_it_in_its_status(torch_dies, tmp_path):
    torch_dies(signal.SIGILL)
    with Station(tmp_path / "fleet") as station:
        station.gateway.trainer = Trainer(station.folder, Settings())
        station.fleet.train()
        wait_until(lambda: station.run(1) or station.fleet.status().trouble == ILLEGAL_INSTRUCTION)
        station.gateway.trainer.stop()
