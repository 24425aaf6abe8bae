"""Every model that was built, and the signed releases of those that passed.

The `released` models, in order, are the fleet's lineage. The last of them runs, and the next builds on it.
Once every label is withdrawn, the last is a blank one, which only replaces the devices' model.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec import Struct

from cila.errors import InputError
from cila.messages import Spent
from cila.release import sign
from cila.signal import Floats
from cila_edge.store.batches import Batch, Batches
from cila_edge.store.checksums import with_checksum
from cila_edge.store.database import Advice, FleetDatabase
from cila_edge.store.facts import Facts
from cila_edge.store.history import History, Trigger
from cila_edge.store.states import States
from cila_edge.store.windows import Windows

KEPT_STATES = 10  # Besides the one that the fleet started from. A rollback can go this far back.
KEPT_MODELS = 1000
Status = Literal["rejected", "trial", "stopped", "released", "rolled back"]
DECIDE_QUARANTINE = Advice("Accept or discard each batch in its quarantine.", "cila fleet quarantine")


@dataclass(frozen=True)
class ModelRecord:
    id: int  # The one number that operators see, as in "model 3".
    status: Status
    reason: str  # Why it is not released.
    has_withdrawn_labels: bool
    state: Path | None  # The learner's, while it is kept.
    history: History
    trial: str  # What the canaries made of it, or why it went out untried. Empty until it has gone out.
    untried: bool  # It went to the fleet with no canary's vote.


class Scale(Struct, frozen=True):
    """How a snapshot measures distances between signatures. See `cila.centres`."""

    packed_deviations: bytes  # Little-endian float32.
    device_threshold: float

    @property
    def deviations(self) -> Floats:
        return np.frombuffer(self.packed_deviations, "<f4")


@dataclass(frozen=True)
class Artifacts:
    state: Path | None  # The learner's, from `States.reserve`. A blank model has none.
    snapshot: bytes
    image: bytes | None  # For a microcontroller.
    scale: Scale | None = None


@dataclass(frozen=True)
class Release:
    """One sending of a model to the devices."""

    counter: int  # It keeps devices from being given an old release. Operators see only `model`.
    model: int
    at: float
    manifest: bytes  # Signed.
    spent: tuple[
        Spent, ...
    ]  # Summed over all devices: "transfer", "trial", "swap", "lesson" and "inference".
    rolled_back_from: int | None  # For a rollback, the model that it took the fleet away from.
    lost: tuple[str, ...]  # The classes that the fleet knew before it, and no longer does.


@dataclass(frozen=True)
class Request:
    """A round of training that is due."""

    id: int
    trigger: Trigger
    model: int | None  # The one overruled.


class Models:
    def __init__(
        self, db: FleetDatabase, facts: Facts, batches: Batches, windows: Windows, states: States
    ) -> None:
        self._db, self._facts, self._batches, self._windows, self._states = (
            db,
            facts,
            batches,
            windows,
            states,
        )

    def request(self, trigger: Trigger, model: int | None = None) -> None:
        if not self._db.one("SELECT 1 FROM requests WHERE trigger = ? AND model IS ?", trigger, model):
            self._db.run("INSERT INTO requests (trigger, model) VALUES (?, ?)", trigger, model)

    def next_request(self) -> Request | None:
        """The oldest. But edits go first and a rebuild next, so that nothing builds on what they change."""
        rows = self._db.run(
            "SELECT * FROM requests ORDER BY trigger != 'edit', trigger != 'withdrawal', id LIMIT 1"
        )
        return Request(*rows[0]) if rows else None

    def is_overruled(self, model: int) -> bool:
        """Whether a round for its quarantine is due."""
        return bool(self._db.one("SELECT 1 FROM requests WHERE model = ?", model))

    def close_request(self, request: Request) -> None:
        self._db.run("DELETE FROM requests WHERE id = ?", request.id)

    def add(self, history: History, reason: str = "") -> int:
        """Record a model as rejected, which it stays until it is accepted."""
        insert = "INSERT INTO models (status, reason, history) VALUES ('rejected', ?, ?) RETURNING id"
        return int(self._db.one(insert, reason, self._db.encode(history)))

    def accept(self, model: int, status: Status, artifacts: Artifacts) -> None:
        replaced = self.live()
        self._db.run("UPDATE models SET status = ? WHERE id = ?", status, model)
        self.set_artifacts(model, artifacts)
        self.sign(model, replaced)

    def set_artifacts(self, model: int, artifacts: Artifacts) -> None:
        snapshot, image = (part and with_checksum(part) for part in (artifacts.snapshot, artifacts.image))
        scale = self._db.encode(artifacts.scale) if artifacts.scale else None
        self._db.run(
            "UPDATE models SET snapshot = ?, image = ?, scale = ? WHERE id = ?", snapshot, image, scale, model
        )
        if artifacts.state:
            self.set_state(model, artifacts.state)

    def set_history(self, model: int, history: History) -> None:
        self._db.run("UPDATE models SET history = ? WHERE id = ?", self._db.encode(history), model)

    def set_state(self, model: int, state: Path) -> None:
        self._states.note_written(state)
        self._db.run("UPDATE models SET state = ? WHERE id = ?", state.name, model)

    def sign(self, model: int, replaced: ModelRecord | None = None, *, is_rollback: bool = False) -> None:
        """Release `model`'s weights under a counter higher than any before, in place of `replaced`."""
        self._facts.counter = counter = self._facts.counter + 1
        manifest = with_checksum(sign(self._facts.signing_key, counter, *self.parts(model)))
        self._db.run(
            "INSERT INTO releases VALUES (?, ?, ?, ?, NULL, ?, ?)",
            *(counter, model, self._db.clock(), manifest),
            replaced.id if replaced and is_rollback else None,
            self._db.encode(lost_classes(replaced, self.get(model))),
        )

    def promote(self, model: int, trial: str, *, untried: bool) -> None:
        """Give an accepted model to the whole fleet. `trial` is a sentence on how it was tried."""
        self._db.run(
            "UPDATE models SET status = 'released', trial = ?, untried = ? WHERE id = ?",
            trial,
            untried,
            model,
        )

    def stop_trial(self, reason: str, windows: Literal["waiting", "quarantined"]) -> list[Batch]:
        """Returns the batches that the model on trial had learned."""
        if (model := self.on_trial()) is None:
            return []
        self._db.run("UPDATE models SET status = 'stopped', reason = ? WHERE id = ?", reason, model.id)
        self._db.add_event(
            f"Model {model.id} is stopped: {reason} Its labelled windows are {windows}.",
            DECIDE_QUARANTINE if windows == "quarantined" else None,
        )
        return self._windows.take_back(model.id, windows)

    def roll_back(self, target: ModelRecord, reason: str) -> None:
        """Return to `target`. What was learned since goes to quarantine, and its devices forget it."""
        batches = self.stop_trial(reason, "quarantined")
        if (replaced := self.live()) != target:
            self._db.run(
                "UPDATE models SET status = 'rolled back', reason = ? WHERE status = 'released' AND id > ?",
                *(reason, target.id),
            )
            batches += self._windows.take_back(target.id + 1, "quarantined")
            self.sign(target.id, replaced, is_rollback=True)
            lost = lost_classes(replaced, target)
            loss = f", which does not know {', '.join(lost)}" if lost else ""
            self._db.add_event(
                f"Rolled back to model {target.id}{loss}: {reason} "
                "The labelled windows learned since are quarantined.",
                DECIDE_QUARANTINE if batches else None,
            )
            self.judge_rejected_again()
        for batch in batches:
            self._batches.undo_on_device(self._batches.get(batch.id))

    def judge_rejected_again(self, model: int | None = None) -> None:
        """Put what the gate quarantined, with `model` or with any, into the next round.

        Its objection may have rested on a label that has gone. What the operator has accepted stays put.
        """
        self._db.run(
            "UPDATE windows SET state = 'waiting', model = NULL WHERE state = 'quarantined' AND model IN "
            "(SELECT id FROM models WHERE status = 'rejected' AND id = coalesce(?, id)) "
            "AND batch NOT IN (SELECT id FROM batches WHERE accepted)",
            model,
        )

    def flag_withdrawn_labels(self, first_model: int) -> None:
        self._db.run("UPDATE models SET has_withdrawn_labels = TRUE WHERE id >= ?", first_model)

    def get(self, model: int) -> ModelRecord:
        if not 0 < model < 2**63 or not (found := self._select("id = ?", model)):
            raise InputError(f"There is no model {model}; `cila fleet models` lists them.")
        return found[0]

    def newest(self, limit: int) -> list[ModelRecord]:
        return self._select("TRUE", limit=limit)

    def live(self) -> ModelRecord | None:
        """The model that devices should have, which may be a blank one."""
        return next(iter(self._select("status = 'released'", limit=1)), None)

    def running(self) -> ModelRecord | None:
        """The live model, unless it is blank."""
        return model if (model := self.live()) and model.state else None

    def on_trial(self) -> ModelRecord | None:
        return next(iter(self._select("status = 'trial'", limit=1)), None)

    def restorable(self) -> list[ModelRecord]:
        """The models that can be returned to or built on again, newest first."""
        return self._select("status = 'released' AND state IS NOT NULL AND NOT has_withdrawn_labels")

    def fallbacks(self) -> list[ModelRecord]:
        running = self.running()
        return [model for model in self.restorable() if model != running]

    def rollback_target(self, model: int | None) -> ModelRecord:
        """By default the model before the running one or, during a trial, the running one."""
        if (running := self.running()) and self.on_trial() and model in (None, running.id):
            return running
        if not (earlier := self.fallbacks()):
            raise InputError("There is no earlier model to return to.")
        if not (chosen := [each for each in earlier if model in (None, each.id)]):
            choices = ", ".join(str(each.id) for each in earlier)
            raise InputError(f"Model {model} cannot be returned to; choose from {choices}.")
        return chosen[0]

    def parts(self, model: int) -> tuple[bytes, bytes | None]:
        """The snapshot and the microcontroller's image."""
        [(snapshot, image)] = self._db.run("SELECT snapshot, image FROM models WHERE id = ?", model)
        what = f"model {model}"
        return self._db.verified(snapshot, what), image and self._db.verified(image, what)

    def scale(self) -> Scale | None:
        """That of the live model, unless it is too old to have one."""
        data = self._db.one("SELECT scale FROM models WHERE status = 'released' ORDER BY id DESC LIMIT 1")
        return self._db.decode(data, Scale) if data else None

    def releases(self, limit: int = -1, model: int | None = None) -> list[Release]:
        """Newest first."""
        rows = self._db.run(
            "SELECT * FROM releases WHERE model = coalesce(?, model) ORDER BY counter DESC LIMIT ?",
            *(model, limit),
        )
        return [
            Release(
                counter,
                of,
                at,
                self._db.verified(manifest, f"release {counter}"),
                self._db.decode(spent, tuple[Spent, ...]) if spent else (),
                rolled_back_from,
                self._db.decode(lost, tuple[str, ...]) if lost else (),
            )
            for counter, of, at, manifest, spent, rolled_back_from, lost in rows
        ]

    def release_of(self, model: ModelRecord) -> Release:
        """Its newest, since a model that was rolled back to has several."""
        return self.releases(1, model.id)[0]

    def with_states(self) -> list[ModelRecord]:
        return self._select("state IS NOT NULL")

    def state_folders(self) -> dict[int, Path]:
        return {model.id: model.state for model in self.with_states() if model.state}

    def drop_damaged_states(self) -> None:
        """The models that devices run or try keep theirs, so that a rollback can still replace them."""
        in_use = [model.id for model in (self.running(), self.on_trial()) if model]
        for model, state in self.state_folders().items():
            if not self._states.is_intact(state):
                self._db.add_event(
                    f"{state} is damaged or missing, so nothing can be built on model {model}."
                )
                if model not in in_use:
                    self.drop_weights(model)

    def drop_weights(self, model: int) -> None:
        self._db.run("UPDATE models SET state = NULL, snapshot = NULL, image = NULL WHERE id = ?", model)

    def prune(self) -> None:
        """Keep the bounds, and remove what a killed job left. Only for the holder of `Store.training`."""
        with self._db.transaction():
            lineage = self._select("status IN ('released', 'trial') AND state IS NOT NULL")
            kept = lineage[:KEPT_STATES] + [m for m in lineage if m.history.trigger == "start"]
            for model in self.state_folders().keys() - {model.id for model in kept}:
                self.drop_weights(model)
            in_quarantine = "id IN (SELECT model FROM windows WHERE state = 'quarantined')"
            self._db.keep_newest("models", KEPT_MODELS, sparing=f"snapshot IS NOT NULL OR {in_quarantine}")
            self._db.run("DELETE FROM releases WHERE model NOT IN (SELECT id FROM models)")
        self._states.remove_unused()

    def _select(self, condition: str, *values: object, limit: int = -1) -> list[ModelRecord]:
        rows = self._db.run(
            f"SELECT id, status, reason, has_withdrawn_labels, state, history, trial, untried FROM models "
            f"WHERE {condition} ORDER BY id DESC LIMIT ?",
            *(*values, limit),
        )
        return [
            ModelRecord(
                *(model, status, reason, bool(has_withdrawn_labels)),
                self._states.folder / state if state else None,
                self._db.decode(history, History),
                *(trial, bool(untried)),
            )
            for model, status, reason, has_withdrawn_labels, state, history, trial, untried in rows
        ]


def lost_classes(before: ModelRecord | None, after: ModelRecord) -> tuple[str, ...]:
    known = before.history.labels if before else ()
    return tuple(label for label in known if label not in after.history.labels)
