"""The demo, as real processes."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from cila.errors import InputError
from cila_bench.demo.exercises import exercises
from cila_bench.demo.story import Update, forgetting
from waiting import wait_until


@contextmanager
def demo(scratch, *options):
    """On leaving, nothing that it started or wrote may be left."""
    with psutil.Popen(
        [sys.executable, "-m", "cila_cli", "demo", *options],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()
    wait_until(lambda: not started_in(scratch) and not any(scratch.glob("cila-demo-*")))


def started_in(scratch):
    found = psutil.process_iter(["cmdline"])
    return [each for each in found if str(scratch) in " ".join(each.info["cmdline"] or ())]


def read_until(process, words):
    said = ""
    while words not in said:
        line = process.stdout.readline()
        assert line, said
        said += line
    return said


def test_the_fleet_learns_every_exercise_and_stays_until_interrupted(tmp_path):
    with demo(tmp_path, "--steps=5", "--stay") as process:
        said = read_until(process, "until Ctrl-C")
        assert len(started_in(tmp_path)) >= 4
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert len(re.findall(r"(?m)^\S+ .* \d+%$", said.partition("Recall on")[2])) == 7
    assert float(re.search(r"Accuracy on unseen people: ([\d.]+)", said)[1]) > 70
    noticing = said.partition("tell nobody")[2].partition("An operator")[0]
    assert "amber sees it, and says: unknown" in noticing
    assert re.findall(r"(\w+) notices by itself", noticing) == ["amber"]
    assert re.search(r"queue offers \d+ s of it from amber", noticing)
    assert re.search(r"blue was never taught it, and says: trapezius", said)


def test_nothing_outlives_a_kill(tmp_path):
    with demo(tmp_path) as process:
        read_until(process, "trains")
        assert len(started_in(tmp_path)) >= 4
        process.kill()


def test_a_changed_pickle_is_never_opened(tmp_path):
    (path := tmp_path / "watch_dataset.npy").write_bytes(b"other bytes")
    with pytest.raises(InputError, match="not the file that seglearn"):
        exercises(path)


def test_forgetting_counts_from_each_exercises_best():
    recalls = [{"a": 90}, {"a": 100, "b": 80}, {"a": 70, "b": 90, "c": 10}]
    assert forgetting([Update(0, (), (), 0, each) for each in recalls]) == (30 + 0) / 2
