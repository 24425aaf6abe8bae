"""Reports that a device repeats in its heartbeats until they are dealt with, also after a restart."""

import time
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from cila.messages import Alert, CostRow, Unfamiliar
from cila_device.runner.store import Store

Report = TypeVar("Report", Alert, CostRow, Unfamiliar)


class _Entry(Struct, Generic[Report], frozen=True):
    """A report and its time: by the clock of its own session, and by the wall clock for later ones."""

    report: Report
    session_id: int
    at_s: float
    wall_s: float


class Backlog(Generic[Report]):
    """The newest `limit` reports of one kind. With a `limit` of 0 it neither keeps any nor touches `table`.

    Changes are made in memory and written by `save`, so a full disk loses nothing while the runner lives.
    """

    def __init__(
        self,
        store: Store,
        table: str,
        kind: type[Report],
        limit: int,
        session_id: int,
        now_s: Callable[[], float],
    ) -> None:
        self.is_urgent = False  # Whether a change should be saved at once.
        self._store, self._table, self._limit = store, table, limit
        self._session_id, self._now_s = session_id, now_s
        self._changed: set[int] = set()
        entry: Any = _Entry[kind]  # type: ignore[valid-type]
        ids = store.read(f"SELECT id FROM {table}") if limit else []
        entries = filter(None, (store.get(table, each, entry) for (each,) in ids))
        self._entries: dict[int, _Entry[Report]] = {
            each.report.id: each for each in sorted(entries, key=lambda each: each.wall_s)
        }

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, report_id: int) -> Report | None:
        """With its age as of now."""
        if not (entry := self._entries.get(report_id)):
            return None
        is_ours = entry.session_id == self._session_id
        age_s = self._now_s() - entry.at_s if is_ours else time.time() - entry.wall_s
        return replace(entry.report, age_s=max(0.0, age_s))

    def oldest(self, count: int | None = None) -> list[Report]:
        return list(filter(None, map(self.get, islice(self._entries, count))))

    def put(self, report: Report, *, urgent: bool = True) -> None:
        """Add `report`, whose age is as of now, or replace the one with its id."""
        if not self._limit:
            return
        times = self._now_s() - report.age_s, time.time() - report.age_s
        self._entries[report.id] = _Entry(report, self._session_id, *times)
        self._changed.add(report.id)
        self.is_urgent |= urgent
        if len(self._entries) > self._limit:
            self.remove([next(iter(self._entries))])

    def remove(self, report_ids: Iterable[int]) -> None:
        for report_id in report_ids:
            if self._entries.pop(report_id, None):
                self._changed.add(report_id)
                self.is_urgent = True

    def save(self) -> None:
        if self._changed:
            with self._store.writing():
                for report_id in self._changed:
                    self._store.put(self._table, report_id, self._entries.get(report_id))
        self._changed, self.is_urgent = set(), False
