"""What a device's work costs: totals under the running release, and a row for each update."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from cila.energy import Cost, Measurement, Meter, measure
from cila.head import LESSONS_KEPT
from cila.messages import CostRow, Spent, new_id
from cila.signal import Floats
from cila_device.engine import Engine, HeadEngine
from cila_device.runner.backlog import Backlog

COST_ROWS_KEPT = 1000


class Costs:
    def __init__(self, meter: Meter, backlog: Backlog[CostRow]) -> None:
        self.backlog = backlog
        self.release = 0  # The running one's counter.
        self.spent: dict[tuple[str, str], Spent] = {}  # Measured and estimated energy are totalled apart.
        self._meter = meter

    def begin(self, release: int) -> None:
        self.release, self.spent = release, {}

    def measure(self, operation: str, size: int = 0) -> Measurement:
        measurement = measure(self._meter, operation)
        measurement.bytes = size
        return measurement

    def add_to_totals(self, cost: Cost) -> None:
        key = cost.operation, cost.basis
        old = self.spent.get(key) or Spent(cost.operation, 0, 0.0, 0, 0.0, cost.basis)
        totals = old.seconds + cost.seconds, old.bytes + cost.bytes, old.energy_mj + cost.energy_mj
        self.spent[key] = Spent(cost.operation, old.count + 1, *totals, cost.basis)

    def add_row(self, cost: Cost, release: int, windows: int = 0, parts: Sequence[Cost] = ()) -> None:
        figures = cost.seconds, cost.bytes, cost.energy_mj, cost.basis
        self.backlog.put(CostRow(new_id(), cost.operation, release, 0.0, *figures, windows, tuple(parts)))


class LessonCost:
    """A lesson costs everything from its raw windows to its storing. Those stored together share a row."""

    def __init__(self, costs: Costs, engine: Engine) -> None:
        self._costs, self._engine = costs, engine
        self._whole: list[Cost] = []
        self._parts: list[Cost] = []
        self._windows = self._release = 0

    @contextmanager
    def teaching(self, windows: Floats) -> Iterator[None]:
        windows = windows[-LESSONS_KEPT:]  # An engine learns no more.
        with self._costs.measure("lesson", windows.nbytes) as here:
            yield
        self._whole.append(self._engine.own_cost("lesson", windows.nbytes) or here.cost)
        self._parts += self._engine.parts
        self._windows, self._release = self._windows + len(windows), self._costs.release

    @contextmanager
    def storing(self) -> Iterator[None]:
        with self._costs.measure("storing") as here:
            yield
        if not self._whole:
            return
        if isinstance(self._engine, HeadEngine):  # A board stores each window as it learns it.
            self._whole.append(here.cost)
            self._parts.append(here.cost)
        names = dict.fromkeys(part.operation for part in self._parts)
        parts = [Cost.total(name, [it for it in self._parts if it.operation == name]) for name in names]
        whole = Cost.total("lesson", self._whole)
        self._costs.add_row(whole, self._release, self._windows, parts)
        self._costs.add_to_totals(replace(whole, operation="update"))
        self._whole, self._parts, self._windows = [], [], 0
