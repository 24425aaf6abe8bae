"""A fleet's folder: one SQLite file, the learner's states, and locks. See docs/formats/store.md."""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from cila.errors import InputError, StateError
from cila.files import locked, write_atomically
from cila.identity import Topics, fleet_id
from cila.messages import Command, Done
from cila.release import public_key
from cila_edge.store.alerts import Alerts
from cila_edge.store.batches import Batches
from cila_edge.store.commands import TOO_OLD, Commands, understands
from cila_edge.store.costs import Costs
from cila_edge.store.database import FleetDatabase, new_store
from cila_edge.store.devices import Devices
from cila_edge.store.edits import Edits
from cila_edge.store.facts import Facts
from cila_edge.store.models import Models
from cila_edge.store.signals import Signals
from cila_edge.store.states import STATES_FOLDER, States
from cila_edge.store.unfamiliar import UnfamiliarSegments
from cila_edge.store.windows import Windows

STORE_FILE = "store.sqlite"
# A folder with any of these has held a fleet.
_TRACES = f"{STORE_FILE}-wal", "gateway.lock", "training.lock", "broker", f"{STATES_FOLDER}/{'[0-9a-f]' * 16}"


class Store:
    """One thread's view of a fleet. Changes that belong together go in one `db.transaction()`."""

    def __init__(self, folder: Path, *, create: bool = False, clock: Callable[[], float] = time.time) -> None:
        self.folder = folder
        if create:
            _create_if_new(folder)
        if not (folder / STORE_FILE).exists():
            raise _no_store(folder)
        self.db = FleetDatabase(folder / STORE_FILE, clock)
        self.facts = Facts(self.db)
        self.commands = Commands(self.db)
        self.devices = Devices(self.db)
        self.alerts = Alerts(self.db)
        self.unfamiliar = UnfamiliarSegments(self.db)
        self.costs = Costs(self.db)
        self.edits = Edits(self.db)
        self.signals = Signals(self.db, self.facts)
        self.states = States(self.db, folder / STATES_FOLDER)
        self.batches = Batches(self.db, self.devices, self.commands)
        self.windows = Windows(self.db, self.facts, self.signals, self.batches, self.edits)
        self.models = Models(self.db, self.facts, self.batches, self.windows, self.states)

    @classmethod
    @contextmanager
    def reading(cls, folder: Path) -> Iterator[Self]:
        """The store as of one moment."""
        with cls(folder) as store, store.db.transaction(write=False):
            yield store

    @classmethod
    @contextmanager
    def changing(cls, folder: Path) -> Iterator[Self]:
        """The store, for one change that is made whole or not at all."""
        with cls(folder) as store, store.db.transaction():
            yield store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    @property
    def topics(self) -> Topics:
        return Topics(fleet_id(public_key(self.facts.signing_key)))

    def has_broker(self) -> bool:
        return any(self.folder.glob("broker/[!.]*"))

    def broker_folder(self) -> Path:
        """A new broker would have another port and no logins, so no enrolled device could reach it."""
        folder = self.folder / "broker"
        if self.devices.secrets() and not self.has_broker():
            raise StateError(
                f"{folder} is missing, though devices are enrolled; put it back, or use `cila fleet restore` "
                "on a backup. To do without it, use `cila fleet revoke` on each device and enrol it again."
            )
        return folder

    def take_answer(self, device: str, done: Done) -> None:
        """Record a device's answer. If a label came too late for the device, apply it to stored windows."""
        batch = self.batches.of_command(device, done.command) if done.command else None
        if batch and self.commands.is_pending(done.command):
            if done.error:
                self.batches.note_not_on_device(batch)
                if joined := self.windows.label_late(batch):
                    done = Done(done.command, windows=joined, learned=False)
            self.batches.note_answer(batch, done)
        self.commands.answer(device, done)

    def send(self, device: str, command: Command) -> int:
        """Queue a command for an enrolled device, unless it is known not to understand it. Returns its id."""
        if not understands(self.devices.health(device).heartbeat, type(command)):
            raise InputError(f"{device} {TOO_OLD}")
        self.commands.send(device, command)
        return command.command

    def check(self) -> None:
        """Read the whole fleet, and raise an error that names the first damage found."""
        self.db.check_structure()
        self.db.check_values(skipping="samples")
        if damaged := self.windows.damaged():
            raise StateError(
                f"{self.db.path} is damaged: {len(damaged)} windows do not match their checksums; "
                "restart the gateway to drop them, or use `cila fleet restore` on a backup."
            )
        for state in self.models.state_folders().values():
            self.states.check(state)

    def repair(self) -> None:
        """Drop damaged windows and earlier states, which a fleet can do without. Other damage is an error."""
        self.db.check_structure()
        self.db.check_values(skipping="samples")
        self.windows.drop_damaged()
        self.models.drop_damaged_states()

    def release_signal(self) -> None:
        """Where no model and no kept window depends on the fleet's signal, choose it again."""
        is_needed = self.windows.count("held", 1) or self.windows.count("quarantined", 1)
        if not is_needed and not self.models.running():
            self.signals.choose_again(None)

    def set_kind(self, kind: str) -> None:
        """For a fleet that has yet to get a model. Windows that wait are sorted by it."""
        with self.db.transaction():
            if kind != self.facts.kind:
                self.facts.kind = kind
                self.release_signal()

    def erase_learned_windows(self) -> None:
        """Where the learner keeps no raw windows, leave no trace of those that a release has learned."""
        with self.db.transaction():
            if not self.facts.keeps_no_windows or self.models.on_trial():
                return
            if not self.windows.erase_learned():
                return
            self.commands.erase_fetched()
        self.erase_journal()

    def erase_journal(self) -> None:
        """Deleted values stay in SQLite's journal until this. Call it outside a transaction."""
        self.db.run("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def training(self) -> Iterator[None]:
        """Wait for the sole right to add or remove states."""
        with (self.folder / "training.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Be this fleet's only gateway. The kernel lets go however the process ends."""
        with (self.folder / "gateway.lock").open("a") as lock:
            for _ in range(20):  # `is_served` holds the lock for an instant.
                if _take(lock.fileno(), fcntl.LOCK_EX):
                    break
                time.sleep(0.05)
            else:
                raise StateError(f"A gateway already serves {self.folder}; stop it, or use another --fleet.")
            self.facts.gateway = None  # The report of the last run.
            yield

    def is_served(self) -> bool:
        with (self.folder / "gateway.lock").open("a") as lock:
            return not _take(lock.fileno(), fcntl.LOCK_SH)


def _create_if_new(folder: Path) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with locked(folder):
        if not (folder / STORE_FILE).exists() and not _has_held_a_fleet(folder):
            write_atomically(folder / STORE_FILE, new_store(), private=True)
            FleetDatabase(folder / STORE_FILE).close()  # Only one process at a time can turn on WAL mode.


def _has_held_a_fleet(folder: Path) -> bool:
    return any(any(folder.glob(trace)) for trace in _TRACES)


def _no_store(folder: Path) -> StateError:
    if _has_held_a_fleet(folder):
        return StateError(
            f"{folder / STORE_FILE} is missing, though the rest of a fleet is there; "
            "put it back, or move the folder aside and use `cila fleet restore` on a backup."
        )
    return StateError(f"{folder} holds no fleet; name one with --fleet, or start one with `cila fleet init`.")


def _take(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
