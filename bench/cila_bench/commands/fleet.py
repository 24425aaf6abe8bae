"""`cila bench fleet`."""

import argparse

from cila_cli.arguments import Commands, count, positive
from cila_cli.output import print_json, table


def register(commands: Commands) -> None:
    parser = commands.add_parser("fleet", help="rehearse a fleet on this machine, and audit every window")
    option = parser.add_argument
    option("--devices", type=count, default=100, metavar="N", help="default: %(default)s")
    option("--faults", type=count, nargs="?", const=26, default=0, metavar="N", help="inject so many, or 26")
    option("--soak", type=positive, default=0.0, metavar="MINUTES", help="then follow memory for this long")
    option("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from cila_bench.fleet.rehearsal import Plan, rehearse

    figures = rehearse(Plan(args.devices, args.faults, 60 * args.soak))
    if args.json:
        print_json(figures)
    else:
        print(table(figures.items(), numbers=False))
