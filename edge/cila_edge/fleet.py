"""All that an operator can see and do. It works through the store, whether or not the gateway is running."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cila.errors import CilaError, InputError, StateError
from cila.identity import Enrolment, device_name, new_secret
from cila.link import Access
from cila.messages import Done, Fetch, Samples, Span, new_id
from cila.reading.finding import Paths
from cila.release import public_key
from cila.snapshot import Snapshot
from cila_edge import backup, labelling
from cila_edge.brokers import open_broker
from cila_edge.status import FleetStatus, read_status
from cila_edge.store import Store
from cila_edge.store.batches import Batch
from cila_edge.store.database import Event
from cila_edge.store.models import ModelRecord, Release


@dataclass(frozen=True)
class Quarantine:
    model: ModelRecord  # Its `reason` says why.
    batches: list[Batch]


class Fleet:
    """Each call opens the store for itself, so one `Fleet` can serve any number of threads."""

    def __init__(self, folder: Path | str, clock: Callable[[], float] = time.monotonic) -> None:
        self.folder, self._clock = Path(folder), clock

    def init(self) -> None:
        """Start an empty fleet, unless the folder has one. `enrol` and `cila gateway` also do this."""
        with Store(self.folder, create=True):
            pass

    def enrol(self, name: str, file: Path | str | None = None) -> Enrolment:
        """Let a device in. It needs what this returns, which is also written to `file`."""
        device_name(name)
        if file and Path(file).exists():
            raise InputError(f"{file} exists; remove it, or name another file with --out.")
        with Store(self.folder, create=True) as store, store.db.transaction():
            if store.devices.is_enrolled(name):
                raise InputError(f"{name} is enrolled already; revoke it first, or choose another name.")
            access = open_broker(self.folder / "broker").admit(name)
            enrolment = Enrolment(name, new_secret(), public_key(store.facts.signing_key), access)
            store.devices.enrol(name, enrolment.secret)
            if file:
                enrolment.save(Path(file))
        return enrolment

    def revoke(self, name: str) -> None:
        """Shut a device out. What it has labelled stays, until it is withdrawn."""
        with self._changing() as store:
            store.devices.health(name)
            store.devices.revoke(name)
            open_broker(self.folder / "broker").revoke(name)
            store.db.add_event(f"{name} is revoked.")

    def observer(self) -> Access:
        """A broker login for other software, which can read plain predictions and nothing else."""
        with Store(self.folder):
            return open_broker(self.folder / "broker").observer()

    def status(self) -> FleetStatus:
        with Store(self.folder) as store:
            return read_status(store, self._clock())

    def events(self, limit: int = 50) -> list[Event]:
        """Newest first."""
        with Store(self.folder) as store:
            return store.db.events(limit)

    def drift_summary(
        self, seconds: float, buckets: int, device: str | None = None
    ) -> list[tuple[float, float, float]]:
        """The last `seconds` of drift in up to `buckets` steps: each one's time, mean level and peak."""
        with Store(self.folder) as store:
            return store.devices.drift_summary(seconds, buckets, device)

    def running(self) -> ModelRecord | None:
        with Store(self.folder) as store:
            return store.models.live()

    def fallbacks(self) -> list[ModelRecord]:
        """The models that `rollback` can return to, newest first."""
        with Store(self.folder) as store:
            return store.models.fallbacks()

    def models(self, limit: int = 50) -> list[ModelRecord]:
        """Newest first, the rejected ones too."""
        with Store(self.folder) as store:
            return store.models.newest(limit)

    def releases(self, limit: int = 50) -> list[Release]:
        """Newest first. A model that was rolled back to has several."""
        with Store(self.folder) as store:
            return store.models.releases(limit=limit)

    def snapshot(self) -> bytes:
        """The ONNX file that the fleet runs."""
        with Store(self.folder) as store, store.db.transaction(write=False):
            if (model := store.models.running()) is None:
                raise StateError("The fleet has no model; label some windows first.")
            return store.models.parts(model.id)[0]

    def export(self, path: Path | str) -> None:
        """Write the ONNX file that the fleet runs. It replaces only an earlier snapshot."""
        Snapshot(self.snapshot()).save(path)

    def batches(self, device: str | None = None, limit: int = 50) -> list[Batch]:
        """Newest first."""
        with Store(self.folder) as store:
            return store.batches.newest(limit, device)

    def last(self, device: str, seconds: float) -> Span:
        """The last so many seconds of an online device's signal."""
        with Store(self.folder) as store:
            return labelling.resolve(store, device, seconds, self._clock())

    def fetch(self, device: str, segment: Span | float = 30.0, timeout_s: float = 10.0) -> Samples:
        """Ask a device for a `Span` of its signal, or for its last so many seconds, and wait for that."""
        with self._changing() as store:
            request = Fetch(new_id(), labelling.resolve(store, device, segment, self._clock()))
            store.devices.send(device, request)
        if (done := self.wait(request.command, timeout_s)) is None or done.samples is None:
            raise CilaError(f"{device}: {done.error if done else 'no answer yet; try again.'}")
        return done.samples

    def label(self, device: str, label: str, segment: Span | float = 10.0) -> Batch:
        """Name a `Span` of a device's signal, or its last so many seconds. `wait` takes its `command`."""
        with self._changing() as store:
            return labelling.label(
                store, device, label, labelling.resolve(store, device, segment, self._clock())
            )

    def wait(self, command: int, timeout_s: float = 10.0) -> Done | None:
        """A device's answer to a command, or None if it has not come in time."""
        deadline_s = time.monotonic() + timeout_s
        with Store(self.folder) as store:
            while (done := store.devices.outcome(command)) is None and time.monotonic() < deadline_s:
                time.sleep(0.02)
        return done

    def add(self, paths: Paths, *, hold_out: bool = False) -> int:
        """Store labelled recordings, to be learned or for the gate alone. Returns how many windows."""
        with Store(self.folder) as store:
            return labelling.add_recordings(store, paths, hold_out=hold_out)

    def withdraw(self, *batches: int) -> bool:
        """Take labels back, on the devices too. True if the model had learned them, and will be rebuilt."""
        with self._changing() as store:
            return labelling.withdraw(store, [store.batches.get(batch) for batch in batches])

    def train(self) -> None:
        """Start a round on whatever waits, without waiting for a trigger."""
        with self._changing() as store:
            store.models.request("operator")

    def quarantine(self) -> list[Quarantine]:
        """What was kept from the fleet and can be overruled, newest first."""
        with Store(self.folder) as store, store.db.transaction(write=False):
            found, running = store.batches.quarantined(), store.models.running()
            if running and running.has_withdrawn_labels:  # A rebuild can fail with no batch to blame.
                failed = [m for m in store.models.newest(50) if m.history.rebuilt]
                found |= {m.id: found.get(m.id, []) for m in failed[:1] if m.status == "rejected"}
            shared = [m for m in store.models.newest(50) if m.history.version]
            found |= {m.id: [] for m in shared[:1] if m.status in ("rejected", "stopped")}
            return [
                Quarantine(store.models.get(model), found[model]) for model in sorted(found, reverse=True)
            ]

    def overrule(self, model: int) -> None:
        """Learn a quarantine's windows after all, and release the result whatever the gate finds."""
        if model not in [entry.model.id for entry in self.quarantine()]:
            raise InputError(f"Nothing is in quarantine with model {model}; see `cila fleet quarantine`.")
        with self._changing() as store:
            store.models.request("overrule", model)
            store.db.add_event(f"The operator overrules the quarantine of model {model}.")

    def rollback(self, to: int | None = None) -> ModelRecord:
        """Return to an earlier model; by default the one before, or during a trial the running one."""
        reason = "The operator rolled it back."
        with self._changing() as store:
            models = store.models
            if (running := models.running()) and models.on_trial() and to in (None, running.id):
                models.roll_back(running, reason)
                return running
            earlier = models.fallbacks()
            if not (chosen := [model for model in earlier if to in (None, model.id)]):
                choices = ", ".join(str(model.id) for model in earlier)
                raise InputError(
                    f"Model {to} cannot be returned to; choose from {choices}."
                    if earlier
                    else "There is no earlier model to return to."
                )
            models.roll_back(chosen[0], reason)
            return chosen[0]

    def backup(self, archive: Path | str) -> None:
        """Write everything to one private file, keys included. It waits for a round in progress."""
        with Store(self.folder) as store:
            backup.back_up(store, Path(archive))

    @classmethod
    def restore(cls, archive: Path | str, folder: Path | str) -> Self:
        backup.restore(Path(archive), Path(folder))
        return cls(folder)

    @contextmanager
    def _changing(self) -> Iterator[Store]:
        with Store(self.folder) as store, store.db.transaction():
            yield store
