"""What a device does on each of an operator's commands."""

import math
from typing import TYPE_CHECKING

from cila.compatibility import mismatch
from cila.errors import CilaError, InputError
from cila.kinds import TAKE_KINDS
from cila.labels import spelled
from cila.marked import NO_TAKES
from cila.messages import (
    MAX_SAMPLE_BYTES,
    Command,
    Dismiss,
    Done,
    Fetch,
    ForgetNormal,
    Label,
    MarkNormal,
    Outline,
    Relabel,
    Samples,
    Settle,
    Span,
    Undo,
    Window,
)
from cila.signal import Segment, Signal
from cila_device.runner.windows import cut, fitted

if TYPE_CHECKING:
    from cila_device.runner.device import Device


def apply(device: "Device", command: Command) -> Done:
    try:
        match command:
            case Fetch():
                return _fetch(device, command)
            case Undo():
                device.lessons.undo(command.target, has_model=device.updates.snapshot is not None)
            case Dismiss():
                device.unfamiliar.take_out(command.span, device.held)
            case Label():
                return _label(device, command)
            case _:
                if (windows := device.lessons.applied(command.command)) is None:
                    device.lessons.note(command.command, windows := _change(device, command))
                return Done(command.command, windows=windows)
    except CilaError as error:
        return Done(command.command, str(error)[:400])
    return Done(command.command)


def _change(device: "Device", command: MarkNormal | Settle | ForgetNormal | Relabel) -> int:
    """Apply a command whose repeat could undo a later one. Returns how many windows it took."""
    snapshot = device.updates.snapshot
    match command:
        case MarkNormal():
            if not snapshot:
                raise InputError(
                    "The device has no model yet, so it cannot learn a normal; release one first."
                )
            count = device.normal.mark(fitted(_windows(device, command.span), snapshot.metadata.signal))
            device.unfamiliar.take_out(command.span, device.held)
            return count
        case Settle():
            if command.seconds and snapshot and not snapshot.metadata.device_threshold:
                raise InputError("The device's model is too old to learn a normal; release a new one first.")
            device.normal.settle(command.seconds)
        case ForgetNormal():
            device.normal.forget()
        case Relabel():
            new = None if command.new is None else spelled(command.new)
            device.lessons.relabel(command.old, new, has_model=snapshot is not None)
            with device.store.writing():
                device.outbox.relabel(command.old, new)
            if new is None:
                device.store.erase_deleted()
    return 0


def _label(device: "Device", command: Label) -> Done:
    lessons, snapshot = device.lessons, device.updates.snapshot
    if (count := lessons.applied(command.command)) is None:
        windows = _windows(device, command.span, spelled(command.label), command.command)
        lessons.from_command(windows, command.span.session_id)
        count = len(windows)
        with device.surviving():
            device.unfamiliar.take_out(command.span, device.held)
    if snapshot:
        with device.surviving():
            lessons.teach(snapshot.metadata.signal)
    return Done(command.command, windows=count, learned=lessons.is_learned(command.command))


def _fetch(device: "Device", command: Fetch) -> Done:
    if device.settings.private:
        raise InputError("This device is private: no signal leaves it.")
    signal, segments = _held(device, command.span)
    segment = max(reversed(segments), key=lambda segment: len(segment.samples))
    samples, room = segment.samples, MAX_SAMPLE_BYTES // segment.samples[0].nbytes
    if command.outline:
        step = math.ceil(len(samples) / (room - room % 2))
        return Done(command.command, outline=Outline.at_step(signal, segment.start_s, samples, step))
    skipped = max(0, len(samples) - room)
    start_s = segment.start_s + skipped / signal.rate_hz
    return Done(command.command, samples=Samples.of(signal, start_s, samples[skipped:]))


def _windows(device: "Device", span: Span, label: str | None = None, number: int = 0) -> list[Window]:
    signal, segments = _held(device, span)
    has_model = device.updates.snapshot is not None
    windows = [window for segment in segments for window in cut(segment, signal, label, number, has_model)]
    if not windows and signal.kind in TAKE_KINDS:
        raise InputError(NO_TAKES)
    if not windows:
        held_s = max((len(segment.samples) for segment in segments), default=0) / signal.rate_hz
        raise InputError(
            f"The device holds only {held_s:.3g} s of that segment in one piece, and a window takes "
            f"{signal.window / signal.rate_hz:.3g} s; mark more, or wait for more signal."
        )
    return windows


def _held(device: "Device", span: Span) -> tuple[Signal, list[Segment]]:
    """The signal within `span`: excerpts for the time before the recent signal, and then that."""
    recent = device.held if span.session_id == device.session_id else None
    stop_s = min(span.stop_s, recent.start_s) if recent else span.stop_s
    found = list(device.unfamiliar.excerpts(Span(span.session_id, span.start_s, stop_s)))
    if recent:
        found += [(recent.signal, segment) for segment in recent.between(span.start_s, span.stop_s)]
    if not found and span.session_id != device.session_id:
        raise InputError("The device has restarted since, and no longer holds that segment.")
    if not found:
        raise InputError("The device holds no signal from that time; choose a more recent segment.")
    signal = device.signal if recent and device.signal and found[-1][0] is recent.signal else found[-1][0]
    return signal, [segment for its_signal, segment in found if not mismatch(its_signal, signal)]
