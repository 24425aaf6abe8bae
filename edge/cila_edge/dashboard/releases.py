"""The fleet's history: every release, and among them the models that the gate kept from becoming one."""

from dataclasses import dataclass

from cila.messages import Spent
from cila_edge.fleet import Fleet
from cila_edge.store.models import ModelRecord

_SHOWN = 50


@dataclass(frozen=True)
class HistoryEntry:
    key: str
    release: int | None  # None for a model that was rejected.
    model: int
    at: float
    standing: str  # "running", "earlier", or the model's status.
    classes: int
    repeats: int | None  # The first release of the same weights, as after a rollback.


def history(fleet: Fleet, chosen: str) -> dict[str, object]:
    """All entries, newest first, and the whole of one: that with the key `chosen`, or else the newest."""
    releases, running, fallbacks = fleet.releases(_SHOWN), fleet.running(), fleet.fallbacks()
    models = {model.id: model for model in [*fleet.models(2 * _SHOWN), running, *fallbacks] if model}
    first = {release.model: release.counter for release in releases}
    last = {release.model: release.counter for release in reversed(releases)}

    def entry(model: ModelRecord, counter: int | None, at: float) -> HistoryEntry:
        standing: str = model.status
        if standing == "released":
            standing = "running" if model == running and counter == last[model.id] else "earlier"
        repeats = first[model.id] if counter and counter != first[model.id] else None
        key = f"release-{counter}" if counter else f"model-{model.id}"
        return HistoryEntry(key, counter, model.id, at, standing, len(model.history.labels), repeats)

    entries = [entry(models[it.model], it.counter, it.at) for it in releases if it.model in models]
    for model in reversed(models.values()):
        if model.status == "rejected":
            place = sum(other.at > model.history.at for other in entries)  # Releases keep their own order.
            entries.insert(place, entry(model, None, model.history.at))
    if not entries:
        return {"entries": [], "chosen": None}

    shown = next((it for it in entries if it.key == chosen), entries[0])
    model = models[shown.model]
    spent: tuple[Spent, ...] = next((it.spent for it in releases if it.counter == shown.release), ())
    target = _rollback_target(shown, running, fallbacks)
    return {
        "entries": entries[:_SHOWN],
        "chosen": {
            "entry": shown,
            "reason": model.reason,
            "has_withdrawn_labels": model.has_withdrawn_labels,
            "history": model.history,
            "spent": spent,
            "rollback": {"model": target.id, "release": last.get(target.id)} if target else None,
            "quarantine": next((it.batches for it in fleet.quarantine() if it.model.id == model.id), None),
        },
    }


def _rollback_target(
    entry: HistoryEntry, running: ModelRecord | None, fallbacks: list[ModelRecord]
) -> ModelRecord | None:
    """Away from what runs or is on trial, or back to an earlier release."""
    if entry.standing == "trial":
        return running
    return next(
        (model for model in fallbacks if entry.standing == "running" or model.id == entry.model), None
    )
