"""The fleet at a glance, as `cila fleet status` shows it."""

from dataclasses import dataclass

from cila.messages import Guess, Heartbeat, Span, Spent
from cila.signal import Signal
from cila_edge.store import Store
from cila_edge.store.devices import Health
from cila_edge.store.facts import GatewayReport
from cila_edge.store.models import Release


@dataclass(frozen=True)
class DeviceStatus:
    """The fields after `drifted` come from the device's last heartbeat."""

    name: str
    revoked: bool
    online: bool
    cloned: bool  # Two devices use this identity.
    heard_at: float | None
    received: int  # Windows.
    refused: dict[str, int]  # Messages, by reason.
    unusable: dict[str, int]  # Windows that are kept but cannot be learned, by reason.
    quarantined_labels: tuple[str, ...]  # It still uses them, although the fleet has not accepted them.
    drift: float  # 1 or more is an alarm.
    drifted: bool  # There was one under the release that it runs.
    release: int | None  # What really runs.
    model: int | None  # None also for a release that this store has no record of.
    update: str  # "deferred", "fetching", "trial", "refused: why", or empty.
    guess: Guess | None
    recent: Span | None  # What can still be fetched or labelled.
    unknowns: tuple[Span, ...]
    windows: int  # Classified under this release...
    unknown: int  # ...and called unknown.
    waiting: int  # Windows in its outbox...
    dropped: int  # ...and those that had no room there.
    spent: tuple[Spent, ...]
    trouble: str
    private: bool

    @property
    def concerns(self) -> list[str]:
        """What its operator should look into."""
        stage, _, reason = self.update.partition(": ")
        quarantined = ", ".join(self.quarantined_labels)
        concerns = [
            self.trouble,
            *(
                f"{count:,} of its windows are kept but not learned: {why}"
                for why, count in self.unusable.items()
            ),
            f"Still uses labels that are in quarantine: {quarantined}" if quarantined else "",
            f"Refused the new release: {reason}" if stage == "refused" else "",
            "Two devices use this name" if self.cloned else "",
            "Runs a release that this gateway has no record of" if self.release and not self.model else "",
            "Its signal has drifted" if self.drifted else "",
            f"Its outbox dropped {self.dropped:,} windows" if self.dropped else "",
        ]
        return [concern for concern in concerns if concern]


@dataclass(frozen=True)
class FleetStatus:
    gateway_running: bool  # And connected to its broker.
    training: bool
    trouble: str
    signal: Signal | None
    release: int | None
    model: int | None
    labels: tuple[str, ...]
    on_trial: int | None  # A model.
    windows: dict[str, int]  # By state.
    dropped: dict[str, int]  # By their state when the store had no room, or as "damaged".
    store_bytes: int
    strangers: int  # Messages from devices that are not enrolled, since the gateway started.
    devices: tuple[DeviceStatus, ...]


def read_status(store: Store, now_s: float) -> FleetStatus:
    served = store.is_served()
    with store.db.transaction(write=False):
        gateway = (store.facts.gateway if served else None) or GatewayReport()
        running, tried = store.models.live(), store.models.on_trial()
        releases = {release.manifest: release for release in store.models.releases()}
        problems, quarantined = store.windows.problems(), store.batches.quarantined_but_on_devices()
        return FleetStatus(
            gateway_running=gateway.connected,
            training=gateway.training,
            trouble=gateway.trouble,
            signal=store.facts.signal,
            release=store.models.release_of(running).counter if running else None,
            model=running.id if running else None,
            labels=running.history.labels if running else (),
            on_trial=tried.id if tried else None,
            windows=store.windows.counts(),
            dropped=store.facts.dropped or {},
            store_bytes=store.db.size_bytes,
            strangers=gateway.strangers,
            devices=tuple(
                _device(
                    name,
                    revoked,
                    gateway.connected and health.is_online(now_s),
                    health,
                    releases,
                    problems.get(name, {}),
                    quarantined.get(name, []),
                )
                for name, revoked, health in store.devices.all()
            ),
        )


def _device(
    name: str,
    revoked: bool,
    online: bool,
    health: Health,
    releases: dict[bytes, Release],
    unusable: dict[str, int],
    quarantined_labels: list[str],
) -> DeviceStatus:
    beat = health.heartbeat or Heartbeat(0, Span(0, 0, 0))
    release, update = releases.get(beat.release), beat.update
    return DeviceStatus(
        name=name,
        revoked=revoked,
        online=online and not revoked,
        cloned=health.cloned,
        heard_at=health.heard_at,
        received=health.received,
        refused=health.refused,
        unusable=unusable,
        quarantined_labels=tuple(quarantined_labels),
        drift=health.drift,
        drifted=health.drifted,
        release=health.counter,
        model=release.model if release else None,
        update=": ".join(filter(None, (update.stage, update.reason))) if update else "",
        guess=beat.guess,
        recent=beat.recent if health.heartbeat else None,
        unknowns=beat.unknowns,
        windows=beat.windows,
        unknown=beat.unknown,
        waiting=beat.waiting,
        dropped=beat.dropped,
        spent=beat.spent,
        trouble=beat.trouble,
        private=beat.private,
    )
