"""`cila run`: a source, a device and, once enrolled, its fleet, in one thread."""

import logging
import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event

from cila.compatibility import SignalMismatch, pooled
from cila.errors import CilaError, InputError
from cila.head import Prediction
from cila.identity import Enrolment
from cila.signal import Signal
from cila.snapshot import Snapshot
from cila_device.engine import Engine, HeadEngine
from cila_device.runner.device import Device
from cila_device.runner.member import Member
from cila_device.runner.settings import Settings
from cila_device.runner.store import Store
from cila_device.sources import Source

log = logging.getLogger(__name__)

_WAIT_S = 0.05
_STOPPED = "It was stopped."

Show = Callable[[float, Prediction], object]


def run(
    source: Source,
    show: Show,
    *,
    model: Snapshot | None = None,
    enrolment: Enrolment | None = None,
    state: Path | None = None,
    engine: Engine | None = None,
    settings: Settings | None = None,
    stop: Event | None = None,
) -> None:
    """Call `show` with each window's start in seconds and its prediction, until the source ends or `stop`.

    An enrolled device runs `model` only until its first release. With no `state` folder, nothing is kept.
    A prediction's `anomaly` is the score that alerts follow, which is smoothed under the device's own normal.
    """
    if not model and not enrolment:
        raise InputError("There is nothing to run: give --model FILE.onnx, --enrolment FILE, or both.")
    stop = stop or Event()
    with ExitStack() as stack:
        store = stack.enter_context(Store(state / "runner.sqlite" if state else None))
        engine = engine or HeadEngine(state / "lessons.head" if state else None)
        key = enrolment.release_key if enrolment else b""
        device = Device(store, engine, settings or Settings(), key, model=model, load=partial(_load, source))
        stack.callback(device.rest)
        if not enrolment:
            _check(source, model)
            while not stop.is_set() and _listen(source, device, show):
                device.work()
            if not device.watch.windows and not stop.is_set():
                log.warning("%s ended before one whole window had come.", source.name)
            return
        member = Member(device, enrolment)
        stack.enter_context(member.link)
        try:
            _check(source, model)
            _serve(source, member, show, stop, state)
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


def _listen(source: Source, device: Device, show: Show) -> bool:
    """Pass one block through the device. False means that the source has ended."""
    snapshot = device.updates.snapshot
    block = source.read(snapshot.metadata.signal if snapshot else None)
    if block is None:
        return False
    device.health.sensor.is_plugged_in = source.connected
    signal = _as_sensed(snapshot.metadata.signal, source) if snapshot else source.signal
    for start_s, prediction in device.hear(block, signal) if signal else []:
        show(start_s, prediction)
    return True


def _as_sensed(model: Signal, source: Source) -> Signal:
    """The model's signal, with the units that this source's values showed, for the gateway to judge."""
    signal = replace(model, shown=())
    with suppress(SignalMismatch):  # `source.signal` is how the source began, and it may have changed since.
        return replace(signal, shown=pooled(signal, source.signal or signal).shown)
    return signal


def _serve(source: Source, member: Member, show: Show, stop: Event, state: Path | None) -> None:
    device, answered = member.device, False
    if not device.updates.snapshot:
        log.info(
            "This device has no model yet. The gateway will send one, or make one from labelled windows."
        )
    while not stop.is_set():
        if not source.live:  # A file can wait for the gateway; a sensor cannot.
            _drain(member, stop, 0.5, since=-math.inf)
        if not _listen(source, device, show):
            return
        member.step()
        if member.client.answered and not answered:
            answered = True
            log.info("The gateway has answered.")
            if state:
                with device.surviving():
                    (state / "answered").touch()  # `make flash` waits for this.


def _drain(member: Member, stop: Event, fullness: float, since: float) -> None:
    """Wait for the outbox to get down to `fullness`, for as long as the gateway keeps taking from it."""
    device = member.device
    while (
        device.outbox.fullness > fullness
        and device.clock() < max(since, member.client.acknowledged_at) + device.settings.linger_s
        and not (device.settings.private or stop.is_set())
    ):
        member.step(_WAIT_S)
