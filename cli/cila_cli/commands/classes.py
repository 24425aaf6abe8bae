"""`cila classes` and `cila undo`."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from cila.errors import InputError
from cila_cli.arguments import Commands
from cila_cli.output import print_json, table


def register(commands: Commands) -> None:
    classes = commands.add_parser(
        "classes", help="list, rename, merge or remove the classes of a state or a head"
    )
    _add_target(classes, None)
    classes.add_argument("--json", action="store_true")
    classes.set_defaults(run=_list, extra="train")
    edits = classes.add_subparsers(metavar="EDIT")
    for name, purpose, names in (
        ("rename", "give a class another name", ["OLD", "NEW"]),
        ("merge", "make two classes one, under the second's name", ["FROM", "INTO"]),
        ("remove", "forget a class, and erase its raw windows", ["NAME"]),
    ):
        edit = edits.add_parser(name, help=purpose)
        for destination, metavar in zip(["old", "new"], names, strict=False):
            edit.add_argument(destination, metavar=metavar)
        _add_target(edit, SUPPRESS)
        edit.set_defaults(run=_edit, new=None, merge=name == "merge")

    undo = commands.add_parser("undo", help="take back a state's last increment or edit")
    undo.add_argument("--state", type=Path, required=True, metavar="DIR")
    undo.set_defaults(run=_undo)


def _add_target(parser: ArgumentParser, default: object) -> None:
    parser.add_argument("--state", type=Path, default=default, metavar="DIR")
    parser.add_argument("--head", type=Path, default=default, metavar="H", help="in place of --state")


def _check_target(args: Namespace) -> None:
    if bool(args.state) == bool(args.head):
        raise InputError("Give either --state DIR or --head FILE; for a fleet, use `cila fleet classes`.")


def _list(args: Namespace) -> None:
    from cila.head_file import StoredHead
    from cila_export import stored

    _check_target(args)
    if args.head:
        counts = Counter(lesson.label for lesson in StoredHead.read(args.head).lessons)
    else:
        header, arrays, _ = stored.read(args.state)
        learned = dict(zip(header.labels, arrays["counts"].round().tolist(), strict=False))
        counts = Counter({label: int(learned.get(label, 0)) for label in header.labels})
    if args.json:
        print_json({"labels": list(counts), "windows": dict(counts)})
    else:
        print(table([("class", "windows"), *counts.items()]))


def _edit(args: Namespace) -> None:
    _check_target(args)
    if args.head:
        from cila.head_edits import edit_lessons

        print(f"{args.head}: {edit_lessons(args.head, args.old, args.new, merge=args.merge)}.")
    else:
        from cila_export.verbs import edit_class

        done = edit_class(args.state, args.old, args.new, merge=args.merge)
        print(f"{args.state}: {done}. Export the model again; `cila undo` takes this back.")


def _undo(args: Namespace) -> None:
    from cila_export.verbs import undo

    print(f"{args.state}: took back the step that {undo(args.state)}.")
