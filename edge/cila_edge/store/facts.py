"""The fleet's single values, such as its key and its signal, as typed attributes."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from cila.signal import Signal
from cila_edge.store.database import FleetDatabase

Value = TypeVar("Value")
Default = TypeVar("Default")


@dataclass(frozen=True)
class GatewayReport:
    """What a running gateway writes about itself every second."""

    connected: bool = False
    training: bool = False
    trouble: str = ""
    strangers: int = 0  # Messages from devices that are not enrolled.


@dataclass(frozen=True)
class _Fact(Generic[Value, Default]):
    """An attribute that is one row of the `facts` table. Setting it to None deletes the row."""

    name: str
    kind: type[Value]
    default: Default

    def __get__(self, facts: "Facts", _: object) -> Value | Default:
        data = facts.db.one("SELECT value FROM facts WHERE name = ?", self.name)
        return self.default if data is None else facts.db.decode(data, self.kind)

    def __set__(self, facts: "Facts", value: Value | Default) -> None:
        if value is None:
            facts.db.run("DELETE FROM facts WHERE name = ?", self.name)
        else:
            facts.db.run("REPLACE INTO facts VALUES (?, ?)", self.name, facts.db.encode(value))


class Facts:
    signing_key = _Fact("signing_key", bytes, b"")
    signal = _Fact("signal", Signal, None)
    counter = _Fact("counter", int, 0)  # Of the newest release.
    restored_at_counter = _Fact("restored_at_counter", int, 0)
    revision = _Fact("revision", int, 0)  # Rises with each change that outdates a round in progress.
    keeps_no_windows = _Fact("keeps_nothing", bool, False)  # The learner has no replay buffer.
    idle_s = _Fact("idle_s", float, 0.0)  # Running time since the last round, counted across restarts.
    gateway = _Fact("pulse", GatewayReport, None)
    # `cila_edge.federation` defines what these two hold.
    membership = _Fact("membership", msgspec.Raw, None)
    offer = _Fact("offer", msgspec.Raw, None)

    def __init__(self, db: FleetDatabase) -> None:
        self.db = db

    def dropped(self, reason: str) -> int:
        return _Fact(f"dropped_{reason}", int, 0).__get__(self, None)

    def count_dropped(self, reason: str, windows: int) -> None:
        _Fact(f"dropped_{reason}", int, 0).__set__(self, self.dropped(reason) + windows)
