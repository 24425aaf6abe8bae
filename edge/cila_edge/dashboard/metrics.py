"""The fleet for Prometheus, read from the store at each scrape."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cila.messages import Spent
from cila_edge.anomalies import Group
from cila_edge.fleet import Fleet
from cila_edge.status import DeviceStatus, FleetStatus
from cila_edge.store.history import History
from cila_edge.store.windows import WindowState

Series = Iterable[tuple[Sequence[str], float | None]]  # The labels' values, and the sample if there is one.


class FleetCollector(Collector):
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def collect(self) -> Iterator[Metric]:
        status = self._fleet.status()
        yield from _gateway(status)
        yield from _queue(self._fleet.queue.groups())
        yield from _devices(devices := [device for device in status.devices if not device.revoked])
        yield from _health(devices)
        if model := self._fleet.running():
            yield from _model(model.history)
            spent = next((it.spent for it in self._fleet.releases() if it.counter == status.release), ())
            yield from _costs("release", [], [((), cost) for cost in spent])


def _gateway(status: FleetStatus) -> Iterator[Metric]:
    windows = dict.fromkeys(get_args(WindowState), 0) | status.windows
    yield _one("broker_connected", "Whether the gateway reaches its broker.", status.gateway_running)
    yield _one("training", "Whether a round of training is under way.", status.training)
    yield _one("trouble", "Whether the gateway reports a fault, such as a full disk.", bool(status.trouble))
    yield _one("model", "The model that the fleet should run.", status.model)
    yield _one("model_untried", "Whether it went out with no canary's vote.", status.untried)
    yield _one("release", "A counter that rises with each release, rollbacks included.", status.release)
    yield _one("quarantined_batches", "Batches that wait for the operator's decision.", status.quarantined)
    yield _one("classes", "Classes that this release knows.", len(status.labels))
    yield _one("store_bytes", "The size of the store.", status.store_bytes)
    yield _one("stranger_messages_total", "Messages from devices that are not enrolled.", status.strangers)
    yield _family("windows", "Stored windows.", ["state"], _each(windows))
    yield _family(
        "dropped_windows_total", "Dropped from a full store, or as damaged.", ["state"], _each(status.dropped)
    )


def _queue(groups: Sequence[Group]) -> Iterator[Metric]:
    yield _one("queue_groups", "Groups in the labelling queue.", len(groups))
    yield _one("queue_segments", "Their segments.", sum(len(group.segments) for group in groups))


def _devices(devices: Sequence[DeviceStatus]) -> Iterator[Metric]:
    for name, summary, field in (
        ("online", "Whether it was heard in the last 30 s.", "online"),
        ("heard_timestamp_seconds", "When it was last heard.", "heard_at"),
        ("model", "The model that it runs.", "model"),
        ("release", "The counter of the release that it runs.", "release"),
        ("drift", "1 or more raises an alarm.", "drift"),
        ("drift_alarm", "Whether its drift alarm is on.", "drifted"),
        ("outbox_windows", "Windows that wait to be uploaded.", "waiting"),
        ("classified_windows_total", "Windows classified under its release.", "windows"),
        ("unknown_windows_total", "Those of them that the release called unknown.", "unknown"),
        ("received_windows_total", "Windows that the gateway stored.", "received"),
        ("dropped_windows_total", "Windows that its outbox had no room for.", "dropped"),
    ):
        series = (([device.name], getattr(device, field)) for device in devices)
        yield _family(f"device_{name}", summary, ["device"], series)
    refused = (([it.name, why], count) for it in devices for why, count in it.refused.items())
    yield _family("device_refused_total", "Its messages that were refused.", ["device", "reason"], refused)
    yield from _costs("device", ["device"], [((it.name,), cost) for it in devices for cost in it.spent])


def _health(devices: Sequence[DeviceStatus]) -> Iterator[Metric]:
    """What only a fresh heartbeat can tell has no sample while the device is offline."""
    online = [device for device in devices if device.online]
    for name, summary, samples in (
        (
            "anomaly",
            "Of its last window; 1 is the threshold.",
            {it.name: it.guess.anomaly for it in online if it.guess},
        ),
        ("alert", "Whether it has an alert going on.", {it.name: bool(it.alert) for it in devices}),
        ("sensor_ok", "Whether samples arrive and vary.", {it.name: it.sensor == "ok" for it in online}),
        ("silent_seconds", "Time since its last sample.", {it.name: it.silent_s for it in online}),
        (
            "normal_learned",
            "Whether it has its own normal.",
            {it.name: it.normal == "learned" for it in online},
        ),
        (
            "settling_seconds",
            "Signal still to be learned as normal.",
            {it.name: it.settling_s for it in online},
        ),
    ):
        yield _family(f"device_{name}", summary, ["device"], _each(samples))
    found = Counter((it.name, finding.kind) for it in devices for finding in it.findings)
    yield _family("device_findings", "Reasons why it needs attention.", ["device", "kind"], found.items())


def _costs(
    prefix: str, labels: Sequence[str], costs: Sequence[tuple[Sequence[str], Spent]]
) -> Iterator[Metric]:
    """Each of `costs` comes with its values of `labels`."""
    spent = {(*values, cost.operation, cost.basis): cost for values, cost in costs}
    for name, summary, field, scale in (
        ("operations_total", "Operations under the running release.", "count", 1),
        ("operation_seconds_total", "Their time.", "seconds", 1),
        ("operation_bytes_total", "Their bytes.", "bytes", 1),
        ("operation_joules_total", "Their energy, measured or estimated.", "energy_mj", 1e-3),
    ):
        totals = ((values, getattr(cost, field) * scale) for values, cost in spent.items())
        yield _family(f"{prefix}_{name}", summary, [*labels, "operation", "basis"], totals)


def _model(history: History) -> Iterator[Metric]:
    if verdict := history.verdict:
        recalls = (([score.label, score.basis], score.after) for score in verdict.classes)
        yield _family("release_recall_ratio", "As the gate found it.", ["label", "evidence"], recalls)
        yield _one("release_forgetting_ratio", "Mean fall in the older classes' recall.", verdict.forgetting)
    if training := history.training:
        yield _one("release_distillation_weight", "CILA's weight in its round.", training.weight)
        seconds = (([cost.operation], cost.seconds) for cost in training.costs)
        yield _family("release_build_seconds", "Time that its round took.", ["operation"], seconds)
        joules = (([cost.operation, cost.basis], cost.energy_mj / 1e3) for cost in training.costs)
        yield _family("release_build_joules", "Energy that its round took.", ["operation", "basis"], joules)


def _family(name: str, summary: str, labels: Sequence[str], series: Series) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"cila_{name}", summary, labels=labels)
    for values, sample in series:
        if sample is not None:
            family.add_metric(values, float(sample))
    return family


def _one(name: str, summary: str, sample: float | None) -> Metric:
    return _family(name, summary, [], [([], sample)])


def _each(samples: Mapping[str, float | None]) -> Series:
    return (([name], sample) for name, sample in samples.items())
