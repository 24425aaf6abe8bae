"""`cila bench federation`."""

import argparse
from pathlib import Path

from cila_cli.arguments import Commands, count, natural
from cila_cli.output import print_json, table


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "federation", help="sites that learn alone, federated over Flower, or pooled"
    )
    option = parser.add_argument
    option("folder", type=Path, metavar="DIR", help="labelled recordings with people in their names")
    option("--sites", type=count, default=4, metavar="N", help="default: %(default)s")
    option("--rounds", type=count, default=3, metavar="N", help="default: %(default)s")
    option("--lose-one", action="store_true", help="in the middle of each round, another site drops out")
    option("--steps", type=count, default=200, metavar="N", help="of an increment (default: %(default)s)")
    option("--seed", type=natural, default=0)
    option("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from cila_bench.federation.run import Plan, compare

    figures = compare(args.folder, Plan(args.sites, args.rounds, args.seed, args.lose_one, args.steps))
    if args.json:
        print_json(figures)
        return
    rows = [
        (name, f"{it:.1f}", f"{figures.called_unknown[name]:.1f}") for name, it in figures.accuracy.items()
    ]
    print(table([("", "mean recall", "called unknown"), *rows]))
    print(f"Bytes a round: {figures.bytes_per_round:,}")
    print(f"Rounds to {figures.target:.1f}: {figures.rounds_to_target or 'not reached'}")
    print(f"Models that a gate rejected: {len(figures.rejected_by_gates)}")
