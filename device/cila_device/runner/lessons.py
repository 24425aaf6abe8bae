"""Labelled windows, each taught once and uploaded once wherever a crash falls.

One transaction queues them for both and notes their command. A lesson leaves the queue once the engine
has stored it together with its mark, which tells after a restart how far the teaching had got.
"""

import math
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from cila.errors import CilaError, InputError
from cila.messages import Samples, Window, new_id
from cila.signal import Signal
from cila_device.engine import Engine
from cila_device.runner.health import DeviceHealth
from cila_device.runner.outbox import Outbox, refusal
from cila_device.runner.store import Store

_MAX_QUEUED = 64  # Lessons wait only while there is no model, or its board or disk is failing.
_COMMANDS_KEPT = 10_000
# A head is megabytes, and a labelled stream would write it out for every window.
_STORE_AFTER_S, _STORE_AFTER_LESSONS = 60.0, _MAX_QUEUED // 2
_MARKED_ROW = "coalesce((SELECT rowid FROM lessons WHERE mark = ?), 0)"


class _AnySamples(Samples, frozen=True):
    data: bytes


class _AnyWindow(Window, frozen=True):
    """A window may be too large for a message, and still be learned."""

    samples: _AnySamples


def same_windows(one: Signal, other: Signal) -> bool:
    """Whether windows of one signal are windows of the other, as when a first model adds only the units."""
    return (one.channels, one.window, one.rate_hz) == (other.channels, other.window, other.rate_hz)


class Lessons:
    """With no `outbox`, lessons stay on the device."""

    def __init__(
        self,
        store: Store,
        engine: Engine,
        outbox: Outbox | None,
        health: DeviceHealth,
        clock: Callable[[], float],
    ) -> None:
        self._store, self._engine, self._outbox, self._health = store, engine, outbox, health
        self._clock, self._pending = clock, True
        self._last_taught = ""
        self._unstored, self._store_at = 0, math.inf

    def applied(self, command: int) -> int | None:
        """How many windows a command taught, if it has come before."""
        rows = self._store.read("SELECT windows FROM commands WHERE command = ?", command)
        return int(rows[0][0]) if rows else None

    def from_stream(self, windows: Sequence[Window], *, teach: bool) -> int:
        """Take windows that the sensor's own stream labelled. Returns how many the outbox had no room for."""
        with self._store.writing():
            if teach and self._has_room():
                self._queue(windows, 0)
            return len(windows) - self._outbox.put(windows) if self._outbox else 0

    def from_command(self, windows: Sequence[Window], command: int) -> None:
        """Take all of an operator's windows, or none."""
        with self._store.writing():
            if not self._has_room():
                raise InputError("The device has too many lessons waiting for a model; release one first.")
            if self._outbox and self._outbox.put(windows) < len(windows):
                raise InputError(refusal(windows[0]))
            self._queue(windows, command)
            self._note(command, len(windows))

    def undo(self, command: int, *, taught: bool) -> None:
        if taught:
            self.store()  # The row that the engine's mark stands for must not go before those ahead of it.
        with self._store.writing():
            self._store.write("DELETE FROM lessons WHERE command = ?", command)
            self._note(command, 0)  # In case the label itself is still on its way.
        if taught:
            self._engine.forget(command)

    def teach(self, signal: Signal) -> None:
        """Hand what is queued to the engine, which runs a model of `signal`."""
        if self._pending:
            self._drop_stored()
            query = f"SELECT * FROM lessons WHERE rowid > {_MARKED_ROW} ORDER BY rowid"
            for mark, packed, command in self._store.read(query, self._last_taught):
                try:
                    self._teach(msgspec.msgpack.decode(packed, type=list[_AnyWindow]), signal, command, mark)
                except CilaError as error:  # Such as one class too many. The gateway still gets the windows.
                    self._health.complain(f"A lesson was not learned: {error}")
                    self._store.write("DELETE FROM lessons WHERE mark = ?", mark)
                self._drop_stored()
            self._pending = False
        if self._unstored >= _STORE_AFTER_LESSONS or self._clock() >= self._store_at:
            self.store()

    def store(self) -> None:
        """Have the engine, which must run a model, store all that it was taught."""
        self._engine.store()
        self._drop_stored()
        self._unstored, self._store_at = 0, math.inf

    def _drop_stored(self) -> None:
        self._store.write(f"DELETE FROM lessons WHERE rowid <= {_MARKED_ROW}", self._engine.idempotency_key)

    def _teach(self, lesson: Sequence[Window], signal: Signal, command: int, mark: str) -> None:
        windows = np.stack([window.samples.array.T for window in lesson])
        if not same_windows(lesson[0].samples.signal, signal):
            raise InputError("it was labelled before the first model came, which takes other windows.")
        with self._health.spending("update", windows.nbytes, self._engine):
            self._engine.teach(windows, lesson[0].label or "", command, mark)
        self._last_taught, self._unstored = mark, self._unstored + 1
        self._store_at = min(self._store_at, self._clock() + _STORE_AFTER_S)

    def _has_room(self) -> bool:
        return bool(self._store.read("SELECT count(*) < ? FROM lessons", _MAX_QUEUED)[0][0])

    def _queue(self, windows: Sequence[Window], command: int) -> None:
        packed = msgspec.msgpack.encode(windows)
        self._store.write("INSERT INTO lessons VALUES (?, ?, ?)", f"{new_id():x}", packed, command)
        self._pending = True

    def _note(self, command: int, windows: int) -> None:
        self._store.write("INSERT OR REPLACE INTO commands VALUES (?, ?)", command, windows)
        self._store.write("DELETE FROM commands WHERE rowid <= last_insert_rowid() - ?", _COMMANDS_KEPT)
