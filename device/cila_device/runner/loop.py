"""`cila run`: a source, a device and, once enrolled, its fleet, in one thread."""

import logging
import math
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cila.compatibility import SignalMismatch, pooled
from cila.errors import CilaError, InputError
from cila.events import Event
from cila.head import Prediction
from cila.identity import Enrolment
from cila.kinds import TAKE_KINDS, check_kind
from cila.reading.reader import new_signal
from cila.signal import Block, Signal
from cila.snapshot import Snapshot
from cila_device.engine import Engine, HeadEngine
from cila_device.runner.device import Device
from cila_device.runner.member import Member
from cila_device.runner.settings import Settings
from cila_device.runner.store import Store
from cila_device.sources import Source

log = logging.getLogger(__name__)

_WAIT_S = 0.05
_STOPPED = "It was told to."

Show = Callable[[float, Prediction], object]


def _ignore(*_: object) -> None:
    pass


class _Callbacks(NamedTuple):
    show: Show = _ignore
    on_event: Callable[[Event], object] = _ignore
    on_model: Callable[[Snapshot], object] = _ignore


def run(
    source: Source,
    show: Show = _ignore,
    *,
    on_event: Callable[[Event], object] = _ignore,
    on_model: Callable[[Snapshot], object] = _ignore,
    model: Snapshot | None = None,
    enrolment: Enrolment | None = None,
    state: Path | None = None,
    engine: Engine | None = None,
    settings: Settings | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Call `show` with each window's start in seconds and its prediction, until the source ends or `stop`.

    `on_event` gets each gesture or word soon after it ends, or else each steady state as it begins.
    `on_model` gets each snapshot before its first answers.
    An enrolled device runs `model` only until its first release. With no `state` folder, nothing is kept.
    A prediction's `anomaly` is the score that alerts follow, which is smoothed under the device's own normal.
    """
    if not model and not enrolment:
        raise InputError("There is nothing to run: give --model FILE.onnx, --enrolment FILE, or both.")
    stop = stop or threading.Event()
    with ExitStack() as stack:
        store = stack.enter_context(Store(state / "runner.sqlite" if state else None))
        engine = engine or HeadEngine(state / "lessons.head" if state else None)
        key = enrolment.release_key if enrolment else b""
        device = Device(store, engine, settings or Settings(), key, model=model, load=partial(_load, source))
        stack.callback(device.rest)
        feeder = _Feeder(source, device, _Callbacks(show, on_event, on_model))
        if not enrolment:
            _check(source, model)
            while not stop.is_set() and feeder.step():
                device.work()
            if not device.listener.has_classified and not stop.is_set():
                log.warning("%s ended before one whole window had come.", source.name)
            return
        member = Member(device, enrolment)
        stack.enter_context(member.link)
        try:
            _check(source, model)
            _serve(feeder, member, stop, state)
            _drain(member, stop, 0.0, since=device.clock())
        except KeyboardInterrupt:
            _end(member, _STOPPED)
            raise
        except Exception as error:
            # Only Cila's own errors are written for an operator; another might hold anything.
            is_ours = isinstance(error, CilaError)
            _end(
                member, str(error) if is_ours else f"It met {type(error).__name__}; see its log.", failed=True
            )
            raise
        _end(member, _STOPPED if stop.is_set() else "Its source has ended.")
        if waiting := device.outbox.waiting:
            log.warning("%d windows wait in the outbox for the next run.", waiting)


def _end(member: Member, reason: str, *, failed: bool = False) -> None:
    member.device.rest()  # The last lessons' costs go with the farewell.
    member.say_farewell(reason, failed=failed)


def _check(source: Source, model: Snapshot | None) -> None:
    if model:
        source.check(model.metadata.signal)


def _load(source: Source, data: bytes) -> Snapshot:
    snapshot = Snapshot(data, "The release")
    source.check(snapshot.metadata.signal)
    return snapshot


class _Feeder:
    """Passes a source's blocks through a device, and the answers to the caller."""

    def __init__(self, source: Source, device: Device, callbacks: _Callbacks) -> None:
        self.source, self._device, self._callbacks = source, device, callbacks
        self._shown: Snapshot | None = None

    def step(self) -> bool:
        """One block. False means that the source has ended."""
        source, device, snapshot = self.source, self._device, self._device.updates.snapshot
        if snapshot and snapshot is not self._shown:
            self._callbacks.on_model(snapshot)
            self._shown = snapshot
        wanted = snapshot.metadata.signal if snapshot else self._of_fleet_kind()
        if (block := source.read(wanted)) is None:
            self._hear(Block(np.empty((0, 0), np.float32)), device.signal)
            return False
        device.health.sensor.is_plugged_in = source.connected
        if snapshot:
            self._hear(block, _as_sensed(snapshot.metadata.signal, source))
        else:  # The source's first block may be what showed its signal.
            found, of_kind = source.signal, self._of_fleet_kind()
            self._hear(block, of_kind if of_kind and (wanted or _has_rate(of_kind, found)) else found)
        return True

    def _hear(self, block: Block, signal: Signal | None) -> None:
        if signal:
            for start_s, prediction in self._device.hear(block, signal):
                self._callbacks.show(start_s, prediction)
            for event in self._device.listener.events:
                self._callbacks.on_event(event)

    def _of_fleet_kind(self) -> Signal | None:
        """The source's signal as a first model of gestures or keywords would take it."""
        if (kind := self._device.fleet_kind) not in TAKE_KINDS or not self.source.signal:
            return None
        signal = new_signal(self.source.signal, kind=kind)
        try:
            check_kind(signal)
        except InputError as error:
            raise InputError(
                f"This fleet learns {kind}s, and {self.source.name} is no microphone."
            ) from error
        return signal


def _has_rate(signal: Signal, other: Signal | None) -> bool:
    return other is not None and other.rate_hz == signal.rate_hz


def _as_sensed(model: Signal, source: Source) -> Signal:
    """The model's signal, with the units that this source's values showed, for the gateway to judge."""
    signal = replace(model, shown=())
    with suppress(SignalMismatch):  # `source.signal` is how the source began, and it may have changed since.
        return replace(signal, shown=pooled(signal, source.signal or signal).shown)
    return signal


def _serve(feeder: _Feeder, member: Member, stop: threading.Event, state: Path | None) -> None:
    source, device, answered = feeder.source, member.device, False
    if not device.updates.snapshot:
        # A file can wait for the fleet's model or, if it has none, to hear whether labels are cut into takes.
        until = device.clock() + (0 if source.live else device.settings.linger_s)
        while (not member.client.answered or device.updates.is_fetching) and not stop.is_set():
            if device.clock() >= until:
                break
            _wait(member)
    if not device.updates.snapshot:
        log.info(
            "This device has no model yet. The gateway will send one, or make one from labelled windows."
        )
    while not stop.is_set():
        if not source.live:  # A file can wait for the gateway; a sensor cannot.
            _drain(member, stop, 0.5, since=-math.inf)
        if not feeder.step():
            return
        member.step()
        if member.client.answered and not answered:
            answered = True
            log.info("The gateway has answered.")
            if state:
                with device.surviving():
                    (state / "answered").touch()  # `make flash` waits for this.


def _drain(member: Member, stop: threading.Event, fullness: float, since: float) -> None:
    """Wait for the outbox to get down to `fullness`, for as long as the gateway keeps taking from it."""
    device = member.device
    while (
        device.outbox.fullness > fullness
        and device.clock() < max(since, member.client.acknowledged_at) + device.settings.linger_s
        and not (device.settings.private or stop.is_set())
    ):
        _wait(member)


def _wait(member: Member) -> None:
    """A moment in which the source is not read."""
    member.device.health.sensor.excuse_silence()
    member.step(_WAIT_S)
