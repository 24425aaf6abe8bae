"""`cila events`."""

import csv
import sys
from argparse import Namespace
from itertools import chain, islice

from cila_cli.arguments import Commands, add_model_and_recordings, add_sensitivity, recording_options
from cila_cli.output import spreadsheet_text


def register(commands: Commands) -> None:
    parser = commands.add_parser("events", help="each gesture, word or steady activity in recordings, as CSV")
    add_model_and_recordings(parser)
    add_sensitivity(parser)
    parser.set_defaults(run=run)


def run(args: Namespace) -> None:
    from cila.inference import EventRow
    from cila_device.verbs import events

    rows = events(args.snapshot, args.paths, sensitivity=args.sensitivity, **recording_options(args))
    first = list(islice(rows, 1))  # A refusal then leaves no header behind.
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(EventRow._fields)
    for file, start_s, end_s, label, confidence in chain(first, rows):
        file, label = spreadsheet_text(file), spreadsheet_text(label)
        writer.writerow([file, round(start_s, 3), round(end_s, 3), label, f"{confidence:.3f}"])
