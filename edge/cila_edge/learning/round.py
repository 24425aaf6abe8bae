"""The step that ends every round: judge the candidate, then release or reject it. This module imports torch.

Nothing counts until the one transaction at the end, so a round that is killed is simply run again.
"""

import logging
import secrets
from pathlib import Path

from msgspec.structs import replace

from cila.errors import InputError, StateError
from cila.labels import label_key
from cila.snapshot import Snapshot
from cila_edge.learning import gate, holdout
from cila_edge.learning.candidates import Builder, Candidate
from cila_edge.learning.evidence import Source, examine
from cila_edge.store import Store
from cila_edge.store.history import History, Verdict
from cila_edge.store.models import Artifacts
from cila_edge.store.segments import StoredSegment, window_ids
from cila_export import sharing
from cila_export.image import build_image
from cila_export.model import Model

log = logging.getLogger(__name__)


def adopt(store: Store, source: Path) -> None:
    """Make a copy of `cila learn`'s state the fleet's first model. `source` is only read."""
    model = Model.load(source)
    with store.training():
        artifacts = _save(store, model)
        with store.db.transaction():
            stored, signal = store.facts.signal, model.signal
            if stored and (stored.channels, stored.window) != (signal.channels, signal.window):
                raise StateError(f"{store.folder} holds windows of another signal; use a new --fleet folder.")
            number = store.models.add(History(store.db.clock(), "start", tuple(model.labels)))
            store.models.accept(number, "released", artifacts)
            store.facts.signal, store.facts.keeps_no_windows = signal, not model.settings.replay_windows
            store.db.add_event(f"Model {number} is a copy of {source}, with {', '.join(model.labels)}.")


def judge(builder: Builder, candidate: Candidate) -> Verdict:
    """What the gate makes of `candidate` beside the running model. Nothing is stored."""
    store, record, new = builder.store, builder.running, candidate.model.snapshot
    # A first model has no older class to keep, and is compared with itself only to get its recalls.
    old = Snapshot(store.models.parts(record.id)[0]) if record else new
    evidence: dict[Source, list[StoredSegment]] = {
        "held": builder.held,
        "replayed": candidate.replayed,
        "fresh": candidate.split.held,
        "taught": candidate.split.learned,
    }
    answers = [answer for source, own in evidence.items() for answer in examine(source, own, old, new)]
    labels = new.metadata.labels
    may_go = store.batches.withdrawn_label_keys() | set(map(label_key, candidate.remote_labels))
    gone = may_go - set(map(label_key, labels))
    older = [label for label in record.history.labels if label_key(label) not in gone] if record else []
    return gate.judge(answers, older, labels, builder.settings.gate, sharing.remote_labels(candidate.model))


def judge_and_commit(builder: Builder, candidate: Candidate) -> None:
    """If the store has changed under the round, this commits nothing, and the request stays open."""
    store, history = builder.store, candidate.history
    if candidate.error:
        reason, suspects = str(candidate.error), _suspects_of_error(builder, candidate)
    else:
        verdict = judge(builder, candidate)
        history = replace(history, labels=tuple(candidate.model.labels), verdict=verdict)
        reason = "" if builder.request.trigger == "overrule" else " ".join(verdict.objections)
        suspects = set(verdict.suspects)
    artifacts = None if reason else _save(store, candidate.model)
    with store.db.transaction():
        if store.facts.revision != builder.revision:
            return
        store.models.close_request(builder.request)
        number = store.models.add(history, reason)
        if artifacts:
            _release(builder, candidate, number, history, artifacts)
        else:
            _reject(store, candidate, number, reason, suspects)


def _suspects_of_error(builder: Builder, candidate: Candidate) -> set[int]:
    """The batches of new classes, since there may be one class too many; failing that, all batches."""
    known = builder.running.history.labels if builder.running else ()
    labels = {segment.batch: segment.label for segment in candidate.segments if segment.batch}
    return {batch for batch, label in labels.items() if label not in known} or set(labels)


def _reject(store: Store, candidate: Candidate, number: int, reason: str, suspects: set[int]) -> None:
    blamed = window_ids(segment for segment in candidate.segments if segment.batch in suspects)
    store.windows.move(blamed, "quarantined", number)
    store.windows.move(window_ids(segment for segment in candidate.segments if not segment.label), "spare")
    version = candidate.history.version
    kept = (
        f"It is version {version} of the federation" if version else f"{len(blamed)} windows are quarantined"
    )
    store.db.add_event(
        f"Model {number} is rejected: {reason} {kept}; "
        f"see `cila fleet quarantine`, or release it with `cila fleet overrule {number}`."
    )


def _release(
    builder: Builder, candidate: Candidate, number: int, history: History, artifacts: Artifacts
) -> None:
    store, model, split = builder.store, candidate.model, candidate.split
    store.windows.move(window_ids(split.learned), "learned", number)
    store.windows.move(window_ids(split.held), "held", number)
    store.windows.move(window_ids(split.gaps), "spare", number)
    renewable = [segment for segment in builder.held if segment.model]  # Not those from `add --hold-out`.
    store.windows.move(holdout.surplus(renewable, builder.hold_out_bound(candidate)), "spare")
    store.facts.signal, store.facts.keeps_no_windows = model.signal, not model.settings.replay_windows

    # Canaries would object to the very change that the operator asked for.
    is_ordered = history.rebuilt or history.trigger == "overrule"
    needs_trial = builder.running and builder.settings.rollout.canaries and not is_ordered
    store.models.accept(number, "trial" if needs_trial else "released", artifacts)
    if candidate.base and candidate.base.has_withdrawn_labels:
        store.models.flag_withdrawn_labels(number)

    scores = history.verdict.classes if history.verdict else ()
    unverified = ", ".join(score.label for score in scores if score.finding == "unverified")
    did = f"took version {history.version}" if history.version else f"learned {history.windows} windows"
    store.db.add_event(
        f"Model {number} ({history.trigger}) {did}, "
        f"knows {', '.join(model.labels)}, and goes to {'the canaries' if needs_trial else 'the fleet'}."
        + (f" Unverified: {unverified}." if unverified else "")
    )


def _save(store: Store, model: Model) -> Artifacts:
    model.save(folder := store.models.states / secrets.token_hex(8))
    try:
        image = build_image(model.snapshot)
    except InputError as error:
        log.warning("This release has no microcontroller image. %s", error)
        image = None
    return Artifacts(folder, model.snapshot.data, image)
