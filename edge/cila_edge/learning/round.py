"""The step that ends every round: judge the candidate, then release or reject it. This module imports torch.

Nothing counts until the one transaction at the end, so a round that is killed is simply run again.
"""

import logging
from pathlib import Path

from msgspec.structs import replace

from cila.compatibility import pooled
from cila.errors import ImplausibleValues, InputError, StateError
from cila.labels import label_key
from cila.snapshot import Snapshot
from cila_edge.learning.candidates import Builder, Candidate
from cila_edge.store import Store
from cila_edge.store.history import History
from cila_edge.store.models import Artifacts
from cila_export import sharing
from cila_export.gate import holdout, judgement
from cila_export.gate.evidence import Source, examine
from cila_export.gate.segments import StoredSegment, window_ids
from cila_export.gate.verdict import Verdict
from cila_export.image import build_image
from cila_export.state import State

log = logging.getLogger(__name__)


def adopt(store: Store, source: Path, replay_windows: int | None = None) -> None:
    """Make a copy of `cila learn`'s state the fleet's first model. `source` is only read."""
    model = State.load(source)
    if replay_windows is not None:
        model = model.limited(replay_windows)
    with store.training():
        artifacts = _artifacts(model, _save(store, model))
        with store.db.transaction():
            store.facts.signal = model.signal
            for found in store.signals.in_use():
                if problem := store.signals.problem(found):
                    raise StateError(
                        f"{store.folder} holds windows of another signal than {source}: {problem}. "
                        "Withdraw those batches, or use a new --fleet folder."
                    )
            store.signals.choose_again(model.signal)
            number = store.models.add(History(store.db.clock(), "start", tuple(model.labels)))
            store.models.accept(number, "released", artifacts)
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
        reason = "" if builder.request.trigger == "overrule" else " ".join(verdict.objections)
        suspects = set(verdict.suspects)
    artifacts = None
    if not reason:
        artifacts = _artifacts(candidate.model, None if candidate.is_blank else _save(store, candidate.model))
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
    if not candidate.is_blank:
        store.facts.signal = pooled(model.signal, store.facts.signal or model.signal)
        store.facts.keeps_no_windows = not model.settings.replay_windows

    # Canaries would object to the very change that the operator asked for.
    is_ordered = history.rebuilt or history.trigger == "overrule"
    needs_trial = builder.running and builder.settings.rollout.canaries and not is_ordered
    store.models.accept(number, "trial" if needs_trial else "released", artifacts)
    if candidate.base and candidate.base.has_withdrawn_labels:
        store.models.flag_withdrawn_labels(number)
    if history.rebuilt:
        _follow_rebuild(store, candidate, renewable)

    scores = history.verdict.classes if history.verdict else ()
    unverified = ", ".join(score.label for score in scores if score.finding == "unverified")
    did = f"took version {history.version}" if history.version else f"learned {history.windows} windows"
    knows, target = ", ".join(candidate.labels) or "no class", "canaries" if needs_trial else "fleet"
    store.db.add_event(
        f"Model {number} ({history.trigger}) {did}, knows {knows}, and goes to the {target}."
        + (f" Unverified: {unverified}." if unverified else "")
    )


def _follow_rebuild(store: Store, candidate: Candidate, held: list[StoredSegment]) -> None:
    """Undo what else the withdrawn labels decided: the hold-out, the quarantine and the fleet's signal."""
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
    return Artifacts(state, model.snapshot.data, image)
