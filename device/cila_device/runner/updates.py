"""From an offered release to a running one: verify, fetch, load, try in shadow, swap.

Chunks are stored as they come, under their part's digest, so a transfer resumes after a restart.
One last write names the running release; until then a restart comes back with the old one.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from cila.compatibility import mismatch
from cila.energy import Cost, Measurement
from cila.errors import CilaError, StateError
from cila.messages import Chunk, Orders, Trial, Update, Want
from cila.release import Manifest, Part, verify
from cila.signal import Floats
from cila.snapshot import MAX_SNAPSHOT_BYTES, Snapshot
from cila_device.engine import Engine
from cila_device.runner.costs import Costs
from cila_device.runner.health import DeviceHealth
from cila_device.runner.shadow import Shadow
from cila_device.runner.store import Store

log = logging.getLogger(__name__)


@dataclass
class _Offer:
    release: bytes
    manifest: Manifest | None = None
    trial: bool = False
    stage: Literal["deferred", "fetching", "trial", "refused"] = "fetching"
    reason: str = ""
    transfer: Measurement | None = None  # While it goes on.
    transfer_cost: Cost | None = None
    trial_cost: Cost | None = None  # So far.
    trial_windows: int = 0
    snapshot: Snapshot | None = None
    shadow: Shadow | None = None


class Updates:
    """`load` turns bytes into a snapshot that suits this device, or raises `CilaError`."""

    def __init__(
        self,
        store: Store,
        engine: Engine,
        health: DeviceHealth,
        costs: Costs,
        release_key: bytes,
        load: Callable[[bytes], Snapshot],
    ) -> None:
        self.release = b""
        self.snapshot: Snapshot | None = None
        self.want: Want | None = None
        self._store, self._engine, self._health, self._costs = store, engine, health, costs
        self._key, self._load = release_key, load
        self._manifest: Manifest | None = None
        self._offer: _Offer | None = None
        self._recorded = True

    def start(self, fallback: Snapshot | None) -> None:
        """Run the stored release or, failing that, `fallback`."""
        [(release,)] = self._store.read("SELECT release FROM running")
        if release and self._key:
            try:
                manifest = verify(self._key, release)
                self._swap(release, manifest, self._load(self._whole(manifest.snapshot)))
                return
            except CilaError as error:
                self._health.set_problem("release", f"The stored release is damaged or cannot run. {error}")
        if fallback:
            self._engine.install(fallback, None)
            self.snapshot = fallback

    @property
    def progress(self) -> Update | None:
        if not (offer := self._offer):
            return None
        trial = (offer.shadow.trial if offer.shadow else Trial()) if offer.stage == "trial" else None
        return Update(offer.release, offer.stage, offer.reason[:400], trial)

    @property
    def is_fetching(self) -> bool:
        return self._offer is not None and self._offer.stage == "fetching"

    def obey(self, orders: Orders) -> None:
        if self._offer and self._offer.release == orders.release:
            self._offer.trial = orders.trial
            return
        self.close_costs()
        is_new = orders.release not in (b"", self.release)
        self._offer, self.want = _Offer(orders.release, trial=orders.trial) if is_new else None, None

    def close_costs(self) -> None:
        """Write the rows for as much of the offer's transfer and trial as there has been."""
        if not (offer := self._offer) or not offer.manifest:
            return
        if offer.transfer:
            offer.transfer_cost, offer.transfer = offer.transfer.stop(), None
            if offer.transfer_cost.bytes:  # Otherwise the device had the parts already.
                self._costs.add_row(offer.transfer_cost, offer.manifest.counter)
        if offer.trial_cost:
            self._costs.add_row(offer.trial_cost, offer.manifest.counter, offer.trial_windows)
            offer.trial_cost, offer.trial_windows = None, 0

    def receive(self, chunk: Chunk) -> None:
        if self._offer and self.want == Want(chunk.digest, chunk.offset):
            self._store.write("INSERT INTO chunks VALUES (?, ?, ?)", chunk.digest, chunk.offset, chunk.data)
            self.want = None
            if self._offer.transfer:
                self._offer.transfer.bytes += len(chunk.data)

    def see(self, windows: Floats, label: str | None, hop: int) -> None:
        if (offer := self._offer) and offer.shadow and offer.trial:
            with self._costs.measure("trial", windows.nbytes) as here:
                offer.shadow.see(windows, label, hop)
            offer.trial_cost = Cost.total("trial", [*filter(None, [offer.trial_cost]), here.cost])
            offer.trial_windows += len(windows)

    def advance(self, is_convenient: Callable[[], bool]) -> None:
        """Take the offer as far as it can go now. After an `OSError`, call again."""
        offer = self._offer
        if offer and offer.stage != "refused":
            try:
                self._advance(offer, is_convenient)
            except CilaError as error:
                log.warning("Refused a release. %s", error)
                self.close_costs()
                offer.stage, offer.reason = "refused", str(error)
                offer.snapshot = offer.shadow = self.want = None
        if not self._recorded:
            self._record()

    def _advance(self, offer: _Offer, is_convenient: Callable[[], bool]) -> None:
        if not offer.manifest:
            manifest = self._admit(offer.release)
            self._record(also=manifest)
            offer.manifest = manifest
        if offer.trial and offer.snapshot:
            offer.stage = "trial"
        elif self.snapshot and not is_convenient():
            offer.stage, self.want = "deferred", None
        elif not offer.snapshot:
            offer.stage = "fetching"
            if not self.want and self._fetch(offer, offer.manifest):
                self._advance(offer, is_convenient)
        else:
            with self._costs.measure("swap", len(offer.snapshot.data)) as swap:
                self._swap(offer.release, offer.manifest, offer.snapshot)
            self.close_costs()
            self._costs.add_row(swap.cost, offer.manifest.counter)
            for cost in filter(None, [swap.cost, offer.transfer_cost]):
                self._costs.add_to_totals(cost)
            self._offer, self._recorded = None, False

    def _admit(self, release: bytes) -> Manifest:
        manifest = verify(self._key, release)
        if self._manifest and manifest.counter <= self._manifest.counter:
            raise StateError(f"Release {manifest.counter} is older: {self._manifest.counter} is running.")
        if self._engine.needs_image and not manifest.image:
            raise StateError("The release has no image for a microcontroller; its model may be too large.")
        if any(part.size > MAX_SNAPSHOT_BYTES for part in self._parts(manifest)):
            raise StateError(f"The release is oversize: a part may have {MAX_SNAPSHOT_BYTES:,} bytes.")
        return manifest

    def _fetch(self, offer: _Offer, manifest: Manifest) -> bool:
        """Set `want` to the next missing chunk. Once none is missing, load the snapshot and return True."""
        if not offer.transfer:
            offer.transfer = self._costs.measure("transfer")
        for part in self._parts(manifest):
            [(held,)] = self._store.read(
                "SELECT total(length(data)) FROM chunks WHERE digest = ?", part.digest
            )
            if held < part.size:
                self.want = Want(part.digest, int(held))
                return False
        self.close_costs()
        data, *_ = [self._whole(part) for part in self._parts(manifest)]
        offer.snapshot = self._load(data)
        if self.snapshot and not mismatch(self.snapshot.metadata.signal, offer.snapshot.metadata.signal):
            offer.shadow = Shadow(self.snapshot, offer.snapshot)
        return True

    def _swap(self, release: bytes, manifest: Manifest, snapshot: Snapshot) -> None:
        image = self._whole(manifest.image) if self._engine.needs_image and manifest.image else None
        self._engine.install(snapshot, image)
        self.release, self._manifest, self.snapshot = release, manifest, snapshot
        self._costs.begin(manifest.counter)
        self._health.set_problem("release", "")
        log.info("Running the fleet's model, which knows %s.", ", ".join(snapshot.metadata.labels))

    def _record(self, also: Manifest | None = None) -> None:
        """Name the running release in the store, and drop the chunks that neither it nor `also` needs."""
        needed = [
            part.digest for manifest in (self._manifest, also) if manifest for part in self._parts(manifest)
        ]
        with self._store.writing():
            self._store.write("UPDATE running SET release = ?", self.release)
            self._store.write(
                f"DELETE FROM chunks WHERE digest NOT IN ({','.join('?' * len(needed))})", *needed
            )
        self._recorded = True

    def _parts(self, manifest: Manifest) -> list[Part]:
        return [manifest.snapshot, *([manifest.image] if manifest.image and self._engine.needs_image else [])]

    def _whole(self, part: Part) -> bytes:
        rows = self._store.read("SELECT data FROM chunks WHERE digest = ? ORDER BY offset", part.digest)
        data = b"".join(data for (data,) in rows)
        if Part.of(data) != part:
            self._store.write("DELETE FROM chunks WHERE digest = ?", part.digest)
            raise StateError(
                "The release was damaged or altered: its contents do not match its signed manifest."
            )
        return data
