"""Timing an operation, and giving it a measured energy where a sensor could follow it."""

import functools
import threading
import time
from collections.abc import Callable
from typing import Self
from weakref import WeakSet

from cila.energy.cost import Cost
from cila.energy.profiles import PowerProfile, find_board
from cila.energy.sensors import READ_ERRORS, PowerSensor, find_sensor

MIN_READINGS = 10  # The first reading straddles the operation's start, so it must be one of many.


class Meter:
    """A board's profile and, if it has one, its sensor.

    A thread of its own reads the sensor, and only while an operation is open. So measuring
    never waits for hardware, and a resting device spends nothing on readings.
    """

    def __init__(
        self,
        board: PowerProfile,
        sensor: PowerSensor | None = None,
        *,
        clock: Callable[[], float] = time.perf_counter,
        cpu_clock: Callable[[], float] = time.process_time,
    ) -> None:
        self.board, self.sensor, self.clock, self.cpu_clock = board, sensor, clock, cpu_clock
        self.open: WeakSet[Measurement] = WeakSet()  # Work that is abandoned needs no stop.
        self.tally = (0, 0.0)  # How many readings there have been, and their sum in watts.
        self._closed = threading.Event()
        if sensor:
            threading.Thread(target=self._follow, args=[sensor], name="meter", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _follow(self, sensor: PowerSensor) -> None:
        while not self._closed.wait(0 if self.open else sensor.period_s):
            if not self.open:
                continue
            try:
                watts = sensor.watts()
            except READ_ERRORS:  # With too few readings an operation is estimated, and says so.
                self._closed.wait(sensor.period_s)
                continue
            self.tally = (self.tally[0] + 1, self.tally[1] + watts)


class Measurement:
    """An operation under way. Set `bytes` meanwhile; `cost` exists once it has stopped."""

    cost: Cost

    def __init__(self, meter: Meter, operation: str) -> None:
        self.bytes = 0
        self._meter, self._operation, self._start_tally = meter, operation, meter.tally
        self._start_cpu_s, self._start_s = meter.cpu_clock(), meter.clock()
        meter.open.add(self)

    def stop(self) -> Cost:
        meter = self._meter
        seconds, cpu_s = meter.clock() - self._start_s, meter.cpu_clock() - self._start_cpu_s
        meter.open.discard(self)
        readings, sum_w = (now - then for now, then in zip(meter.tally, self._start_tally, strict=True))
        if readings >= MIN_READINGS:
            energy_mj = 1e3 * seconds * sum_w / readings
            self.cost = Cost(self._operation, seconds, self.bytes, energy_mj, "measured")
        else:
            energy_mj = meter.board.energy_mj(seconds, cpu_s)
            self.cost = Cost(self._operation, seconds, self.bytes, energy_mj, "estimated")
        return self.cost

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def measure(meter: Meter, operation: str) -> Measurement:
    """Start measuring. Use it in a `with`, or call `stop()` on work that spans several callbacks."""
    return Measurement(meter, operation)


@functools.cache
def find_meter() -> Meter:
    """This machine's meter, shared by the whole process."""
    return Meter(find_board(), find_sensor())
