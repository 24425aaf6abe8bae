"""One process of simulated devices, driven by JSON lines on its standard input.

Each is the runner's own `Member`, with its own TLS connection, SQLite file and head. To fit a thousand
on one machine, a process loads each snapshot once for all its devices, and their files are not flushed.
"""

import functools
import itertools
import logging
import os
import queue
import socket
import sys
import threading
import time
from collections import Counter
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
from cila_device.engine import HeadEngine
from cila_device.runner.device import Device
from cila_device.runner.member import Member
from cila_device.runner.settings import Settings
from cila_device.runner.store import Store

_SWEEP_S = 1.0  # A device with nothing to read gets a turn this often.
_REPORT_S = 0.2
_FLOOD_FRAMES = 2000


class Order(msgspec.Struct):
    verb: Literal["stream", "hoard", "resume", "cut", "jump", "flood"]
    amount: float = 0.0


class Report(msgspec.Struct):
    obeyed: int = 0
    answered: int = 0  # Devices that the gateway has answered.
    waiting: int = 0
    dropped: int = 0
    releases: dict[int, int] = {}  # How many devices run each.
    silence_s: float = 0.0  # The longest that any device has now gone without an answer.
    sent: list[str] = []  # Since the last report, the windows that an outbox took...
    round_trips_s: list[float] = []  # ...and the heartbeats answered.


class Crowd:
    def __init__(self, state: Path, enrolments: list[Enrolment]) -> None:
        load, settings = functools.lru_cache(2)(Snapshot), Settings(recent_s=10)
        self._counter = functools.cache(lambda signed: verify(enrolments[0].release_key, signed).counter)
        self._topics = [enrolment.topics.up(enrolment.device) for enrolment in enrolments]
        self._jump_s = 0.0
        self._members = []
        for enrolment in enrolments:
            store = Store(state / f"{enrolment.device}.sqlite", flush=False)
            device = Device(
                store, HeadEngine(), settings, enrolment.release_key, load=load, clock=self._clock
            )
            self._members.append(Member(device, enrolment))
        self._by_link = {member.link: member for member in self._members}
        self._answers = dict.fromkeys(self._members, (0, time.monotonic()))
        self._random = np.random.default_rng()
        self._labels = dict(zip(self._members, itertools.cycle(motion.BEATS_HZ), strict=False))
        self._report = Report()
        self._period_s = 0.0
        self._paused = False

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
                self._sense(member := next(stream))
                ready.append(member)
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

    def _sense(self, member: Member) -> None:
        device, label = member.device, self._labels[member]
        samples, dropped = motion.window(label, self._random), device.health.dropped
        device.hear(Block(samples, label, continues=True), motion.SIGNAL)
        if device.health.dropped == dropped:
            self._report.sent.append(motion.identity(samples))

    def _step(self, member: Member) -> None:
        member.step()
        if member.client.answered > self._answers[member][0]:
            self._answers[member] = member.client.answered, time.monotonic()
            self._report.round_trips_s.append(member.client.round_trip_s)

    def _obey(self, order: Order) -> None:
        self._report.obeyed += 1
        match order.verb:
            case "stream":  # A window from each device every so many seconds; 0 for none.
                self._period_s = order.amount
            case "hoard":  # Fill the outboxes, as an outage would, and send nothing until "resume".
                for member in self._members * round(order.amount):
                    self._sense(member)
                self._paused = True
            case "resume":
                self._paused = False
                for member in self._members:
                    self._step(member)
            case "cut":
                self._cut()
            case "jump":
                self._jump_s += order.amount
            case "flood":
                for _ in range(_FLOOD_FRAMES):
                    self._members[0].link.publish(self._topics[0], self._random.bytes(1000))
        self._tell()

    def _cut(self) -> None:
        """Break every link just after an upload, so that its acknowledgement is lost."""
        for member in self._members:
            self._sense(member)
            self._step(member)
        time.sleep(0.2)
        for link in self._by_link:
            link.receive()
            if connection := link.socket():
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def _tell(self) -> None:
        report, devices = self._report, [member.device for member in self._members]
        report.answered = sum(beat > 0 for beat, _ in self._answers.values())
        report.silence_s = time.monotonic() - min(at for _, at in self._answers.values())
        report.waiting = sum(device.outbox.waiting for device in devices)
        report.dropped = sum(device.health.dropped for device in devices)
        report.releases = Counter(self._counter(it.updates.release) for it in devices if it.updates.release)
        print(msgspec.json.encode(report).decode(), flush=True)
        self._report = Report(report.obeyed)


def _listen(orders: "queue.SimpleQueue[Order]") -> None:
    for line in sys.stdin:
        orders.put(msgspec.json.decode(line, type=Order))
    os._exit(0)  # However the benchmark ended.


if __name__ == "__main__":
    logging.basicConfig(level=logging.ERROR)
    inbox: "queue.SimpleQueue[Order]" = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[inbox], daemon=True).start()
    Crowd(Path(sys.argv[1]), [Enrolment.load(Path(file)) for file in sys.argv[2:]]).run(inbox)
