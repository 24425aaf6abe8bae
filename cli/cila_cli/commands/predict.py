"""`cila predict`, `cila teach` and `cila evaluate`."""

import csv
import sys
from argparse import Namespace
from itertools import chain
from pathlib import Path

from cila_cli.arguments import Commands, add_recordings, count
from cila_cli.output import print_json, spreadsheet_text, table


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
        if name == "evaluate":
            parser.add_argument("--json", action="store_true")
        parser.set_defaults(run=run)


def run_predict(args: Namespace) -> None:
    from cila.inference import Row
    from cila_device.verbs import predict

    rows = predict(args.snapshot, args.paths, head=args.head, hop=args.hop, rate_hz=args.rate)
    first = next(rows)  # A refusal then leaves no header behind.
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(Row._fields)
    for file, start_s, label, nearest, confidence in chain([first], rows):
        file, label, nearest = map(spreadsheet_text, (file, label, nearest))
        writer.writerow([file, round(start_s, 6), label, nearest, f"{confidence:.3f}"])


def run_teach(args: Namespace) -> None:
    from cila_device.verbs import teach

    taught = teach(args.snapshot, args.paths, args.head, hop=args.hop, rate_hz=args.rate)
    print(table([("class", "windows taught"), *taught.items()]))


def run_evaluate(args: Namespace) -> None:
    from cila_device.verbs import evaluate

    result = evaluate(args.snapshot, args.paths, head=args.head, hop=args.hop, rate_hz=args.rate)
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
