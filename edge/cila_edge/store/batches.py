"""A batch is one act of labelling: a segment of one device with one label. It is withdrawn as a whole."""

from dataclasses import dataclass

from cila.errors import InputError
from cila.labels import label_key
from cila.messages import Span, Undo, new_id
from cila_edge.store.database import FleetDatabase
from cila_edge.store.devices import Devices
from cila_export.gate.segments import FILES

KEPT_EMPTY_BATCHES = 1000
_PAUSE_S = 60  # A stream that takes up the same label again within this time goes on with its batch.


@dataclass(frozen=True)
class Batch:
    id: int
    device: str
    label: str
    at: float
    command: int  # The id by which its device can undo it; 0 for files, and for an older runner's stream.
    span: Span
    withdrawn: bool
    on_device: bool  # Its device has learned it, and has not been told to forget it.
    windows: dict[str, int]  # How many are in each state.


class Batches:
    def __init__(self, db: FleetDatabase, devices: Devices) -> None:
        self._db, self._devices = db, devices

    def open(self, device: str, label: str, span: Span, command: int = 0) -> int:
        batch: int = self._db.one(
            "INSERT INTO batches (device, label, at, command, session_id, start_s, stop_s, on_device) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            *(device, label, self._db.clock(), command, span.session_id, span.start_s, span.stop_s),
            device != FILES,
        )
        return batch

    def extend(self, device: str, label: str, span: Span, command: int) -> tuple[int, bool]:
        """The batch that an uploaded window belongs to, and whether that was withdrawn meanwhile."""
        newest = self._db.run(
            "SELECT id, label, session_id, stop_s, withdrawn FROM batches "
            "WHERE device = ? AND command = ? ORDER BY id DESC LIMIT 1",
            *(device, command),
        )
        if newest:
            batch, its_label, session_id, stop_s, withdrawn = newest[0]
            is_same_stream = (its_label, session_id) == (label, span.session_id)
            if command or (is_same_stream and abs(span.start_s - stop_s) < _PAUSE_S):
                self._db.run("UPDATE batches SET stop_s = max(stop_s, ?) WHERE id = ?", span.stop_s, batch)
                return batch, bool(withdrawn)
        return self.open(device, label, span, command), False

    def undo_on_device(self, batch: Batch) -> None:
        """Tell the device to forget the batch. The command waits for a device that is away."""
        if batch.on_device and batch.command and self._devices.is_enrolled(batch.device):
            self._devices.send(batch.device, Undo(new_id(), batch.command))
            self.note_not_on_device(batch)

    def note_not_on_device(self, batch: Batch) -> None:
        self._db.run("UPDATE batches SET on_device = FALSE WHERE id = ?", batch.id)

    def get(self, batch: int) -> Batch:
        if not 0 < batch < 2**63 or not (found := self._select("id = ?", batch)):
            raise InputError(f"There is no batch {batch}; `cila fleet batches` lists them.")
        return found[0]

    def of_command(self, device: str, command: int) -> Batch | None:
        return next(iter(self._select("device = ? AND command = ?", device, command)), None)

    def newest(self, limit: int, device: str | None = None) -> list[Batch]:
        return self._select("device = coalesce(?, device) ORDER BY id DESC LIMIT ?", device, limit)

    def quarantined(self) -> dict[int, list[Batch]]:
        """By the model that they were set aside with."""
        found: dict[int, list[Batch]] = {}
        rows = self._db.run("SELECT DISTINCT model, batch FROM windows WHERE state = 'quarantined'")
        for model, batch in rows:
            found.setdefault(model, []).append(self.get(batch))
        return found

    def quarantined_but_on_devices(self) -> dict[str, list[str]]:
        """For each device, the labels that it still uses although the fleet has not accepted them."""
        found: dict[str, list[str]] = {}
        for device, label in self._db.run(
            "SELECT DISTINCT device, label FROM batches "
            "WHERE on_device AND id IN (SELECT batch FROM windows WHERE state = 'quarantined')"
        ):
            found.setdefault(device, []).append(label)
        return found

    def withdrawn_label_keys(self) -> set[str]:
        return {label_key(label) for (label,) in self._db.run("SELECT label FROM batches WHERE withdrawn")}

    def prune(self) -> None:
        in_use = "EXISTS (SELECT 1 FROM windows WHERE batch = batches.id)"
        self._db.keep_newest("batches", KEPT_EMPTY_BATCHES, sparing=in_use)

    def _select(self, condition: str, *values: object) -> list[Batch]:
        rows = self._db.run(f"SELECT * FROM batches WHERE {condition}", *values)
        counts = "SELECT state, count(*) FROM windows WHERE batch = ? GROUP BY state"
        return [
            Batch(
                batch,
                device,
                label,
                at,
                command,
                Span(*span),
                bool(withdrawn),
                bool(on_device),
                dict(self._db.run(counts, batch)),
            )
            for batch, device, label, at, command, *span, withdrawn, on_device in rows
        ]
