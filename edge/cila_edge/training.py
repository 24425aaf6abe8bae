"""One round of training: take the oldest request, build its candidate, judge it and commit the outcome."""

from cila_edge.federation.contribution import offered_candidate
from cila_edge.learning.candidates import Builder, Candidate
from cila_edge.learning.round import commit_nothing_new, erase_replay_buffers, judge_and_commit
from cila_edge.settings import Settings
from cila_edge.store import Store
from cila_edge.store.database import DamagedValue

_TOO_SHORT = "its labelled segments are shorter than one of the fleet's windows"


def run_round(store: Store, settings: Settings) -> None:
    """No round starts while a candidate is on trial."""
    with store.training():
        if settings.learning.replay_windows == 0 and not store.facts.keeps_no_windows:
            erase_replay_buffers(store)
        with store.db.transaction(write=False):
            request = None if store.models.on_trial() else store.models.next_request()
            revision = store.facts.revision
        if request:
            try:
                # An edit that came in between must be served first.
                if (builder := Builder(store, settings, request)).revision == revision:
                    _serve(builder)
            except DamagedValue:
                if not store.windows.drop_damaged():  # If it drops any, the request is served again.
                    raise
        store.models.prune()
        store.batches.prune()
        store.signals.prune()


def _serve(builder: Builder) -> None:
    store = builder.store
    if candidate := _build(builder):
        judge_and_commit(builder, candidate)
    else:
        commit_nothing_new(builder)
    with store.db.transaction():
        if store.facts.revision != builder.revision:
            return
        for segment in builder.too_short:
            store.windows.set_aside(segment, _TOO_SHORT)


def _build(builder: Builder) -> Candidate | None:
    request = builder.request
    if builder.edits:
        return builder.edited()
    overruled = builder.store.models.get(request.model) if request.model else None
    if request.trigger == "federation" or (overruled and overruled.history.version):
        return offered_candidate(builder)
    if request.trigger == "withdrawal":
        return builder.rebuild()
    if overruled:
        return (builder.rebuild() if overruled.history.rebuilt else None) or builder.overruled(overruled.id)
    return builder.increment()
