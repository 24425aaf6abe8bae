"""`cila record`: a labelled recording from a serial port or a pipe."""

import argparse
from pathlib import Path

from cila_cli.arguments import Commands, add_stream, positive, read_options


def register(commands: Commands) -> None:
    parser = commands.add_parser("record", help="capture a labelled recording from a serial port or a pipe")
    parser.add_argument("port", metavar="PORT", help="a serial port, or - for text or WAV on standard input")
    parser.add_argument("--label", required=True, help="the class being recorded, or 'unlabelled'")
    parser.add_argument("--seconds", type=positive, help="how long to record (default: until Ctrl-C)")
    parser.add_argument("--out", type=Path, default="recordings", metavar="DIR", help="default: recordings")
    add_stream(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from cila_device.sources import open_source, record

    with open_source(args.port, baud=args.baud, rate_hz=args.rate, options=read_options(args)) as source:
        print(record(source, args.label, args.out, seconds=args.seconds))
