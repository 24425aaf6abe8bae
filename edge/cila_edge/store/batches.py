"""A batch is one act of labelling: a segment of one device with one label. It is withdrawn as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cila.errors import InputError
from cila.labels import label_key
from cila.messages import Done, Span, Undo, new_id
from cila_edge.store.commands import Commands
from cila_edge.store.database import FleetDatabase
from cila_edge.store.devices import Devices
from cila_edge.store.stages import Progress, Stage, stage_of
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
    on_device: bool  # Its device holds it as a lesson, and has not been told to forget it.
    device_learned: bool | None  # Whether its device had a model to teach it to. Older runners do not say.
    windows: dict[str, int]  # How many are in each state.
    stage: Stage
    summary: str  # The stage as a sentence, with its reason or its model.


class Batches:
    def __init__(self, db: FleetDatabase, devices: Devices, commands: Commands) -> None:
        self._db, self._devices, self._commands = db, devices, commands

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
            self._commands.send(batch.device, Undo(new_id(), batch.command))
            self.note_not_on_device(batch)

    def note_not_on_device(self, batch: Batch) -> None:
        self._db.run("UPDATE batches SET on_device = FALSE WHERE id = ?", batch.id)

    def note_answer(self, batch: Batch, done: Done) -> None:
        self._db.run("UPDATE batches SET error = nullif(?, '') WHERE id = ?", done.error, batch.id)
        self.note_learned(batch.id, done.learned)

    def note_learned(self, batch: int, learned: bool | None) -> None:
        """The device's first word on it stands, since its answer knows more than its windows do."""
        self._db.run(
            "UPDATE batches SET device_learned = coalesce(device_learned, ?) WHERE id = ?", learned, batch
        )

    def set_accepted(self, batch: int, accepted: bool) -> None:
        self._db.run("UPDATE batches SET accepted = ? WHERE id = ?", accepted, batch)

    def rename(self, batch: int, label: str) -> None:
        self._db.run("UPDATE batches SET label = ? WHERE id = ?", label, batch)

    def remove(self, batch: int) -> None:
        """Withdraw it, delete its windows, and store none that come later."""
        self._db.run("DELETE FROM windows WHERE batch = ?", batch)
        self._db.run(
            "UPDATE batches SET withdrawn = TRUE, removed = TRUE, on_device = FALSE WHERE id = ?", batch
        )

    def was_ordered(self, batch: int) -> bool:
        """Whether it comes from an operator's command, and not from the label column of a stream."""
        query = "SELECT 1 FROM batches JOIN commands ON commands.id = command WHERE batches.id = ?"
        return bool(self._db.one(query, batch))

    def is_removed(self, batch: int) -> bool:
        return bool(self._db.one("SELECT removed FROM batches WHERE id = ?", batch))

    def get(self, batch: int) -> Batch:
        if not 0 < batch < 2**63 or not (found := self._select("id = ?", batch)):
            raise InputError(f"There is no batch {batch}; `cila fleet batches` lists them.")
        return found[0]

    def of_command(self, device: str, command: int) -> Batch | None:
        return next(iter(self._select("device = ? AND command = ?", device, command)), None)

    def newest(self, limit: int, device: str | None = None, before: int | None = None) -> list[Batch]:
        return self._select(
            "device = coalesce(?, device) AND (?2 IS NULL OR id < ?2) ORDER BY id DESC LIMIT ?",
            *(device, before, limit),
        )

    def overlapping(self, device: str, span: Span) -> list[Batch]:
        """Those that stand, and share some of a device's signal with `span`."""
        return self._select(
            "device = ? AND session_id = ? AND start_s < ? AND stop_s > ? "
            "AND NOT withdrawn AND error IS NULL",
            *(device, span.session_id, span.stop_s, span.start_s),
        )

    def of_class(self, label: str) -> list[Batch]:
        """Under any spelling, and the withdrawn ones too."""
        spellings = [name for (name,) in self._db.run("SELECT DISTINCT label FROM batches")]
        same = [name for name in spellings if label_key(name) == label_key(label)]
        return [batch for name in same for batch in self._select("label = ?", name)]

    def windows_by_label(self) -> list[tuple[str, str, str | None, int]]:
        """For the batches that stand: each label and device, with how many windows it has in each state."""
        return self._db.run(
            "SELECT label, batches.device, state, count(windows.id) FROM batches "
            "LEFT JOIN windows ON batch = batches.id WHERE NOT withdrawn AND error IS NULL "
            "AND (windows.id NOT NULL OR dropped_as IS NULL) GROUP BY 1, 2, 3 ORDER BY min(batches.id)"
        )

    def ever_quarantined(self, model: int) -> list[Batch]:
        return self._select("id IN (SELECT batch FROM quarantines WHERE model = ?)", model)

    def quarantined(self) -> dict[int, list[Batch]]:
        """By the model that they were set aside with."""
        found: dict[int, list[Batch]] = {}
        rows = self._db.run("SELECT DISTINCT model, batch FROM windows WHERE state = 'quarantined'")
        for model, batch in rows:
            found.setdefault(model, []).append(self.get(batch))
        return found

    def count_undecided(self) -> int:
        quarantined = "SELECT batch FROM windows WHERE state = 'quarantined'"
        return int(self._db.one(f"SELECT count(*) FROM batches WHERE NOT accepted AND id IN ({quarantined})"))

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
        return [self._batch(row) for row in self._db.run(f"SELECT * FROM batches WHERE {condition}", *values)]

    def _batch(self, row: Sequence[Any]) -> Batch:
        batch, device, label, at, command, session_id, start_s, stop_s, *flags = row
        withdrawn, on_device, device_learned, error, accepted, removed, dropped_as = flags
        windows = dict(self._db.run("SELECT state, count(*) FROM windows WHERE batch = ? GROUP BY 1", batch))
        model = self._db.one("SELECT max(model) FROM windows WHERE batch = ?", batch)
        problem = self._db.one("SELECT problem FROM windows WHERE batch = ? AND state = 'unusable'", batch)
        stage, summary = stage_of(
            Progress(
                states=windows,
                dropped_as=dropped_as,
                model=model,
                is_on_trial=self._db.one("SELECT status FROM models WHERE id = ?", model) == "trial",
                problem=problem or error or "",
                is_pending=self._commands.is_pending(command),
                accepted=accepted,
                withdrawn=withdrawn,
                removed=removed,
            )
        )
        return Batch(
            *(batch, device, label, at, command, Span(session_id, start_s, stop_s)),
            withdrawn=bool(withdrawn),
            on_device=bool(on_device),
            device_learned=None if device_learned is None else bool(device_learned),
            windows=windows,
            stage=stage,
            summary=summary,
        )
