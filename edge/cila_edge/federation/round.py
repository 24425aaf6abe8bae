"""One round of a federation.

sites train from the shared encoder -> average -> sites carry their own prototypes to it
    -> absent sites' prototypes are carried for them -> merge -> sites validate -> a version
"""

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import reduce
from operator import add

import torch
from msgspec.structs import replace as amended

from cila.errors import InputError
from cila.signal import Signal
from cila_edge.federation import screening
from cila_edge.federation.ledger import Contribution, Version
from cila_edge.federation.messages import (
    Describe,
    Described,
    Relate,
    Related,
    Shared,
    Train,
    Trained,
    Validate,
    Vote,
)
from cila_edge.federation.packing import pack, pack_classes, unpack, unpack_classes
from cila_edge.federation.sites import Sites
from cila_export.sharing import OTHER_NETWORK
from cila_train.encoder import SensorEncoder
from cila_train.sensors import sensor_learner
from cila_train.settings import Settings
from cila_train.sharing import Classes, Weights, averaged, carried

log = logging.getLogger(__name__)

MOST_SUSPECTS = 3


def shares(version: Version, sites: Collection[str]) -> dict[str, Shared]:
    """`version` for each of `sites`. None gets its own prototypes back, since it may have newer ones."""
    parts = version.contributions
    classes = {site: unpack_classes(part.classes) for site, part in parts.items()}
    peaks = tuple(
        max(screening.tamed(each)) for each in zip(*(it.peaks for it in parts.values()), strict=True)
    )
    reach = max(screening.tamed([it.reach for it in parts.values()]))
    found = {}
    for site in sites:
        others = [it for name, it in classes.items() if name != site]
        merged = pack_classes(reduce(add, others)) if others else None
        found[site] = Shared(version.number, version.encoder, merged, peaks, reach)
    return found


class Round:
    """Among the `present` sites. Those `enrolled` but absent keep what they gave to the `base` version."""

    def __init__(
        self,
        sites: Sites,
        signal: Signal,
        base: Version | None,
        present: Collection[str],
        enrolled: Collection[str],
    ) -> None:
        self._sites, self._signal, self._base, self._enrolled = sites, signal, base, enrolled
        self.present = set(present)  # Shrinks as sites drop out or fail.
        self._blank = sensor_learner(signal, Settings()).encoder
        self._features = self._blank.features(torch.zeros(1, len(signal.channels), signal.window)).shape[1]
        self._sizes: dict[str, float] = {}

    def run(self) -> Version | None:
        """If half of the sites object to the result, it is built again without each likely cause in turn."""
        updates = self._train()
        version = self._attempt(updates, suspect=None)
        suspects = sorted(self._sizes, key=lambda site: -abs(self._sizes[site] - 1))[:MOST_SUSPECTS]
        while not version and suspects and len(self.present) > 1:
            if version := self._attempt(updates, suspect := suspects.pop(0)):
                self._sites.blame(suspect, "The other sites' gates pass the round only without it.")
        return version

    def _attempt(self, updates: Mapping[str, tuple[Weights, float]], suspect: str | None) -> Version | None:
        usable = {site: it for site, it in updates.items() if site != suspect and site in self.present}
        if not usable:
            return None
        encoder, story = self._average(usable)
        if not (fresh := self._describe(encoder, self.present - {suspect})):
            return None
        if (kept := self._carry(encoder, fresh)) is None:
            return None
        story += f"; prototypes from {', '.join(fresh)}" + (
            f", and earlier ones from {', '.join(kept)}." if kept else "."
        )
        number = self._base.number + 1 if self._base else 1
        return self._validate(Version(number, time.time(), story, self._signal, encoder, kept | fresh, {}))

    def _train(self) -> dict[str, tuple[Weights, float]]:
        start = unpack(self._base.encoder) if self._base else None

        def read(reply: Trained) -> tuple[Weights, float]:
            screening.check_weights(weights := unpack(reply.encoder), dict(self._blank.state_dict()), start)
            return weights, reply.windows

        request = Train(self._base.encoder if self._base else None)
        updates = self._sites.ask(dict.fromkeys(self.present, request), Trained, read)
        self.present = set(updates)
        return updates

    def _average(self, updates: Mapping[str, tuple[Weights, float]]) -> tuple[bytes, str]:
        if self._base is None:  # Encoders with no common start do not average, so one of them is the start.
            founder = max(updates, key=lambda site: updates[site][1])
            return pack(updates[founder][0]), f"The encoder of {founder}"
        start = unpack(self._base.encoder)
        strides = screening.strides({site: weights for site, (weights, _) in updates.items()}, start)
        steady = [site for site in updates if strides[site] <= screening.WILD or len(updates) < 3]
        for site in updates.keys() - steady:
            self._sites.blame(site, f"Its encoder moved {strides[site]:.0f} times as far as the others'.")
        trained, windows = zip(*(updates[site] for site in steady), strict=True)
        return pack(averaged(start, trained, screening.tamed(windows))), f"Encoders of {', '.join(steady)}"

    def _describe(self, encoder: bytes, sites: Collection[str]) -> dict[str, Contribution]:
        assert isinstance(self._blank, SensorEncoder)
        layers = len(self._blank.blocks)

        def read(reply: Described) -> tuple[Classes, tuple[float, ...]]:
            classes = unpack_classes(reply.classes)
            screening.check_prototypes(classes.prototypes, self._features)
            if len(reply.peaks) != layers:
                raise InputError(OTHER_NETWORK)
            return replace(classes, prototypes=classes.prototypes.faded(Settings().memory)), reply.peaks

        found = self._sites.ask(dict.fromkeys(sites, Describe(encoder)), Described, read)
        self._sizes = screening.sizes({site: classes.prototypes for site, (classes, _) in found.items()})
        for site in [site for site, size in self._sizes.items() if size > screening.WILD]:
            self._sites.blame(
                site, f"Its prototypes are wild: {self._sizes.pop(site):.0f} times the others'."
            )
            del found[site]
        self.present -= set(sites) - found.keys()
        return {site: Contribution(pack_classes(classes), peaks) for site, (classes, peaks) in found.items()}

    def _carry(self, encoder: bytes, fresh: Collection[str]) -> dict[str, Contribution] | None:
        """The absent sites' contributions, moved to `encoder`. None if no site could say how."""
        earlier = self._base.contributions if self._base else {}
        absent = {site: it for site, it in earlier.items() if site in self._enrolled and site not in fresh}
        if not (absent and self._base):
            return {}

        def read(reply: Related) -> Classes:
            pairs = unpack_classes(reply.pairs)
            screening.check_prototypes(pairs.prototypes, self._features + self._blank.pooled)
            return pairs

        found = self._sites.ask(dict.fromkeys(fresh, Relate(self._base.encoder, encoder)), Related, read)
        sizes = screening.sizes({site: it.prototypes for site, it in found.items()})
        if not (sound := [it for site, it in found.items() if sizes[site] <= screening.WILD]):
            return None
        pairs = reduce(add, sound)
        return {
            site: amended(it, classes=pack_classes(carried(unpack_classes(it.classes), pairs)))
            for site, it in absent.items()
        }

    def _validate(self, candidate: Version) -> Version | None:
        requests = {site: Validate(it) for site, it in shares(candidate, self.present).items()}
        votes = self._sites.ask(requests, Vote, lambda vote: vote)
        against = [site for site, vote in votes.items() if vote.objection]
        for site in against:
            self._sites.blame(site, f"Its gate objects. {votes[site].objection}")
        if 2 * len(against) >= len(votes):
            log.warning(
                "A candidate is dropped: %d of %d sites pass it.", len(votes) - len(against), len(requests)
            )
            return None
        contributions = {
            site: amended(it, reach=votes[site].reach) if site in votes else it
            for site, it in candidate.contributions.items()
        }
        story = f"{candidate.story} Passed by {len(votes) - len(against)} of {len(votes)} gates."
        return amended(candidate, story=story, contributions=contributions)
