"""The fleet's single values, such as its key and its signal, as typed attributes."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from cila.reading import ReadOptions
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


@dataclass
class _Fact(Generic[Value, Default]):
    """An attribute that is the row of that name in the `facts` table. Setting it to None deletes the row."""

    kind: type[Value]
    default: Default

    def __set_name__(self, _: object, name: str) -> None:
        self.name = name

    def __get__(self, facts: "Facts", _: object) -> Value | Default:
        data = facts.db.one("SELECT value FROM facts WHERE name = ?", self.name)
        return self.default if data is None else facts.db.decode(data, self.kind)

    def __set__(self, facts: "Facts", value: Value | Default) -> None:
        if value is None:
            facts.db.run("DELETE FROM facts WHERE name = ?", self.name)
        else:
            facts.db.run("REPLACE INTO facts VALUES (?, ?)", self.name, facts.db.encode(value))


class Facts:
    signing_key = _Fact(bytes, b"")
    signal = _Fact(Signal, None)
    kind = _Fact(str, "")  # As the settings last gave it. It counts only until there is a signal.
    read_options = _Fact(ReadOptions, ReadOptions())  # Those of earlier recordings, for the next ones.
    counter = _Fact(int, 0)  # Of the newest release.
    restored_at_counter = _Fact(int, 0)
    revision = _Fact(int, 0)  # Rises with each change that outdates a round in progress.
    keeps_no_windows = _Fact(bool, False)  # The learner has no replay buffer.
    idle_s = _Fact(float, 0.0)  # Running time since the last round, counted across restarts.
    gateway = _Fact(GatewayReport, None)
    dropped = _Fact(dict[str, int], None)  # Windows, by their state then or as "damaged".
    # `cila_edge.federation` defines what these two hold.
    membership = _Fact(msgspec.Raw, None)
    offer = _Fact(msgspec.Raw, None)

    def __init__(self, db: FleetDatabase) -> None:
        self.db = db
