"""All that can be set on a gateway. Each table is a section of its `gateway.toml`."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from cila.messages import Natural
from cila_edge.brokers import BrokerSettings
from cila_export.gate import judgement

SETTINGS_FILE = "gateway.toml"


@dataclass(frozen=True)
class Learning:
    kind: Annotated[
        Literal["gesture", "keyword"] | None,
        Meta(
            description='"gesture" or "keyword" makes the first labels of a new fleet a model of that kind.'
        ),
    ] = None
    window_s: Annotated[
        Annotated[float, Meta(gt=0, le=30)] | None,
        Meta(description="The window of a first gesture model. By default it is fitted to the first takes."),
    ] = None
    replay_windows: Annotated[
        Natural | None,
        Meta(description="Raw windows that the learner keeps, as in `cila learn`. With 0, none is kept."),
    ] = None
    steps: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(description="Training steps that a new learner takes each round."),
    ] = None
    seed: Annotated[int, Meta(ge=0, description="Seeds a new learner.")] = 0
    round_windows: Annotated[
        int, Meta(ge=1, description="Most windows in one round; the rest wait for the next.")
    ] = 10_000


@dataclass(frozen=True)
class Triggers:
    labels: Annotated[int, Meta(ge=1, description="Train once this many labelled windows wait.")] = 200
    quiet_s: Annotated[
        float, Meta(ge=0, description="Train on fewer, once no label has come for this long...")
    ] = 10.0
    longest_wait_s: Annotated[float, Meta(ge=0, description="...or the first has waited this long.")] = 300.0
    schedule_s: Annotated[
        float, Meta(ge=0, description="Train on whatever waits after this long without a round; 0 for never.")
    ] = 86_400.0
    drift: Annotated[bool, Meta(description="Train on whatever waits when a device drifts.")] = True
    unlabelled: Annotated[
        int, Meta(ge=1, description="Drift and the schedule need a label, or this many unlabelled windows.")
    ] = 32
    sample_every: Annotated[
        int, Meta(ge=0, description="Devices upload one in so many unlabelled windows; 0 for none.")
    ] = 0
    sample_drifting_every: Annotated[
        int, Meta(ge=0, description="The same, for a device from its drift until the next round.")
    ] = 0


@dataclass(frozen=True)
class Gate(judgement.Limits):
    hold_out_windows: Annotated[
        Natural | None,
        Meta(description="Windows of each class kept for the gate: 100, or 0 if the learner keeps none."),
    ] = None


@dataclass(frozen=True)
class Rollout:
    canaries: Annotated[
        int, Meta(ge=0, description="Devices that run a candidate in shadow first; 0 for no trial.")
    ] = 5
    trial_windows: Annotated[
        int, Meta(ge=1, description="A trial ends when each canary saw this many...")
    ] = 20
    trial_s: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        Meta(description="...or after this long: the time of 14 windows or takes, from 30 s to an hour."),
    ] = None
    watch_s: Annotated[
        float, Meta(ge=0, description="For this long, a release that fails on the fleet is rolled back.")
    ] = 600.0


@dataclass(frozen=True)
class Limits:
    store_mb: Annotated[
        float, Meta(gt=0, le=1e9, description="Past this size the store drops its least needed windows.")
    ] = 1000.0
    messages_per_s: Annotated[
        float, Meta(gt=0, description="From one device. Ten seconds' worth may come at once.")
    ] = 50.0


@dataclass(frozen=True)
class Dashboard:
    enabled: Annotated[bool, Meta(description="Serve the dashboard and /metrics, on loopback.")] = True
    port: Annotated[int, Meta(ge=0, le=65535, description="0 for a free one, which then stays.")] = 0


@dataclass(frozen=True)
class Settings:
    broker: BrokerSettings = field(default_factory=BrokerSettings)
    learning: Learning = field(default_factory=Learning)
    triggers: Triggers = field(default_factory=Triggers)
    gate: Gate = field(default_factory=Gate)
    rollout: Rollout = field(default_factory=Rollout)
    limits: Limits = field(default_factory=Limits)
    dashboard: Dashboard = field(default_factory=Dashboard)
