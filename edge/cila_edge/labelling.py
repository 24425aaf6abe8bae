"""An operator's labels: giving them to a device's signal, adding recordings, and taking them back."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from typing import get_args

from cila.errors import InputError
from cila.kinds import choose_kind
from cila.labels import spelled
from cila.messages import Done, Label, Samples, Span, new_id
from cila.names import listed
from cila.reading import ReadOptions
from cila.reading.finding import Paths
from cila.reading.reader import NO_LABELS
from cila.signal import Segment, Signal, window_samples
from cila_edge.store import Store
from cila_edge.store.batches import Batch
from cila_edge.store.history import edited_name
from cila_edge.store.windows import WindowState, digest
from cila_export.gate.holdout import default_bound
from cila_export.gate.segments import FILES, StoredSegment
from cila_export.increment import read_increment

log = logging.getLogger(__name__)

_MOST_SHOWN_BYTES = 4_000_000


def resolve(store: Store, device: str, segment: Span | float, now_s: float) -> Span:
    """`segment` in the device's own time, so that a command that arrives late still means the same signal."""
    health = store.devices.health(device)
    if isinstance(segment, Span):
        if not -math.inf < segment.start_s < segment.stop_s < math.inf or not 0 <= segment.session_id < 2**63:
            raise InputError("That is not a segment of signal; it must end after it starts.")
        return segment
    if not 0 < segment < math.inf:
        raise InputError(f"{segment} is not a length of time; give a positive number of seconds.")
    if not store.is_served():
        raise InputError("The gateway is not running; start it with `cila gateway`.")
    if health.heartbeat is None or health.heard_s is None or not health.is_online(now_s):
        raise InputError(f"{device} is not online; see `cila fleet status`.")
    recent = health.heartbeat.recent
    stop_s = recent.stop_s + now_s - health.heard_s
    return Span(recent.session_id, stop_s - segment, stop_s)


def label(store: Store, device: str, name: str, span: Span) -> Batch:
    """The device learns the span and uploads it. If it no longer has it, stored windows get the label.

    It has its recent signal, and an excerpt of each segment that is in the labelling queue.
    """
    heartbeat, name = store.devices.health(device).heartbeat, spelled(name, _known_labels(store))
    command = Label(new_id(), span, name)
    batch = store.batches.open(device, name, span, command.command)
    store.send(device, command)
    if not store.unfamiliar.overlaps(device, span) and (
        heartbeat is None
        or heartbeat.recent.session_id != span.session_id
        or heartbeat.recent.start_s > span.start_s
    ):
        joined = store.windows.label_late(store.batches.get(batch))
        if joined:
            store.commands.answer(device, Done(command.command, windows=joined, learned=False))
            store.batches.note_not_on_device(store.batches.get(batch))
    return store.batches.get(batch)


def stored_signal(store: Store, batch: Batch) -> list[Samples]:
    """The batch's first stored windows, joined into unbroken pieces, in the order in which they came."""
    signal, segments = store.facts.signal, list[StoredSegment]()
    room = max(1, _MOST_SHOWN_BYTES // (4 * len(signal.channels) * signal.window)) if signal else 1
    for state in get_args(WindowState):
        if state in batch.windows:
            segments += store.windows.load(state, batch=batch.id, limit=room - sum(map(len, segments)))
    segments.sort(key=lambda segment: min(segment.ids))
    return [Samples.of(segment.signal, segment.start_s, segment.samples) for segment in segments]


def withdraw(store: Store, batches: Sequence[Batch]) -> bool:
    """True if the running model had learned any of them, so that it must be rebuilt."""
    rebuilds = [_withdraw(store, batch) for batch in batches if not batch.withdrawn]
    store.release_signal()
    return any(rebuilds)


def _withdraw(store: Store, batch: Batch) -> bool:
    models, running = store.models, store.models.running()
    store.batches.undo_on_device(batch)
    stays = batch.on_device and not batch.command
    store.db.add_event(
        f"Batch {batch.id} ('{batch.label}' from {batch.device}) is withdrawn."
        + (" That device ran an older Cila, and cannot be told to forget it." if stays else "")
    )
    quarantines = store.windows.quarantines_of(batch.id)
    first_model = store.windows.withdraw(batch.id)
    if first_model:
        models.stop_trial(f"It had learned batch {batch.id}, which was withdrawn.", "waiting")
    if first_model and running and first_model <= running.id:
        models.flag_withdrawn_labels(first_model)
        models.request("withdrawal")  # Once that has rebuilt the model, it judges the quarantine again.
        return True
    if "held" in batch.windows:  # The gate has used it as evidence.
        models.judge_rejected_again()
    for model in quarantines:
        models.judge_rejected_again(model)
    return False


def add_recordings(
    store: Store,
    paths: Paths,
    options: ReadOptions,
    *,
    hold_out: bool,
    kind: str | None,
    window: int | str | None,
    rate_hz: float | None,
) -> int:
    if signal := store.facts.signal:
        for name, given, kept in (
            ("kind", kind, choose_kind(signal)[0]),
            ("window", window and window_samples(window, signal.rate_hz), signal.window),
        ):
            if given not in (None, kept):
                raise InputError(
                    f"The fleet has a {name} of {kept}, not {given}; for that, start a new fleet."
                )
    else:
        kind = kind or store.signals.take_kind or None
    options = options.over(store.facts.read_options)
    read = read_increment(
        paths, signal, _known_labels(store), options, kind=kind, window=window, rate_hz=rate_hz
    )
    if not (labelled := [segment for segment in read.segments if segment.label]):
        raise InputError(NO_LABELS)
    with store.db.transaction():
        store.facts.read_options = options.to_remember()
        new = _not_yet_stored(store, labelled, read.signal.window)
        return add_segments(store, FILES, read.signal, new, hold_out=hold_out)


def _not_yet_stored(store: Store, segments: Sequence[Segment], window: int) -> list[Segment]:
    """Recordings that are added again would count twice, or be both learned and held out."""
    stored, new, repeated = store.windows.digests(FILES), [], []
    for segment in segments:
        label, windows = spelled(segment.label or ""), segment.windows(window, window)
        if all((label, digest(each.T)) in stored for each in windows):
            repeated.append(segment.source)
        else:
            new.append(segment)
    if repeated:
        log.info("What the fleet already has is not added again: %s.", listed(list(dict.fromkeys(repeated))))
    return new


def _known_labels(store: Store) -> list[str]:
    """The running model's, under the names that the edits so far give them."""
    running, edits = store.models.running(), store.edits.unapplied()
    return [name for each in running.history.labels if (name := edited_name(each, edits))] if running else []


def add_segments(
    store: Store, device: str, signal: Signal, segments: Sequence[Segment], *, hold_out: bool = False
) -> int:
    """One batch for each source and label. For a hold-out, an even sample of each class is enough."""
    state: WindowState = "held" if hold_out else "waiting"
    totals, passed = Counter[str | None](), Counter[str | None]()
    for segment in segments:
        totals[segment.label] += len(segment.samples) // signal.window
    length_s, added = signal.window / signal.rate_hz, 0
    batches: dict[tuple[str, str | None], int] = {}
    with store.db.transaction():
        if problem := store.signals.problem(signal):
            raise InputError(f"The signal of these recordings does not suit the fleet: {problem}.")
        store.signals.admit(signal)
        for segment in segments:
            windows = segment.windows(signal.window, signal.window)
            span = Span(new_id(), 0, len(windows) * length_s)
            if (key := (segment.source, segment.label)) not in batches:
                batches[key] = store.batches.open(device, spelled(segment.label or ""), span)
            step = math.ceil(totals[segment.label] / default_bound(signal, len(totals))) if hold_out else 1
            for i in range(-passed[segment.label] % step, len(windows), step):
                window = StoredSegment(
                    windows[i].T,
                    None,
                    device,
                    i * length_s,
                    signal=signal,
                    session_id=span.session_id,
                    batch=batches[key],
                )
                store.windows.add(window, i, state)
                added += 1
            passed[segment.label] += len(windows)
    return added
