"""A fleet's folder: one SQLite file, the learner's states, and locks. See docs/formats/store.md."""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from cila.errors import StateError
from cila.identity import Topics, fleet_id
from cila.messages import Done
from cila.release import public_key
from cila_edge.store.batches import Batches
from cila_edge.store.database import FleetDatabase
from cila_edge.store.devices import Devices
from cila_edge.store.facts import Facts
from cila_edge.store.models import Models
from cila_edge.store.windows import Windows

STORE_FILE = "store.sqlite"


class Store:
    """One thread's view of a fleet. Changes that belong together go in one `db.transaction()`."""

    def __init__(self, folder: Path, *, create: bool = False, clock: Callable[[], float] = time.time) -> None:
        if not create and not (folder / STORE_FILE).exists():
            raise StateError(f"{folder} holds no fleet; name one with --fleet, or start `cila gateway`.")
        self.folder = folder
        self.db = FleetDatabase(folder / STORE_FILE, clock)
        self.facts = Facts(self.db)
        self.devices = Devices(self.db)
        self.batches = Batches(self.db)
        self.windows = Windows(self.db, self.facts, self.batches)
        self.models = Models(self.db, self.facts, self.windows, folder / "states")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    @property
    def topics(self) -> Topics:
        return Topics(fleet_id(public_key(self.facts.signing_key)))

    def take_answer(self, device: str, done: Done) -> None:
        """Record a device's answer. If a label came too late for the device, apply it to stored windows."""
        batch = self.batches.of_command(device, done.command) if done.error and done.command else None
        if (
            batch
            and self.devices.outcome(done.command) is None
            and (joined := self.windows.label_late(batch))
        ):
            done = Done(done.command, windows=joined)
        self.devices.answer(device, done)

    def erase_learned_windows(self) -> None:
        """Where the learner keeps no raw windows, leave no trace of those that a release has learned."""
        with self.db.transaction():
            if not self.facts.keeps_no_windows or self.models.on_trial():
                return
            if not self.windows.erase_learned():
                return
            self.devices.erase_fetched()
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


def _take(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
