"""`cila run` as a user starts it."""

import csv
import os
import pty
import signal
import subprocess
import sys
import threading
import tty
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import pytest

import motions
from cila_cli.main import main
from cila_device.runner.loop import _Callbacks, _drain, _Feeder
from cila_device.sources import open_source
from cila_edge.fleet import Fleet
from rig import Rig
from waiting import wait_until

CILA = [sys.executable, "-m", "cila_cli"]


@pytest.fixture
def model(tmp_path, snapshot):
    (path := tmp_path / "model.onnx").write_bytes(snapshot.data)
    return path


@pytest.fixture
def run(capsys):
    def run(*words):
        handler = signal.getsignal(signal.SIGTERM)
        try:
            main(["run", *map(str, words)])
        finally:
            signal.signal(signal.SIGTERM, handler)
        return capsys.readouterr().out

    return run


def recording(path, motion, windows=6, seed=0, label=None):
    header = ",".join([*motions.SIGNAL.channels, *(["label"] if label else [])])
    path.write_text(f"{header}\n{lines(motion, windows, seed, label)}")
    return path


def lines(motion, windows, seed=0, label=None):
    samples = motions.segment(motion, windows, seed).samples[: windows * 128]
    return "".join(
        ",".join([*(f"{value:.3f}" for value in row), *([label] if label else [])]) + "\n" for row in samples
    )


def labels(output):
    return [row["label"] for row in csv.DictReader(output.splitlines())]


def test_alone_it_prints_a_prediction_for_each_hop(run, model, tmp_path):
    output = run(recording(tmp_path / "a.csv", "walk", 3), "--model", model, "--rate", 50, "--hop", 64)
    assert labels(output) == ["walk"] * 5
    assert [float(row["start_s"]) for row in csv.DictReader(output.splitlines())] == [
        0,
        1.28,
        2.56,
        3.84,
        5.12,
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "model.onnx"]


def test_it_settles_and_then_prints_anomalies_against_its_own_normal(run, model, tmp_path):
    def anomalies(motion, *words, seed=1):
        path = recording(tmp_path / "a.csv", motion, 20, seed)
        rows = list(csv.reader(run(path, "--model", model, "--rate", 50, *words).splitlines()))
        assert rows[0][-1] == "anomaly"
        return [float(row[-1]) for row in rows[1:]]

    state = "--state", tmp_path / "state"
    usual = anomalies("spin")
    assert anomalies("spin", "--sensitivity", 2) == pytest.approx([2 * each for each in usual], abs=0.002)
    assert anomalies("spin", *state, "--settle", "0.8m")[:19] == usual[:19] and min(usual) > 1
    assert max(anomalies("spin", *state, "--settle", "1h", seed=2)) < 1 < min(anomalies("walk", *state))


def test_a_label_column_teaches_and_the_state_remembers(run, model, tmp_path):
    options = "--model", model, "--rate", 50, "--state", tmp_path / "state"
    later = recording(tmp_path / "b.csv", "spin", seed=1)
    assert set(labels(run(later, *options))) == {"unknown"}
    run(recording(tmp_path / "a.csv", "spin", label="spin"), *options)
    assert set(labels(run(later, *options))) == {"spin"}


def test_with_a_damaged_head_it_still_predicts_and_says_so(run, model, tmp_path, caplog):
    options = "--model", model, "--rate", 50, "--state", tmp_path / "state"
    run(recording(tmp_path / "a.csv", "spin", label="spin"), *options)
    head = tmp_path / "state" / "lessons.head"
    head.write_bytes(head.read_bytes()[:-512] + b"\xff" * 512)
    assert labels(run(recording(tmp_path / "b.csv", "walk"), *options)) == ["walk"] * 6
    assert "lessons.head is damaged" in caplog.text


@pytest.mark.parametrize("has_model", [False, True])
def test_uploads_carry_the_units_that_the_values_showed(tmp_path, snapshot, has_model):
    assert not any(snapshot.metadata.signal.shown)
    path = recording(tmp_path / "a.csv", "walk", label="walk")
    with Rig(tmp_path, snapshot if has_model else None) as rig, open_source(path, rate_hz=50) as source:
        feeder = _Feeder(source, rig.device, _Callbacks())
        while feeder.step():
            rig.run(1)
    assert {window.samples.signal.shown[:3] for window in rig.windows.values()} == {("m/s²",) * 3}


def test_a_slip_gets_one_line(run, model, tmp_path):
    (tmp_path / "two.csv").write_text("p,q\n" + "1,2\n" * 200)
    (tmp_path / "run.toml").write_text(run("--print-config") + "privat = true\n")
    walk = recording(tmp_path / "a.csv", "walk")
    for words, complaint in [
        ([walk, "--rate", 50], "nothing to run"),
        ([tmp_path / "two.csv", "--rate", 50, "--model", model], "channels"),
        ([walk, "--config", tmp_path / "run.toml"], "the closest is 'private'"),
        ([walk, "--settle", "31d"], "settle_s"),
        ([walk, "--private", "--announce"], "cannot announce"),
        ([walk, "--enrolment", model], "not a Cila enrolment"),
    ]:
        with pytest.raises(SystemExit, match=complaint):
            run(*words)


def test_a_file_that_waits_for_the_gateway_is_no_silent_sensor(tmp_path):
    with Rig(tmp_path, linger_s=60) as rig:

        def step(_):
            rig.now += 1
            rig.device.work()

        rig.play("walk", label="walk")
        _drain(SimpleNamespace(device=rig.device, client=rig.client, step=step), threading.Event(), 0, 0)
        assert rig.now == 60 and not rig.device.health.trouble


@contextmanager
def started(*words, **options):
    with subprocess.Popen([*CILA, *map(str, words)], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Sketch(ExitStack):
    """A sketch on a pty. It stamps its samples, so it need not keep real time."""

    def __init__(self):
        super().__init__()
        self._own, theirs = pty.openpty()
        tty.setraw(theirs)
        self.port, self._millis = os.ttyname(theirs), 0
        os.set_blocking(self._own, False)
        self.callback(os.close, self._own)
        self.callback(os.close, theirs)
        self._unsent = b""

    def play(self, motion, seed=0):
        """Offer some more samples; always None, to go before `or` in a condition."""
        if not self._unsent:
            for line in lines(motion, 1, seed + self._millis).splitlines():
                pairs = zip(motions.SIGNAL.channels, line.split(","), strict=True)
                self._millis += 20
                self._unsent += f"time:{self._millis},{','.join(map(':'.join, pairs))}\r\n".encode()
        with suppress(BlockingIOError):
            self._unsent = self._unsent[os.write(self._own, self._unsent) :]


def test_the_whole_loop_over_a_real_broker_and_a_pty(tmp_path, run):
    """An empty fleet gets its first model from one device's labels, and its next from an operator's."""
    fleet, output = Fleet(tmp_path / "fleet"), tmp_path / "wrist.csv"
    for name in "recorder", "wrist":
        fleet.enrol(name, tmp_path / f"{name}.json")
    (fleet.folder / "gateway.toml").write_text(
        "learning.steps = 10\ntriggers.quiet_s = 1\nrollout.trial_s = 1\n"
    )
    (tmp_path / "data").mkdir()
    for motion in "still", "walk":
        recording(tmp_path / f"data/{motion}.csv", motion, 30, label=motion)
    (tmp_path / "run.toml").write_text("heartbeat_s = 0.2\nlinger_s = 120\n")
    options = "--rate", 50, "--config", tmp_path / "run.toml"

    def wrist():
        return fleet.status().devices[-1]

    with ExitStack() as stack:
        stack.enter_context(started("gateway", "--fleet", fleet.folder))
        sensor = stack.enter_context(Sketch())
        words = "run", sensor.port, "--enrolment", tmp_path / "wrist.json", *options
        runner = stack.enter_context(started(*words, stdout=stack.enter_context(output.open("w"))))
        run(tmp_path / "data", "--enrolment", tmp_path / "recorder.json", *options)
        assert sum(fleet.status().windows.values()) == 60

        wait_until(lambda: wrist().release, 200)
        fleet.enrol("latecomer", tmp_path / "latecomer.json")  # Its short file must wait for the model.
        walk = recording(tmp_path / "walk.csv", "walk", 3, seed=1)
        assert labels(run(walk, "--enrolment", tmp_path / "latecomer.json", *options)) == 3 * ["walk"]
        wait_until(lambda: sensor.play("walk") or "walk" in labels(output.read_text()))
        wait_until(lambda: sensor.play("spin") or any(it.stop_s > it.start_s + 60 for it in wrist().unknowns))
        assert fleet.wait(fleet.label("wrist", "spin", wrist().unknowns[-1]).command, 60).windows > 20
        wait_until(lambda: sensor.play("spin") or "spin" in labels(output.read_text()))

        wait_until(lambda: "spin" in fleet.status().labels, 200)
        wait_until(lambda: wrist().release == fleet.status().release)
        assert (tmp_path / "wrist.state/answered").exists()
        sensor.close()
        wait_until(lambda: "unplugged" in wrist().trouble)
    assert runner.returncode == 0
