"""The renames, merges and removals of classes, and how far each has got."""

from cila_edge.store.database import FleetDatabase
from cila_edge.store.history import Edit, edited_name


class Edits:
    def __init__(self, db: FleetDatabase) -> None:
        self._db = db

    def add(self, edit: Edit) -> None:
        self._db.run("INSERT INTO edits VALUES (NULL, ?, ?, FALSE)", edit.old, edit.new)

    def unapplied(self) -> tuple[Edit, ...]:
        """Those that the learner's states have yet to get, in order."""
        return self._select("NOT applied")

    def note_applied(self) -> None:
        self._db.run("UPDATE edits SET applied = TRUE")

    def current_name(self, device: str, label: str) -> str | None:
        """What a label that `device` gave before it had the latest edits is called now; None if removed."""
        return edited_name(label, self._select("id > (SELECT last_edit FROM devices WHERE name = ?)", device))

    def devices_behind(self) -> set[str]:
        """Those that may still upload a label from before an edit."""
        query = "SELECT name FROM devices WHERE last_edit < (SELECT max(id) FROM edits) AND secret NOT NULL"
        return {name for (name,) in self._db.run(query)}

    def note_caught_up(self, device: str) -> None:
        newest = "SELECT coalesce(max(id), 0) FROM edits"
        self._db.run(f"UPDATE devices SET last_edit = ({newest}) WHERE name = ?", device)

    def _select(self, condition: str, *values: object) -> tuple[Edit, ...]:
        rows = self._db.run(f"SELECT old, new FROM edits WHERE {condition} ORDER BY id", *values)
        return tuple(Edit(*row) for row in rows)
