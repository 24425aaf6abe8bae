"""How far a batch has got, from the command that asked for it to the model that learned it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

Stage = Literal[
    "sent",  # The device has not answered yet.
    "failed",  # The device could not label it.
    "uploading",
    "unusable",
    "waiting",
    "on trial",
    "learned",
    "held out",
    "quarantined",
    "accepted",  # The operator has overruled its quarantine, and the round is due.
    "withdrawn",
    "removed",  # With its class.
    "dropped",  # Its windows are no longer stored, and no model learned them.
]


@dataclass(frozen=True)
class Progress:
    """What the store knows of one batch."""

    states: Collection[str]  # Of its stored windows.
    dropped_as: str | None  # The state of windows that are no longer stored; "learned" if any was.
    model: int | None  # The last that learned it, held it out or was quarantined with it.
    is_on_trial: bool  # That model.
    problem: str  # Why its device refused it, or why its windows are unusable.
    is_pending: bool  # Its device has yet to answer.
    accepted: bool
    withdrawn: bool
    removed: bool


def stage_of(batch: Progress) -> tuple[Stage, str]:
    """The stage, and a sentence that says it."""
    states, model = batch.states, f"model {batch.model}"
    if batch.removed:
        return "removed", "Removed with its class."
    if batch.withdrawn:
        return "withdrawn", "Withdrawn."
    if "quarantined" in states and batch.accepted:
        return "accepted", "Accepted, and learned in the next round."
    if "quarantined" in states:
        return "quarantined", f"In quarantine with {model}."
    if "waiting" in states:
        return "waiting", "Stored, and waiting for the next round."
    if batch.is_on_trial:
        return "on trial", f"Learned by {model}, which is still on trial."
    if "learned" in states or batch.dropped_as == "learned":
        learned = "Accepted, and learned" if batch.accepted else "Learned"
        return "learned", f"{learned} by the fleet{f' in {model}' if batch.model else ''}."
    if "held" in states:
        return "held out", "Held out for the gate, and never learned."
    if "unusable" in states:
        return "unusable", f"Stored, but the fleet cannot learn it: {batch.problem}."
    if states or batch.dropped_as:
        return "dropped", "Its windows are no longer in use."
    if batch.problem:
        return "failed", batch.problem
    if batch.is_pending:
        return "sent", "Waiting for the device to answer."
    return "uploading", "The device has it, and has yet to upload it."
