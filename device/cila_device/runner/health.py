"""A device's health: whether its sensor works, what it dropped, and what is going wrong."""

import logging
import math
from collections.abc import Callable

import numpy as np

from cila.messages import SensorState
from cila.signal import Floats, Signal

log = logging.getLogger(__name__)

_TROUBLE_S = 30.0  # How long a passing problem is reported after it last happened.
_SILENT_S, _CONSTANT_S = 10.0, 60.0
_LEAST_WINDOWS = 2  # A slow sensor is given this long, where that is more than either time above.
_ROUNDING = 1e-6  # Resampling leaves a constant with a relative ripple below this.
_SENSOR_TROUBLES: dict[SensorState, str] = {
    "ok": "",
    "silent": "The sensor has sent no samples for {}.",
    "unplugged": "The sensor is unplugged.",
    "constant": "The sensor's values never change; check its wiring.",
}


class Sensor:
    """Follows the samples, to tell a working sensor from one that is silent or stuck."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.is_plugged_in = True
        self._clock, self._heard_at = clock, clock()
        self._window_s = self._constant_s = 0.0
        self._value: Floats = np.empty(0, np.float32)  # The sample that it may be stuck at.

    @property
    def silent_s(self) -> float:
        return self._clock() - self._heard_at

    @property
    def state(self) -> SensorState:
        least_s = _LEAST_WINDOWS * self._window_s
        if not self.is_plugged_in:
            return "unplugged"
        if self.silent_s >= max(_SILENT_S, least_s):
            return "silent"
        return "constant" if self._constant_s >= max(_CONSTANT_S, least_s) else "ok"

    @property
    def trouble(self) -> str:
        seconds = int(self.silent_s)
        length = f"{seconds} s" if seconds < 120 else f"{seconds // 60:,} min"
        return _SENSOR_TROUBLES[self.state].format(length)

    def excuse_silence(self) -> None:
        self._heard_at = self._clock()

    def hear(self, samples: Floats, signal: Signal) -> None:
        self._heard_at, self._window_s = self._clock(), signal.window / signal.rate_hz
        if self._value.shape != samples[-1].shape or not _all_equal(samples, self._value):
            self._value, self._constant_s = samples[-1].copy(), 0.0
        if self._constant_s or _all_equal(samples, self._value):
            self._constant_s += len(samples) / signal.rate_hz


def _all_equal(samples: Floats, value: Floats) -> bool:
    return bool((np.abs(samples - value) <= _ROUNDING * np.abs(value)).all())


class DeviceHealth:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.dropped = 0
        self.sensor = Sensor(clock)
        self._sensor_state = self.sensor.state
        self._clock = clock
        self._lasting: dict[str, str] = {}
        self._trouble, self._trouble_at = "", -math.inf

    @property
    def trouble(self) -> str:
        return " ".join(filter(None, [self.sensor.trouble, self._complaint, *self._lasting.values()]))

    @property
    def _complaint(self) -> str:
        return self._trouble if self._clock() < self._trouble_at + _TROUBLE_S else ""

    def check_sensor(self) -> None:
        """Log each change. A silence's sentence changes as it grows, and is logged only once."""
        state, trouble = self.sensor.state, self.sensor.trouble
        if trouble and state != self._sensor_state:
            log.warning("%s", trouble)
        self._sensor_state = state

    def set_problem(self, subject: str, problem: str) -> None:
        """Report `problem` until another is set for `subject`. An empty one means that all is well."""
        if problem and problem != self._lasting.get(subject):
            log.warning("%s", problem)
        self._lasting[subject] = problem

    def complain(self, trouble: str) -> None:
        """Report a problem that may pass by itself."""
        if trouble != self._complaint:
            log.warning("%s", trouble)
        self._trouble, self._trouble_at = trouble, self._clock()
