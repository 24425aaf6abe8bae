"""What the sites would have without a federation's averaging. None of these models holds anything out."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from cila.signal import Segment, Signal
from cila.snapshot import Snapshot
from cila_bench.federation.dealing import Hand
from cila_bench.methods.variants import Variant
from cila_export.state import State


def references(signal: Signal, hands: Sequence[Hand], learner: Variant) -> dict[str, list[Snapshot]]:
    """For each way to do without, the snapshot that each site would run."""
    holdings = [list(chain(*hand)) for hand in hands]
    everything, alone = list(chain(*holdings)), [_learned(signal, own, learner) for own in holdings]
    first = max((hand[0] for hand in hands), key=_samples)
    largest = max(range(len(hands)), key=lambda site: _samples(holdings[site]))
    longer = replace(learner, first_steps=learner.steps * len(hands[0]))
    shared = {
        "frozen-first": _frozen(_learned(signal, first, learner), first, everything),
        "frozen-last": _frozen(alone[largest], holdings[largest], everything),
        "pooled": _learned(signal, everything, longer),
    }
    return {"alone": [each.snapshot for each in alone]} | {
        name: [state.snapshot] * len(hands) for name, state in shared.items()
    }


def _learned(signal: Signal, segments: Sequence[Segment], learner: Variant) -> State:
    return State.new(signal, learner, learner.strategy()).learned(segments)[0]


def _frozen(state: State, learned: Sequence[Segment], everything: Sequence[Segment]) -> State:
    """With the prototypes of all the windows that it has not `learned`, which is what merging them gives."""
    known = set(map(id, learned))
    return state.learned([each for each in everything if id(each) not in known], freeze_encoder=True)[0]


def _samples(segments: Sequence[Segment]) -> int:
    return sum(len(each.samples) for each in segments)
