"""Copies of the lessons in a board's flash. A board can only learn and forget, so a rename needs them."""

from collections.abc import Sequence

from cila.head import LESSONS_KEPT
from cila.labels import label_key
from cila.messages import Window
from cila_device.runner.store import Store, checksum, packed
from cila_device.runner.windows import AnyWindow

_MAX_BYTES = 8_000_000  # Several times the flash of any supported board.


class Copies:
    """The newest windows of each lesson number, a row each. A window that comes again is kept once."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def keep(self, lesson: Sequence[Window]) -> None:
        number, key = lesson[0].command, label_key(lesson[0].label or "")
        newest = "SELECT rowid FROM copies WHERE command = ?1 ORDER BY rowid DESC LIMIT ?2"
        with self._store.writing():
            for data in map(packed, lesson[-LESSONS_KEPT:]):
                row = number, key, data, checksum(number, data)
                self._store.write("INSERT OR IGNORE INTO copies VALUES (?, ?, ?, ?)", *row)
            self._store.write(
                f"DELETE FROM copies WHERE command = ?1 AND rowid NOT IN ({newest})", number, LESSONS_KEPT
            )
            # A rare class may stay in use for ever, so only the classes with the most copies lose any.
            while self._store.read("SELECT total(length(window)) FROM copies")[0][0] > _MAX_BYTES:
                oldest = "SELECT min(rowid) FROM copies GROUP BY class ORDER BY count(*) DESC LIMIT 1"
                self._store.write(f"DELETE FROM copies WHERE rowid = ({oldest})")

    def of_class(self, label: str) -> dict[int, list[Window]]:
        """By lesson number, oldest first."""
        lessons: dict[int, list[Window]] = {}
        for (rowid,) in self._store.read(
            "SELECT rowid FROM copies WHERE class = ? ORDER BY 1", label_key(label)
        ):
            if window := self._store.decode("copies", rowid, "command, window", AnyWindow):
                lessons.setdefault(window.command, []).append(window)
        return lessons

    def drop(self, number: int) -> None:
        self._store.write("DELETE FROM copies WHERE command = ?", number)
