"""`cila bench fleet`."""

import argparse
import logging

from cila.errors import CilaError
from cila_cli.arguments import Commands, count, positive
from cila_cli.output import print_json, table


def register(commands: Commands) -> None:
    parser = commands.add_parser("fleet", help="rehearse a fleet on this machine, and audit what it sends")
    option = parser.add_argument
    option("--devices", type=count, default=100, metavar="N", help="default: %(default)s")
    option("--faults", type=count, nargs="?", const=26, default=0, metavar="N", help="inject so many, or 26")
    option("--soak", type=positive, default=0.0, metavar="MINUTES", help="then follow memory for this long")
    option("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from cila_bench.fleet.rehearsal import Plan, failures, rehearse

    logging.getLogger("cila.link").setLevel(logging.ERROR)  # Here the broker is meant to come and go.
    figures = rehearse(Plan(args.devices, args.faults, 60 * args.soak))
    if args.json:
        print_json(figures)
    else:
        print(table(figures.items(), numbers=False))
    if failed := failures(figures):
        raise CilaError(f"The fleet failed its audit: {', '.join(failed)}.")
