"""One process of simulated devices, driven by JSON lines on its standard input.

Each is the runner's own `Member`, with its own TLS connection, SQLite file and head. To fit a thousand
on one machine, a process loads each snapshot once for all its devices, and their files are not flushed.
"""

import functools
import itertools
import logging
import os
import queue
import signal
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from cila.identity import Enrolment
from cila.link import wait
from cila.release import verify
from cila.signal import Block
from cila.snapshot import Snapshot
from cila_bench.fleet import motion
from cila_bench.fleet.audit import Entry, Situation, alert_id, event_id
from cila_device.engine import HeadEngine
from cila_device.runner.announce import plain_event
from cila_device.runner.device import Device
from cila_device.runner.member import Member
from cila_device.runner.settings import Settings
from cila_device.runner.store import Store

_SWEEP_S = 1.0  # A device with nothing to read gets a turn this often.
_REPORT_S = 0.2
_FLOOD_FRAMES = 2000


class Order(msgspec.Struct):
    verb: Literal["stream", "hoard", "resume", "cut", "jump", "flood", "stall"]
    amount: float = 0.0


class Report(msgspec.Struct, tag=True):
    obeyed: int = 0
    struck: int = 0  # Devices that the last "cut" or "jump" took effect on.
    answered: int = 0  # Devices that the gateway has answered.
    waiting: int = 0
    sensed: int = 0  # Windows from the live sensors.
    releases: dict[int, int] = {}  # How many devices run each.
    answered_s: float = 0.0  # By the monotonic clock, since when the gateway has answered every device.
    round_trips_s: list[float] = []  # Of the heartbeats answered since the last report.
    situations: dict[str, Situation] = {}  # Only while the sensors are stopped.


class Simulated(Member):
    """A device with a made-up sensor, which tells the audit what each window caused."""

    def __init__(self, device: Device, enrolment: Enrolment, sensor: motion.Sensor) -> None:
        super().__init__(device, enrolment)
        self.name, self.topics, self.sensor = enrolment.device, enrolment.topics, sensor
        self.beat, self.answered_s = 0, 0.0

    @property
    def situation(self) -> Situation:
        events, alert = self.device.listener.latest, self.device.alerts.current
        return Situation(
            events[-1].span if events else None, alert_id(self.name, alert.span) if alert else ""
        )

    def sense(self, block: Block) -> None:
        device, dropped = self.device, self.device.health.dropped
        device.hear(block, motion.SIGNAL)
        device.work()
        entry = Entry(
            motion.identity(block.samples) if block.label else "",
            device.health.dropped > dropped,
            [event_id(self.topics.events(self.name), plain_event(it)) for it in device.listener.events],
            self.situation.alert,
        )
        if entry != Entry():
            _say(entry)  # At once, since the process may be killed at any moment.


class Crowd:
    def __init__(self, state: Path, enrolments: list[Enrolment]) -> None:
        load: Callable[[bytes], Snapshot] = functools.lru_cache(2)(Snapshot)
        settings, key = Settings(recent_s=30, announce=True), enrolments[0].release_key
        self._counter = functools.cache(lambda signed: verify(key, signed).counter)
        self._random = np.random.default_rng()
        self._jump_s = self._period_s = 0.0
        self._members = []
        for number, enrolment in enumerate(enrolments):
            store = Store(state / f"{enrolment.device}.sqlite", flush=False)
            device = Device(store, HeadEngine(), settings, key, load=load, clock=self._clock)
            self._members.append(Simulated(device, enrolment, motion.Sensor(number, self._random)))
        self._by_link = {member.link: member for member in self._members}
        self._report = Report()
        self._paused = False
        self._fetching: set[Simulated] | None = None  # Since the order to stall.

    def run(self, orders: "queue.SimpleQueue[Order]") -> None:
        sweep, stream = itertools.cycle(self._members), itertools.cycle(self._members)
        swept_s = streamed_s = reported_s = time.monotonic()
        while True:
            while self._paused or not orders.empty():
                self._obey(orders.get())
            ready = [self._by_link[link] for link in wait(self._by_link, 0.05)]
            now_s, size = time.monotonic(), len(self._members)
            streamed_s = max(streamed_s, now_s - self._period_s)  # A late crowd skips, as a sensor would.
            while streamed_s + self._period_s / size < now_s:
                streamed_s += self._period_s / size
                member = next(stream)
                member.sense(member.sensor.live())
                self._report.sensed += 1
                self._step(member)
            swept_s = max(swept_s, now_s - _SWEEP_S)
            while swept_s < now_s:
                swept_s += _SWEEP_S / size
                ready.append(next(sweep))
            for member in ready:
                self._step(member)
            if now_s >= reported_s + _REPORT_S:
                reported_s = now_s
                self._tell()

    def _clock(self) -> float:
        return time.monotonic() + self._jump_s

    def _step(self, member: Simulated) -> None:
        member.step()
        if member.client.answered > member.beat:
            member.beat, member.answered_s = member.client.answered, time.monotonic()
            self._report.round_trips_s.append(member.client.round_trip_s)
        if self._fetching is not None and member.device.updates.want:
            self._fetching.add(member)
            if 2 * len(self._fetching) > len(self._members):
                signal.raise_signal(signal.SIGSTOP)

    def _obey(self, order: Order) -> None:
        self._report.obeyed += 1
        match order.verb:
            case "stream":  # A window from each device every so many seconds; 0 for none.
                self._period_s = order.amount
            case "hoard":  # Fill the outboxes, as an outage would, and send nothing until "resume".
                for member in self._members * round(order.amount):
                    member.sense(member.sensor.labelled())
                self._paused = True
            case "resume":
                self._paused = False
                for member in self._members:
                    self._step(member)
            case "cut":
                self._report.struck = self._cut()
            case "jump":
                self._jump_s += order.amount
                silences_s = [member.device.health.sensor.silent_s for member in self._members]
                self._report.struck = sum(each >= order.amount for each in silences_s)
            case "flood":
                member = self._members[0]
                for _ in range(_FLOOD_FRAMES):
                    member.link.publish(member.topics.up(member.name), self._random.bytes(1000))
            case "stall":  # Suspend this process in a transfer, once most of its devices have begun one.
                self._fetching = set()
        self._tell()

    def _cut(self) -> int:
        """Break every link just after an upload. Returns how many devices lost the gateway's answer."""
        for member in self._members:
            member.sense(member.sensor.labelled())
            self._step(member)
        struck, until_s = 0, time.monotonic() + 2
        for link, member in self._by_link.items():
            struck += bool(link.receive(max(0, until_s - time.monotonic())) and member.device.outbox.waiting)
            if connection := link.socket():
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        return struck

    def _tell(self) -> None:
        report, members = self._report, self._members
        report.answered = sum(member.beat > 0 for member in members)
        report.answered_s = min(member.answered_s for member in members)
        report.waiting = sum(member.device.outbox.waiting for member in members)
        releases = (member.device.updates.release for member in members)
        report.releases = Counter(map(self._counter, filter(None, releases)))
        report.situations = {} if self._period_s else {member.name: member.situation for member in members}
        _say(report)
        report.round_trips_s = []


def _say(message: Entry | Report) -> None:
    print(msgspec.json.encode(message).decode(), flush=True)


def _listen(orders: "queue.SimpleQueue[Order]") -> None:
    for line in sys.stdin:
        orders.put(msgspec.json.decode(line, type=Order))
    os._exit(0)  # However the benchmark ended.


if __name__ == "__main__":
    logging.basicConfig(level=logging.ERROR)
    inbox: "queue.SimpleQueue[Order]" = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[inbox], daemon=True).start()
    Crowd(Path(sys.argv[1]), [Enrolment.load(Path(file)) for file in sys.argv[2:]]).run(inbox)
