"""The step that ends every round: judge the candidate, then release or reject it. This module imports torch.

Nothing counts until the one transaction at the end, so a round that is killed is simply run again.
"""

import logging
from pathlib import Path

from msgspec.structs import replace

from cila.compatibility import pooled
from cila.errors import ImplausibleValues, InputError, StateError
from cila.labels import label_key
from cila.names import counted
from cila.snapshot import Snapshot
from cila_edge.learning.candidates import Builder, Candidate
from cila_edge.store import Store
from cila_edge.store.database import Advice
from cila_edge.store.history import History, edited_name
from cila_edge.store.models import DECIDE_QUARANTINE, Artifacts, ModelRecord, Scale
from cila_export import sharing
from cila_export.gate import holdout, judgement
from cila_export.gate.evidence import Source, examine
from cila_export.gate.segments import StoredSegment, window_ids
from cila_export.gate.verdict import Verdict
from cila_export.image import build_image
from cila_export.state import State

log = logging.getLogger(__name__)

_ORDERED = "overrule", "edit"  # Triggers whose result the operator asked for, so the gate only reports.
_IS_FIRST = "there was no model to compare it with"
_MOST_NAMED = 3  # Batches, in one event.
_EditedModels = list[tuple[ModelRecord, Artifacts | None]]


def adopt(store: Store, source: Path, replay_windows: int | None = None) -> None:
    """Make a copy of `cila learn`'s state the fleet's first model. `source` is only read."""
    model = State.load(source)
    if replay_windows is not None:
        model = model.limited(replay_windows)
    with store.training():
        artifacts = _artifacts(model, _save(store, model))
        with store.db.transaction():
            store.facts.signal, store.facts.read_options = model.signal, model.notes.options
            for found in store.signals.in_use():
                if problem := store.signals.problem(found):
                    raise StateError(
                        f"{store.folder} holds windows of another signal than {source}: {problem}. "
                        "Withdraw those batches, or use a new --fleet folder."
                    )
            store.signals.choose_again(model.signal)
            number = store.models.add(History(store.db.clock(), "start", tuple(model.labels)))
            store.models.accept(number, "released", artifacts)
            store.models.promote(number, _untried(_IS_FIRST), untried=True)
            store.facts.keeps_no_windows = not model.settings.replay_windows
            store.db.add_event(f"Model {number} is a copy of {source}, with {', '.join(model.labels)}.")


def erase_replay_buffers(store: Store) -> None:
    """Replace each kept state with one that holds no raw windows."""
    for number, state in store.models.state_folders().items():
        store.states.check(state)
        store.models.set_state(number, _save(store, State.load(state).limited(0)))
    store.facts.keeps_no_windows = True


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
    labels = candidate.labels
    may_go = store.batches.withdrawn_label_keys() | set(map(label_key, candidate.remote_labels))
    may_go |= {label_key(edit.old) for edit in candidate.history.edits}
    gone = may_go - set(map(label_key, labels))
    older = [label for label in record.history.labels if label_key(label) not in gone] if record else []
    return judgement.judge(
        answers, older, labels, builder.settings.gate, sharing.remote_labels(candidate.model)
    )


def judge_and_commit(builder: Builder, candidate: Candidate) -> None:
    """If the store has changed under the round, this commits nothing, and the request stays open."""
    store, history = builder.store, candidate.history
    if candidate.error:
        reason, suspects = str(candidate.error), _suspects_of_error(builder, candidate)
    else:
        verdict = judge(builder, candidate)
        history = replace(history, labels=candidate.labels, verdict=verdict)
        reason = "" if builder.request.trigger in _ORDERED else " ".join(verdict.objections)
        suspects = set(verdict.suspects)
    artifacts = None
    if not reason:
        artifacts = _artifacts(candidate.model, None if candidate.is_blank else _save(store, candidate.model))
    earlier = _edit_kept_models(builder)
    with store.db.transaction():
        if store.facts.revision != builder.revision:
            return
        _close(builder, earlier)
        number = store.models.add(history, reason)
        for cost in candidate.costs:
            store.costs.record_own(number, cost)
        if artifacts:
            _release(builder, candidate, number, history, artifacts)
        else:
            _reject(store, candidate, number, reason, suspects)


def commit_nothing_new(builder: Builder) -> None:
    """End a round that has no candidate. An edit may still have changed the earlier models."""
    store, earlier = builder.store, _edit_kept_models(builder)
    with store.db.transaction():
        if store.facts.revision == builder.revision:
            _close(builder, earlier)
            if builder.request.trigger not in _ORDERED:
                store.db.add_event("There is nothing to learn from yet.")


def _edit_kept_models(builder: Builder) -> _EditedModels:
    """Otherwise a rollback or a rebuild would bring an old name back, or a removed class with its windows."""
    return [
        (record, _artifacts(state, _save(builder.store, state)) if state else None)
        for record, state in builder.edited_states()
    ]


def _close(builder: Builder, earlier: _EditedModels) -> None:
    models = builder.store.models
    models.close_request(builder.request)
    builder.store.edits.note_applied()
    for record, artifacts in earlier:
        if artifacts is None:
            models.drop_weights(record.id)
            continue
        names = dict.fromkeys(edited_name(label, builder.edits) for label in record.history.labels)
        models.set_artifacts(record.id, artifacts)
        models.set_history(record.id, replace(record.history, labels=tuple(filter(None, names))))


def _suspects_of_error(builder: Builder, candidate: Candidate) -> set[int]:
    """The batches of the classes that the error names, or else of new classes, or else all of them."""
    known = builder.running.history.labels if builder.running else ()
    named = candidate.error.labels if isinstance(candidate.error, ImplausibleValues) else ()
    labels = {segment.batch: segment.label for segment in candidate.segments if segment.batch}
    return (
        {batch for batch, label in labels.items() if label in named}
        or {batch for batch, label in labels.items() if label not in known}
        or set(labels)
    )


def _reject(store: Store, candidate: Candidate, number: int, reason: str, suspects: set[int]) -> None:
    blamed = window_ids(segment for segment in candidate.segments if segment.batch in suspects)
    store.windows.quarantine(blamed, number)
    for batch in {segment.batch for segment in candidate.segments if segment.batch}:
        store.batches.set_accepted(batch, False)
    store.windows.move(window_ids(segment for segment in candidate.segments if not segment.label), "spare")
    if version := candidate.history.version:
        kept = f"It is version {version} of the federation."
    else:
        batches = [store.batches.get(batch) for batch in sorted(suspects)]
        named = [f"batch {batch.id} ('{batch.label}' from {batch.device})" for batch in batches[:_MOST_NAMED]]
        more = f" and {len(batches) - len(named)} more" if len(batches) > len(named) else ""
        kept = f"In quarantine: {', '.join(named)}{more}." if blamed else "No batch is to blame."
    overrule = Advice("Overrule its quarantine to release it after all.", "cila fleet quarantine")
    store.db.add_event(
        f"Model {number} is rejected: {reason} {kept}", DECIDE_QUARANTINE if blamed else overrule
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
    if not candidate.is_blank:
        store.facts.signal = pooled(model.signal, store.facts.signal or model.signal)
        store.facts.keeps_no_windows = not model.settings.replay_windows

    untried = _why_no_trial(builder, history)
    store.models.accept(number, "released" if untried else "trial", artifacts)
    if candidate.base and candidate.base.has_withdrawn_labels:
        store.models.flag_withdrawn_labels(number)
    if untried:
        store.models.promote(number, _untried(untried), untried=True)
    if history.rebuilt or history.edits:
        _follow_rebuild(store, candidate, renewable)

    scores = history.verdict.classes if history.verdict else ()
    unverified = ", ".join(score.label for score in scores if score.finding == "unverified")
    windows = counted(history.windows, "window")
    did = f"took version {history.version}" if history.version else f"learned {windows}"
    if history.edits:
        did = "has the edited classes"
    knows, target = ", ".join(candidate.labels) or "no class", "fleet" if untried else "canaries"
    store.db.add_event(
        f"Model {number} ({history.trigger}) {did}, knows {knows}, and goes to the {target}."
        + (f" Unverified: {unverified}." if unverified else "")
    )


def _why_no_trial(builder: Builder, history: History) -> str:
    if builder.running is None:
        return _IS_FIRST
    if history.rebuilt or history.trigger in _ORDERED:
        return "canaries would object to the very change that the operator asked for"
    return "" if builder.settings.rollout.canaries else "rollout.canaries is 0"


def _untried(reason: str) -> str:
    return f"It went out untried: {reason}."


def _follow_rebuild(store: Store, candidate: Candidate, held: list[StoredSegment]) -> None:
    """Undo what else the former labels decided: the hold-out, the quarantine and the fleet's signal."""
    # A class whose learned windows have all gone is learned again from those that were held out.
    orphans = [segment for segment in held if segment.label not in candidate.labels]
    store.windows.move(window_ids(orphans), "waiting")
    store.models.judge_rejected_again()
    if candidate.is_blank:
        store.windows.take_back(0, "waiting")
        store.release_signal()


def _save(store: Store, model: State) -> Path:
    model.save(state := store.states.reserve())
    return state


def _artifacts(model: State, state: Path | None) -> Artifacts:
    try:
        image = build_image(model.snapshot)
    except InputError as error:
        log.warning("This release has no microcontroller image. %s", error)
        image = None
    snapshot = model.snapshot
    threshold = snapshot.metadata.device_threshold
    scale = Scale(snapshot.deviations.astype("<f4").tobytes(), threshold) if threshold else None
    return Artifacts(state, snapshot.data, image, scale)
