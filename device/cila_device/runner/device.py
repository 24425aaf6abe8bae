"""One device, apart from any port or network: blocks of samples go in, predictions come out."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from cila.compatibility import mismatch
from cila.energy import find_meter
from cila.errors import CilaError, InputError
from cila.head import Prediction
from cila.labels import label_key, spelled
from cila.messages import MAX_SAMPLE_BYTES, Command, Done, Fetch, Label, Samples, Span, Undo, new_id
from cila.signal import Block, Segment, Signal, Windower
from cila.snapshot import Snapshot
from cila_device.engine import Engine
from cila_device.runner.health import DeviceHealth
from cila_device.runner.lessons import Lessons
from cila_device.runner.outbox import Outbox, refusal
from cila_device.runner.power import is_charging
from cila_device.runner.recent import Recent
from cila_device.runner.settings import Settings
from cila_device.runner.store import Store
from cila_device.runner.updates import Updates
from cila_device.runner.watch import Watch
from cila_device.runner.windows import Bouts, cut

_RETRY_S = 1.0
_SILENT_S = 5.0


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
        self.health = DeviceHealth(find_meter(), clock)
        self.watch = Watch(self.session_id)
        self.outbox = Outbox(store, self.session_id, settings.outbox_mb * 1e6)
        self.updates = Updates(store, engine, self.health, release_key, load)
        self._uploads = bool(release_key) and not settings.private
        self._lessons = Lessons(store, engine, self.outbox if self._uploads else None, self.health, clock)
        self._store, self._engine, self._bouts = store, engine, Bouts()
        self._watched: tuple[Snapshot, bytes] | None = None
        self._end_s, self._heard_at, self._retry_at = 0.0, clock(), 0.0
        self._broken, self._unlabelled = True, 0
        self.updates.start(model)
        self.work()

    @property
    def recent(self) -> Span:
        now_s = self._end_s + self.clock() - self._heard_at
        return Span(self.session_id, min(self._recent.start_s, now_s) if self.signal else now_s, now_s)

    def hear(self, block: Block, signal: Signal) -> list[tuple[float, Prediction]]:
        """Classify the windows that `block` completes, each with its start, and then learn from its label."""
        self._follow_signal(signal)
        self._broken |= not block.continues
        if not len(block.samples):
            return []
        timed = self._timed(block, signal)
        self._recent.add(timed)
        predictions = []
        with self.surviving():
            predictions = self._classify(self._to_classify.join(timed), signal)
        with self.surviving():
            self._keep(self._to_keep.join(timed), signal)
        return [(start_s - timed.start_s + block.start_s, prediction) for start_s, prediction in predictions]

    def work(self) -> None:
        """Learn lessons and swap releases. This runs between blocks, so it never interrupts a window."""
        if self.clock() >= self._retry_at:
            self._update_and_learn()
        self.health.set_problem("engine", self._engine.damage)
        self.health.set_problem("store", self._store.damage)

    def rest(self) -> None:
        """Store the latest lessons before stopping. Otherwise they are taught again at the next start."""
        if self.updates.snapshot:
            with self.surviving():
                self._lessons.store()

    def apply(self, command: Command) -> Done:
        """After an `OSError` the command is not done, and may come again."""
        try:
            match command:
                case Label():
                    return Done(command.command, windows=self._label(command))
                case Undo():
                    self._lessons.undo(command.target, has_model=self.updates.snapshot is not None)
                    return Done(command.command)
                case Fetch():
                    return Done(command.command, samples=self._excerpt(command.span))
                case _:
                    raise InputError("This device does not understand that command; upgrade it.")
        except CilaError as error:
            return Done(command.command, str(error)[:400])

    @contextmanager
    def surviving(self) -> Iterator[None]:
        """A full disk or an unplugged board is reported, and tried again later."""
        try:
            yield
        except OSError as error:
            self.health.complain(f"Still running, but: {error}")
            self._retry_at = self.clock() + _RETRY_S

    def _update_and_learn(self) -> None:
        with self.surviving():
            self.updates.advance(self._is_convenient)
        if snapshot := self.updates.snapshot:
            if self._watched != (snapshot, self.updates.release):
                self._watched = snapshot, self.updates.release
                self.watch.begin(snapshot)
            with self.surviving():
                self._lessons.teach(snapshot.metadata.signal)

    def _follow_signal(self, signal: Signal) -> None:
        old, self.signal = self.signal, signal
        # Times come from counting samples, so even a slightly different rate is a change here.
        if not old or (old != signal and (old.rate_hz != signal.rate_hz or mismatch(old, signal))):
            self._broken = True
            self._hop = self.settings.hop or signal.window
            self._to_classify, self._to_keep = Windower(signal, self._hop), Windower(signal, signal.window)
            self._recent = Recent(signal, self.settings.recent_s)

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

    def _classify(self, segment: Segment, signal: Signal) -> list[tuple[float, Prediction]]:
        if not self.updates.snapshot or len(segment.samples) < signal.window:
            return []
        windows = segment.windows(signal.window, self._hop)
        with self.health.spending("inference", windows.nbytes, self._engine):
            predictions, outputs = self._engine.classify(windows)
        starts_s = [segment.start_s + index * self._hop / signal.rate_hz for index in range(len(windows))]
        spans = [
            Span(self.session_id, start_s, start_s + signal.window / signal.rate_hz) for start_s in starts_s
        ]
        self.watch.see(predictions, outputs, spans)
        self.updates.see(windows, segment.label)
        return list(zip(starts_s, predictions, strict=True))

    def _keep(self, segment: Segment, signal: Signal) -> None:
        if len(segment.samples) < signal.window:
            return
        if segment.label is not None:
            stop_s = segment.start_s + len(segment.samples) / signal.rate_hz
            number = self._bouts.number(segment.label, segment.start_s, stop_s)
            windows = cut(segment, signal, segment.label, number)
            self.health.dropped += len(windows)  # They count as dropped if the store fails.
            dropped = self._lessons.from_stream(windows, teach=self.updates.snapshot is not None)
            self.health.dropped -= len(windows) - dropped
            if dropped:
                self.health.complain(refusal(windows[0]))
        elif self.sample_every and self._uploads:
            windows = cut(segment, signal, None)
            chosen = windows[-self._unlabelled % self.sample_every :: self.sample_every]
            self._unlabelled += len(windows)
            if chosen:  # Half of the outbox is kept for labelled windows.
                self.health.dropped += len(chosen) - self.outbox.put(chosen, up_to=0.5)

    def _label(self, command: Label) -> int:
        if (count := self._lessons.applied(command.command)) is not None:
            return count
        label = spelled(command.label)
        signal, segments = self._held(command.span)
        windows = [window for segment in segments for window in cut(segment, signal, label, command.command)]
        if not windows:
            raise InputError(
                f"That segment is too short; mark at least {signal.window / signal.rate_hz:.3g} s."
            )
        self._lessons.from_command(windows)
        self.watch.labelled(command.span)
        return len(windows)

    def _excerpt(self, span: Span) -> Samples:
        if self.settings.private:
            raise InputError("This device is private: no signal leaves it.")
        signal, segments = self._held(span)
        segment = max(reversed(segments), key=lambda segment: len(segment.samples))
        skipped = max(0, len(segment.samples) - MAX_SAMPLE_BYTES // segment.samples[0].nbytes)
        return Samples.of(signal, segment.start_s + skipped / signal.rate_hz, segment.samples[skipped:])

    def _held(self, span: Span) -> tuple[Signal, list[Segment]]:
        if span.session_id != self.session_id:
            raise InputError("The device has restarted since, and no longer holds that segment.")
        if not self.signal or not (segments := list(self._recent.between(span.start_s, span.stop_s))):
            raise InputError("The device holds no signal from that time; choose a more recent segment.")
        return self.signal, segments

    def _is_convenient(self) -> bool:
        if self.settings.update_when == "charging":
            return is_charging()
        if self.settings.update_when == "idle" and self.clock() - self._heard_at < _SILENT_S:
            guess = self.watch.guess
            return guess is not None and label_key(guess.label) in map(label_key, self.settings.idle_labels)
        return True
