"""The comparison. A real SuperLink, and a real SuperNode for each site, run on loopback with TLS and keys."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import fmean

from tqdm import tqdm

from cila.errors import CilaError
from cila.signal import Segment, Signal
from cila.snapshot import Snapshot
from cila_bench.federation.dealing import deal, read
from cila_bench.federation.gateways import Gateway
from cila_bench.methods.variants import Variant
from cila_bench.recall import answers, recalls
from cila_edge import settings
from cila_edge.federation import flower
from cila_edge.federation.coordinator import Coordinator
from cila_edge.federation.site import join
from cila_export.state import State

TARGET_POINTS = 3.0  # Below `pooled`.
_CONNECTING_S = 120.0


@dataclass(frozen=True)
class Plan:
    sites: int = 4
    rounds: int = 3
    seed: int = 0
    lose_one: bool = False  # In each round another site drops out, after it has sent its encoder.
    steps: int = Variant.steps


@dataclass(frozen=True)
class Score:
    """In percent, over all classes on unseen people."""

    accuracy: float  # The mean recall of the nearest class.
    unknown: float  # Windows that a device would call unknown.


@dataclass(frozen=True)
class RoundFigures:
    story: str
    sites: list[Score]  # Of the snapshot that each gateway has released by its end.
    bytes_up: int  # All sites' requests and replies together, without Flower's framing and idle polls.
    bytes_down: int


@dataclass(frozen=True)
class Figures:
    plan: Plan
    accuracy: dict[str, float]  # `alone` and `federated` are means over the sites.
    called_unknown: dict[str, float]
    gap_closed: float | None  # The share of the way from `alone` to `pooled`.
    bytes_per_round: int
    target: float
    rounds_to_target: int | None
    rejected_by_gates: list[str]
    rounds: list[RoundFigures]


def compare(folder: Path, plan: Plan) -> Figures:
    flower.interpreter()
    recordings, unseen = read(folder, plan.seed)
    signal, hands = recordings.signal, deal(recordings.segments, plan.sites, plan.rounds, plan.seed)
    chosen = settings.Settings(
        learning=settings.Learning(steps=plan.steps, seed=plan.seed), rollout=settings.Rollout(canaries=0)
    )
    with tempfile.TemporaryDirectory(prefix="cila-federation-") as scratch:
        gateways = {f"site{n + 1}": Gateway(Path(scratch, f"site{n + 1}"), chosen) for n in range(plan.sites)}
        with Coordinator.open(Path(scratch, "coordinator")) as coordinator, _connected(gateways, coordinator):
            rounds = list(federate(coordinator, list(gateways.values()), signal, hands, unseen, plan))
        rejected = [f"{name}: {reason}" for name, it in gateways.items() for reason in it.rejections()]

    holdings, learner = [list(chain(*hand)) for hand in hands], Variant(seed=plan.seed, steps=plan.steps)
    longer = replace(learner, first_steps=plan.steps * plan.rounds)
    scores = {
        "alone": [score(_learned(signal, own, learner), unseen) for own in holdings],
        "federated": rounds[-1].sites,
        "pooled": [score(_learned(signal, list(chain(*holdings)), longer), unseen)],
    }
    accuracy = {name: _accuracy(each) for name, each in scores.items()}
    gap, target = accuracy["pooled"] - accuracy["alone"], accuracy["pooled"] - TARGET_POINTS
    return Figures(
        plan,
        accuracy,
        {name: fmean(it.unknown for it in each) for name, each in scores.items()},
        (accuracy["federated"] - accuracy["alone"]) / gap if gap > 0 else None,
        round(fmean(it.bytes_up + it.bytes_down for it in rounds)),
        target,
        next((number for number, it in enumerate(rounds, 1) if _accuracy(it.sites) >= target), None),
        rejected,
        rounds,
    )


def federate(
    coordinator: Coordinator,
    gateways: Sequence[Gateway],
    signal: Signal,
    hands: list[list[list[Segment]]],
    unseen: Sequence[Segment],
    plan: Plan,
) -> Iterator[RoundFigures]:
    for number in tqdm(range(plan.rounds), "Rounds", leave=False, disable=None):
        for gateway, hand in zip(gateways, hands, strict=True):
            gateway.teach(signal, hand[number])
            gateway.connect()
        _wait_for(len(gateways), coordinator)
        for place, gateway in enumerate(gateways):
            gateway.is_doomed = plan.lose_one and place == number % len(gateways)
            gateway.bytes_up = gateway.bytes_down = 0
        version = coordinator.step()
        for gateway in gateways:
            gateway.work()
        yield RoundFigures(
            version.story if version else "No version.",
            [score(gateway.snapshot(), unseen) for gateway in gateways],
            sum(gateway.bytes_up for gateway in gateways),
            sum(gateway.bytes_down for gateway in gateways),
        )


def score(snapshot: Snapshot, unseen: Sequence[Segment]) -> Score:
    found = answers(snapshot, unseen)
    unknown = [each.label != each.nearest for each in chain(*found.values())]
    return Score(fmean(recalls(found).values()), 100 * fmean(unknown))


def _accuracy(scores: Sequence[Score]) -> float:
    return fmean(each.accuracy for each in scores)


def _learned(signal: Signal, segments: Sequence[Segment], learner: Variant) -> Snapshot:
    return State.new(signal, learner, learner.strategy()).learned(segments)[0].snapshot


@contextmanager
def _connected(gateways: dict[str, Gateway], coordinator: Coordinator) -> Iterator[None]:
    """Until the block ends. A SuperNode stops once its key is refused."""
    for name, gateway in gateways.items():
        coordinator.ledger.enrol(name, file := gateway.folder.with_suffix(".site"))
        join(gateway.folder, file)
    coordinator.poll()  # Gives the SuperLink their keys.
    yield
    for name in gateways:
        coordinator.ledger.revoke(name)
    coordinator.poll()
    for gateway in gateways.values():
        gateway.wait()


def _wait_for(sites: int, coordinator: Coordinator) -> None:
    deadline = time.monotonic() + _CONNECTING_S
    while len(coordinator.poll()) < sites:
        if time.monotonic() > deadline:
            raise CilaError(f"Flower's SuperNodes did not all connect within {_CONNECTING_S:.0f} s.")
        time.sleep(0.5)
