"""One round of a federation.

sites train from the shared encoder -> average -> sites carry their own prototypes to it
    -> absent sites' prototypes are carried for them -> merge -> sites validate -> a version
"""

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import torch
from msgspec.structs import replace as amended

from cila.errors import InputError
from cila.signal import Signal
from cila_edge.federation import screening
from cila_edge.federation.ledger import Contribution, Version, labels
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


@dataclass(frozen=True)
class _Passed:
    version: Version
    objections: dict[str, str]  # Of fewer than half of the sites.
    suspect: str | None  # The site that it was built without.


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
        self._suspects: list[str] = []

    def run(self) -> Version | None:
        """If half of the sites object to the result, it is built again without each likely cause in turn."""
        updates = self._train()
        if best := self._attempt(updates, suspect=None):
            return self._conclude(best)
        for suspect in self._suspects[:MOST_SUSPECTS] if len(self.present) > 1 else ():
            if found := self._attempt(updates, suspect):
                best = min(best or found, found, key=lambda it: len(it.objections))
                if not best.objections:
                    break
        return self._conclude(best) if best else None

    def _conclude(self, passed: _Passed) -> Version:
        for site, objection in passed.objections.items():
            self._sites.blame(site, f"Its gate objects. {objection}")
        if passed.suspect:
            self._sites.blame(passed.suspect, "The sites' gates pass the round only without it.")
        return passed.version

    def _attempt(self, updates: Mapping[str, tuple[Weights, float]], suspect: str | None) -> _Passed | None:
        usable = {site: it for site, it in updates.items() if site != suspect and site in self.present}
        if not usable:
            return None
        encoder, story = self._average(usable)
        fresh = self._describe(encoder, usable)
        if self._base and fresh and labels(self._absent(fresh)).keys() - labels(fresh).keys():
            # Prototypes carried by other classes' windows go astray, and no gate that is present could tell.
            encoder, story = self._base.encoder, "The same encoder, since only absent sites hold some class"
            fresh = self._describe(encoder, fresh)
        if not fresh or (kept := self._carry(encoder, fresh)) is None:
            return None
        story += f"; prototypes from {', '.join(fresh)}"
        story += f", and earlier ones from {', '.join(kept)}." if kept else "."
        number = self._base.number + 1 if self._base else 1
        candidate = Version(number, time.time(), story, self._signal, encoder, kept | fresh, {})
        return self._validate(candidate, suspect)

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
        for site, size in screening.sizes({site: it.prototypes for site, (it, _) in found.items()}).items():
            if size > screening.WILD:
                self._sites.blame(site, f"Its prototypes are wild: {size:.0f} times the others'.")
                del found[site]
        self._suspects = screening.suspects({site: it for site, (it, _) in found.items()})
        self.present -= set(sites) - found.keys()
        return {site: Contribution(pack_classes(classes), peaks) for site, (classes, peaks) in found.items()}

    def _absent(self, fresh: Collection[str]) -> dict[str, Contribution]:
        earlier = self._base.contributions if self._base else {}
        return {site: it for site, it in earlier.items() if site in self._enrolled and site not in fresh}

    def _carry(self, encoder: bytes, fresh: Collection[str]) -> dict[str, Contribution] | None:
        """The absent sites' contributions, moved to `encoder`. None if no site could say how."""
        absent = self._absent(fresh)
        if not (absent and self._base and self._base.encoder != encoder):
            return absent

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

    def _validate(self, candidate: Version, suspect: str | None) -> _Passed | None:
        requests = {site: Validate(it) for site, it in shares(candidate, self.present).items()}
        votes = self._sites.ask(requests, Vote, lambda vote: vote)
        objections = {site: vote.objection for site, vote in votes.items() if vote.objection}
        if 2 * len(objections) >= len(votes):
            reasons = " ".join(f"{site}: {objection}" for site, objection in objections.items())
            log.warning("A candidate is dropped. %s", reasons or "No site has tried it.")
            return None
        contributions = {
            site: amended(it, reach=votes[site].reach) if site in votes else it
            for site, it in candidate.contributions.items()
        }
        story = f"{candidate.story} Passed by {len(votes) - len(objections)} of {len(votes)} gates."
        return _Passed(amended(candidate, story=story, contributions=contributions), objections, suspect)
