"""The commands on their way to each device, and its answers."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from cila.errors import InputError
from cila.messages import Command, Done, Fetch, ForgetNormal, Heartbeat, Relabel, Settle, Undo
from cila_edge.store.database import FleetDatabase

KEPT_COMMANDS = 200  # Answered ones, with the signal that they fetched.
MAX_PENDING_COMMANDS = 100  # For each device.
TOO_OLD = "runs an older Cila, which cannot do that; upgrade it."
_COMMAND: Any = Command  # To mypy, a union is not a type that can be passed.
_SENT_ALONE = Relabel, Settle, ForgetNormal  # Their effect depends on what came before and comes after.


def understands(heartbeat: Heartbeat | None, kind: type[Command]) -> bool:
    """A device that was never heard gets the benefit of the doubt, until its first heartbeat."""
    return heartbeat is None or kind.__name__ in heartbeat.commands


def sendable(pending: Sequence[Command]) -> list[Command]:
    """The commands that can go at once, since any of them may be lost without upsetting the others."""
    together = list(takewhile(lambda command: not isinstance(command, _SENT_ALONE), pending))
    return together[:MAX_PENDING_COMMANDS] or list(pending[:1])


class Commands:
    def __init__(self, db: FleetDatabase) -> None:
        self._db = db

    def send(self, name: str, command: Command) -> None:
        """Queue `command`. A new `Fetch` replaces any that the device has not answered."""
        if not isinstance(command, Undo | Relabel):  # These must reach it, however long it has been away.
            self._make_room(name, command)
        message = self._db.encode(command)
        self._db.run("INSERT INTO commands VALUES (?, ?, ?, NULL)", command.command, name, message)
        self._db.keep_newest("commands", KEPT_COMMANDS, sparing="done IS NULL")

    def _make_room(self, name: str, command: Command) -> None:
        rows = self._db.run("SELECT message FROM commands WHERE done IS NULL AND device = ?", name)
        if len(rows) >= MAX_PENDING_COMMANDS:
            raise InputError(f"{name} has {len(rows)} unanswered commands; wait until it is back.")
        for earlier in (self._db.decode(data, _COMMAND) for (data,) in rows):
            if isinstance(earlier, Fetch) and isinstance(command, Fetch):
                self.answer(name, Done(earlier.command, error="A later request took its place."))

    def pending(self) -> dict[str, list[Command]]:
        """For each device, in the order given."""
        found: dict[str, list[Command]] = {}
        for name, data in self._db.run(
            "SELECT device, message FROM commands WHERE done IS NULL ORDER BY rowid"
        ):
            found.setdefault(name, []).append(self._db.decode(data, _COMMAND))
        return found

    def is_pending(self, command: int) -> bool:
        return bool(self._db.one("SELECT done IS NULL FROM commands WHERE id = ?", command))

    def not_refused(self) -> Iterator[tuple[str, Command]]:
        """Every kept command but fetches and those that failed, with its device."""
        for name, data in self._db.run("SELECT device, message FROM commands"):
            command = self._db.decode(data, _COMMAND)
            if not isinstance(command, Fetch) and not (
                (done := self.outcome(command.command)) and done.error
            ):
                yield name, command

    def answer(self, name: str, done: Done) -> None:
        """Only the first answer counts, and only from the device that was asked."""
        self._db.run(
            "UPDATE commands SET done = ? WHERE id = ? AND device = ? AND done IS NULL",
            *(self._db.encode(done), done.command, name),
        )

    def outcome(self, command: int) -> Done | None:
        data = self._db.one("SELECT done FROM commands WHERE id = ?", command)
        return self._db.decode(data, Done) if data else None

    def erase_fetched(self) -> None:
        for command, data in self._db.run("SELECT id, done FROM commands WHERE done IS NOT NULL"):
            if (done := self._db.decode(data, Done)).samples or done.outline:
                self._db.run("DELETE FROM commands WHERE id = ?", command)

    def forget(self, name: str) -> None:
        self._db.run("DELETE FROM commands WHERE device = ?", name)
