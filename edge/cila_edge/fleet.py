"""All that an operator can see and do. It works through the store, whether or not the gateway is running."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from cila.errors import CilaError, InputError, StateError
from cila.identity import Enrolment, device_name, new_secret
from cila.link import Access
from cila.messages import Done, Fetch, Outline, Samples, Span, new_id
from cila.reading import ReadOptions
from cila.reading.finding import Paths
from cila.release import board_key, public_key
from cila.snapshot import Snapshot
from cila_edge import backup, labelling, quarantine
from cila_edge.anomalies import Normal, Queue
from cila_edge.brokers import open_broker
from cila_edge.classes import Classes
from cila_edge.quarantine import Quarantine
from cila_edge.status import FleetStatus, read_status
from cila_edge.store import Store
from cila_edge.store.alerts import Alert
from cila_edge.store.batches import Batch
from cila_edge.store.costs import CostRecord
from cila_edge.store.database import Event
from cila_edge.store.models import ModelRecord, Release, lost_classes


class Fleet:
    """Each call opens the store for itself, so one `Fleet` can serve any number of threads.

    A list that takes `before` is paged: pass the `id` of the last item to get the older ones.
    """

    def __init__(self, folder: Path | str, clock: Callable[[], float] = time.monotonic) -> None:
        self.folder, self._clock = Path(folder), clock
        self.classes = Classes(self.folder)
        self.queue = Queue(self.folder)
        self.normal = Normal(self.folder, clock)

    def init(self) -> None:
        """Start an empty fleet, unless the folder has one. `enrol` and `cila gateway` also do this."""
        with Store(self.folder, create=True):
            pass

    def enrol(self, name: str, file: Path | str | None = None) -> Enrolment:
        """Let a device in. It needs what this returns, which is also written to `file`."""
        device_name(name)
        if file and Path(file).exists():
            raise InputError(
                f"{file} exists. To enrol {name} anew, revoke it and remove that file; "
                "otherwise name another file with --out."
            )
        with Store(self.folder, create=True) as store, store.db.transaction():
            if store.devices.is_enrolled(name):
                raise InputError(f"{name} is enrolled already; revoke it first, or choose another name.")
            access = open_broker(store.broker_folder()).admit(name)
            key = store.facts.signing_key
            enrolment = Enrolment(name, new_secret(), public_key(key), access, board_key=board_key(key))
            store.devices.enrol(name, enrolment.secret)
            store.edits.note_caught_up(name)
            if file:
                enrolment.save(Path(file))
        return enrolment

    def revoke(self, name: str) -> None:
        """Shut a device out. What it has labelled stays, until it is withdrawn."""
        with Store.changing(self.folder) as store:
            store.devices.health(name)
            if store.has_broker():
                open_broker(store.broker_folder()).revoke(name)
            store.devices.revoke(name)
            store.commands.forget(name)
            store.alerts.end_all(name)
            store.unfamiliar.replace(name, [])
            store.db.add_event(f"{name} is revoked.")

    def observer(self) -> Access:
        """A broker login for other software, which can read plain predictions and events alone."""
        with Store(self.folder) as store:
            return open_broker(store.broker_folder()).observer()

    def status(self) -> FleetStatus:
        with Store(self.folder) as store:
            return read_status(store, self._clock())

    def events(self, limit: int = 50) -> list[Event]:
        """Newest first."""
        with Store(self.folder) as store:
            return store.db.events(limit)

    def alerts(self, device: str | None = None, limit: int = 50, before: int | None = None) -> list[Alert]:
        """Newest first, the ended ones too."""
        with Store(self.folder) as store:
            return store.alerts.newest(limit, device, before)

    def costs(
        self, device: str | None = None, model: int | None = None, limit: int = 200, before: int | None = None
    ) -> list[CostRecord]:
        """A row for each update, the last to arrive first. Each of `releases` has its totals."""
        with Store(self.folder) as store:
            return store.costs.newest(limit, device, model, before)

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
        with Store.reading(self.folder) as store:
            if (model := store.models.running()) is None:
                raise StateError("The fleet has no model; label some windows first.")
            return store.models.parts(model.id)[0]

    def export(self, path: Path | str) -> None:
        """Write the ONNX file that the fleet runs. It replaces only an earlier snapshot."""
        Snapshot(self.snapshot()).save(path)

    def batches(self, device: str | None = None, limit: int = 50, before: int | None = None) -> list[Batch]:
        """Newest first."""
        with Store.reading(self.folder) as store:
            return store.batches.newest(limit, device, before)

    def batch(self, batch: int) -> Batch:
        with Store.reading(self.folder) as store:
            return store.batches.get(batch)

    def signal_of(self, batch: int) -> list[Samples]:
        """The batch's stored windows as unbroken pieces, up to 4 MB. It needs no device."""
        with Store.reading(self.folder) as store:
            return labelling.stored_signal(store, store.batches.get(batch))

    def labels_in(self, device: str, span: Span) -> list[Batch]:
        """The labels that some of `span` already has."""
        with Store.reading(self.folder) as store:
            return store.batches.overlapping(device, span)

    def last(self, device: str, seconds: float) -> Span:
        """The last so many seconds of an online device's signal."""
        with Store(self.folder) as store:
            return labelling.resolve(store, device, seconds, self._clock())

    def fetch(self, device: str, segment: Span | float = 30.0, timeout_s: float = 10.0) -> Samples:
        """Ask a device for a `Span` of its signal, or for its last so many seconds, and wait for that."""
        return self._fetch(device, segment, timeout_s, outline=False)

    def outline(self, device: str, segment: Span | float = 30.0, timeout_s: float = 10.0) -> Outline:
        """As `fetch`, but the device thins what would not fit in a message. An older runner cannot."""
        found = self._fetch(device, segment, timeout_s, outline=True)
        return found if isinstance(found, Outline) else Outline(found.signal, found.start_s, found.data)

    def _fetch(self, device: str, segment: Span | float, timeout_s: float, *, outline: bool) -> Samples:
        with Store.changing(self.folder) as store:
            request = Fetch(new_id(), labelling.resolve(store, device, segment, self._clock()), outline)
            store.send(device, request)
        done = self.wait(request.command, timeout_s)
        if done is None or (found := done.outline or done.samples) is None:
            raise CilaError(f"{device}: {done.error if done else 'no answer yet; try again.'}")
        return found

    def label(self, device: str, label: str, segment: Span | float = 10.0) -> Batch:
        """Name a `Span` of a device's signal, or its last so many seconds. `wait` takes its `command`."""
        with Store.changing(self.folder) as store:
            return labelling.label(
                store, device, label, labelling.resolve(store, device, segment, self._clock())
            )

    def wait(self, command: int, timeout_s: float = 10.0) -> Done | None:
        """A device's answer to a command, or None if it has not come in time."""
        deadline_s = time.monotonic() + timeout_s
        with Store(self.folder) as store:
            while (done := store.commands.outcome(command)) is None and time.monotonic() < deadline_s:
                time.sleep(0.02)
        return done

    def add(
        self,
        paths: Paths,
        *,
        hold_out: bool = False,
        kind: str | None = None,
        window: int | str | None = None,
        rate_hz: float | None = None,
        options: ReadOptions | None = None,
    ) -> int:
        """Store labelled recordings, to be learned or for the gate alone. Returns how many windows.

        The other arguments are those of `cila learn`. The fleet remembers `options` for later recordings.
        """
        with Store(self.folder) as store:
            return labelling.add_recordings(
                store,
                paths,
                options or ReadOptions(),
                hold_out=hold_out,
                kind=kind,
                window=window,
                rate_hz=rate_hz,
            )

    def withdraw(self, *batches: int) -> bool:
        """Take labels back, on the devices too. True if the model had learned them, and will be rebuilt."""
        with Store.changing(self.folder) as store:
            return labelling.withdraw(store, [store.batches.get(batch) for batch in batches])

    def train(self) -> None:
        """Start a round on whatever waits, without waiting for a trigger."""
        with Store.changing(self.folder) as store:
            store.models.request("operator")

    def quarantine(self) -> list[Quarantine]:
        """What is being kept from the fleet, newest first."""
        with Store.reading(self.folder) as store:
            return quarantine.open_quarantines(store)

    def quarantine_of(self, model: int) -> Quarantine:
        """Any model's, also once all of it is decided. For most models it is empty."""
        with Store.reading(self.folder) as store:
            return quarantine.quarantine_of(store, model)

    def accept(self, *batches: int) -> None:
        """Learn these quarantined batches alone, whatever the gate finds. To discard one, `withdraw` it."""
        with Store.changing(self.folder) as store:
            quarantine.accept(store, [store.batches.get(batch) for batch in dict.fromkeys(batches)])

    def overrule(self, model: int) -> None:
        """Accept all that is in quarantine with `model`."""
        with Store.changing(self.folder) as store:
            quarantine.overrule(store, model)

    def lost_by_rollback(self, to: int | None = None) -> tuple[str, ...]:
        """The classes that the fleet would no longer know after `rollback(to)`."""
        with Store.reading(self.folder) as store:
            return lost_classes(store.models.running(), store.models.rollback_target(to))

    def rollback(self, to: int | None = None) -> ModelRecord:
        """Return to an earlier model; by default the one before, or during a trial the running one."""
        with Store.changing(self.folder) as store:
            store.models.roll_back(target := store.models.rollback_target(to), "The operator rolled it back.")
            return target

    def backup(self, archive: Path | str) -> None:
        """Write everything to one private file, keys included. It waits for a round in progress."""
        with Store(self.folder) as store:
            backup.back_up(store, Path(archive))

    @classmethod
    def restore(cls, archive: Path | str, folder: Path | str) -> Self:
        backup.restore(Path(archive), Path(folder))
        return cls(folder)
