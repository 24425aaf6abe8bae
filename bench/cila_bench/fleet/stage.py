"""The processes of a rehearsal, and what they have reported."""

import logging
import os
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Literal

import msgspec
import psutil

from cila import processes
from cila.errors import CilaError
from cila.link import Link
from cila_bench.fleet.audit import Audit, Entry, event_id
from cila_bench.fleet.crowd import Order, Report
from cila_edge.brokers import BrokerSettings, open_broker
from cila_edge.brokers.addresses import spare_port
from cila_edge.fleet import Fleet
from cila_edge.settings import SETTINGS_FILE
from cila_edge.store import Store

log = logging.getLogger(__name__)

_CROWD = 250  # Three open files each, within the usual limit of 1,024.
_PATIENCE_S = 600
# Rounds begin only when the benchmark asks, and the store drops nothing, so that every window can be audited.
_SETTINGS = """
learning = {{ round_windows = 2000, steps = {steps} }}
triggers = {{ labels = 1_000_000_000, quiet_s = 1e9, longest_wait_s = 1e9, drift = false }}
limits = {{ store_mb = 1e6 }}
"""


class CrowdProcess:
    def __init__(self, stage: "Stage", state: Path, enrolments: Sequence[Path]) -> None:
        self._stage, self.enrolments = stage, enrolments
        self._command = processes.python_module("cila_bench.fleet.crowd", state, *enrolments)
        self.start()

    def start(self) -> None:
        self.report, self.ordered = Report(), 0
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = processes.start(self._command, **pipes, bufsize=1, text=True, env=environment)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self.order(Order("stream", self._stage.period_s))

    def kill(self) -> None:
        self.process.kill()
        self._reader.join()
        processes.stop(self.process)

    def order(self, order: Order) -> None:
        self.ordered += 1
        print(msgspec.json.encode(order).decode(), file=self.process.stdin, flush=True)

    def _read(self) -> None:
        decoder = msgspec.json.Decoder(Entry | Report)
        for line in self.process.stdout or ():
            if not line.endswith("\n"):  # A kill may cut the last one short.
                return
            if isinstance(said := decoder.decode(line), Entry):
                self._stage.audit.enter(said)
            else:
                self._stage.round_trips_s += said.round_trips_s
                self.report = said


class Stage(ExitStack):
    """A gateway with its Mosquitto, and `devices` simulated ones. Leaving it ends them all."""

    def __init__(self, folder: Path, devices: int, steps: int) -> None:
        super().__init__()
        self.folder, self.devices, self._steps = folder, devices, steps
        self.fleet = Fleet(folder / "fleet")
        self.round_trips_s: list[float] = []
        self.crowds: list[CrowdProcess] = []
        self.clones: list[CrowdProcess] = []  # Each of one device.
        self.period_s = self.longest_silence_s = self.peak_mb = 0.0
        self.log: deque[str] = deque(maxlen=1000)  # The gateway's.
        self._sampled_s = self._audited_s = 0.0

    @property
    def last_words(self) -> str:
        return self.log[-1] if self.log else ""

    def start(self) -> None:
        folder = self.fleet.folder
        self.store = self.enter_context(Store(folder, create=True))
        self.audit = Audit(self.store)
        open_broker(folder / "broker", BrokerSettings(listen="127.0.0.1", port=spare_port()))
        (folder / SETTINGS_FILE).write_text(_SETTINGS.format(steps=self._steps))
        self.enrolments = [self.enrol(f"device-{number}") for number in range(self.devices)]
        observer = Link(self.fleet.observer(), self.store.topics.events("+"))
        self.start_gateway()
        self.callback(self._stop_gateway)
        self.callback((stop := threading.Event()).set)
        threading.Thread(target=self._observe, args=[observer, stop], daemon=True).start()
        count = max(-(-self.devices // _CROWD), min(2, self.devices))
        for index in range(count):
            self.crowds.append(self._start_crowd("devices", self.enrolments[index::count]))
        self.until(
            "every device to join", lambda: self.total("answered") == self.devices and observer.connected
        )

    def enrol(self, name: str) -> Path:
        self.fleet.enrol(name, file := self.folder / "enrolments" / f"{name}.json")
        return file

    def add_clone(self, enrolment: Path) -> None:
        self.clones.append(self._start_crowd(f"clone-{len(self.clones)}", [enrolment]))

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

    def order(self, order: Order, crowds: Sequence[CrowdProcess] = ()) -> None:
        """Have these crowds obey, or else all of them, and wait for that."""
        crowds = crowds or self.crowds + self.clones
        if order.verb == "stream":
            self.period_s = order.amount
        for crowd in crowds:
            crowd.order(order)
        self.until("the devices", lambda: all(crowd.report.obeyed == crowd.ordered for crowd in crowds))

    def total(self, field: Literal["answered", "waiting", "sensed"]) -> int:
        return sum(getattr(crowd.report, field) for crowd in self.crowds + self.clones)

    def latest(self) -> int:
        """The counter of the release that the fleet should run; 0 before the first."""
        model = self.store.models.running()
        return self.store.models.release_of(model).counter if model else 0

    def on_latest(self) -> int:
        latest = self.latest()
        return sum(crowd.report.releases.get(latest, 0) for crowd in self.crowds)

    def pause(self, seconds: float) -> None:
        self.within(seconds, lambda: False)

    def until(self, what: str, condition: Callable[[], object]) -> float:
        """Wait for `condition`, and return the seconds taken."""
        start_s = time.monotonic()
        if not self.within(_PATIENCE_S, condition):
            raise CilaError(f"The benchmark waited {_PATIENCE_S} s for {what}. {self.last_words}")
        return time.monotonic() - start_s

    def within(self, seconds: float, condition: Callable[[], object]) -> bool:
        """Whether `condition` comes true in time. It watches memory, heartbeats and alerts meanwhile."""
        end_s = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > end_s:
                return False
            if self.server.poll() is not None:
                raise CilaError(f"The gateway ended by itself: {self.last_words}")
            if any(crowd.process.poll() is not None for crowd in self.crowds + self.clones):
                raise CilaError("A process of devices ended by itself; if memory is short, try fewer.")
            self._sample()
            time.sleep(0.05)
        return True

    def _start_crowd(self, state: str, enrolments: Sequence[Path]) -> CrowdProcess:
        crowd = CrowdProcess(self, self.folder / state, enrolments)
        self.callback(crowd.kill)
        return crowd

    def _sample(self) -> None:
        now_s = time.monotonic()
        silence_s = now_s - min(crowd.report.answered_s for crowd in self.crowds)
        self.longest_silence_s = max(self.longest_silence_s, silence_s)
        if now_s > self._sampled_s + 0.5:
            self._sampled_s = now_s
            with suppress(psutil.Error):
                family = [self.gateway, *self.gateway.children()]
                self.peak_mb = max(self.peak_mb, sum(map(resident_mb, family)))
        if now_s > self._audited_s + 60:
            self._audited_s = now_s
            self.audit.read_alerts()

    def _observe(self, link: Link, stop: threading.Event) -> None:
        """Listen for events, as Home Assistant would."""
        with link:
            while not stop.is_set():
                self.audit.observed += [event_id(*message) for message in link.receive(0.2)]

    def _read_log(self, lines: IO[str]) -> None:
        with lines:
            for line in lines:
                self.log.append(line.strip())
                log.debug("gateway: %s", line.strip())

    def _stop_gateway(self) -> None:
        with suppress(psutil.Error):
            children = self.gateway.children()
            processes.stop(self.server)
            psutil.wait_procs(children, timeout=2)


def resident_mb(process: psutil.Process) -> float:
    return process.memory_info().rss / 1e6
