"""What an operator does about anomalies: the labelling queue, and each device's own normal.

The methods return the ids of their commands, and `Fleet.wait` gives a device's answer to one.
A command waits for a device that is offline. A runner that is too old for it gets an `InputError`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cila.errors import InputError
from cila.messages import MAX_SETTLE_S, Dismiss, ForgetNormal, Label, MarkNormal, Settle, Span, new_id
from cila_edge import labelling
from cila_edge.grouping import alike
from cila_edge.store import Store
from cila_edge.store.batches import Batch
from cila_edge.store.unfamiliar import QueuedSegment

MAX_QUEUED = 1000  # The newest segments, since every pair is compared. Older ones show as these leave.


@dataclass(frozen=True)
class Group:
    """Unfamiliar segments that are alike, from any devices."""

    id: int  # That of its oldest segment.
    segments: tuple[QueuedSegment, ...]  # Oldest first.
    devices: tuple[str, ...]
    seconds: float  # Of all its segments together.
    peak: float  # The highest anomaly.
    nearest: str  # The class that it is most like; empty from an older runner.
    last_at: float  # When its newest segment began.


class Queue:
    """`Fleet.queue`. A group is named by its `id`, or by that of any of its segments.

    A segment leaves when it is dealt with, or when its device finds it familiar. To deal with only part
    of one, give that span to `Fleet.label` or `Fleet.normal.mark`; the rest stays.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def groups(self) -> list[Group]:
        """The one with the newest segment first."""
        with Store.reading(self._folder) as store:
            return _groups(store)

    def group(self, group: int) -> Group:
        with Store.reading(self._folder) as store:
            return _group(store, group)

    def label(self, group: int, label: str) -> list[Batch]:
        """Name every segment. Each becomes a batch of its own, which can be withdrawn."""
        with Store.changing(self._folder) as store:
            return [labelling.label(store, it.device, label, it.span) for it in _group(store, group).segments]

    def mark_normal(self, group: int) -> list[tuple[str, int]]:
        """Add each segment to the normal of its device. Returns each device and its command's id."""
        with Store.changing(self._folder) as store:
            return [
                (it.device, _mark_normal(store, it.device, it.span)) for it in _group(store, group).segments
            ]

    def dismiss(self, group: int) -> list[tuple[str, int]]:
        """Take the segments out of the queue and learn nothing. The same signal will be unfamiliar again."""
        with Store.changing(self._folder) as store:
            return [
                (it.device, store.send(it.device, Dismiss(new_id(), it.span)))
                for it in _group(store, group).segments
            ]


class Normal:
    """`Fleet.normal`. Once a device has a normal of its own, its `anomaly` is measured against that."""

    def __init__(self, folder: Path, clock: Callable[[], float]) -> None:
        self._folder, self._clock = folder, clock

    def mark(self, device: str, segment: Span | float = 10.0) -> int:
        """Say that a `Span`, or the last so many seconds, is normal. That also accepts the device's drift."""
        with Store.changing(self._folder) as store:
            return _mark_normal(store, device, labelling.resolve(store, device, segment, self._clock()))

    def settle(self, device: str, seconds: float) -> int:
        """Add the next `seconds` of its signal to its normal. With 0, a settling period ends early."""
        if not 0 <= seconds <= MAX_SETTLE_S:
            raise InputError(
                f"A device settles for 0 to {MAX_SETTLE_S:,} seconds (30 days), not {seconds:g}."
            )
        with Store.changing(self._folder) as store:
            command = store.send(device, Settle(new_id(), seconds))
            action = f"learn its normal for {seconds:,.0f} s" if seconds else "stop learning its normal"
            store.db.add_event(f"{device} is told to {action}.")
            return command

    def accept_drift(self, device: str) -> None:
        """End its drift alarm, and take its present signal as the reference. It needs no answer."""
        with Store.changing(self._folder) as store:
            if not store.devices.health(device).drifted:
                raise InputError(f"{device} has no drift alarm to accept.")
            store.devices.accept_drift(device)

    def forget(self, device: str) -> int:
        """Drop its normal, so that its `anomaly` is measured against the fleet's classes again."""
        with Store.changing(self._folder) as store:
            command = store.send(device, ForgetNormal(new_id()))
            store.db.add_event(f"{device} is told to forget its normal.")
            return command


def _mark_normal(store: Store, device: str, span: Span) -> int:
    command = store.send(device, MarkNormal(new_id(), span))
    store.devices.accept_drift(device)
    store.db.add_event(f"The operator marks {span.stop_s - span.start_s:,.0f} s of {device} as normal.")
    return command


def _groups(store: Store) -> list[Group]:
    # A device lists a segment until it has the command, which may be long if it is offline.
    dealt_with = defaultdict(list)
    for device, command in store.commands.not_refused():
        if isinstance(command, Label | MarkNormal | Dismiss):
            dealt_with[device].append(command.span)
    listed = [
        (segment, said)
        for segment, said in store.unfamiliar.all()
        if not any(_covers(span, segment.span) for span in dealt_with[segment.device])
    ][-MAX_QUEUED:]
    indices = alike([said for _, said in listed], store.models.scale())
    groups = [_described(tuple(listed[i][0] for i in members)) for members in indices]
    return sorted(groups, key=lambda group: group.last_at, reverse=True)


def _group(store: Store, segment: int) -> Group:
    for group in _groups(store):
        if any(member.id == segment for member in group.segments):
            return group
    raise InputError(f"Group {segment} is not in the labelling queue, or has left it.")


def _described(segments: tuple[QueuedSegment, ...]) -> Group:
    [(nearest, _)] = Counter(segment.nearest for segment in segments).most_common(1)
    return Group(
        id=segments[0].id,
        segments=segments,
        devices=tuple(sorted({segment.device for segment in segments})),
        seconds=sum(segment.span.stop_s - segment.span.start_s for segment in segments),
        peak=max(segment.peak for segment in segments),
        nearest=nearest,
        last_at=max(segment.at for segment in segments),
    )


def _covers(outer: Span, inner: Span) -> bool:
    return (
        outer.session_id == inner.session_id
        and outer.start_s <= inner.start_s
        and inner.stop_s <= outer.stop_s
    )
