"""Argument types that several commands share."""

import argparse
from pathlib import Path
from typing import TypeAlias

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
    option("--channels", type=lambda text: text.split(","), metavar="A,B,C", help="names for a line's values")


def add_recordings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file or a folder")
    parser.add_argument(
        "--rate", type=positive, metavar="HZ", help="of files with no time column, and of a new model"
    )
