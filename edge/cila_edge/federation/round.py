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
from msgspec import structs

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

MAX_SUSPECTS = 3


def shares(version: Version, sites: Collection[str]) -> dict[str, Shared]:
    """What each site is sent of `version`. Its own prototypes are left out, since it may have newer ones."""
    parts = version.contributions
    classes = {site: unpack_classes(part.classes) for site, part in parts.items()}
    peaks = tuple(
        max(screening.clipped(each)) for each in zip(*(it.peaks for it in parts.values()), strict=True)
    )
    threshold = _unknown_threshold(version)
    found = {}
    for site in sites:
        others = [it for name, it in classes.items() if name != site]
        merged = pack_classes(reduce(add, others)) if others else None
        found[site] = Shared(version.number, version.encoder, merged, peaks, threshold)
    return found


def _unknown_threshold(version: Version) -> float:
    return max(screening.clipped([it.unknown_threshold for it in version.contributions.values()]))


@dataclass(frozen=True)
class _Accepted:
    version: Version
    objections: dict[str, str]  # By site. Fewer than half of the sites object.
    suspect: str | None  # The site that it was built without.


class Round:
    """A round among the `present` sites. Absent sites that are `enrolled` keep their prototypes of `base`."""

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
        self._template = sensor_learner(signal, Settings()).encoder
        self._features = self._template.features(torch.zeros(1, len(signal.channels), signal.window)).shape[1]
        self._suspects: list[str] = []

    def run(self) -> Version | None:
        """If half of the sites object to the result, it is built again without each likely cause in turn."""
        updates = self._train()
        if best := self._attempt(updates, suspect=None):
            return self._conclude(best)
        for suspect in self._suspects[:MAX_SUSPECTS] if len(self.present) > 1 else ():
            if found := self._attempt(updates, suspect):
                best = min(best or found, found, key=lambda it: len(it.objections))
                if not best.objections:
                    break
        return self._conclude(best) if best else None

    def _conclude(self, passed: _Accepted) -> Version:
        for site, objection in passed.objections.items():
            self._sites.report(site, f"Its gate objects. {objection}")
        if passed.suspect:
            self._sites.report(passed.suspect, "The sites' gates accept the round's model only without it.")
        return passed.version

    def _attempt(self, updates: Mapping[str, tuple[Weights, float]], suspect: str | None) -> _Accepted | None:
        usable = {site: it for site, it in updates.items() if site != suspect and site in self.present}
        if not usable:
            return None
        encoder, story = self._average(usable)
        fresh = self._describe(encoder, usable)
        if self._base and fresh and labels(self._absent(fresh)).keys() - labels(fresh).keys():
            # A class that only absent sites hold would be carried badly, and no present gate could notice.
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
            screening.check_weights(
                weights := unpack(reply.encoder), dict(self._template.state_dict()), start
            )
            return weights, reply.windows

        request = Train(self._base.encoder if self._base else None)
        updates = self._sites.ask(dict.fromkeys(self.present, request), Trained, read)
        self.present = set(updates)
        return updates

    def _average(self, updates: Mapping[str, tuple[Weights, float]]) -> tuple[bytes, str]:
        if self._base is None:  # Encoders with no common ancestor cannot be averaged, so one is chosen.
            largest = max(updates, key=lambda site: updates[site][1])
            return pack(updates[largest][0]), f"The encoder of {largest}"
        start = unpack(self._base.encoder)
        norms = screening.update_norms({site: weights for site, (weights, _) in updates.items()}, start)
        inliers = [site for site in updates if norms[site] <= screening.OUTLIER_RATIO or len(updates) < 3]
        for site in updates.keys() - inliers:
            self._sites.report(site, f"Its encoder moved {norms[site]:.0f} times as far as the others'.")
        trained, windows = zip(*(updates[site] for site in inliers), strict=True)
        return pack(averaged(start, trained, screening.clipped(windows))), f"Encoders of {', '.join(inliers)}"

    def _describe(self, encoder: bytes, sites: Collection[str]) -> dict[str, Contribution]:
        assert isinstance(self._template, SensorEncoder)
        layers = len(self._template.blocks)

        def read(reply: Described) -> tuple[Classes, tuple[float, ...]]:
            classes = unpack_classes(reply.classes)
            screening.check_prototypes(classes.prototypes, self._features)
            if len(reply.peaks) != layers:
                raise InputError(OTHER_NETWORK)
            return replace(classes, prototypes=classes.prototypes.capped(Settings.max_count)), reply.peaks

        found = self._sites.ask(dict.fromkeys(sites, Describe(encoder)), Described, read)
        for site, size in screening.feature_sizes(
            {site: it.prototypes for site, (it, _) in found.items()}
        ).items():
            if size > screening.OUTLIER_RATIO:
                self._sites.report(site, f"Its prototypes are outliers, {size:.0f} times the others' size.")
                del found[site]
        self._suspects = screening.most_deviant_first({site: it for site, (it, _) in found.items()})
        self.present -= set(sites) - found.keys()
        return {site: Contribution(pack_classes(classes), peaks) for site, (classes, peaks) in found.items()}

    def _absent(self, fresh: Collection[str]) -> dict[str, Contribution]:
        earlier = self._base.contributions if self._base else {}
        return {site: it for site, it in earlier.items() if site in self._enrolled and site not in fresh}

    def _carry(self, encoder: bytes, fresh: Collection[str]) -> dict[str, Contribution] | None:
        """The absent sites' contributions, moved to `encoder`. None if no site sent the sums for that."""
        absent = self._absent(fresh)
        if not (absent and self._base and self._base.encoder != encoder):
            return absent

        def read(reply: Related) -> Classes:
            pairs = unpack_classes(reply.pairs)
            screening.check_prototypes(pairs.prototypes, self._features + self._template.pooled)
            return pairs

        found = self._sites.ask(dict.fromkeys(fresh, Relate(self._base.encoder, encoder)), Related, read)
        sizes = screening.feature_sizes({site: it.prototypes for site, it in found.items()})
        if not (inliers := [it for site, it in found.items() if sizes[site] <= screening.OUTLIER_RATIO]):
            return None
        pairs = reduce(add, inliers)
        return {
            site: structs.replace(it, classes=pack_classes(carried(unpack_classes(it.classes), pairs)))
            for site, it in absent.items()
        }

    def _validate(self, candidate: Version, suspect: str | None) -> _Accepted | None:
        votes = self._votes(candidate, self.present)
        contributions = {
            site: structs.replace(it, unknown_threshold=votes[site].unknown_threshold)
            if site in votes
            else it
            for site, it in candidate.contributions.items()
        }
        candidate = structs.replace(candidate, contributions=contributions)
        # A site voted under its own unknown threshold, but would run the widest, which is only known now.
        widest = _unknown_threshold(candidate)
        if again := [site for site, it in votes.items() if it.objection and it.unknown_threshold < widest]:
            votes |= self._votes(candidate, again)
        objections = {site: vote.objection for site, vote in votes.items() if vote.objection}
        if 2 * len(objections) >= len(votes):
            reasons = " ".join(f"{site}: {objection}" for site, objection in objections.items())
            log.warning("A candidate is dropped. %s", reasons or "No site voted on it.")
            return None
        story = f"{candidate.story} Passed by {len(votes) - len(objections)} of {len(votes)} gates."
        return _Accepted(structs.replace(candidate, story=story), objections, suspect)

    def _votes(self, candidate: Version, sites: Collection[str]) -> dict[str, Vote]:
        requests = {site: Validate(it) for site, it in shares(candidate, sites).items()}
        return self._sites.ask(requests, Vote, lambda vote: vote)
