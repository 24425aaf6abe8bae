"""One round of training: take the oldest request, build its candidate, judge it and commit the outcome."""

from cila_edge.federation.contribution import offered_candidate
from cila_edge.learning.candidates import Builder, Candidate
from cila_edge.learning.round import judge_and_commit
from cila_edge.settings import Settings
from cila_edge.store import Store


def run_round(store: Store, settings: Settings) -> None:
    """No round starts while a candidate is on trial."""
    with store.training():
        if (request := store.models.next_request()) and not store.models.on_trial():
            builder = Builder(store, settings, request)
            if candidate := _build(builder):
                judge_and_commit(builder, candidate)
            else:
                store.models.close_request(request)
                store.db.add_event("There is nothing to learn from yet.")
        store.models.prune()
        store.batches.prune()


def _build(builder: Builder) -> Candidate | None:
    request = builder.request
    overruled = builder.store.models.get(request.model) if request.model else None
    if request.trigger == "federation" or (overruled and overruled.history.version):
        return offered_candidate(builder)
    if request.trigger == "withdrawal":
        return builder.rebuild()
    if overruled:
        return (builder.rebuild() if overruled.history.rebuilt else None) or builder.overruled(overruled.id)
    return builder.increment()
