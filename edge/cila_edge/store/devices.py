"""Who is enrolled, what each device last said, and its drift."""

import msgspec

from cila.errors import InputError
from cila.messages import Heartbeat
from cila_edge.store.checksums import with_checksum
from cila_edge.store.database import FleetDatabase, Value

SILENCE_S = 30  # After this long without a heartbeat, a device is offline.
KEPT_DRIFT_POINTS = 100_000
DRIFT_THINNING = 64  # As many older points are kept again, one in so many.


class Health(msgspec.Struct):
    """What the gateway knows of one device."""

    heartbeat: Heartbeat | None = None
    heard_at: float | None = None  # The wall clock, for people.
    heard_s: float | None = None  # The monotonic clock; None until this run of the gateway has heard it.
    counter: int | None = None  # Of the release that it runs, as its signature proves.
    cloned: bool = False
    drift: float = 0.0  # 1 or more is an alarm.
    drifted: bool = False  # The level has reached 1, and has not come down again.
    drift_advice: str = ""
    drift_accepted: int = 0  # How many of the operator's acceptances its detector has had.
    received: int = 0  # Windows.
    refused: dict[str, int] = {}  # Messages, by reason.

    def is_online(self, now_s: float) -> bool:
        has_ended = bool(self.heartbeat and self.heartbeat.ended)
        return self.heard_s is not None and 0 <= now_s - self.heard_s < SILENCE_S and not has_ended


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

    def detector(self, name: str, kind: type[Value]) -> Value | None:
        data = self._db.one("SELECT detector FROM devices WHERE name = ?", name)
        return self._db.decode(data, kind) if data else None

    def save_detector(self, name: str, detector: object) -> None:
        self._db.run("UPDATE devices SET detector = ? WHERE name = ?", self._db.encode(detector), name)

    def accept_drift(self, name: str) -> None:
        """The gateway holds the detector, and passes this on to it."""
        self._db.run("UPDATE devices SET drift_accepted = drift_accepted + 1 WHERE name = ?", name)

    def drift_acceptances(self) -> dict[str, int]:
        return dict(self._db.run("SELECT name, drift_accepted FROM devices"))

    def record_drift(self, name: str, level: float) -> None:
        """Older points are thinned, so that a month fits. Their alarms stay."""
        db = self._db
        point = db.one("INSERT INTO drift VALUES (NULL, ?, ?, ?) RETURNING id", name, db.clock(), level)
        if (aged := point - KEPT_DRIFT_POINTS) % DRIFT_THINNING:
            db.run("DELETE FROM drift WHERE id = ? AND level < 1", aged)
        db.keep_newest("drift", DRIFT_THINNING * KEPT_DRIFT_POINTS)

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

    def _health(self, data: bytes | None) -> Health:
        return self._db.decode(data, Health) if data else Health()
