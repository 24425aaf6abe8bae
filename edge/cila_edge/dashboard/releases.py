"""The fleet's history: every release, and among them the models that the gate kept from becoming one."""

from collections.abc import Collection
from dataclasses import dataclass

from cila_edge.fleet import Fleet
from cila_edge.quarantine import Quarantine
from cila_edge.store.models import ModelRecord, Release

_SHOWN = 50


@dataclass(frozen=True)
class HistoryEntry:
    key: str
    model: int
    at: float
    standing: str  # "running", "earlier", or the model's status.
    classes: int
    rolled_back_from: int | None
    undecided: bool  # Its quarantine waits for the operator.


def history(fleet: Fleet, chosen: str) -> dict[str, object]:
    """All entries, newest first, and the whole of one: that with the key `chosen`, or else the newest."""
    releases, running, fallbacks = fleet.releases(_SHOWN), fleet.running(), fleet.fallbacks()
    undecided = {it.model.id: it.model for it in fleet.quarantine() if it.can_overrule}
    models = undecided | {it.id: it for it in [*fleet.models(2 * _SHOWN), running, *fallbacks] if it}
    if not (entries := _entries(releases, models, running, undecided)):
        return {"entries": [], "chosen": None}

    shown = next((it for it in entries if it.key == chosen), entries[0])
    model, release = models[shown.model], next((it for it in releases if _key(it) == shown.key), None)
    target = _rollback_target(shown, running, fallbacks)
    return {
        "entries": [it for place, it in enumerate(entries) if place < _SHOWN or it.undecided],
        "chosen": {
            "entry": shown,
            "model": {name: value for name, value in vars(model).items() if name != "state"},
            "spent": release.spent if release else (),
            "lost": release.lost if release else (),
            "rollback": {"model": target.id, "lost": fleet.lost_by_rollback(target.id)} if target else None,
            "quarantine": _quarantine(fleet.quarantine_of(model.id)),
        },
    }


def _entries(
    releases: list[Release],
    models: dict[int, ModelRecord],
    running: ModelRecord | None,
    undecided: Collection[int],
) -> list[HistoryEntry]:
    newest = {release.model: release for release in reversed(releases)}

    def entry(model: ModelRecord, release: Release | None) -> HistoryEntry:
        is_newest = release is newest.get(model.id)
        standing: str = model.status
        if standing == "released":
            standing = "running" if model == running and is_newest else "earlier"
        return HistoryEntry(
            key=_key(release) if release else f"model-{model.id}",
            model=model.id,
            at=release.at if release else model.history.at,
            standing=standing,
            classes=len(model.history.labels),
            rolled_back_from=release.rolled_back_from if release else None,
            undecided=is_newest and model.id in undecided,
        )

    entries = [entry(models[release.model], release) for release in releases if release.model in models]
    for _, model in sorted(models.items()):
        if model.id not in newest and (model.status == "rejected" or model.id in undecided):
            place = sum(other.at > model.history.at for other in entries)  # Releases keep their own order.
            entries.insert(place, entry(model, None))
    return entries


def _key(release: Release) -> str:
    return f"release-{release.counter}"


def _quarantine(quarantine: Quarantine) -> dict[str, object]:
    """A batch keeps its place once it is decided, so that no other moves under the pointer."""
    batches = sorted(quarantine.batches + quarantine.decided, key=lambda batch: batch.id)
    held = {batch.id for batch in quarantine.batches if batch.stage == "quarantined"}
    return {
        "batches": [
            vars(it) | {"reason": quarantine.reasons.get(it.id, ""), "undecided": it.id in held}
            for it in batches
        ],
        "can_overrule": quarantine.can_overrule,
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
