"""The comparison. A real SuperLink, and a real SuperNode for each site, run on loopback with TLS and keys."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean

from tqdm import tqdm

from cila.errors import CilaError, InputError
from cila.signal import Segment, Signal
from cila.snapshot import Snapshot
from cila_bench.federation.dealing import Hand, deal
from cila_bench.federation.gateways import Gateway
from cila_bench.federation.references import references
from cila_bench.federation.scores import Score, score
from cila_bench.methods.variants import Variant
from cila_bench.sensors.recordings import Recordings
from cila_edge import settings
from cila_edge.federation.coordinator import Coordinator
from cila_edge.federation.site import join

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
class RoundFigures:
    story: str
    sites: list[Score]  # Of the snapshot that each gateway has released by its end.
    bytes_up: int  # All sites' requests and replies together, without Flower's framing and idle polls.
    bytes_down: int


@dataclass(frozen=True)
class Figures:
    plan: Plan
    scores: dict[str, Score]  # Means over the sites.
    bytes_per_round: int
    target: float
    rounds_to_target: int | None
    rejected_by_gates: list[str]
    rounds: list[RoundFigures]


def compare(recordings: Recordings, unseen: Sequence[Segment], plan: Plan) -> Figures:
    signal, hands = recordings.signal, deal(recordings.segments, plan.sites, plan.rounds, plan.seed)
    scored = {each.label for each in unseen}
    if not all(scored & {each.label for each in chain(*hand)} for hand in hands):
        raise InputError("The unseen people do none of some site's classes; record every class for the test.")
    chosen = settings.Settings(
        learning=settings.Learning(steps=plan.steps, seed=plan.seed), rollout=settings.Rollout(canaries=0)
    )
    with tempfile.TemporaryDirectory(prefix="cila-federation-") as scratch:
        gateways = {f"site{n + 1}": Gateway(Path(scratch, f"site{n + 1}"), chosen) for n in range(plan.sites)}
        with Coordinator.open(Path(scratch, "coordinator")) as coordinator, _connected(gateways, coordinator):
            rounds = list(federate(coordinator, list(gateways.values()), signal, hands, unseen, plan))
        rejected = [f"{name}: {reason}" for name, it in gateways.items() for reason in it.rejections()]

    without = references(signal, hands, Variant(seed=plan.seed, steps=plan.steps))
    scores = {name: Score.mean(_scores(snapshots, hands, unseen)) for name, snapshots in without.items()}
    scores["federated"], target = Score.mean(rounds[-1].sites), scores["pooled"].accuracy - TARGET_POINTS
    reached = (number for number, it in enumerate(rounds, 1) if Score.mean(it.sites).accuracy >= target)
    bytes_per_round = round(fmean(it.bytes_up + it.bytes_down for it in rounds))
    return Figures(plan, scores, bytes_per_round, target, next(reached, None), rejected, rounds)


def federate(
    coordinator: Coordinator,
    gateways: Sequence[Gateway],
    signal: Signal,
    hands: Sequence[Hand],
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
            _scores([gateway.snapshot() for gateway in gateways], hands, unseen),
            sum(gateway.bytes_up for gateway in gateways),
            sum(gateway.bytes_down for gateway in gateways),
        )


def _scores(snapshots: Sequence[Snapshot], hands: Sequence[Hand], unseen: Sequence[Segment]) -> list[Score]:
    return [
        score(snapshot, unseen, {str(each.label) for each in chain(*hand)})
        for snapshot, hand in zip(snapshots, hands, strict=True)
    ]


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
