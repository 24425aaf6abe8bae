"""The processes of a rehearsal, and what they have reported."""

import logging
import os
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Literal, get_args

import msgspec
import numpy as np
import psutil

from cila import processes
from cila.errors import CilaError
from cila_bench.fleet import motion
from cila_bench.fleet.crowd import Order, Report
from cila_edge.brokers import BrokerSettings, open_broker
from cila_edge.brokers.addresses import spare_port
from cila_edge.fleet import Fleet
from cila_edge.settings import SETTINGS_FILE
from cila_edge.store import Store
from cila_edge.store.windows import WindowState
from cila_export.gate.segments import window_ids

log = logging.getLogger(__name__)

_CROWD = 250  # Three open files each, within the usual limit of 1,024.
_PATIENCE_S = 600
# Rounds begin only when the benchmark asks, and the store drops nothing, so that every window can be audited.
_SETTINGS = """
learning = {{ round_windows = 2000, steps = {steps} }}
triggers = {{ labels = 1_000_000_000, quiet_s = 1e9, longest_wait_s = 1e9, drift = false }}
rollout = {{ trial_s = 3 }}
limits = {{ store_mb = 1e6 }}
"""


class CrowdProcess:
    def __init__(self, stage: "Stage", state: Path, enrolments: Sequence[Path]) -> None:
        self._stage = stage
        self._command = processes.python_module("cila_bench.fleet.crowd", state, *enrolments)
        self.start()

    def start(self) -> None:
        self.report, self.ordered = Report(), 0
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = processes.start(self._command, **pipes, bufsize=1, text=True, env=environment)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def kill(self) -> None:
        self.process.kill()
        self._reader.join()
        processes.stop(self.process)

    def order(self, order: Order) -> None:
        self.ordered += 1
        print(msgspec.json.encode(order).decode(), file=self.process.stdin, flush=True)

    def _read(self) -> None:
        for line in self.process.stdout or ():
            if line.endswith("\n"):  # A kill may cut the last one short.
                report = msgspec.json.decode(line, type=Report)
                self._stage.sent.update(report.sent)
                self._stage.round_trips_s += report.round_trips_s
                self.report = report


class Stage(ExitStack):
    """A gateway with its Mosquitto, and `devices` simulated ones. Leaving it ends them all."""

    def __init__(self, folder: Path, devices: int, steps: int) -> None:
        super().__init__()
        self.folder, self.devices, self._steps = folder, devices, steps
        self.fleet = Fleet(folder / "fleet")
        self.sent: set[str] = set()
        self.round_trips_s: list[float] = []
        self.crowds: list[CrowdProcess] = []
        self.period_s = self.longest_silence_s = self.peak_mb = 0.0
        self.last_words = ""
        self._sampled_s = 0.0

    def start(self) -> None:
        folder = self.fleet.folder
        self.store = self.enter_context(Store(folder, create=True))
        open_broker(folder / "broker", BrokerSettings(listen="127.0.0.1", port=spare_port()))
        (folder / SETTINGS_FILE).write_text(_SETTINGS.format(steps=self._steps))
        self.enrolments = [self.enrol(f"device-{number}") for number in range(self.devices)]
        self.start_gateway()
        self.callback(self._stop_gateway)
        count = max(-(-self.devices // _CROWD), min(2, self.devices))
        for index in range(count):
            self.add_crowd("devices", self.enrolments[index::count])
        self.until("every device to join", lambda: self.total("answered") == self.devices)

    def enrol(self, name: str) -> Path:
        self.fleet.enrol(name, file := self.folder / "enrolments" / f"{name}.json")
        return file

    def add_crowd(self, state: str, enrolments: Sequence[Path]) -> None:
        self.crowds.append(crowd := CrowdProcess(self, self.folder / state, enrolments))
        self.callback(crowd.kill)
        crowd.order(Order("stream", self.period_s))

    def start_gateway(self) -> None:
        # Its log goes through a pipe, since one of the faults forbids it to write files.
        command = processes.python_module("cila_cli", "gateway", "--fleet", self.fleet.folder)
        self.server = processes.start(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.gateway = psutil.Process(self.server.pid)
        threading.Thread(target=self._read_log, args=[self.server.stdout], daemon=True).start()

    def child(self, name: Literal["mosquitto", "python"]) -> psutil.Process | None:
        """The gateway's broker or its training job, if that is running."""
        for child in self.gateway.children():
            with suppress(psutil.Error):
                if child.name().startswith(name) and child.status() != psutil.STATUS_ZOMBIE:
                    return child
        return None

    def order(self, order: Order) -> None:
        """Have every crowd obey, and wait for that."""
        if order.verb == "stream":
            self.period_s = order.amount
        for crowd in self.crowds:
            crowd.order(order)
        self.until("the devices", lambda: all(crowd.report.obeyed == crowd.ordered for crowd in self.crowds))

    def total(self, field: Literal["answered", "waiting", "dropped"]) -> int:
        return sum(getattr(crowd.report, field) for crowd in self.crowds)

    def latest(self) -> int:
        """The counter of the release that the fleet should run; 0 before the first."""
        model = self.store.models.running()
        return self.store.models.release_of(model).counter if model else 0

    def release(self) -> None:
        """Train a model, and wait until it has passed the canaries and is ordered for everyone."""
        latest = self.latest()
        self.fleet.train()
        self.until("a release", lambda: self.latest() > latest)

    def on_latest(self, crowds: Sequence[CrowdProcess]) -> int:
        latest = self.latest()
        return sum(crowd.report.releases.get(latest, 0) for crowd in crowds)

    def stored(self) -> Counter[str]:
        """How often the gateway's store holds each window."""
        found: Counter[str] = Counter()
        with self.store.db.transaction(write=False):
            for state in get_args(WindowState):
                after = 0
                while page := self.store.windows.load(state, after=after, limit=1000):
                    for segment in page:
                        found.update(map(motion.identity, np.split(segment.samples, len(segment))))
                    after = max(window_ids(page))
        return found

    def pause(self, seconds: float) -> None:
        end_s = time.monotonic() + seconds
        self.until("time to pass", lambda: time.monotonic() >= end_s, seconds + 1)

    def until(self, what: str, condition: Callable[[], object], limit_s: float = _PATIENCE_S) -> float:
        """Wait for `condition`, watching memory and heartbeats meanwhile. Returns the seconds taken."""
        start_s = time.monotonic()
        while not condition():
            if time.monotonic() > start_s + limit_s:
                raise TimeoutError(f"The benchmark waited {limit_s:.0f} s for {what}. {self.last_words}")
            if self.server.poll() is not None:
                raise CilaError(f"The gateway ended by itself: {self.last_words}")
            if any(crowd.process.poll() is not None for crowd in self.crowds):
                raise CilaError("A process of devices ended by itself; if memory is short, try fewer.")
            self._sample()
            time.sleep(0.02)
        return time.monotonic() - start_s

    def _sample(self) -> None:
        self.longest_silence_s = max(self.longest_silence_s, *(it.report.silence_s for it in self.crowds))
        if time.monotonic() > self._sampled_s + 0.5:
            self._sampled_s = time.monotonic()
            with suppress(psutil.Error):
                family = [self.gateway, *self.gateway.children()]
                self.peak_mb = max(self.peak_mb, sum(map(resident_mb, family)))

    def _read_log(self, lines: IO[str]) -> None:
        with lines:
            for line in lines:
                self.last_words = line.strip()
                log.debug("gateway: %s", self.last_words)

    def _stop_gateway(self) -> None:
        with suppress(psutil.Error):
            children = self.gateway.children()
            processes.stop(self.server)
            psutil.wait_procs(children, timeout=2)


def resident_mb(process: psutil.Process) -> float:
    return process.memory_info().rss / 1e6
