"""A site's work in a round. It changes nothing at the site, and no window is in any reply."""

from pathlib import Path

from cila.errors import CilaError
from cila_edge.federation.messages import (
    Describe,
    Described,
    Relate,
    Related,
    Reply,
    Train,
    Trained,
    Validate,
    Vote,
)
from cila_edge.federation.packing import pack, pack_classes, unpack
from cila_edge.learning.round import try_out
from cila_edge.settings import Settings
from cila_edge.store import Store
from cila_export import sharing
from cila_export.model import Model


def reply(
    request: Train | Describe | Relate | Validate, store: Store, running: Path, settings: Settings
) -> Reply:
    if isinstance(request, Validate):
        try:
            verdict, snapshot = try_out(store, settings, request.candidate)
        except CilaError as error:
            return Vote(str(error), 0.0)
        return Vote(" ".join(verdict.objections), snapshot.metadata.unknown_threshold)
    state = Model.load(running)
    match request:
        case Train(start):
            weights, windows = sharing.trained(state, unpack(start) if start else None)
            return Trained(pack(weights), windows)
        case Describe(encoder):
            classes, peaks = sharing.described(state, unpack(encoder))
            return Described(pack_classes(classes), tuple(peaks.tolist()))
        case Relate(before, after):
            return Related(pack_classes(sharing.related(state, unpack(before), unpack(after))))
