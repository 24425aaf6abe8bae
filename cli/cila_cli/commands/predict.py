"""`cila predict` and `cila teach`."""

import csv
import sys
from argparse import Namespace
from itertools import chain

from cila_cli.arguments import (
    Commands,
    add_model_and_recordings,
    add_sensitivity,
    read_options,
    recording_options,
)
from cila_cli.output import anomaly_text, spreadsheet_text, table


def register(commands: Commands) -> None:
    predict = commands.add_parser("predict", help="classify recordings, as CSV")
    add_model_and_recordings(predict)
    add_sensitivity(predict)
    predict.set_defaults(run=run_predict)

    teach = commands.add_parser("teach", help="teach a head from recordings, as a device learns")
    add_model_and_recordings(teach, needs_head=True)
    teach.add_argument("--normal", action="store_true", help="learn, with no labels, what is normal here")
    teach.set_defaults(run=run_teach)


def run_predict(args: Namespace) -> None:
    from cila.inference import Row
    from cila_device.verbs import predict

    rows = predict(args.snapshot, args.paths, sensitivity=args.sensitivity, **recording_options(args))
    first = next(rows)  # A refusal then leaves no header behind.
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(Row._fields)
    for file, start_s, label, nearest, confidence, anomaly in chain([first], rows):
        file, label, nearest = map(spreadsheet_text, (file, label, nearest))
        writer.writerow([file, round(start_s, 6), label, nearest, f"{confidence:.3f}", anomaly_text(anomaly)])


def run_teach(args: Namespace) -> None:
    from cila_device.verbs import teach, teach_normal

    if args.normal:
        windows = teach_normal(
            args.snapshot, args.paths, args.head, rate_hz=args.rate, options=read_options(args)
        )
        print(f"{args.head} has learned {windows:,} windows as normal.")
    else:
        taught = teach(args.snapshot, args.paths, **recording_options(args))
        print(table([("class", "windows taught"), *taught.items()]))
