"""The demo's fleet: a gateway with its broker, and watches that patients wear in turn."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from cila.errors import CilaError
from cila.signal import Segment
from cila_bench.demo.processes import Processes
from cila_bench.demo.watch import Watch
from cila_bench.sensors.streams import sources
from cila_edge.anomalies import Group
from cila_edge.fleet import Fleet
from cila_edge.settings import SETTINGS_FILE
from cila_edge.status import FleetStatus
from cila_edge.store import Store
from cila_edge.store.alerts import Alert
from cila_edge.store.batches import Batch
from cila_edge.store.models import ModelRecord
from cila_edge.store.unfamiliar import QueuedSegment

Found = TypeVar("Found")

NAMES = "amber", "blue", "coral"
_PATIENCE_S = 300
_TICK_S = 0.25
# Recordings play far faster than life, so the gateway waits less long, and for a stage's labels to be all in.
# Each change of patient is drift, which would start a round before they are.
_GATEWAY = "triggers = { labels = 10_000, quiet_s = 3, drift = false }\n"
_WATCH = "heartbeat_s = 1\n"


class Clinic:
    def __init__(self, processes: Processes, recordings: Sequence[Segment], steps: int | None) -> None:
        self._processes, folder = processes, processes.folder
        self.fleet = Fleet(folder / "fleet")
        with Store(self.fleet.folder, create=True):
            learning = f"learning.steps = {steps}\n" if steps else ""
            (self.fleet.folder / SETTINGS_FILE).write_text(_GATEWAY + learning)
        (config := folder / "watch.toml").write_text(_WATCH)
        for name in NAMES:
            self.fleet.enrol(name, folder / f"{name}.json")
        processes.start("gateway", "gateway", "--fleet", self.fleet.folder)
        self.until("the gateway to start", lambda: self.fleet.status().gateway_running)

        self.watches = []
        for number, name in enumerate(NAMES):
            wearers = sources(recordings)[number :: len(NAMES)]
            runner = processes.start(
                name, "run", "-", "--enrolment", folder / f"{name}.json", "--config", config
            )
            self.watches.append(Watch(name, runner, [each for each in recordings if each.source in wearers]))
        self.until("the watches to join", lambda: all(each.online for each in self.fleet.status().devices))

    def tries(self, watch: Watch, segments: Sequence[Segment]) -> Counter[str]:
        """What `watch` makes of these recordings."""
        places = watch.play(segments)
        return Counter(self.until(f"{watch.name}'s answers", lambda: watch.answers(places)))

    def times_s(self) -> dict[str, float]:
        """Each watch's own time, once the gateway has heard of all that it has seen."""
        for _ in range(2):  # The first heartbeat may have left before the last windows came.
            self._next_heartbeats()
        return {each.name: each.recent.stop_s for each in self.fleet.status().devices if each.recent}

    def noticed(self, starts_s: Mapping[str, float]) -> tuple[list[Alert], list[Group]]:
        """The alerts and the groups of the labelling queue that have come since these `times_s`."""

        def is_new(event: Alert | QueuedSegment) -> bool:
            return event.span.stop_s > starts_s[event.device]

        self.times_s()
        groups = [group for group in self.fleet.queue.groups() if all(map(is_new, group.segments))]
        return list(filter(is_new, self.fleet.alerts())), groups

    def label(self, group: Group, label: str) -> int:
        """Name a group, as `cila fleet queue label` does. Returns how many windows the watches learned."""
        return sum(self._taught(batch) for batch in self.fleet.queue.label(group.id, label))

    def settle(self, uploaded: int) -> None:
        """Wait until so many windows in all are dealt with, and every watch runs what came of them."""

        def is_settled() -> bool:
            status = self.fleet.status()
            for watch in 5 * self.watches if status.on_trial else ():  # Canaries try a model on live windows.
                watch.carry_on(status.labels)
            return sum(each.received for each in status.devices) >= uploaded and _is_at_rest(status)

        self.until("the next snapshot", is_settled)

    def overrule(self, model: ModelRecord) -> None:
        """Release what the gate objected to, and wait for that."""
        newest = self.fleet.models(1)[0].id
        self.fleet.overrule(model.id)
        self.until("the overruled round", lambda: self.fleet.models(1)[0].id > newest)
        self.settle(0)

    def pause(self, seconds: float) -> None:
        self._processes.check()
        time.sleep(seconds)

    def _taught(self, batch: Batch) -> int:
        done = self.until(f"{batch.device} to take the label", lambda: self.fleet.wait(batch.command, 0))
        if done.error:
            raise CilaError(f"{batch.device} refused the label: {done.error}")
        return done.windows

    def until(self, what: str, find: Callable[[], Found | None]) -> Found:
        deadline_s = time.monotonic() + _PATIENCE_S
        while not (found := find()):
            if time.monotonic() > deadline_s:
                way_out = self.fleet.status().trouble or "If this machine is slow or busy, try --steps 20."
                raise CilaError(f"The demo waited {_PATIENCE_S} s for {what}. {way_out}")
            self.pause(_TICK_S)
        return found

    def _next_heartbeats(self) -> None:
        def heard() -> set[tuple[str, float | None]]:
            return {(each.name, each.heard_at) for each in self.fleet.status().devices}

        before = heard()
        self.until("the watches' heartbeats", lambda: not before & heard())


def _is_at_rest(status: FleetStatus) -> bool:
    busy = status.training or status.on_trial or status.windows.get("waiting")
    return not busy and all(each.release == status.release for each in status.devices)
