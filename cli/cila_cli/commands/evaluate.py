"""`cila evaluate`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from cila_cli.arguments import Commands, add_model_and_recordings, add_sensitivity, recording_options
from cila_cli.output import print_json, printable, table

if TYPE_CHECKING:
    from cila.evaluation import Evaluation


def register(commands: Commands) -> None:
    parser = commands.add_parser("evaluate", help="recall for each class, confusions and the worst files")
    add_model_and_recordings(parser)
    add_sensitivity(parser)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write a page with pictures")
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> None:
    from cila.report import check_report_path, write_report
    from cila.snapshot import Snapshot
    from cila_device.verbs import evaluate

    if args.report:
        check_report_path(args.report)
    result = evaluate(args.snapshot, args.paths, sensitivity=args.sensitivity, **recording_options(args))
    if args.report:
        title = f"{args.snapshot.name} on {', '.join(path.name or str(path) for path in args.paths[:3])}"
        write_report(args.report, result, Snapshot.load(args.snapshot).metadata.signal, title)
    if args.json:
        print_json(_as_json(result))
    else:
        print(_as_text(result))


def _as_json(result: "Evaluation") -> dict[str, object]:
    files = [
        {"file": each.file, "label": each.label, "answers": each.answers, "likely_label": each.likely_label}
        for each in result.worst_files
    ]
    return {
        "mean_recall": result.mean_recall,
        "recall": result.recall,
        "confusion": result.confusion,
        "worst_files": files,
        "advice": result.advice,
    }


def _as_text(result: "Evaluation") -> str:
    recall, answers = result.recall, result.answers
    rows = [
        (truth, f"{recall[truth]:.1%}", *(row.get(answer, "·") for answer in answers))
        for truth, row in result.confusion.items()
    ]
    parts = [table([("truth \\ answer", "recall", *answers), *rows])]
    if files := [
        (each.file, each.label, f"{each.wrong} of {each.answers.total()}", each.mistaken_for)
        for each in result.worst_files
    ]:
        parts.append(table([("worst files", "label", "wrong", "mostly as"), *files], numbers=False))
    if result.advice:
        parts.append("\n".join(map(printable, result.advice)))
    return "\n\n".join([*parts, f"Mean recall {result.mean_recall:.1%}"])
