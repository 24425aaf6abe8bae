"""The fleet's signal, and the signals that windows came with. A round converts from these to that."""

from cila.compatibility import SignalMismatch, channel_order, pooled
from cila.kinds import TAKE_KINDS
from cila.signal import Signal
from cila_edge.store.database import FleetDatabase
from cila_edge.store.facts import Facts

OUT_OF_RANGE = "its values are too large to come from a sensor"


class Signals:
    def __init__(self, db: FleetDatabase, facts: Facts) -> None:
        self._db, self._facts = db, facts

    @property
    def take_kind(self) -> str:
        """`gesture` or `keyword` if the fleet learns from takes, and otherwise empty."""
        kind = signal.kind if (signal := self._facts.signal) else self._facts.kind
        return kind if kind in TAKE_KINDS else ""

    def problem(self, found: Signal) -> str | None:
        """Why windows of `found` cannot be converted to the fleet's signal, as a clause about `found`."""
        if len(found.shown) not in (0, len(found.channels)):
            return "its units are malformed"
        if (kind := self.take_kind) and found.kind != kind:
            return f"its windows were not cut around the fleet's {kind}s; upgrade the runner, or label again"
        try:
            channel_order(found, self._facts.signal or found)
        except SignalMismatch as error:
            return str(error)
        return None

    def admit(self, found: Signal) -> None:
        """The first signal in use becomes the fleet's. Later ones add what they show of the units."""
        known = self._facts.signal
        signal = pooled(known, found) if known else found
        if known is None or (signal.units, signal.shown) != (known.units, known.shown):
            self._facts.signal = signal

    def id_of(self, signal: Signal) -> int:
        value = self._db.encode(signal)
        self._db.run("INSERT OR IGNORE INTO signals (signal) VALUES (?)", value)
        return int(self._db.one("SELECT id FROM signals WHERE signal = ?", value))

    def get(self, signal_id: int) -> Signal:
        return self._db.decode(self._db.one("SELECT signal FROM signals WHERE id = ?", signal_id), Signal)

    def in_use(self) -> list[Signal]:
        """Those of the labelled windows that are or may yet be learned."""
        states = "('waiting', 'learned', 'held', 'quarantined')"
        rows = self._db.run(f"SELECT DISTINCT signal FROM windows WHERE state IN {states}")
        return [self.get(signal_id) for (signal_id,) in rows]

    def choose_again(self, first: Signal | None) -> None:
        """Make `first` the fleet's signal, or else that of the oldest label, and sort the windows by it."""
        self._facts.signal = first
        unsorted = "state IN ('waiting', 'unlabelled', 'unusable') AND problem IS NOT ?"
        labelled_first = "GROUP BY signal ORDER BY max(batch) IS NULL, min(id)"
        for (signal_id,) in self._db.run(
            f"SELECT signal FROM windows WHERE {unsorted} {labelled_first}", OUT_OF_RANGE
        ):
            if (problem := self.problem(found := self.get(signal_id))) is None:
                self.admit(found)
            state = "'unusable'" if problem else "iif(batch IS NULL, 'unlabelled', 'waiting')"
            self._db.run(
                f"UPDATE windows SET state = {state}, problem = ? WHERE signal = ? AND {unsorted}",
                *(problem, signal_id, OUT_OF_RANGE),
            )

    def prune(self) -> None:
        self._db.run("DELETE FROM signals WHERE id NOT IN (SELECT signal FROM windows)")
