"""`cila bench sensors`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from cila_cli.arguments import Commands, add_recordings, count, natural
from cila_cli.output import print_json, table

if TYPE_CHECKING:
    from cila_bench.sensors.benchmark import Result

_SCORES = (
    "accuracy", "nearest_accuracy", "float_accuracy", "average_accuracy", "forgetting", "forward_transfer",
    "stability", "plasticity",
)  # fmt: skip
_COSTS = "buffer_kb", "state_kb", "kmacs", "update_s", "update_cpu_s", "update_j", "peak_mb"


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "sensors",
        help="compare the learner with its peers, on your recordings or a public set",
        description="PATH is labelled recordings, or HAPT, DSADS or WISDM as published. "
        "The names hapt, dsads and wisdm fetch them.",
    )
    add_recordings(parser)
    option = parser.add_argument
    option(
        "--methods",
        nargs="*",
        default=["ablations", "peers"],
        metavar="NAME",
        help="such as default, er or minirocket, or groups: ablations, peers (both by default), "
        "budgets, families, all",
    )
    option(
        "--reports",
        nargs="*",
        choices=["teaching", "unknown", "labels", "flatness", "speed", "speed-tscil", "command"],
        default=["teaching", "unknown"],
        help="more on the default method (default: the first two)",
    )
    option(
        "--limit",
        type=count,
        metavar="S",
        help="in a speed report, a peer tries no longer schedule once one took S seconds of processor",
    )
    option("--seeds", nargs="+", type=natural, default=[0, 1, 2], metavar="N", help="default: 0 1 2")
    option("--stream", choices=["classes", "wearers"], default="classes", help="what each increment brings")
    option("--kind", metavar="K", help="of your recordings, as in `cila learn` (default: chosen)")
    option("--window", type=count, metavar="N", help="samples in a window (default: by the kind)")
    option("--replay-windows", type=natural, default=200, metavar="N", help="default: %(default)s")
    option("--steps", type=count, metavar="N", help="of training an increment, for a quick look")
    option(
        "--cache", type=Path, metavar="DIR", help="where fetched sets are kept (default: the user's cache)"
    )
    option("--plots", type=Path, metavar="DIR", help="also draw three PNG files there")
    option("--json", action="store_true", help="print JSON, with each seed's figures")
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> None:
    from cila_bench.methods.variants import Variant
    from cila_bench.sensors.benchmark import Plan, benchmark, load
    from cila_bench.sensors.catalogue import chosen

    settings = Variant(replay_windows=args.replay_windows, steps=args.steps or Variant.steps)
    plan = Plan(
        chosen(args.methods), args.reports, args.seeds, args.stream, settings, args.limit or Plan.limit_s
    )
    recordings = load(args.paths, window=args.window, rate_hz=args.rate, kind=args.kind, cache=args.cache)
    result = benchmark(recordings, plan)
    if args.json:
        print_json(result)
    else:
        print(_text(result))
    if args.plots:
        from cila_bench.sensors.plots import plot

        plot(result, args.plots)


def _text(result: "Result") -> str:
    seeds = ", ".join(str(trial.seed) for trial in result.trials)
    parts = [
        f"A stream of {result.stream}, split by {result.split_by}, with {result.replay_windows} replay "
        f"windows. Seeds {seeds}.\nScores are in percent, and energy is {result.energy}. "
        "docs/benchmarks/sensors.md defines each figure."
    ]
    for columns in (_SCORES, _COSTS) if result.methods else ():
        rows = [[name, *(row.get(each, "-") for each in columns)] for name, row in result.methods.items()]
        parts.append(table([["method", *columns], *rows]))
    parts += [table([[name, ""], *figures.items()]) for name, figures in result.reports.items()]
    return "\n\n".join(parts)
