"""`cila inspect`: what was read from recordings, or what a stored model holds."""

import argparse

from cila_cli.arguments import Commands, add_recordings, read_options
from cila_cli.output import print_json, table


def register(commands: Commands) -> None:
    parser = commands.add_parser("inspect", help="describe recordings, a snapshot, a state or a head")
    add_recordings(parser)
    parser.add_argument("--kind", help="the kind of signal, as `cila learn` would be told it")
    parser.add_argument("--json", action="store_true", help="print JSON, with a report on each file")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from cila.reading import inspect
    from cila_export.descriptions import describe

    if len(args.paths) == 1 and (description := describe(args.paths[0])):
        if args.json:
            print_json(description)
        else:
            rows = [(name.replace("_", " "), text) for name, it in description.items() if (text := _text(it))]
            print(table(rows, numbers=False))
        return
    report = inspect(args.paths, rate_hz=args.rate, kind=args.kind, options=read_options(args))
    if args.json:
        print_json(report)
    else:
        print(report)


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_text(each)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(value) if any(value) else ""
    return f"{value:,.10g}" if isinstance(value, int | float) else str(value)
