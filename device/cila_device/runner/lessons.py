"""Labelled windows, each taught once and uploaded once, even across a crash.

One transaction queues them for both. A lesson leaves the queue once the engine has stored it together with
its idempotency key (the column `mark`), which tells after a restart how far the teaching had got.
"""

import math
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from cila.compatibility import SignalMismatch
from cila.errors import CilaError, InputError
from cila.messages import Window, new_id
from cila.signal import Signal
from cila_device.engine import Engine
from cila_device.runner.costs import Costs, LessonCost
from cila_device.runner.health import DeviceHealth
from cila_device.runner.outbox import Outbox, refusal
from cila_device.runner.store import Store, checksum, packed
from cila_device.runner.windows import AnyWindow, fitted, has_label

_MAX_QUEUED = 64  # Lessons wait only while there is no model, or its board or disk is failing.
_COMMANDS_KEPT = 10_000
# A head is megabytes, and a labelled stream would write it out for every window.
_STORE_AFTER_S, _STORE_AFTER_LESSONS = 60.0, _MAX_QUEUED // 2
_ROW_OF_KEY = "coalesce((SELECT rowid FROM lessons WHERE mark = ?), 0)"
# In place of a command's count of windows: it is withdrawn, and the engine is yet to be told.
_TO_FORGET = -1


class Lessons:
    """With no `outbox`, lessons stay on the device."""

    def __init__(
        self,
        store: Store,
        engine: Engine,
        outbox: Outbox | None,
        health: DeviceHealth,
        costs: Costs,
        clock: Callable[[], float],
    ) -> None:
        self._store, self._engine, self._outbox, self._health = store, engine, outbox, health
        self._clock, self._pending = clock, True
        self._signal: Signal | None = None  # Of the model that was last taught.
        self._last_taught = ""
        self._unstored, self._store_at = 0, math.inf
        self._cost = LessonCost(costs, engine)

    def applied(self, command: int) -> int | None:
        """How many windows a command taught, if it has come before. A withdrawn lesson taught none."""
        rows = self._store.read("SELECT max(0, windows) FROM commands WHERE command = ?", command)
        return int(rows[0][0]) if rows else None

    def is_learned(self, command: int) -> bool:
        return bool(self._store.read("SELECT 1 FROM commands WHERE command = ? AND learned", command))

    def note(self, command: int, windows: int = 0) -> None:
        """Remember that a command has been applied, and how many windows it took."""
        self._store.write("INSERT OR REPLACE INTO commands VALUES (?, ?, 0)", command, windows)
        self._store.write("DELETE FROM commands WHERE rowid <= last_insert_rowid() - ?", _COMMANDS_KEPT)

    def from_stream(self, windows: Sequence[Window], *, teach: bool) -> int:
        """Take windows that the sensor's own stream labelled. Returns how many the outbox had no room for."""
        with self._store.writing():
            if self.applied(windows[0].command) is not None:  # The bout was withdrawn while it goes on.
                return 0
            if teach and self._has_room():
                self._queue(windows)
            return len(windows) - self._outbox.put(windows) if self._outbox else 0

    def from_command(self, windows: Sequence[Window], session_id: int) -> None:
        """Take all of an operator's windows, or none."""
        with self._store.writing():
            if not self._has_room():
                raise InputError("The device has too many lessons waiting for a model; release one first.")
            if self._outbox and self._outbox.put(windows, session_id=session_id) < len(windows):
                raise InputError(refusal(windows[0]))
            self._queue(windows)
            self.note(windows[0].command, len(windows))

    def undo(self, command: int, *, has_model: bool) -> None:
        """With no model the engine cannot forget yet, so `teach` tells it once there is one."""
        if has_model:
            self.store()  # The engine's key finds its place in the queue only while that row exists.
        with self._store.writing():
            self._store.write("DELETE FROM lessons WHERE command = ?", command)
            self._store.write("DELETE FROM outbox WHERE command = ?", command)
            self.note(command, _TO_FORGET)  # This also stops a label that is still on its way.
        self._signal = None  # It may have been one of the unusable lessons, so those are judged again.
        if has_model:
            self._forget_withdrawn()

    def relabel(self, old: str, new: str | None, *, has_model: bool) -> None:
        """Rename or remove a class in the engine and in the queue. If it is cut short, it can be repeated."""
        if has_model:
            self.store()  # Now the queue holds only what the engine has not learned.
        self._engine.relabel(old, new)
        with self._store.writing():
            for (rowid,) in self._store.read("SELECT rowid FROM lessons"):
                lesson = self._store.decode("lessons", rowid, "command, windows", list[AnyWindow])
                if lesson and has_label(lesson[0], old):
                    self._relabel_queued(rowid, lesson, new)
        self._signal = None  # The unusable lessons are judged again, since their message names a label.

    def teach(self, signal: Signal) -> None:
        """Hand what is queued to the engine, which runs a model of `signal`."""
        if signal is not self._signal:
            self._forget_withdrawn()
            self._requeue_unusable()
            self._signal = signal
        if self._pending:
            self._drop_stored()
            query = f"SELECT rowid, mark FROM lessons WHERE rowid > {_ROW_OF_KEY} AND NOT unusable ORDER BY 1"
            for rowid, key in self._store.read(query, self._last_taught):
                self._teach(rowid, key, signal)
                self._drop_stored()
            self._pending = False
        if self._unstored >= _STORE_AFTER_LESSONS or self._clock() >= self._store_at:
            self.store()

    def store(self) -> None:
        """Have the engine, which must run a model, store all that it was taught."""
        with self._cost.storing():
            self._engine.store()
        self._drop_stored()
        self._unstored, self._store_at = 0, math.inf

    def _teach(self, rowid: int, key: str, signal: Signal) -> None:
        if not (lesson := self._store.decode("lessons", rowid, "command, windows", list[AnyWindow])):
            return
        label, command = lesson[0].label or "", lesson[0].command
        try:
            windows = fitted(lesson, signal)
            with self._cost.teaching(windows):
                self._engine.teach(windows, label, command, key)
        except SignalMismatch as error:
            self._store.write("UPDATE lessons SET unusable = 1 WHERE rowid = ?", rowid)
            problem = f"A lesson of '{label}' is kept, but this model cannot learn it: {error}."
            self._health.set_problem("lessons", problem)
        except CilaError as error:  # Such as one class too many. The gateway still gets the windows.
            self._health.complain(f"A lesson was not learned: {error}")
            self._store.write("DELETE FROM lessons WHERE rowid = ?", rowid)
        else:
            self._last_taught, self._unstored = key, self._unstored + 1
            wait_s = 0 if self.applied(command) else _STORE_AFTER_S  # An operator's label is stored at once.
            self._store_at = min(self._store_at, self._clock() + wait_s)
            self._store.write("UPDATE commands SET learned = 1 WHERE command = ?", command)

    def _relabel_queued(self, rowid: int, lesson: Sequence[Window], new: str | None) -> None:
        if new is None:
            self._store.write("DELETE FROM lessons WHERE rowid = ?", rowid)
            return
        data = packed([replace(window, label=new) for window in lesson])
        statement = "UPDATE lessons SET windows = ?, checksum = ? WHERE rowid = ?"
        self._store.write(statement, data, checksum(lesson[0].command, data), rowid)

    def _forget_withdrawn(self) -> None:
        for (command,) in self._store.read("SELECT command FROM commands WHERE windows = ?", _TO_FORGET):
            self._engine.forget(command)
            self._store.write("UPDATE commands SET windows = 0 WHERE command = ?", command)

    def _requeue_unusable(self) -> None:
        """Another model may be able to learn them, so they go to the back of the queue."""
        [(last,)] = self._store.read("SELECT max(rowid) FROM lessons")
        self._store.write("UPDATE lessons SET unusable = 0, rowid = rowid + ? WHERE unusable", last)
        self._health.set_problem("lessons", "")
        self._pending = True

    def _drop_stored(self) -> None:
        statement = f"DELETE FROM lessons WHERE rowid <= {_ROW_OF_KEY} AND NOT unusable"
        self._store.write(statement, self._engine.idempotency_key)

    def _has_room(self) -> bool:
        return bool(
            self._store.read("SELECT count(*) < ? FROM lessons WHERE NOT unusable", _MAX_QUEUED)[0][0]
        )

    def _queue(self, windows: Sequence[Window]) -> None:
        data, command = packed(windows), windows[0].command
        row = f"{new_id():x}", data, command, checksum(command, data)
        self._store.write("INSERT INTO lessons VALUES (?, ?, ?, ?, 0)", *row)
        self._pending = True
