"""What was kept from the fleet and why, and the operator's decision to accept it after all."""

from collections.abc import Sequence
from dataclasses import dataclass

from cila.errors import InputError
from cila_edge.store import Store
from cila_edge.store.batches import Batch
from cila_edge.store.models import ModelRecord

_RECENT_MODELS = 50


@dataclass(frozen=True)
class Quarantine:
    """A rebuild or a federation's version has no batch, so only `overrule` decides it."""

    model: ModelRecord  # Its `reason` says why.
    batches: list[Batch]  # Still in quarantine. One whose `stage` is "accepted" only waits for its round.
    decided: list[Batch]  # No longer in it. Each one's `summary` says what became of it.
    reasons: dict[int, str]  # By batch, for both lists.
    can_overrule: bool  # Something is still undecided.


def open_quarantines(store: Store) -> list[Quarantine]:
    """Newest first."""
    models = store.batches.quarantined().keys() | _without_batches(store)
    return [quarantine_of(store, model) for model in sorted(models, reverse=True)]


def quarantine_of(store: Store, model: int) -> Quarantine:
    record, batches = store.models.get(model), store.batches.ever_quarantined(model)
    held = [batch for batch in batches if model in store.windows.quarantines_of(batch.id)]
    is_open = model in _without_batches(store) and not store.models.is_overruled(model)
    return Quarantine(
        record,
        held,
        [batch for batch in batches if batch not in held],
        {batch.id: _reason(record, batch) for batch in batches},
        is_open or any(batch.stage == "quarantined" for batch in held),
    )


def accept(store: Store, batches: Sequence[Batch]) -> None:
    for batch in batches:
        if batch.stage != "quarantined":
            raise InputError(f"Batch {batch.id} cannot be accepted. {batch.summary}")
        store.batches.set_accepted(batch.id, True)
        for model in store.windows.quarantines_of(batch.id):
            store.models.request("overrule", model)
        store.db.add_event(f"The operator accepts batch {batch.id} ('{batch.label}' from {batch.device}).")
    store.facts.revision += 1  # A round that is serving the same request has not seen these.


def overrule(store: Store, model: int) -> None:
    entry = next((entry for entry in open_quarantines(store) if entry.model.id == model), None)
    if entry is None:
        raise InputError(f"Nothing is in quarantine with model {model}; see `cila fleet quarantine`.")
    if not entry.can_overrule:
        raise InputError(f"The quarantine of model {model} is overruled already, and its round is due.")
    store.db.add_event(f"The operator overrules the quarantine of model {model}.")
    store.models.request("overrule", model)
    accept(store, [batch for batch in entry.batches if batch.stage == "quarantined"])


def _without_batches(store: Store) -> set[int]:
    """The last rebuild and the last version of a federation, if they failed and still matter."""
    recent, running = store.models.newest(_RECENT_MODELS), store.models.running()
    rebuilt = [m for m in recent if m.history.rebuilt] if running and running.has_withdrawn_labels else []
    shared = [m for m in recent if m.history.version]
    return {model.id for model in rebuilt[:1] + shared[:1] if model.status in ("rejected", "stopped")}


def _reason(model: ModelRecord, batch: Batch) -> str:
    """The gate's objections that name the batch's class, or else all that is held against the model."""
    verdict = model.history.verdict if model.status == "rejected" else None
    objections = verdict.objections if verdict else ()
    return " ".join(each for each in objections if f"'{batch.label}'" in each) or model.reason
