"""What the verbs of `cila fleet` share: their options, and how their results are printed."""

import argparse
import csv
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cila.errors import CilaError, InputError
from cila_cli.arguments import Commands, count
from cila_cli.output import print_json, printable, spreadsheet_text

if TYPE_CHECKING:
    from cila.messages import Samples
    from cila_edge.fleet import Fleet

Act = Callable[["Fleet", argparse.Namespace], Any]


def add_fleet_option(parser: argparse.ArgumentParser, default: object = Path("fleet")) -> None:
    parser.add_argument(
        "--fleet", type=Path, default=default, metavar="DIR", help="the gateway's folder (default: fleet)"
    )


def add_paging(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", metavar="NAME")
    parser.add_argument("--limit", type=count, default=50, help="default: %(default)s")
    parser.add_argument("--before", type=count, metavar="ID", help="only older ones than this")


class Verbs:
    """The subcommands of one parser. Those of a `nested` one keep a --fleet that was given before them."""

    def __init__(
        self, parser: argparse.ArgumentParser, *, required: bool = True, nested: bool = False
    ) -> None:
        self._verbs: Commands = parser.add_subparsers(required=required, metavar="VERB")
        self._default_fleet = argparse.SUPPRESS if nested else Path("fleet")

    def add(self, name: str, act: Act | None, summary: str, *, shows: str = "") -> argparse.ArgumentParser:
        """`act` returns a sentence, or else a value that the function `shows` in `text` writes out."""
        parser = self._verbs.add_parser(name, help=summary, description=summary)
        add_fleet_option(parser, self._default_fleet)
        if shows:
            parser.add_argument("--json", action="store_true")
        if act:
            parser.set_defaults(run=lambda args: _run(act, args, shows))
        return parser


def _run(act: Act, args: argparse.Namespace, shows: str) -> None:
    from cila_cli.fleet import text
    from cila_edge.fleet import Fleet

    result = act(Fleet(args.fleet), args)
    if shows and args.json:
        print_json(result)
    else:
        print(getattr(text, shows)(result) if shows else result)


def outcome(fleet: "Fleet", commands: Sequence[tuple[str, int]], success: str) -> str:
    """Wait for each device's answer to its command. Returns `success`, and says who has yet to answer."""
    away, errors = list[str](), list[str]()
    for device, command in commands:
        if (done := fleet.wait(command, 0 if away else 10)) is None:
            away.append(device)
        elif done.error:
            errors.append(f"{device}: {printable(done.error)}")
    if errors:
        others = " The other segments are not affected." if len(errors) < len(commands) else ""
        raise CilaError(" ".join(dict.fromkeys(errors)) + others)
    if away:
        return f"No answer yet from {', '.join(dict.fromkeys(away))}. The command waits until there is one."
    return success


def write_signal(path: Path, pieces: Iterable["Samples"]) -> None:
    """As a CSV recording, with each sample's time on its device."""
    if path.exists():
        raise InputError(f"{path} exists; remove it, or choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        for number, piece in enumerate(pieces):
            if not number:
                writer.writerow(["time_s", *map(spreadsheet_text, piece.signal.channels)])
            for index, sample in enumerate(piece.array):
                writer.writerow([f"{piece.start_s + index / piece.signal.rate_hz:.6f}", *sample])
