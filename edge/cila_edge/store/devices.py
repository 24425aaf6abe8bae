"""Who is enrolled, what each device last said, its drift, and the commands on their way to it."""

from typing import Any

import msgspec

from cila.errors import InputError
from cila.messages import Command, Done, Fetch, Heartbeat, Undo
from cila_edge.store.checksums import with_checksum
from cila_edge.store.database import FleetDatabase

SILENCE_S = 30  # After this long without a heartbeat, a device is offline.
KEPT_COMMANDS = 200  # Answered ones, with the signal that they fetched.
MAX_PENDING_COMMANDS = 100  # For each device.
KEPT_DRIFT_POINTS = 100_000
DRIFT_THINNING = 64  # As many older points are kept again, one in so many.
_COMMAND: Any = Command  # To mypy, a union is not a type that can be passed.


class Health(msgspec.Struct):
    """What the gateway knows of one device."""

    heartbeat: Heartbeat | None = None
    heard_at: float | None = None  # The wall clock, for people.
    heard_s: float | None = None  # The monotonic clock; None until this run of the gateway has heard it.
    counter: int | None = None  # Of the release that it runs, as its signature proves.
    cloned: bool = False
    drift: float = 0.0  # 1 or more is an alarm.
    drifted: bool = False  # There was one under the release that it runs.
    received: int = 0  # Windows.
    refused: dict[str, int] = {}  # Messages, by reason.

    def is_online(self, now_s: float) -> bool:
        return self.heard_s is not None and 0 <= now_s - self.heard_s < SILENCE_S


class Devices:
    def __init__(self, db: FleetDatabase) -> None:
        self._db = db

    def enrol(self, name: str, secret: bytes) -> None:
        self._db.run(
            "INSERT INTO devices (name, secret) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET secret = ?2",
            *(name, with_checksum(secret)),
        )

    def revoke(self, name: str) -> None:
        self._db.run("UPDATE devices SET secret = NULL WHERE name = ?", name)
        self._db.run("DELETE FROM commands WHERE device = ?", name)

    def is_enrolled(self, name: str) -> bool:
        return self._db.one("SELECT secret FROM devices WHERE name = ?", name) is not None

    def secrets(self) -> dict[str, bytes]:
        rows = self._db.run("SELECT name, secret FROM devices WHERE secret IS NOT NULL")
        return {name: self._db.verified(secret, f"the secret of {name}") for name, secret in rows}

    def health(self, name: str) -> Health:
        if not self.is_enrolled(name):
            raise InputError(f"No device is enrolled as {name[:80]!r}; `cila fleet status` lists them.")
        return self.last_health(name)

    def last_health(self, name: str) -> Health:
        return self._health(self._db.one("SELECT health FROM devices WHERE name = ?", name))

    def all(self) -> list[tuple[str, bool, Health]]:
        """Each device's name, whether it is revoked, and its health."""
        rows = self._db.run("SELECT name, secret IS NULL, health FROM devices ORDER BY name")
        return [(name, bool(revoked), self._health(data)) for name, revoked, data in rows]

    def report(self, name: str, health: Health) -> None:
        self._db.run("UPDATE devices SET health = ? WHERE name = ?", self._db.encode(health), name)

    def record_drift(self, name: str, level: float) -> None:
        """Older points are thinned, so that a month fits. Their alarms stay."""
        db = self._db
        point = db.one("INSERT INTO drift VALUES (NULL, ?, ?, ?) RETURNING id", name, db.clock(), level)
        if (aged := point - KEPT_DRIFT_POINTS) % DRIFT_THINNING:
            db.run("DELETE FROM drift WHERE id = ? AND level < 1", aged)
        db.keep_newest("drift", DRIFT_THINNING * KEPT_DRIFT_POINTS)
        if level >= 1:
            db.add_event(f"{name} has drifted; a few labels from it would help.")

    def drift_summary(
        self, seconds: float, buckets: int, name: str | None
    ) -> list[tuple[float, float, float]]:
        now = self._db.clock()
        recent = (
            f"FROM drift WHERE at BETWEEN ?1 AND ?2 AND {'?3 IS NULL' if name is None else 'device = ?3'}"
        )
        [(first, last)] = self._db.run(f"SELECT min(at), max(at) {recent}", now - seconds, now, name)
        if first is None:
            return []
        return self._db.run(
            f"SELECT avg(at), avg(level), max(level) {recent} "
            "GROUP BY CAST((at - ?1) / ?4 AS INTEGER) ORDER BY 1",
            *(first, last, name, (last - first + 0.001) / buckets),
        )

    def send(self, name: str, command: Command) -> None:
        """Queue `command`. A new `Fetch` replaces any that the device has not answered."""
        if not isinstance(command, Undo):  # A rollback may need any number of those.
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
            if self._db.decode(data, Done).samples:
                self._db.run("DELETE FROM commands WHERE id = ?", command)

    def _health(self, data: bytes | None) -> Health:
        return self._db.decode(data, Health) if data else Health()
