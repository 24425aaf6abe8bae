"""`cila bench federation`."""

import argparse
from dataclasses import astuple
from pathlib import Path

from cila_cli.arguments import Commands, count, natural
from cila_cli.output import print_json, table


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "federation", help="sites that learn alone, federated over Flower, or pooled"
    )
    option = parser.add_argument
    option("folder", type=Path, metavar="DIR", help="labelled recordings with people in their names")
    option("--kind", metavar="K", help="of the recordings, as in `cila learn` (default: chosen)")
    option("--sites", type=count, default=4, metavar="N", help="default: %(default)s")
    option("--rounds", type=count, default=3, metavar="N", help="default: %(default)s")
    option("--lose-one", action="store_true", help="in the middle of each round, another site drops out")
    option("--steps", type=count, default=200, metavar="N", help="of an increment (default: %(default)s)")
    option("--seed", type=natural, default=0)
    option("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from cila_bench.federation.dealing import read
    from cila_bench.federation.run import Plan, compare
    from cila_edge.federation import flower

    flower.interpreter()  # Says how to install Flower before anything is read.
    plan = Plan(args.sites, args.rounds, args.seed, args.lose_one, args.steps)
    figures = compare(*read(args.folder, args.seed, args.kind), plan)
    if args.json:
        print_json(figures)
        return
    rows = [(name, *(f"{each:.1f}" for each in astuple(it))) for name, it in figures.scores.items()]
    print(table([("", "all classes", "by nearest", "own classes", "among own", "called unknown"), *rows]))
    print("Scores are in percent. docs/benchmarks/federation.md defines each.")
    print(f"Bytes a round: {figures.bytes_per_round:,}")
    print(f"Rounds to {figures.target:.1f}: {figures.rounds_to_target or 'not reached'}")
    print(f"Models that a gate rejected: {len(figures.rejected_by_gates)}")
