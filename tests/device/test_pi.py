"""The plain install on a Raspberry Pi's processors, emulated. Its answers are held to this machine's."""

import csv
import signal
import subprocess

import numpy as np
import pytest

import gestures
import motions
import pi
import spotters
from cila import processes
from cila_cli.main import main
from cila_edge.brokers import BrokerSettings, open_broker
from cila_edge.brokers.addresses import spare_port
from cila_edge.fleet import Fleet

# An atomic add, which came with Armv8.1. Neither processor has it.
NEWER_INSTRUCTION = """
import ctypes, mmap
code = mmap.mmap(-1, 8, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
code.write(bytes.fromhex("1f00ffb8 c0035fd6"))  # ldaddal wzr, wzr, [x0]; ret
ctypes.CFUNCTYPE(None, ctypes.c_char_p)(ctypes.addressof(ctypes.c_char.from_buffer(code)))(bytes(8))
"""


@pytest.fixture(params=pi.PARTS)
def python(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pi.python_on(request.param, tmp_path)


@pytest.fixture
def there(python):
    return lambda line: subprocess.check_output([*python, "-m", "cila_cli", *line.split()], text=True)


@pytest.fixture
def here(capsys, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(line):
        main(line.split())
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="module")
def keywords():
    return spotters.snapshot(gestures.KEYWORD, ["rise", "fall"])


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, state_folder):
    """A gateway on this machine, with Mosquitto and TLS. It keeps its first model."""
    (fleet := Fleet(tmp_path_factory.mktemp("fleet"))).init()
    open_broker(fleet.folder / "broker", BrokerSettings(listen="127.0.0.1", port=spare_port()))
    (fleet.folder / "gateway.toml").write_text(
        "triggers = {quiet_s = 1e9, longest_wait_s = 1e9, drift = false}"
    )
    command = processes.python_module("cila_cli", "gateway", "--fleet", fleet.folder, "--state", state_folder)
    gateway = processes.start(command)
    yield fleet
    processes.stop(gateway)


def assert_alike(ours, theirs, labels):
    """The same words, and the same numbers but for what a step of int8 rounding changes."""
    ours, theirs = (list(csv.DictReader(each.splitlines())) for each in (ours, theirs))
    assert {row["label"] for row in ours} == {*labels.split()}
    for row in ours:
        for name in row.keys() & {"confidence", "anomaly"}:
            row[name] = pytest.approx(float(row[name]), rel=0.01, abs=0.002)
    for row in theirs:
        row |= {name: float(row[name]) for name in row.keys() & {"confidence", "anomaly"}}
    assert theirs == ours


def test_the_emulator_refuses_what_a_pi_would_and_cila_explains_it(python):
    explain = "import sys, cila.crashes; cila.crashes.explain(sys.stdout)"
    result = subprocess.run([*python, "-c", explain + NEWER_INSTRUCTION], capture_output=True, text=True)
    assert result.returncode == -signal.SIGILL
    assert "an instruction that this processor lacks" in result.stdout


def test_it_is_taught_and_predicts_as_here_and_its_head_opens_here(there, here, snapshot, tmp_path):
    snapshot.save("model.onnx")
    motions.write_csv(tmp_path / "lesson/wave/1.csv", motions.segment("wave", 10))
    for label in motions.MOTIONS:
        motions.write_csv(tmp_path / f"new/{label}.csv", motions.segment(label, 8, seed=1))
    assert there("teach model.onnx lesson --head pi.head") == here("teach model.onnx lesson --head own.head")
    expected, labels = here("predict model.onnx new --head own.head"), "still walk shake wave unknown"
    assert_alike(expected, there("predict model.onnx new --head pi.head"), labels)
    assert_alike(expected, here("predict model.onnx new --head pi.head"), labels)


def test_it_spots_the_same_words(there, here, keywords, tmp_path):
    keywords.save("model.onnx")
    samples, _ = gestures.stream(["rise", "fall", "rise"], np.random.default_rng(1))
    gestures.write(tmp_path / "talk", samples)
    assert_alike(here("events model.onnx talk.wav"), there("events model.onnx talk.wav"), "rise fall")


def test_a_runner_takes_a_release_over_tls_and_learns_and_uploads_as_here(python, here, fleet, tmp_path):
    fleet.enrol(name := python[2], "pi.enrolment")
    rows = [
        ",".join([*(f"{value:.3f}" for value in sample), label]) + "\n"
        for motion, label in (("walk", ""), ("wave", "wave"), ("wave", ""), ("spin", ""))
        for sample in motions.segment(motion, 6).samples
    ]
    header = ",".join([*motions.SIGNAL.channels, "label"]) + "\n"

    command = *python, "-m", "cila_cli", "run", "-", "--rate", "50", "--enrolment", "pi.enrolment"
    runner = processes.start(
        command, **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE), text=True
    )
    print(header, end="", file=runner.stdin, flush=True)
    assert any("Running the fleet's model" in line for line in runner.stderr)
    output, _ = runner.communicate("".join(rows))
    [batch] = fleet.batches(name)
    assert (runner.returncode, batch.label, batch.windows) == (0, "wave", {"waiting": 6})

    fleet.export("model.onnx")
    (tmp_path / "stream.csv").write_text(header + "".join(rows))
    ours, theirs = here("run stream.csv --rate 50 --model model.onnx").splitlines(), output.splitlines()
    del ours[7:13], theirs[7:13]  # How soon a label is learned depends on how a pipe's blocks fall.
    assert_alike("\n".join(ours), "\n".join(theirs), "walk wave unknown")
