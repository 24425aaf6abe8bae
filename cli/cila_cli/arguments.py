"""Argument types and options that several commands share."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from cila.reading import ReadOptions

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def natural(text: str) -> int:
    return _whole(text, 0)


def count(text: str) -> int:
    return _whole(text, 1)


def _whole(text: str, least: int) -> int:
    if not least <= (number := int(text)) < 2**63:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from {least} up to 2^63")
    return number


def positive(text: str) -> float:
    if not 0 < (number := float(text)) < 1e12:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number under 1e12")
    return number


def add_stream(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("--baud", type=count, default=115_200, help="of a serial port (default: %(default)s)")
    option("--rate", type=positive, metavar="HZ", help="of samples that carry no time (default: measured)")
    _add_read_options(parser, file_names=False)


def add_recordings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a file, a folder or a zip archive"
    )
    parser.add_argument(
        "--rate", type=positive, metavar="HZ", help="of files with no time column, and of a new model"
    )
    _add_read_options(parser, file_names=True)


def add_model_and_recordings(parser: argparse.ArgumentParser, *, needs_head: bool = False) -> None:
    parser.add_argument("snapshot", type=Path, metavar="FILE.onnx")
    add_recordings(parser)
    parser.add_argument("--head", type=Path, required=needs_head, metavar="H", help="a file of lessons")
    parser.add_argument("--hop", type=count, metavar="N", help="samples from one window to the next")


def recording_options(args: argparse.Namespace) -> dict[str, Any]:
    """What `add_model_and_recordings` added, as keywords for the functions of `cila_device.verbs`."""
    return {"head": args.head, "hop": args.hop, "rate_hz": args.rate, "options": read_options(args)}


def add_sensitivity(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sensitivity", type=positive, default=1.0, metavar="X", help="multiplies every anomaly (default: 1)"
    )


def read_options(args: argparse.Namespace) -> "ReadOptions":
    """The options that `add_recordings` or `add_stream` added."""
    from cila.reading import ReadOptions

    given = {each.name: getattr(args, each.name, None) for each in fields(ReadOptions)}
    return ReadOptions(**{name: value for name, value in given.items() if value})


def _add_read_options(parser: argparse.ArgumentParser, *, file_names: bool) -> None:
    group = parser.add_argument_group("how to read the samples", "A COLUMN is a heading, or a number from 1.")
    option = group.add_argument
    option("--time-column", metavar="COLUMN", help="or none")
    option("--time-unit", metavar="UNIT", help="s, ms, us, ns, min, h, or days for Excel's dates")
    option("--label-column", metavar="COLUMN", help="or none")
    if file_names:
        option("--label", metavar="NAME", help="of every recording that has no label column")
        option("--label-pattern", metavar="REGEX", help="finds the label in a file's name, as '^[^_]+' does")
        option("--fill-labels", action="store_true", help="a blank label cell repeats the label above it")
    option(
        "--channels",
        type=_items,
        metavar="A,B,C",
        help="the columns to use, each as COLUMN or NAME=COLUMN; or names for all of a line's values",
    )
    option("--units", type=_items, metavar="A,B,C", help="one for each channel, or one for all")
    option("--samples-per-line", type=count, metavar="N", help="where each line holds a whole window")


def _items(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(","))
