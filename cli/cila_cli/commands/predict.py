"""`cila predict`, `cila teach` and `cila evaluate`."""

import csv
import sys
from argparse import ArgumentParser, Namespace
from itertools import chain
from pathlib import Path

from cila_cli.arguments import Commands, add_recordings, count, positive
from cila_cli.output import anomaly_text, print_json, spreadsheet_text, table


def register(commands: Commands) -> None:
    for name, run, purpose in (
        ("predict", run_predict, "classify recordings, as CSV"),
        ("teach", run_teach, "teach a head from labelled recordings, as a device learns"),
        ("evaluate", run_evaluate, "recall for each class, and a confusion matrix"),
    ):
        parser = commands.add_parser(name, help=purpose)
        parser.add_argument("snapshot", type=Path, metavar="FILE.onnx")
        add_recordings(parser)
        parser.add_argument(
            "--head", type=Path, required=name == "teach", metavar="H", help="a file of lessons"
        )
        parser.add_argument("--hop", type=count, metavar="N", help="samples from one window to the next")
        if name == "teach":
            parser.add_argument(
                "--normal", action="store_true", help="learn, with no labels, what is normal here"
            )
        else:
            add_sensitivity(parser)
        if name == "evaluate":
            parser.add_argument("--json", action="store_true")
        parser.set_defaults(run=run)


def add_sensitivity(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--sensitivity", type=positive, default=1.0, metavar="X", help="multiplies every anomaly (default: 1)"
    )


def run_predict(args: Namespace) -> None:
    from cila.inference import Row
    from cila_device.verbs import predict

    rows = predict(
        args.snapshot,
        args.paths,
        head=args.head,
        hop=args.hop,
        rate_hz=args.rate,
        sensitivity=args.sensitivity,
    )
    first = next(rows)  # A refusal then leaves no header behind.
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(Row._fields)
    for file, start_s, label, nearest, confidence, anomaly in chain([first], rows):
        file, label, nearest = map(spreadsheet_text, (file, label, nearest))
        writer.writerow([file, round(start_s, 6), label, nearest, f"{confidence:.3f}", anomaly_text(anomaly)])


def run_teach(args: Namespace) -> None:
    from cila_device.verbs import teach, teach_normal

    if args.normal:
        windows = teach_normal(args.snapshot, args.paths, args.head, rate_hz=args.rate)
        print(f"{args.head} has learned {windows:,} windows as normal.")
        return
    taught = teach(args.snapshot, args.paths, args.head, hop=args.hop, rate_hz=args.rate)
    print(table([("class", "windows taught"), *taught.items()]))


def run_evaluate(args: Namespace) -> None:
    from cila_device.verbs import evaluate

    result = evaluate(
        args.snapshot,
        args.paths,
        head=args.head,
        hop=args.hop,
        rate_hz=args.rate,
        sensitivity=args.sensitivity,
    )
    if args.json:
        print_json(
            {"mean_recall": result.mean_recall, "recall": result.recall, "confusion": result.confusion}
        )
        return
    recall, answers = result.recall, result.answers
    rows = [
        (truth, f"{recall[truth]:.1%}", *(row.get(a, "·") for a in answers))
        for truth, row in result.confusion.items()
    ]
    print(table([("truth \\ answer", "recall", *answers), *rows]))
    print(f"\nMean recall {result.mean_recall:.1%}")
