"""The fleet's classes: listing, renaming, merging and removing them.

The store and the devices' commands change at once. The learner's states follow in the next round.
"""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from cila.class_edits import checked_edit, known_label
from cila.errors import InputError
from cila.labels import label_key, spelled
from cila.messages import Relabel, new_id
from cila_edge.store import Store
from cila_edge.store.batches import Batch
from cila_edge.store.commands import understands
from cila_edge.store.database import Advice
from cila_edge.store.history import Edit, edited_name


@dataclass
class FleetClass:
    label: str
    in_model: bool  # If not, it has only labels that wait, are in quarantine or are still on their way.
    recall: float | None = None  # As the gate last found it, from 0 to 1.
    windows: Counter[str] = field(default_factory=Counter)  # Stored ones, by state.
    devices: list[str] = field(default_factory=list)  # Those that labelled it.


class Classes:
    """`Fleet.classes`. No rollback undoes an edit, since every kept model gets it too."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def all(self) -> list[FleetClass]:
        """Under the names that they have once the edits so far are released."""
        with Store.reading(self._folder) as store:
            return list(_classes(store).values())

    def rename(self, old: str, new: str) -> Edit:
        """Give a class a name that no other has."""
        return self._edit(old, new)

    def merge(self, source: str, target: str) -> Edit:
        """Make all that was labelled `source` part of the class `target`."""
        return self._edit(source, target, merge=True)

    def remove(self, name: str) -> Edit:
        """Forget a class and delete its windows, on the gateway and the devices. This cannot be undone."""
        return self._edit(name, None)

    def _edit(self, old: str, new: str | None, *, merge: bool = False) -> Edit:
        with Store(self._folder) as store:
            with store.db.transaction():
                if not (labels := [each.label for each in _classes(store).values()]):
                    raise InputError("The fleet has no class yet; label some windows first.")
                store.db.add_event(f"The operator {checked_edit(labels, old, new, merge=merge)}.")
                name = None if new is None else spelled(new, labels if merge else ())
                _apply(store, edit := Edit(known_label(labels, old), name))
            store.erase_journal()
        return edit


def _classes(store: Store) -> dict[str, FleetClass]:
    """By `label_key`."""
    running, edits, classes = store.models.running(), store.edits.unapplied(), {}
    verdict = running.history.verdict if running else None
    recalls = {score.label: score.after for score in verdict.classes} if verdict else {}
    for label in running.history.labels if running else ():
        if name := edited_name(label, edits):
            classes[label_key(name)] = FleetClass(name, in_model=True, recall=recalls.get(name))
    for label, device, state, windows in store.batches.windows_by_label():
        found = classes.setdefault(label_key(label), FleetClass(label, in_model=False))
        found.devices = sorted({*found.devices, device})
        if state:
            found.windows[state] += windows
    return classes


def _apply(store: Store, edit: Edit) -> None:
    if (tried := store.models.on_trial()) and label_key(edit.old) in map(label_key, tried.history.labels):
        store.models.stop_trial(f"The class {edit}.", "waiting")
    batches = store.batches.of_class(edit.old)
    _tell_devices(store, edit, batches)
    for batch in batches:
        if edit.new:
            store.batches.rename(batch.id, edit.new)
        else:
            store.batches.remove(batch.id)
    if edit.new is None:
        store.commands.erase_fetched()
        store.release_signal()
    store.edits.add(edit)
    store.models.request("edit")
    store.models.judge_rejected_again()  # The gate may have objected to the very name that has gone.
    store.facts.revision += 1


def _tell_devices(store: Store, edit: Edit, batches: list[Batch]) -> None:
    """Every device is told, since it may have lessons that the gateway has not heard of."""
    for name, revoked, health in store.devices.all():
        if revoked:
            continue
        if understands(health.heartbeat, Relabel):
            store.commands.send(name, Relabel(new_id(), edit.old, edit.new))
        elif own := [batch for batch in batches if batch.device == name and batch.on_device]:
            for batch in own:
                store.batches.undo_on_device(batch)
            store.db.add_event(
                f"{name} runs an older Cila, which cannot edit its own lessons of '{edit.old}'. "
                "It is told to forget those that have a lesson number, and keeps any others.",
                Advice("Upgrade it."),
            )
