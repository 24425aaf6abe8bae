"""The fleet at a glance, as `cila fleet status` shows it."""

from dataclasses import dataclass

from cila.messages import Guess, Heartbeat, NormalState, Occurrence, SensorState, Span, Spent
from cila.signal import Signal
from cila_edge import findings
from cila_edge.findings import Finding
from cila_edge.store import Store
from cila_edge.store.alerts import Alert
from cila_edge.store.database import Advice
from cila_edge.store.devices import Health
from cila_edge.store.facts import GatewayReport
from cila_edge.store.history import Edit
from cila_edge.store.models import DECIDE_QUARANTINE


@dataclass(frozen=True)
class DeviceStatus:
    """The fields after `drifted` come from the device's last heartbeat."""

    name: str
    revoked: bool
    online: bool
    findings: tuple[Finding, ...]  # It needs attention if there is any.
    alert: Alert | None  # The one that is going on. An outage of the link does not end it.
    cloned: bool  # Two devices use this identity.
    heard_at: float | None
    received: int  # Windows.
    refused: dict[str, int]  # Messages, by reason.
    unusable: dict[str, int]  # Windows that are kept but cannot be learned, by reason.
    quarantined_labels: tuple[str, ...]  # It still uses them, although the fleet has not accepted them.
    drift: float  # 1 or more is an alarm.
    drifted: bool  # The alarm lasts until the sensor is put right, or the operator says that this is normal.
    release: int | None  # The counter of what really runs. Operators see only `model`.
    model: int | None  # None also for a release that this store has no record of.
    update: str  # "deferred", "fetching", "trial", "refused: why", or empty.
    guess: Guess | None  # With its anomaly. There is none unless it is online and its sensor is "ok".
    events: tuple[Occurrence, ...]  # The latest gestures, words or states, oldest first.
    sensor: SensorState
    silent_s: float  # Since its last sample.
    normal: NormalState
    settling_s: float  # Of signal that it has still to learn as normal.
    commands: tuple[str, ...]  # The types that it understands, such as "MarkNormal".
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
        return [finding.text for finding in self.findings]


@dataclass(frozen=True)
class FleetStatus:
    gateway_running: bool  # And connected to its broker.
    training: bool
    trouble: str
    advice: Advice | None  # What the operator should do next, if anything.
    signal: Signal | None
    release: int | None  # A counter. Operators see only `model`.
    model: int | None
    untried: bool  # That model went out with no canary's vote.
    labels: tuple[str, ...]
    edits: tuple[Edit, ...]  # Of classes, which the next round releases.
    on_trial: int | None  # A model.
    quarantined: int  # Batches that wait for the operator's decision.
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
        labels, windows = running.history.labels if running else (), store.windows.counts()
        devices, quarantined = (
            _Devices(store, gateway.connected, now_s).all(),
            store.batches.count_undecided(),
        )
        return FleetStatus(
            gateway_running=gateway.connected,
            training=gateway.training,
            trouble=gateway.trouble,
            advice=DECIDE_QUARANTINE if quarantined else _next_step(store, labels, windows, devices),
            signal=store.facts.signal,
            release=store.models.release_of(running).counter if running else None,
            model=running.id if running else None,
            untried=bool(running and running.untried),
            labels=labels,
            edits=store.edits.unapplied(),
            on_trial=tried.id if tried else None,
            quarantined=quarantined,
            windows=windows,
            dropped=store.facts.dropped or {},
            store_bytes=store.db.size_bytes,
            strangers=gateway.strangers,
            devices=devices,
        )


def _next_step(
    store: Store, labels: tuple[str, ...], windows: dict[str, int], devices: tuple[DeviceStatus, ...]
) -> Advice | None:
    if all(device.revoked for device in devices):
        return Advice("Enrol a device.", "cila fleet enrol NAME")
    if "waiting" in windows or len(labels) > 1:
        return None
    if not labels:
        return Advice(
            "Label what a device is sensing, to make the first model.", "cila fleet label NAME LABEL"
        )
    if kind := store.signals.take_kind:
        return Advice(f"Label five or more takes of a second {kind}.", "cila fleet label NAME LABEL")
    return Advice(
        f"With only '{labels[0]}', the fleet is a monitor: anything unlike it raises an alert and joins the "
        "labelling queue. To tell classes apart, label a second one.",
        "cila fleet queue",
    )


class _Devices:
    """Reads once what the store holds for all devices."""

    def __init__(self, store: Store, is_connected: bool, now_s: float) -> None:
        self._store, self._is_connected, self._now_s = store, is_connected, now_s
        self._models = {release.manifest: release.model for release in store.models.releases()}
        self._alerts = {alert.device: alert for alert in store.alerts.going_on()}
        self._unusable = store.windows.problems()
        self._quarantined = store.batches.quarantined_but_on_devices()

    def all(self) -> tuple[DeviceStatus, ...]:
        return tuple(self._device(*each) for each in self._store.devices.all())

    def _device(self, name: str, revoked: bool, health: Health) -> DeviceStatus:
        beat = health.heartbeat or Heartbeat(0, Span(0, 0, 0))
        online = self._is_connected and health.is_online(self._now_s) and not revoked
        model, update, alert = self._models.get(beat.release), beat.update, self._alerts.get(name)
        unusable, quarantined = self._unusable.get(name, {}), self._quarantined.get(name, [])
        found = findings.of_store(alert, unusable, quarantined)
        if online:
            found = findings.of_online_device(health, runs_known_model=model is not None) + found
        elif self._is_connected or beat.ended:  # Otherwise its silence is the gateway's own.
            found.insert(0, findings.of_absent_device(health))
        return DeviceStatus(
            name=name,
            revoked=revoked,
            online=online,
            findings=() if revoked else tuple(found),
            alert=alert,
            cloned=health.cloned,
            heard_at=health.heard_at,
            received=health.received,
            refused=health.refused,
            unusable=unusable,
            quarantined_labels=tuple(quarantined),
            drift=health.drift,
            drifted=health.drifted,
            release=health.counter,
            model=model,
            update=": ".join(filter(None, (update.stage, update.reason))) if update else "",
            guess=beat.guess if online and beat.sensor == "ok" else None,
            events=beat.events,
            sensor=beat.sensor,
            silent_s=beat.silent_s,
            normal=beat.normal,
            settling_s=beat.settling_s,
            commands=beat.commands,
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
