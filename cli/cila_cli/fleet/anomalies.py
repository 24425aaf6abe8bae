"""`cila fleet alerts`, `queue ...` and `normal ...`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from cila.errors import InputError
from cila_cli.arguments import count, positive
from cila_cli.fleet.verbs import Verbs, add_paging, outcome, write_signal

if TYPE_CHECKING:
    from cila.messages import Span
    from cila_edge.fleet import Fleet
    from cila_edge.store.unfamiliar import QueuedSegment


def register(verbs: Verbs) -> None:
    summary = "the latest alerts, and those that are going on"
    add_paging(
        verbs.add("alerts", lambda f, a: f.alerts(a.device, a.limit, a.before), summary, shows="alerts")
    )
    summary = "the labelling queue: groups of unfamiliar segments that are alike"
    queue = verbs.add("queue", lambda fleet, _: fleet.queue.groups(), summary, shows="queue")
    _register_queue(Verbs(queue, required=False, nested=True))
    _register_normal(Verbs(verbs.add("normal", None, "tell a device what is normal for it"), nested=True))


def _register_queue(verbs: Verbs) -> None:
    show = verbs.add("show", lambda fleet, a: fleet.queue.group(a.id), "a group's segments", shows="group")
    signal = verbs.add("signal", _signal, "fetch a segment from its device, as a CSV file")
    label = verbs.add("label", _label, "name every segment of a group")
    normal = verbs.add("normal", _normal, "add a group's segments to their devices' own normal")
    dismiss = verbs.add("dismiss", _dismiss, "take a group out of the queue, and learn nothing from it")
    for parser in show, label, normal, dismiss:
        parser.add_argument("id", type=count, metavar="GROUP")
    signal.add_argument("id", type=count, metavar="SEGMENT")
    signal.add_argument("file", type=Path, metavar="FILE.csv")
    label.add_argument("label")
    for parser in label, normal:
        parser.add_argument(
            "--part",
            type=float,
            nargs=2,
            metavar=("FROM", "TO"),
            help="only these seconds of the segment with that number, counted from its start",
        )


def _register_normal(verbs: Verbs) -> None:
    mark = verbs.add("mark", _mark, "say that what a device has just sensed is normal")
    settle = verbs.add("settle", _settle, "let a device learn what it senses next as normal")
    forget = verbs.add("forget", _forget, "make a device forget its own normal")
    drift = verbs.add("accept-drift", _accept_drift, "end a device's drift alarm, and learn nothing else")
    for parser in mark, settle, forget, drift:
        parser.add_argument("name")
    mark.add_argument("--seconds", type=positive, default=10.0, help="how far back (default: 10)")
    settle.add_argument("--seconds", type=float, required=True, help="of signal; 0 ends a settling period")


def _segment(fleet: "Fleet", number: int) -> "QueuedSegment":
    return next(segment for segment in fleet.queue.group(number).segments if segment.id == number)


def _part(fleet: "Fleet", args: argparse.Namespace) -> tuple[str, "Span"]:
    from cila.messages import Span

    segment, (first_s, last_s) = _segment(fleet, args.id), args.part
    span = segment.span
    if not 0 <= first_s < min(last_s, length_s := span.stop_s - span.start_s):
        raise InputError(f"Segment {args.id} lasts {length_s:,.1f} s; give a --part within that.")
    return segment.device, Span(
        span.session_id, span.start_s + first_s, min(span.start_s + last_s, span.stop_s)
    )


def _signal(fleet: "Fleet", args: argparse.Namespace) -> str:
    segment = _segment(fleet, args.id)
    write_signal(args.file, [samples := fleet.fetch(segment.device, segment.span)])
    return f"Wrote {len(samples.array) / samples.signal.rate_hz:,.1f} s of segment {args.id} to {args.file}."


def _label(fleet: "Fleet", args: argparse.Namespace) -> str:
    if args.part:
        device, span = _part(fleet, args)
        batches = [fleet.label(device, args.label, span)]
    else:
        batches = fleet.queue.label(args.id, args.label)
    said = outcome(fleet, [(it.device, it.command) for it in batches], f"Labelled as '{batches[0].label}'.")
    return f"{said} To undo that: cila fleet withdraw {' '.join(str(batch.id) for batch in batches)}"


def _normal(fleet: "Fleet", args: argparse.Namespace) -> str:
    if args.part:
        device, span = _part(fleet, args)
        return outcome(fleet, [(device, fleet.normal.mark(device, span))], "Marked as normal.")
    return outcome(fleet, fleet.queue.mark_normal(args.id), "Marked as normal.")


def _dismiss(fleet: "Fleet", args: argparse.Namespace) -> str:
    return outcome(fleet, fleet.queue.dismiss(args.id), "Dismissed.")


def _mark(fleet: "Fleet", args: argparse.Namespace) -> str:
    command = fleet.normal.mark(args.name, args.seconds)
    return outcome(fleet, [(args.name, command)], f"{args.name} has added that to its normal.")


def _settle(fleet: "Fleet", args: argparse.Namespace) -> str:
    doing = f"learns its next {args.seconds:,.0f} s as normal" if args.seconds else "has stopped settling"
    return outcome(
        fleet, [(args.name, fleet.normal.settle(args.name, args.seconds))], f"{args.name} {doing}."
    )


def _accept_drift(fleet: "Fleet", args: argparse.Namespace) -> str:
    fleet.normal.accept_drift(args.name)
    return f"The gateway measures the drift of {args.name} from its present signal."


def _forget(fleet: "Fleet", args: argparse.Namespace) -> str:
    command = fleet.normal.forget(args.name)
    return outcome(fleet, [(args.name, command)], f"{args.name} has forgotten its normal.")
