"""`cila bench paper`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from cila.errors import InputError
from cila_cli.arguments import Commands, count, natural, positive
from cila_cli.output import print_json, table

if TYPE_CHECKING:
    from cila_bench.paper.report import Report

BENCHMARKS = ("split-mnist", "rotated-mnist", "seq-cifar10", "seq-tiny-imagenet")


def register(commands: Commands) -> None:
    parser = commands.add_parser("paper", help="the CILA paper's experiments on images, and its theory")
    option = parser.add_argument
    option("benchmark", choices=[*BENCHMARKS, "theory"], help="theory: Examples 1 to 3, and Figure 2")
    option("--data", type=Path, metavar="DIR", help="holds the data set, which is downloaded if missing")
    option("--methods", default="main", metavar="A,B", help="names, or main (the default), ablation or all")
    option("--buffer", type=count, default=200, metavar="IMAGES", help="default: %(default)s")
    option("--seeds", type=natural, nargs="+", default=[0], metavar="SEED", help="default: 0")
    option("--quick", action="store_true", help="a narrow network and few steps; not a reproduction")
    option(
        "--epoch-share", type=positive, default=1.0, metavar="X", help="of the full schedule, such as 0.05"
    )
    option(
        "--out", type=Path, metavar="DIR", help="for checkpoints and plots; a full run's default is ./runs"
    )
    option("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    if args.benchmark == "theory":
        _theory(args)
        return
    if not args.data:
        raise InputError("Give the data set's folder with --data; it is downloaded there if it is missing.")

    from cila_bench.paper.plots import draw_report
    from cila_bench.paper.report import Plan, measure

    methods = [name.strip().casefold() for name in args.methods.split(",")]
    plan = Plan(args.benchmark, methods, args.buffer, args.seeds, args.quick, args.epoch_share)
    out = args.out or (None if args.quick else Path("runs"))
    report = measure(plan, args.data, out)
    print(report.json() if args.json else _text(report))
    if out:
        draw_report(report, out / plan.name / "accuracy.png")


def _theory(args: argparse.Namespace) -> None:
    from cila_bench.paper.plots import draw_figure_2
    from cila_bench.paper.theory.examples import EXAMPLES

    points = {name: round(example.turning_point, 6) for name, example in EXAMPLES.items()}
    if args.json:
        print_json({"turning_points": points})
    else:
        print(table([("", "turning point"), *points.items()]))
    if args.out:
        draw_figure_2(args.out / "figure-2.png")


def _text(report: "Report") -> str:
    plan = report.plan
    seeds = " ".join(map(str, plan.seeds))
    results: list[tuple[object, ...]] = [
        ("method", "accuracy", "Task-IL", "forgetting", "stored kB", "seconds")
    ]
    bounds: list[tuple[object, ...]] = [("test loss", "negatives", "lower bound", "measured", "upper bound")]
    for name, each in report.methods.items():
        scores = each.accuracy, each.task_accuracy or "-", each.forgetting
        results.append((name, *scores, f"{each.stored_bytes / 1000:,.0f}", f"{each.seconds:.1f}"))
        for found in each.bounds:
            upper = f"{found.upper_at_best:,.1f} to {found.upper:,.1f}"
            bounds.append((name, found.negatives, f"{found.lower:,.1f}", f"{found.measured:.2f}", upper))
    heading = f"{plan.schedule}: {plan.benchmark}, buffer {plan.buffer}, seeds {seeds}, {report.hardware}"
    return "\n\n".join([heading, *(table(rows) for rows in (results, bounds) if len(rows) > 1)])
