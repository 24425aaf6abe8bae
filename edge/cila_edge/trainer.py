"""Rounds of training in a process of their own, so that the message loop stays quick and small."""

import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from cila import crashes, processes
from cila.errors import CilaError, StateError
from cila_edge.brokers import BrokerSettings
from cila_edge.federation.site import Site
from cila_edge.settings import Settings
from cila_edge.store import Store

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 600.0


@dataclass(frozen=True)
class _Job:
    folder: str
    settings: Settings
    adopt: str | None = None
    site: bool = False


class Trainer:
    """Starts one round at a time. After a failure, `trouble` says why, and it pauses before the next.

    With `site`, the job answers a federation's coordinator instead, for as long as it stays connected.
    """

    def __init__(self, folder: Path, settings: Settings, *, site: bool = False) -> None:
        self._job = _Job(str(folder), replace(settings, broker=BrokerSettings()), site=site)
        self._process: subprocess.Popen[bytes] | None = None
        self._resume_s, self._pause_s = 0.0, _FIRST_PAUSE_S
        self.trouble = ""

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def adopt(self, state: Path) -> None:
        """Start the fleet from a copy of `state`, and wait for that."""
        if trouble := _finish(_spawn(replace(self._job, adopt=str(state)))):
            raise StateError(trouble)

    def is_free(self, now_s: float) -> bool:
        if self._process and self._process.poll() is not None:
            self.trouble, self._process = _finish(self._process), None
            self._resume_s = now_s + self._pause_s if self.trouble else now_s
            self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S) if self.trouble else _FIRST_PAUSE_S
        return self._process is None and now_s >= self._resume_s

    def start(self) -> None:
        self._process = _spawn(self._job)

    def stop(self) -> None:
        if self._process:
            processes.stop(self._process, grace_s=0)
            self._process = None


def _spawn(job: _Job) -> "subprocess.Popen[bytes]":
    command = processes.python_module(__name__, msgspec.json.encode(job).decode())
    # One core is the message loop's. Threads that spin while they wait for it would slow a round tenfold.
    threads = {
        "OMP_NUM_THREADS": str(max(1, min(4, (os.cpu_count() or 1) - 1))),
        "OMP_WAIT_POLICY": "PASSIVE",
    }
    return processes.start(command, env=threads | dict(os.environ), stdout=subprocess.PIPE)


def _finish(process: "subprocess.Popen[bytes]") -> str:
    """Wait for a job. Returns what went wrong, if anything."""
    with process:
        said = process.stdout.read().decode().strip() if process.stdout else ""
        code = process.wait()
    if code < 0 and not said:
        return f"Training was killed by signal {-code}; if memory is short, lower learning.round_windows."
    return (said or "Training failed; the gateway's log has the cause.") if code else ""


def _work(job: _Job) -> None:
    os.nice(3)
    try:
        with Store(Path(job.folder)) as store:
            if job.site:
                Site(store, job.settings).serve()
                return
            from cila_edge.learning.round import adopt
            from cila_edge.training import run_round

            if job.adopt:
                adopt(store, Path(job.adopt), job.settings.learning.replay_windows)
            else:
                run_round(store, job.settings)
    except (CilaError, OSError) as error:
        print(error)
        sys.exit(1)


if __name__ == "__main__":
    crashes.explain(sys.stdout)
    _work(msgspec.json.decode(sys.argv[1], type=_Job))
