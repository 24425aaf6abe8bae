"""One round: an increment, its int8 snapshot, the gate, a signature. This module imports torch.

Nothing counts until the one transaction at the end, so a round that is killed is simply run again.
"""

import logging
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec.structs import replace as amended

from cila.errors import CilaError, InputError, StateError
from cila.labels import label_key
from cila.snapshot import Snapshot
from cila_edge import settings
from cila_edge.federation.membership import joined
from cila_edge.federation.messages import Shared
from cila_edge.federation.packing import unpack_global_model
from cila_edge.learning import holdout
from cila_edge.learning.evidence import Source, examine
from cila_edge.learning.gate import judge
from cila_edge.learning.holdout import Split
from cila_edge.learning.plan import Plan
from cila_edge.learning.verdict import Verdict
from cila_edge.store import Store
from cila_edge.store.models import History, Request, Status, Training
from cila_edge.store.windows import Stored
from cila_export import sharing
from cila_export.image import build_image
from cila_export.model import Model
from cila_train.settings import Settings as LearnerSettings

log = logging.getLogger(__name__)


def adopt(store: Store, source: Path) -> None:
    """Make a copy of `cila learn`'s state the fleet's first model. `source` is only read."""
    state = Model.load(source)
    with store.training():
        folder, image = _save(store, state), _image(state.snapshot)
        with store.db.transaction():
            stored, signal = store.windows.signal, state.signal
            if stored and (stored.channels, stored.window) != (signal.channels, signal.window):
                raise StateError(f"{store.folder} holds windows of another signal; use a new --fleet folder.")
            model = store.models.add(History(store.db.clock(), "start", tuple(state.labels)))
            _accept(store, model, "released", state, folder, image, tainted=False)
            store.db.tell(f"Model {model} is a copy of {source}, with {', '.join(state.labels)}.")


def run_round(store: Store, chosen: settings.Settings) -> None:
    """Serve the oldest request for training, unless a candidate is still on trial."""
    with store.training():
        request = store.models.next_request()
        if request and not store.models.on_trial():
            if plan := Plan.make(store, request, chosen.learning.round_windows):
                _Round(store, plan, chosen).run()
            else:
                store.models.close_request(request)
                store.db.tell("There is nothing to learn from yet.")
        store.models.prune()
        store.batches.prune()


def try_out(store: Store, chosen: settings.Settings, offer: Shared) -> tuple[Verdict, Snapshot]:
    """What the gate would make of a federation's version. Nothing is stored."""
    plan = Plan.taking(store, Request(0, "federation", None), offer)
    assert plan, "no model runs"
    return _Round(store, plan, chosen).take(offer)


class _Round:
    def __init__(self, store: Store, plan: Plan, chosen: settings.Settings) -> None:
        self._store, self._plan, self._chosen = store, plan, chosen
        if plan.base and plan.base.state:
            self._state = Model.load(plan.base.state)
        else:
            self._state = Model.new(plan.signal, _learner_settings(chosen.learning))
        # Borrowed classes would not survive training on this site's windows alone, so that waits for a round.
        self._frozen = bool(self._state.learner.remote and joined(store))
        replaced = plan.running.state if plan.running and plan.is_rebuild else None
        self._running = Model.load(replaced) if replaced else self._state
        self._lent = sharing.remote_labels(self._running)
        bound = chosen.gate.hold_out_windows
        if bound is None:
            classes = len({window.label for window in (*plan.held, *plan.windows)})
            bound = holdout.default_bound(plan.signal, classes) if self._state.settings.replay_windows else 0
        self._bound = bound

    def take(self, offer: Shared) -> tuple[Verdict, Snapshot]:
        replayed = self._replayed()
        self._state.adopt(unpack_global_model(offer))
        return self._judge({"held": self._plan.held, "replayed": replayed}), self._state.snapshot

    def run(self) -> None:
        if offer := self._plan.offer:
            self._run_offer(offer)
        else:
            self._run_increment()

    def _run_offer(self, offer: Shared) -> None:
        history = History(self._store.db.clock(), self._plan.request.trigger, version=offer.version)
        try:
            verdict, _ = self.take(offer)
        except CilaError as error:
            self._reject(history, str(error), [])
        else:
            self._decide(history, verdict, Split())

    def _run_increment(self) -> None:
        plan = self._plan
        split = holdout.split(plan.windows, plan.held, self._bound, plan.signal)
        replayed = self._replayed()
        teachers = tuple(sorted({window.device for window in plan.windows if window.label}))
        history = History(
            self._store.db.clock(), plan.request.trigger, (), len(split.learned), teachers, plan.is_rebuild
        )
        try:
            training = self._learn(split.learned)
        except InputError as error:
            known = plan.running.history.labels if plan.running else ()  # Such as one class too many.
            labelled = [window for window in plan.windows if window.batch]
            blamed = [window for window in labelled if window.label not in known] or labelled
            self._reject(history, str(error), [window.batch or 0 for window in blamed])
            return
        verdict = self._judge(
            {"held": plan.held, "replayed": replayed, "fresh": split.held, "taught": split.learned}
        )
        self._decide(amended(history, training=training), verdict, split)

    def _decide(self, history: History, verdict: Verdict, split: Split) -> None:
        history = amended(history, labels=tuple(self._state.labels), verdict=verdict)
        if verdict.objections and self._plan.request.trigger != "overrule":
            self._reject(history, " ".join(verdict.objections), verdict.suspects)
        else:
            self._release(history, split)

    def _replayed(self) -> list[Stored]:
        """Some of each class in the learner's memory, for classes that have no hold-out."""
        found, counts = [], Counter[str | None]()
        for segment in self._state.remembered():
            counts[segment.label] += 1
            if counts[segment.label] <= holdout.DEFAULT_WINDOWS:
                samples = segment.samples[: self._plan.signal.window]
                found.append(Stored(0, "", 0, 0.0, None, None, segment.label, samples))
        return found

    def _learn(self, windows: list[Stored]) -> Training | None:
        plan, report = self._plan, None
        for earlier in plan.relearned(self._store):
            if self._state.labels or any(window.label for window in earlier):
                report = self._state.learn(holdout.joined(earlier, plan.signal), freeze_encoder=self._frozen)
        if windows:
            report = self._state.learn(holdout.joined(windows, plan.signal), freeze_encoder=self._frozen)
        if plan.is_rebuild and (global_model := sharing.global_model_of(self._running)):
            self._state.adopt(global_model)
        if report is None:
            return None
        losses = report.contrastive_loss, report.distillation_loss
        return Training(report.weight, *losses, report.int8_agreement, report.costs)

    def _judge(self, evidence: dict[Source, list[Stored]]) -> Verdict:
        model, candidate = self._plan.running, self._state.snapshot
        # With no older class to keep, a first model is compared with itself only for its recalls.
        running = Snapshot(self._store.models.parts(model.id)[0]) if model else candidate
        answers = [it for source, own in evidence.items() for it in examine(source, own, running, candidate)]
        labels = candidate.metadata.labels
        may_go = self._store.batches.withdrawn_labels() | set(map(label_key, self._lent))
        meant_to_go = may_go - set(map(label_key, labels))
        older = (
            [label for label in model.history.labels if label_key(label) not in meant_to_go] if model else []
        )
        return judge(answers, older, labels, self._chosen.gate, sharing.remote_labels(self._state))

    def _reject(self, history: History, reason: str, suspects: Sequence[int]) -> None:
        store, plan, batches = self._store, self._plan, set(suspects)
        with store.db.transaction():
            if not self._conclude(rebuild_again=bool(batches)):
                return
            model = store.models.add(history, reason)
            blamed = [window for window in plan.windows if window.batch in batches]
            store.windows.move(blamed, "quarantined", model)
            store.windows.move([window for window in plan.windows if window.label is None], "spare")
            kept = (
                f"It is version {history.version} of the federation"
                if plan.offer
                else f"{len(blamed)} windows are quarantined"
            )
            store.db.tell(
                f"Model {model} is rejected: {reason} {kept}; "
                f"see `cila fleet quarantine`, or release it with `cila fleet overrule {model}`."
            )

    def _release(self, history: History, split: Split) -> None:
        store, plan, state = self._store, self._plan, self._state
        folder, image = _save(store, state), _image(state.snapshot)
        # Canaries would object to the very change that the operator asked for.
        by_order = plan.is_rebuild or plan.request.trigger == "overrule"
        tried = plan.running and self._chosen.rollout.canaries and not by_order
        with store.db.transaction():
            if not self._conclude(rebuild_again=False):
                return
            model = store.models.add(history)
            store.windows.move(split.learned, "learned", model)
            store.windows.move(split.held, "held", model)
            store.windows.move(split.gaps, "spare", model)
            store.windows.move(holdout.surplus([w for w in plan.held if w.model], self._bound), "spare")
            tainted = bool(plan.base and plan.base.tainted)
            _accept(store, model, "trial" if tried else "released", state, folder, image, tainted=tainted)
            scores = history.verdict.classes if history.verdict else ()
            unverified = ", ".join(score.label for score in scores if score.finding == "unverified")
            did = f"took version {history.version}" if plan.offer else f"learned {history.windows} windows"
            store.db.tell(
                f"Model {model} ({history.trigger}) {did}, "
                f"knows {', '.join(state.labels)}, and goes to {'the canaries' if tried else 'the fleet'}."
                + (f" Unverified: {unverified}." if unverified else "")
            )

    def _conclude(self, *, rebuild_again: bool) -> bool:
        """Close the request, unless an operator has changed what the round was built on."""
        store, plan = self._store, self._plan
        if store.db.get("revision", int) != plan.revision:
            return False
        store.models.close_request(plan.request)
        if plan.is_rebuild:
            store.db.set("rebuild", rebuild_again)
            if rebuild_again:
                store.models.request("withdrawal")
        return True


def _learner_settings(chosen: settings.Learning) -> LearnerSettings:
    learner = LearnerSettings(seed=chosen.seed)
    if chosen.replay_windows is not None:
        learner = replace(learner, replay_windows=chosen.replay_windows)
    return replace(learner, steps=chosen.steps or learner.steps)


def _save(store: Store, state: Model) -> Path:
    state.save(folder := store.models.states / secrets.token_hex(8))
    return folder


def _image(snapshot: Snapshot) -> bytes | None:
    try:
        return build_image(snapshot)
    except InputError as error:
        log.warning("This release has no microcontroller image. %s", error)
        return None


def _accept(
    store: Store,
    model: int,
    status: Status,
    state: Model,
    folder: Path,
    image: bytes | None,
    *,
    tainted: bool,
) -> None:
    store.models.accept(model, status, folder, state.snapshot.data, image, tainted=tainted)
    store.db.set("signal", state.signal)
    store.db.set("keeps_nothing", not state.settings.replay_windows)
