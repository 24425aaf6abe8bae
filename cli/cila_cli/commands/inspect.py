"""`cila inspect`: what was read, before any training."""

import argparse

from cila_cli.arguments import Commands, add_recordings, read_options
from cila_cli.output import print_json


def register(commands: Commands) -> None:
    parser = commands.add_parser("inspect", help="show the rate, channels, classes and faults of recordings")
    add_recordings(parser)
    parser.add_argument("--kind", help="the kind of signal, as `cila learn` would be told it")
    parser.add_argument("--json", action="store_true", help="print JSON, with a report on each file")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from cila.reading import inspect

    report = inspect(args.paths, rate_hz=args.rate, kind=args.kind, options=read_options(args))
    if args.json:
        print_json(report)
    else:
        print(report)
