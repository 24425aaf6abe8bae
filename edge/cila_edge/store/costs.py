"""What each update cost, as a row of its own and in the totals of its release."""

from collections.abc import Iterable
from dataclasses import dataclass

from cila.energy import Basis, Cost
from cila.messages import CostRow, Spent
from cila_edge.store.database import FleetDatabase

KEPT_COSTS = 100_000  # Rows. A release's totals stay for as long as the release does.
_MOST_TOTALS = 16  # For each release, since devices name the operations.
_LARGEST = 2**53  # The figures are the devices' own, so their sums are capped.


@dataclass(frozen=True)
class CostRecord:
    """One lesson, transfer, trial or swap on a device, or one training or export on the gateway."""

    id: int
    at: float  # When it ended.
    device: str | None  # None for the gateway.
    model: int | None  # The one that was fetched, tried, installed, taught or built; None before the first.
    operation: str
    windows: int  # Of a lesson or a trial.
    seconds: float
    bytes: int
    energy_mj: float
    basis: Basis
    parts: tuple[Cost, ...]  # Of a lesson: "embedding", "head step" and "storing".


class Costs:
    def __init__(self, db: FleetDatabase) -> None:
        self._db = db

    def record(self, device: str, row: CostRow) -> None:
        """A row that the device repeats counts once."""
        model = self._db.one("SELECT model FROM releases WHERE counter = ?", row.release)
        cost = Cost(row.operation, row.seconds, row.bytes, row.energy_mj, row.basis)
        if self._insert(self._db.dated(row.age_s), device, row.id, model, row.windows, cost, row.parts):
            spent = Spent(row.operation, 1, row.seconds, row.bytes, row.energy_mj, row.basis)
            self.add_to_totals(row.release, [spent])

    def record_own(self, model: int, cost: Cost) -> None:
        """What the gateway spent on building `model`."""
        self._insert(self._db.clock(), None, None, model, 0, cost, ())

    def add_to_totals(self, counter: int, additions: Iterable[Spent]) -> None:
        """Measured and estimated energy are never added up."""
        stored = self._db.one("SELECT spent FROM releases WHERE counter = ?", counter)
        groups: dict[tuple[str, str], list[Spent]] = {}
        for spent in (*(self._db.decode(stored, tuple[Spent, ...]) if stored else ()), *additions):
            groups.setdefault((spent.operation, spent.basis), []).append(spent)
        totals = [_total(group) for group in groups.values()][:_MOST_TOTALS]
        self._db.run("UPDATE releases SET spent = ? WHERE counter = ?", self._db.encode(totals), counter)

    def newest(
        self, limit: int, device: str | None = None, model: int | None = None, before: int | None = None
    ) -> list[CostRecord]:
        rows = self._db.run(
            "SELECT id, at, device, model, operation, windows, seconds, bytes, energy_mj, basis, parts "
            "FROM costs WHERE (?1 IS NULL OR device = ?1) AND (?2 IS NULL OR model = ?2) "
            "AND (?3 IS NULL OR id < ?3) ORDER BY id DESC LIMIT ?4",
            *(device, model, before, limit),
        )
        return [
            CostRecord(*row, parts=self._db.decode(parts, tuple[Cost, ...]))  # type: ignore[misc]
            for *row, parts in rows
        ]

    def _insert(
        self,
        at: float,
        device: str | None,
        key: int | None,
        model: int | None,
        windows: int,
        cost: Cost,
        parts: tuple[Cost, ...],
    ) -> bool:
        inserted = self._db.run(
            "INSERT OR IGNORE INTO costs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            *(at, device, key, model, cost.operation, windows),
            *(cost.seconds, cost.bytes, cost.energy_mj, cost.basis, self._db.encode(parts)),
        )
        self._db.keep_newest("costs", KEPT_COSTS)
        return bool(inserted)


def _total(parts: list[Spent]) -> Spent:
    count, seconds, size, energy_mj = (
        min(sum(column), _LARGEST)
        for column in zip(*((p.count, abs(p.seconds), p.bytes, abs(p.energy_mj)) for p in parts), strict=True)
    )
    return Spent(parts[0].operation, int(count), seconds, int(size), energy_mj, parts[0].basis)
