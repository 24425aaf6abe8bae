"""A device's health: what its work costs, what it dropped, and what is going wrong."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cila.energy import Cost, Meter, measure
from cila.messages import Spent
from cila_device.engine import Engine

log = logging.getLogger(__name__)

_TROUBLE_S = 30.0  # How long a passing problem is reported after it last happened.


class DeviceHealth:
    def __init__(self, meter: Meter, clock: Callable[[], float]) -> None:
        self.meter = meter
        self.dropped = 0
        self.sensor_is_away = False
        self.spent: dict[tuple[str, str], Spent] = {}  # Measured and estimated energy are never added up.
        self._clock = clock
        self._lasting: dict[str, str] = {}
        self._trouble, self._trouble_at = "", -math.inf

    @property
    def trouble(self) -> str:
        passing = "The sensor is unplugged." if self.sensor_is_away else self._complaint
        return " ".join(filter(None, [passing, *self._lasting.values()]))

    @property
    def _complaint(self) -> str:
        return self._trouble if self._clock() < self._trouble_at + _TROUBLE_S else ""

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

    def add(self, cost: Cost) -> None:
        key = cost.operation, cost.basis
        old = self.spent.get(key) or Spent(cost.operation, 0, 0.0, 0, 0.0, cost.basis)
        totals = old.seconds + cost.seconds, old.bytes + cost.bytes, old.energy_mj + cost.energy_mj
        self.spent[key] = Spent(cost.operation, old.count + 1, *totals, cost.basis)

    @contextmanager
    def spending(self, operation: str, size: int, engine: Engine | None = None) -> Iterator[None]:
        """Record the cost of work on `size` bytes, as measured here or as a board reports it."""
        with measure(self.meter, operation) as measurement:
            measurement.bytes = size
            yield
        self.add((engine and engine.own_cost(operation, size)) or measurement.cost)
