"""One device, apart from any port or network: blocks of samples go in, predictions come out."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from cila.compatibility import mismatch
from cila.energy import find_meter
from cila.errors import InputError
from cila.head import Prediction
from cila.kinds import TAKE_KINDS
from cila.labels import label_key, spelled
from cila.marked import NO_TAKES, LabelledSignal
from cila.messages import (
    MAX_UNFAMILIAR,
    Alert,
    Command,
    CostRow,
    Done,
    Samples,
    Span,
    Unfamiliar,
    Window,
    new_id,
)
from cila.signal import Block, Segment, Signal, Windower
from cila.snapshot import Snapshot
from cila.takes import bridged, take_windows
from cila_device.engine import Engine, HeadEngine
from cila_device.runner import commands
from cila_device.runner.alerts import ALERTS_KEPT, Alerts
from cila_device.runner.backlog import Backlog
from cila_device.runner.costs import COST_ROWS_KEPT, Costs
from cila_device.runner.health import DeviceHealth
from cila_device.runner.lessons import Lessons
from cila_device.runner.listener import Listener
from cila_device.runner.normal import Normal
from cila_device.runner.outbox import Outbox, refusal
from cila_device.runner.power import is_charging
from cila_device.runner.recent import Recent
from cila_device.runner.settings import Settings
from cila_device.runner.store import Store
from cila_device.runner.unfamiliar import UnfamiliarSegments
from cila_device.runner.updates import Updates
from cila_device.runner.watch import Watch
from cila_device.runner.windows import Bouts, cut

_RETRY_S = 1.0
_SILENT_S = 5.0
_SAVE_EVERY_S = 30.0  # For alerts and unfamiliar segments that are only growing.
_JUDGED_WINDOWS = 5  # Of an excerpt, to tell whether it has become familiar.


class Device:
    """With no `release_key` it belongs to no fleet, and uploads nothing.

    Its time is seconds of signal since it started, and runs on through gaps in the signal.
    """

    def __init__(
        self,
        store: Store,
        engine: Engine,
        settings: Settings,
        release_key: bytes = b"",
        *,
        model: Snapshot | None = None,
        load: Callable[[bytes], Snapshot] = Snapshot,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.settings, self.clock, self.session_id = settings, clock, new_id()
        self.signal: Signal | None = None
        self.sample_every = 0
        self.fleet_kind = ""  # As the gateway gives it. It matters only until there is a model.
        self.held: Recent | None = None  # The recent signal, once any has come.
        self._end_s, self._heard_at, self._retry_at, self._save_at = 0.0, clock(), 0.0, 0.0
        self.uploads = bool(release_key) and not settings.private
        engine.sensitivity = settings.sensitivity

        self.health = DeviceHealth(clock)
        self.watch = Watch()
        self.outbox = Outbox(store, self.session_id, settings.outbox_mb * 1e6)
        rows = Backlog(store, "costs", CostRow, COST_ROWS_KEPT if release_key else 0, self.session_id, clock)
        self.costs = Costs(find_meter(), rows)
        session = self.session_id, self._now_s
        alerts = Backlog(store, "alerts", Alert, ALERTS_KEPT if self.uploads else 0, *session)
        self.alerts = Alerts(alerts, self._now_s)
        segments = Backlog(store, "unfamiliar", Unfamiliar, MAX_UNFAMILIAR if self.uploads else 0, *session)
        self.unfamiliar = UnfamiliarSegments(store, segments, self._now_s)
        self.normal = Normal(store, engine, self.health, settings.settle_s)
        self.updates = Updates(store, engine, self.health, self.costs, release_key, load)
        outbox = self.outbox if self.uploads else None
        self.lessons = Lessons(store, engine, outbox, self.health, self.costs, clock)

        self.store, self.engine, self.listener = store, engine, Listener(self)
        self._bouts, self._labelled = Bouts(), LabelledSignal()
        self._previous: Block | None = None  # As its source gave it.
        self._watched: tuple[Snapshot, bytes] | None = None
        self._normal_state = self.normal.state
        self._broken, self._unlabelled, self._settled_until_s = True, 0, -math.inf
        self.updates.start(model)
        self.work()

    @property
    def recent(self) -> Span:
        now_s = self._now_s()
        return Span(self.session_id, min(self.held.start_s, now_s) if self.held else now_s, now_s)

    @property
    def labels(self) -> list[str]:
        """The model's classes and, as far as the engine tells, the device's own."""
        if not (snapshot := self.updates.snapshot):
            return []
        return list(self.engine.labels if isinstance(self.engine, HeadEngine) else snapshot.metadata.labels)

    def hear(self, block: Block, signal: Signal) -> list[tuple[float, Prediction]]:
        """Classify the windows that `block` completes, each with its start, and then learn from its label.

        `listener.events` then has the events that it completed. An empty block that does not continue
        the stream ends it, and completes what was waiting for more signal.
        """
        self.listener.clear()
        self._follow_signal(signal)
        if signal.kind in TAKE_KINDS and self._previous and len(block.samples):
            *_, block = bridged([self._previous, block], signal)
        if not block.continues:
            self._break_stream(at_gap=not _only_changes_label(self._previous, block, signal))
        if len(block.samples):
            self._hear_samples(block, signal)
        with self.surviving():
            self._sample(
                [Window(0, Samples.of(signal, it.start_s, it.window.T)) for it in self.listener.takes]
            )
        return self.listener.predictions

    def work(self) -> None:
        """Learn lessons and swap releases. This runs between blocks, so it never interrupts a window."""
        if self.clock() >= self._retry_at:
            self._update_and_learn()
            backlogs = self.alerts.backlog, self.costs.backlog, self.unfamiliar.backlog
            if self.clock() >= self._save_at or any(each.is_urgent for each in backlogs):
                self._save_reports()
        self.health.check_sensor()
        self.health.set_problem("engine", self.engine.damage)
        self.health.set_problem("store", self.store.damage)

    def rest(self) -> None:
        """Store the latest lessons before stopping. Otherwise they are taught again at the next start."""
        self._end_label()
        if self.updates.snapshot:
            with self.surviving():
                if self.signal and self.signal.kind in TAKE_KINDS:
                    self.lessons.teach(self.updates.snapshot.metadata.signal)
                self.lessons.store()
                self.normal.store()
        self.updates.close_costs()
        self._save_reports()

    def apply(self, command: Command) -> Done:
        """After an `OSError` the command is not done, and may come again."""
        return commands.apply(self, command)

    @contextmanager
    def surviving(self) -> Iterator[None]:
        """A full disk or an unplugged board is reported, and tried again later."""
        try:
            yield
        except OSError as error:
            self.health.complain(f"Still running, but: {error}")
            self._retry_at = self.clock() + _RETRY_S

    def _now_s(self) -> float:
        return self._end_s + self.clock() - self._heard_at

    def _update_and_learn(self) -> None:
        with self.surviving():
            self.updates.advance(self._is_convenient)
        if not (snapshot := self.updates.snapshot):
            return
        with self.surviving():
            self.normal.settle_if_asked()
        before, was_settling = self._watched, self._normal_state == "settling"
        if before != (snapshot, self.updates.release):
            self._watched = snapshot, self.updates.release
            self.watch.begin(snapshot)
        if self._normal_state != self.normal.state:
            self._normal_state = self.normal.state
            self.alerts.restart()
        with self.surviving():
            self.lessons.teach(snapshot.metadata.signal)
            if before and (before != self._watched or (was_settling and self._normal_state == "learned")):
                self.unfamiliar.save(self.held)
                new_classes = {*snapshot.metadata.labels} - {*before[0].metadata.labels}
                self.unfamiliar.drop_if(lambda it: self._is_familiar(it, snapshot, new_classes))

    def _is_familiar(self, excerpt: Samples, snapshot: Snapshot, new_classes: set[str]) -> bool:
        """Whether most of it is now normal, or of a class that the fleet has just learned."""
        signal = snapshot.metadata.signal
        if mismatch(excerpt.signal, signal):
            return False
        if signal.kind in TAKE_KINDS:
            windows = take_windows(excerpt.array, signal)
        else:
            windows = Segment(excerpt.array).windows(signal.window, signal.window)
        predictions, outputs = self.engine.classify(windows[:: math.ceil(len(windows) / _JUDGED_WINDOWS)])
        pairs = zip(predictions, self.normal.anomalies(predictions, outputs), strict=True)
        return 2 * sum(anomaly < 1 or each.label in new_classes for each, anomaly in pairs) > len(predictions)

    def _save_reports(self) -> None:
        self._save_at = self.clock() + _SAVE_EVERY_S
        with self.surviving():
            self.alerts.backlog.save()
            self.costs.backlog.save()
            self.unfamiliar.save(self.held)

    def _follow_signal(self, signal: Signal) -> None:
        old = self.signal
        # Times come from counting samples, so even a slightly different rate is a change here.
        has_changed = not old or (old != signal and (old.rate_hz != signal.rate_hz or mismatch(old, signal)))
        if has_changed or (old and old.kind != signal.kind):
            self._end_label()
            self._broken, self._previous, self._to_keep = True, None, Windower(signal, signal.window)
            self.listener.follow(signal)
            if self.held and not has_changed:
                self.held.signal = signal  # Its excerpts must be cut as the new kind is.
        self.signal = signal
        if has_changed:
            self._save_reports()  # The excerpts come from the signal that is about to go.
            self.unfamiliar.end_run()
            self.held = Recent(signal, self.settings.recent_s, self.session_id)

    def _break_stream(self, *, at_gap: bool) -> None:
        self._broken = True
        if at_gap:
            self.listener.end_stream()
        self._end_label()

    def _hear_samples(self, block: Block, signal: Signal) -> None:
        if self.health.sensor.state != "ok":
            self.listener.forget_guess()  # It is from before the fault.
        self.health.sensor.hear(block.samples, signal)
        self._previous, timed = block, self._timed(block, signal)
        assert self.held
        self.held.add(timed)
        if not timed.continues:
            self.alerts.restart()
        whole = self._to_keep.join(timed)
        with self.surviving():
            self.listener.hear(timed, block.start_s)
        with self.surviving():
            if signal.kind not in TAKE_KINDS:
                self._keep(whole, signal)
            elif timed.label is not None and (part := self._labelled.add(timed, signal)):
                self._learn(part, signal)
        with self.surviving():
            self._settle(whole, signal)

    def _timed(self, block: Block, signal: Signal) -> Block:
        start_s, length_s = self._end_s, len(block.samples) / signal.rate_hz
        if self._broken and start_s:  # At least two samples, so that a gateway sees the break too.
            start_s += max(2 / signal.rate_hz, self.clock() - self._heard_at - length_s)
        label = block.label
        try:
            label = None if label is None else spelled(label)
        except InputError as error:
            self.health.complain(str(error))
            label = None
        block = replace(block, label=label, start_s=start_s, continues=not self._broken)
        self._end_s, self._heard_at, self._broken = start_s + length_s, self.clock(), False
        return block

    def _settle(self, segment: Segment, signal: Signal) -> None:
        can_learn = self.updates.snapshot and self.health.sensor.state == "ok"
        if can_learn and self.normal.left_s and len(windows := segment.windows(signal.window, signal.window)):
            window_s = signal.window / signal.rate_hz
            continues = segment.start_s < self._settled_until_s + 1 / signal.rate_hz
            self._settled_until_s = segment.start_s + len(windows) * window_s
            self.normal.hear(windows, window_s, continues=continues)

    def _keep(self, segment: Segment, signal: Signal) -> None:
        if len(segment.samples) < signal.window:
            return
        if segment.label is not None:
            self._learn(segment, signal)
        elif self.sample_every:
            self._sample(cut(segment, signal, None))

    def _end_label(self) -> None:
        if self.signal and (segment := self._labelled.take()):
            with self.surviving():
                self._learn(segment, self.signal)

    def _learn(self, segment: Segment, signal: Signal) -> None:
        """From a segment that the stream itself has labelled."""
        assert segment.label is not None
        stop_s = segment.start_s + len(segment.samples) / signal.rate_hz
        has_model = self.updates.snapshot is not None
        number = self._bouts.number(segment.label, segment.start_s, stop_s)
        if not (windows := cut(segment, signal, segment.label, number, learned=has_model)):
            self.health.complain(f"The stream's label '{segment.label}' was not learned. {NO_TAKES}")
            return
        self.health.dropped += len(windows)  # They count as dropped if the store fails.
        dropped = self.lessons.from_stream(windows, teach=has_model)
        self.health.dropped -= len(windows) - dropped
        if dropped:
            self.health.complain(refusal(windows[0]))

    def _sample(self, windows: list[Window]) -> None:
        """Upload as many of these unlabelled windows as the gateway asks for."""
        if self.sample_every and self.uploads:
            chosen = windows[-self._unlabelled % self.sample_every :: self.sample_every]
            self._unlabelled += len(windows)
            if chosen:  # Half of the outbox is kept for labelled windows.
                self.health.dropped += len(chosen) - self.outbox.put(chosen, up_to=0.5)

    def _is_convenient(self) -> bool:
        if self.settings.update_when == "charging":
            return is_charging()
        if self.settings.update_when == "idle" and self.clock() - self._heard_at < _SILENT_S:
            guess, idle = self.listener.guess, map(label_key, self.settings.idle_labels)
            return self.listener.is_between_takes or (guess is not None and label_key(guess.label) in idle)
        return True


def _only_changes_label(previous: Block | None, block: Block, signal: Signal) -> bool:
    """Whether no time is lost between the two, so that a take or a state may run through."""
    if previous is None or not len(block.samples) or previous.label == block.label:
        return False
    return abs((block.start_s - previous.start_s) * signal.rate_hz - len(previous.samples)) < 2
