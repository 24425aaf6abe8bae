"""Getting a release to the devices: canaries in shadow, then the fleet, and back if it does harm."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cila.messages import Chunk, Heartbeat, Update, Want
from cila.release import Part
from cila_edge import settings
from cila_edge.store import Store
from cila_edge.store.devices import Health
from cila_edge.store.models import ModelRecord, Release

_FEWEST_TO_VOTE = 10  # Windows that a canary knew; or half as many labelled ones.
_FEWEST_TO_COMPARE = 50  # Windows under each release, for a device's share of unknown ones.
_WINDOWS_A_TAKE = 3  # From one take to the next, while someone is busy with a device.
_FEWEST_TO_ROLL_BACK = 3  # Devices. One or two may simply have met something new.


@dataclass(frozen=True)
class SignedModel:
    model: ModelRecord
    release: Release


@dataclass
class _Trial:
    offer: SignedModel
    deadline_s: float
    canaries: set[str] = field(default_factory=set)
    excused: set[str] = field(default_factory=set)  # They put off updates.


@dataclass(frozen=True)
class _Probation:
    offer: SignedModel
    deadline_s: float
    unknown_before: dict[str, float | None]  # For each device that was no canary.


class Rollout:
    """Decisions go to the store at once. Who is a canary does not, so a restart begins a trial anew."""

    def __init__(self, store: Store, limits: settings.Rollout) -> None:
        self._store, self._limits = store, limits
        self._live: SignedModel | None = None
        self._trial: _Trial | None = None
        self._probation: _Probation | None = None
        self._parts: dict[bytes, bytes] = {}

    @property
    def is_trying(self) -> bool:
        return self._trial is not None

    def refresh(self, now_s: float) -> None:
        """Read from the store which models are live and on trial."""
        models = self._store.models
        with self._store.db.transaction(write=False):
            live, tried = (
                SignedModel(model, models.release_of(model)) if model else None
                for model in (models.live(), models.on_trial())
            )
            parts = [
                part for offer in (live, tried) if offer for part in models.parts(offer.model.id) if part
            ]
        self._live, self._parts = live, {Part.of(part).digest: part for part in parts}
        if tried is None:
            self._trial = None
        elif self._trial is None or self._trial.offer.release != tried.release:
            self._trial = _Trial(tried, now_s + self._trial_s())

    def order(self, device: str, health: Health) -> tuple[bytes, bool]:
        """The signed manifest that `device` should have, and whether only in shadow."""
        if self._trial and device in self._trial.canaries:
            return self._trial.offer.release.manifest, True
        if health.heartbeat and self._is_ahead(health):
            return health.heartbeat.release, False
        return self._live.release.manifest if self._live else b"", False

    def part(self, digest: bytes) -> bytes:
        """Of the live release or the one on trial, and otherwise empty."""
        return self._parts.get(digest, b"")

    def chunk(self, want: Want) -> Chunk | None:
        data = self.part(want.digest)[want.offset : want.offset + want.size]
        return Chunk(want.digest, want.offset, data) if data else None

    def advance(self, online: Mapping[str, Health], now_s: float) -> None:
        if ahead := [health.counter or 0 for health in online.values() if self._is_ahead(health)]:
            self._catch_up(max(ahead), now_s)
        heartbeats = {name: health.heartbeat for name, health in online.items() if health.heartbeat}
        if self._trial:
            self._try(self._trial, heartbeats, now_s)
        if self._probation:
            self._guard(self._probation, heartbeats, now_s)

    def postpone(self, now_s: float) -> None:
        """Keep a trial from running out while no device can be reached."""
        if self._trial:
            self._trial.deadline_s = now_s + self._trial_s()

    def _trial_s(self) -> float:
        """By default, long enough for a canary to see the windows that a vote needs."""
        if self._limits.trial_s is not None:
            return self._limits.trial_s
        signal = self._store.facts.signal
        window_s = signal.window / signal.rate_hz if signal else 0
        if self._store.signals.take_kind:
            window_s *= _WINDOWS_A_TAKE
        return min(max(30, (_FEWEST_TO_VOTE + 4) * window_s), 3600)

    def _is_ahead(self, health: Health) -> bool:
        """Whether a device runs a release that this store has no record of, as after a restore."""
        if health.heartbeat is None or health.counter is None:
            return False
        live = self._live.release if self._live else None
        return live is None or (health.counter >= live.counter and health.heartbeat.release != live.manifest)

    def _catch_up(self, counter: int, now_s: float) -> None:
        """Continue from a device's `counter`, and sign again the models that were built since the restore."""
        db, facts, models = self._store.db, self._store.facts, self._store.models
        live = self._live.release.counter if self._live else 0
        is_new = live > facts.restored_at_counter
        trial_is_behind = self._trial is not None and self._trial.offer.release.counter <= counter
        if not (is_new or trial_is_behind or counter > facts.counter):
            return
        with db.transaction():
            facts.counter = max(counter, facts.counter)
            for model in (models.live() if is_new else None), models.on_trial():
                if model:
                    models.sign(model.id)
            db.add_event(
                "A device runs a model from after the backup. It keeps that until the gateway makes its next."
            )
        self.refresh(now_s)

    def _try(self, trial: _Trial, heartbeats: Mapping[str, Heartbeat], now_s: float) -> None:
        model, store = trial.offer.model, self._store
        updates = {name: _update(heartbeats.get(name), trial.offer) for name in trial.canaries}
        trial.excused |= {name for name, update in updates.items() if update and update.stage == "deferred"}
        trial.canaries = (trial.canaries - trial.excused) & heartbeats.keys()
        # A device that is streaming has windows to offer; one that taught the candidate expects changes.
        others = sorted(
            heartbeats.keys() - trial.canaries - trial.excused,
            key=lambda name: (not heartbeats[name].windows, name in model.history.teachers, name),
        )
        trial.canaries.update(others[: self._limits.canaries - len(trial.canaries)])

        reports = {name: updates.get(name) for name in sorted(trial.canaries)}
        all_done = bool(reports) and all(map(self._is_done, reports.values()))
        if now_s < trial.deadline_s and not all_done:
            return
        votes = {name: _vote(update, name in model.history.teachers) for name, update in reports.items()}
        against = [f"{name} {vote}" for name, vote in votes.items() if vote]
        in_favour = sum(vote == "" for vote in votes.values())
        with store.db.transaction():
            if (current := store.models.on_trial()) is None or current.id != model.id:
                pass  # An operator was quicker.
            elif len(against) > in_favour:
                store.models.stop_trial(f"In shadow, {'; '.join(against[:3])}.", "quarantined")
            else:
                outcome = _outcome(len(votes), in_favour, len(against))
                store.models.promote(model.id, outcome, untried=not in_favour)
                store.db.add_event(f"Model {model.id} goes to the fleet. {outcome}")
        before = {name: _unknown_share(beat) for name, beat in heartbeats.items() if name not in reports}
        self._probation = _Probation(trial.offer, now_s + self._limits.watch_s, before)
        self.refresh(now_s)

    def _is_done(self, update: Update | None) -> bool:
        if update is None:
            return False
        return update.stage == "refused" or bool(
            update.trial and update.trial.windows >= self._limits.trial_windows
        )

    def _guard(self, probation: _Probation, heartbeats: Mapping[str, Heartbeat], now_s: float) -> None:
        """Roll back a release that most of the other devices refuse, or no longer recognise anything with."""
        if (
            now_s >= probation.deadline_s
            or self._live is None
            or self._live.model.id != probation.offer.model.id
        ):
            self._probation = None
            return
        harmed = sum(
            _is_harmed(heartbeats[name], probation.offer, before)
            for name, before in probation.unknown_before.items()
            if name in heartbeats
        )
        if harmed < _FEWEST_TO_ROLL_BACK or 2 * harmed <= len(probation.unknown_before):
            return
        models = self._store.models
        with self._store.db.transaction():
            if earlier := [model for model in models.fallbacks() if model.id < probation.offer.model.id]:
                reason = (
                    f"{harmed} of {len(probation.unknown_before)} devices refused it or see mostly unknowns."
                )
                models.roll_back(earlier[0], reason)
        self._probation = None
        self.refresh(now_s)


def _update(heartbeat: Heartbeat | None, offer: SignedModel) -> Update | None:
    update = heartbeat.update if heartbeat else None
    return update if update and update.release == offer.release.manifest else None


def _vote(update: Update | None, is_teacher: bool) -> str | None:
    """A canary's complaint; empty if it has none, and None if it saw too little to say."""
    if update and update.stage == "refused":
        return f"refused it ({update.reason.rstrip('.')})"
    if update is None or (seen := update.trial) is None:
        return None
    if seen.labelled >= _FEWEST_TO_VOTE / 2:  # Labels say more than agreement does.
        if seen.running_right - seen.candidate_right <= max(2, seen.labelled / 4):
            return ""
        return (
            f"got {seen.candidate_right} of {seen.labelled} labelled windows right, not {seen.running_right}"
        )
    if is_teacher or seen.known < _FEWEST_TO_VOTE:
        return None
    return (
        "" if seen.kept >= seen.known / 2 else f"kept the class of only {seen.kept} of {seen.known} windows"
    )


def _outcome(canaries: int, in_favour: int, against: int) -> str:
    if in_favour:
        return f"Canaries tried it: {in_favour} for, {against} against."
    if not canaries:
        return "It went out untried: no device was online to try it."
    return "It went out untried: no canary could judge it, since each taught it or saw too few known windows."


def _unknown_share(heartbeat: Heartbeat) -> float | None:
    return heartbeat.unknown / heartbeat.windows if heartbeat.windows >= _FEWEST_TO_COMPARE else None


def _is_harmed(heartbeat: Heartbeat, offer: SignedModel, unknown_before: float | None) -> bool:
    if update := _update(heartbeat, offer):
        return update.stage == "refused"
    unknown = _unknown_share(heartbeat) if heartbeat.release == offer.release.manifest else None
    return unknown is not None and unknown_before is not None and unknown - unknown_before > 0.5
