"""Windows on their way to the gateway. Once queued, a window stays until the gateway acknowledges it."""

from collections.abc import Sequence

import msgspec

from cila.messages import MAX_SAMPLE_BYTES, MAX_UPLOAD_WINDOWS, Ack, Upload, Window
from cila_device.runner.store import Store, checksum, packed
from cila_device.runner.windows import has_label


def refusal(window: Window) -> str:
    """Why an outbox did not take `window`."""
    if (size := len(window.samples.data)) > MAX_SAMPLE_BYTES:
        return (
            f"A window of {size:,} bytes cannot be uploaded, as the most is {MAX_SAMPLE_BYTES:,};"
            " a fleet needs a shorter window or fewer channels."
        )
    return "The device's outbox has no room for labelled windows until the gateway takes some."


class Outbox:
    """New windows carry `session_id`, which no other process has, not even one on a copy of this disk."""

    def __init__(self, store: Store, session_id: int, capacity_bytes: float) -> None:
        self._store, self._session_id, self._capacity_bytes = store, session_id, capacity_bytes

    @property
    def waiting(self) -> int:
        return int(self._store.read("SELECT windows FROM outbox_size")[0][0])

    @property
    def fullness(self) -> float:
        return float(self._store.read("SELECT bytes FROM outbox_size")[0][0] / self._capacity_bytes)

    def put(self, windows: Sequence[Window], *, up_to: float = 1.0, session_id: int = 0) -> int:
        """Queue and number the first `windows` that keep `fullness` within `up_to`. Returns how many.

        Windows from an earlier session's signal name its `session_id`, since their times count from it.
        """
        session_id = session_id or self._session_id
        room = (up_to - self.fullness) * self._capacity_bytes
        rows = []
        for window in windows:
            row = packed(window)
            if (room := room - len(row)) < 0 or len(window.samples.data) > MAX_SAMPLE_BYTES:
                break
            rows.append((session_id, row, window.command, checksum(session_id, row)))
        with self._store.writing():
            for values in rows:
                self._store.write("INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?)", *values)
        return len(rows)

    def oldest(self) -> Upload | None:
        """As many of the oldest windows as share a session and fit in one message."""
        sizes = self._store.read(
            "SELECT sequence, epoch, length(coalesce(window, '')) FROM outbox ORDER BY sequence LIMIT ?",
            MAX_UPLOAD_WINDOWS,
        )
        if not sizes:
            return None
        session_id, total, windows = sizes[0][1], 0, []
        for index, (sequence, its_session_id, size) in enumerate(sizes):
            total += size
            if index and (its_session_id != session_id or total > MAX_SAMPLE_BYTES):
                break
            if window := self._store.decode("outbox", sequence, "epoch, window", Window):
                windows.append(msgspec.structs.replace(window, sequence=sequence))
        return Upload(session_id, tuple(windows)) if windows else None

    def relabel(self, old: str, new: str | None) -> None:
        """Rename the windows of the class `old`, or else delete them."""
        for sequence, session_id in self._store.read("SELECT sequence, epoch FROM outbox"):
            window = self._store.decode("outbox", sequence, "epoch, window", Window)
            if not window or not has_label(window, old):
                continue
            if new is None:
                self._store.write("DELETE FROM outbox WHERE sequence = ?", sequence)
            else:
                row = packed(msgspec.structs.replace(window, label=new))
                statement = "UPDATE outbox SET window = ?, checksum = ? WHERE sequence = ?"
                self._store.write(statement, row, checksum(session_id, row), sequence)

    def acknowledge(self, ack: Ack) -> None:
        self._store.write(
            "DELETE FROM outbox WHERE sequence <= ? AND epoch = ?", ack.sequence, ack.session_id
        )
