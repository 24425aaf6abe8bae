"""`cila bench anomaly`."""

from argparse import Namespace
from dataclasses import astuple

from cila_cli.arguments import Commands, add_recordings, count, natural, read_options
from cila_cli.output import print_json, table

_HEADINGS = (
    "method", "threshold", "false alarms %", "false alerts/h", "AUROC", "caught %", "worst state %",
    "alerted %", "delay s", "kB", "learn s", "µs/window",
)  # fmt: skip


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "anomaly", help="Cila beside GMM, k-means, isolation forest and nearest neighbours"
    )
    add_recordings(parser)
    option = parser.add_argument
    option("--normal", nargs="+", default=[], metavar="STATE", help="the normal states (default: all)")
    option("--kind", help="of signal, as in `cila learn`")
    option("--window", help="in samples, or in seconds as in 2s")
    option("--same-level", action="store_true", help="first shift every recording to the same mean")
    option("--seed", type=natural, default=0)
    option("--steps", type=count, help="training steps, for a quicker run")
    option("--json", action="store_true")
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> None:
    from cila.reading import gather
    from cila_bench.anomaly.parts import at_same_level, divide
    from cila_bench.anomaly.run import compare
    from cila_train.settings import Settings

    signal, segments = gather(
        args.paths, window=args.window, rate_hz=args.rate, kind=args.kind, options=read_options(args)
    )
    parts = divide(at_same_level(segments) if args.same_level else segments, args.normal, signal.window)
    results = compare(signal, parts, Settings(seed=args.seed, steps=args.steps or Settings.steps))
    if args.json:
        print_json(results)
        return
    rows = [
        (
            each.method,
            each.threshold,
            *("-" if cell is None else cell for cell in astuple(each.accuracy)),
            round(each.bytes / 1000, 1),
            each.learn_s,
            each.window_us,
        )
        for each in results
    ]
    print(table([_HEADINGS, *rows]))
    if not parts.anomalous:
        print("Every recording counted as normal. If some are not, name those that are with --normal.")
