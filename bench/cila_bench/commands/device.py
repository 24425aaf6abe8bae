"""`cila bench device`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from cila.errors import InputError
from cila_cli.arguments import Commands, positive
from cila_cli.output import print_json, table

if TYPE_CHECKING:
    from cila_bench.device import Result


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "device", help="latency and energy of each operation, on this machine or a microcontroller"
    )
    option = parser.add_argument
    option(
        "paths", nargs="*", type=Path, metavar="PATH", help="with --board: recordings to compare labels on"
    )
    option("--model", type=Path, metavar="FILE.onnx", help="default: one for 6x128 windows and 20 classes")
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--plain", action="store_true", help="leave out what needs torch, as a device does")
    target.add_argument("--board", help="count a microcontroller's instructions and bytes: qemu-m4")
    target.add_argument("--ppk2", type=Path, metavar="FILE.csv", help="read a Power Profiler Kit II trace")
    option("--volts", type=positive, help="the supply's, during that trace")
    option("--pin", type=int, choices=range(8), default=0, help="the input that marks its operations")
    option("--seconds", type=positive, default=0.3, help="of each of five rounds (default: %(default)s)")
    option("--json", action="store_true")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from cila.snapshot import Snapshot
    from cila_bench.device import measure_device, measure_trace

    if args.paths and not args.board:
        raise InputError("Recordings are for --board; give a snapshot with --model.")
    if bool(args.ppk2) != bool(args.volts):
        raise InputError("A PPK2 trace holds no voltage, so give --ppk2 and --volts together.")
    snapshot = Snapshot.load(args.model) if args.model else None
    result: object
    if args.board:
        from cila_bench.board import measure_board, side_by_side

        result = figures = measure_board(args.board, snapshot, args.paths)
        lines = [table(figures.items()), *([] if snapshot else ["", table(side_by_side(figures))])]
    else:
        result = measured = (
            measure_trace(args.ppk2, volts=args.volts, pin=args.pin)
            if args.ppk2
            else measure_device(snapshot, round_s=args.seconds, plain=args.plain)
        )
        lines = _table(measured)
    if args.json:
        print_json(result)
    else:
        print("\n".join(lines))


def _table(result: "Result") -> list[str]:
    rows = [["operation", "runs", "bytes", "p50 ms", "p99 ms", "gross mJ", "above idle mJ", "energy"]]
    for name, each in result.operations.items():
        numbers = map(_rounded, [each.p50_ms, each.p99_ms, each.energy_mj, each.above_idle_mj])
        rows.append([name, f"{each.runs:,}", f"{each.bytes:,}", *numbers, each.basis])
    idle_w = {"measured": result.idle.measured_w, "estimated": result.idle.estimated_w}
    idle = ", ".join(f"{watts:.3g} W {basis}" for basis, watts in idle_w.items() if watts is not None)
    lines = [table(rows), "", f"meter: {result.meter}", f"profile: {result.profile}", f"idle: {idle}"]
    return lines + [f"{name}: {ratio:.1f} times" for name, ratio in result.speedups.items()]


def _rounded(number: float | None) -> str:
    return "-" if number is None else f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
