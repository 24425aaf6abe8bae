"""Children of a real parent process, which is then interrupted or killed."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil

from children import is_gone
from cila import processes
from waiting import wait_until

IGNORES_SIGTERM = ["sh", "-c", "trap '' TERM; echo ready; exec sleep 600"]
PARENT = f"""
import signal, subprocess, threading
from cila import processes

def start():
    for command in {IGNORES_SIGTERM!r}, ["sh", "-c", "sleep 600 & echo ready; wait"]:
        children.append(processes.start(command, stdout=subprocess.PIPE))
        children[-1].stdout.readline()

children = []
(thread := threading.Thread(target=start)).start()  # A child must outlive the thread that started it.
thread.join()
signal.signal(signal.SIGINT, lambda *_: None)
print("ready", flush=True)
input()
print([processes.stop(child, grace_s=0.5) for child in children])
"""


@contextmanager
def parent():
    """On leaving, none of its descendants may be left."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PARENT], text=True, process_group=0, **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        descendants = psutil.Process(process.pid).children(recursive=True)
        assert len(descendants) == 4  # The watchdog, two children and a grandchild.
        yield process
    wait_until(lambda: all(map(is_gone, descendants)))


def test_nothing_outlives_a_killed_parent():
    with parent() as process:
        process.kill()


def test_ctrl_c_reaches_only_the_parent_which_stops_its_children_itself():
    with parent() as process:
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate("\n")[0] == f"[{-signal.SIGKILL}, {-signal.SIGTERM}]\n"


def test_a_module_in_the_working_folder_is_not_run(tmp_path):
    (tmp_path / "platform.py").write_text("raise SystemExit(7)")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    assert processes.start(processes.python_module("platform"), cwd=tmp_path, env=environment).wait() == 0
