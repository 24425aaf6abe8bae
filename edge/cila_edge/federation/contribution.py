"""A site's work in a round. It changes nothing at the site, and no window is in any reply."""

from pathlib import Path

from cila_edge.federation.membership import offered
from cila_edge.federation.messages import (
    Describe,
    Described,
    Relate,
    Related,
    Reply,
    Shared,
    Train,
    Trained,
    Validate,
    Vote,
)
from cila_edge.federation.packing import pack, pack_classes, unpack, unpack_global_model
from cila_edge.learning.candidates import Builder, Candidate
from cila_edge.learning.round import judge
from cila_edge.settings import Settings
from cila_edge.store import Store
from cila_edge.store.models import Request
from cila_export import sharing
from cila_export.state import State


def reply(
    request: Train | Describe | Relate | Validate, store: Store, running: Path, settings: Settings
) -> Reply:
    if isinstance(request, Validate):
        return _vote(Builder(store, settings, Request(0, "federation", None)), request.candidate)
    model = State.load(running)
    match request:
        case Train(start):
            weights, windows = sharing.trained(model, unpack(start) if start else None)
            return Trained(pack(weights), windows)
        case Describe(encoder):
            classes, peaks = sharing.described(model, unpack(encoder))
            return Described(pack_classes(classes), tuple(peaks.tolist()))
        case Relate(before, after):
            return Related(pack_classes(sharing.related(model, unpack(before), unpack(after))))


def offered_candidate(builder: Builder) -> Candidate | None:
    """The site's model, moved to the version that the coordinator last offered."""
    offer = offered(builder.store)
    return _candidate(builder, offer) if offer else None


def _candidate(builder: Builder, shared: Shared) -> Candidate | None:
    return builder.federated(lambda: unpack_global_model(shared), shared.version)


def _vote(builder: Builder, shared: Shared) -> Vote:
    """What this site's gate would make of a version."""
    candidate = _candidate(builder, shared)
    assert candidate, "only a site that has a model is asked"
    if candidate.error:
        return Vote(str(candidate.error), 0.0)
    objections = judge(builder, candidate).objections
    return Vote(" ".join(objections), candidate.model.snapshot.metadata.unknown_threshold)
