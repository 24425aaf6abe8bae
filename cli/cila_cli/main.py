"""Parse the command line, run the command, and turn a failure into one line."""

import argparse
import atexit
import gc
import io
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from cila import crashes
from cila.errors import CilaError
from cila_cli.arguments import Commands

EXTRAS = {
    "torch": "train",
    **dict.fromkeys(["onnx", "pyocd"], "flash"),
    **dict.fromkeys(["amqtt", "flask", "prometheus_client", "psutil", "waitress"], "gateway"),
}


class _ShowVersion(argparse.Action):
    """It is looked up only when asked for, since that would slow every command's start."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print("cila", version("cila"))
        parser.exit()


class _Parser(argparse.ArgumentParser):
    """A command refuses an unknown argument itself, so that the usage shown is its own."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        known, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return known, []


def parser() -> argparse.ArgumentParser:
    top: argparse.ArgumentParser = _Parser("cila", description="Keep a fleet of sensor devices learning.")
    top.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    verbs = top.add_subparsers(required=True, metavar="COMMAND")
    _register("cila_cli.commands", verbs)
    if find_spec("cila_bench"):
        import_module("cila_bench.demo.command").register(verbs)
        bench = verbs.add_parser("bench", help="measure what the docs report")
        bench.set_defaults(extra="bench")
        _register("cila_bench.commands", bench.add_subparsers(required=True, metavar="BENCHMARK"))
    else:
        for name in "demo", "bench":
            # With another prefix, options such as --json count as plain words, so any of them is accepted.
            absent = verbs.add_parser(name, help="not installed; needs the extra `bench`", prefix_chars="+")
            absent.add_argument("words", nargs="*")
            absent.set_defaults(run=_explain_benchmarks)
    return top


def _register(package: str, verbs: Commands) -> None:
    for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        import_module(module.name).register(verbs)


def _explain_benchmarks(_: argparse.Namespace) -> None:
    raise CilaError(
        "The benchmarks and the demo are not installed; in Cila's source folder, run: pip install '.[bench]'"
    )


def main(words: Sequence[str] | None = None) -> None:
    args = parser().parse_args(words)
    if words is None:  # This is the program, and not a call from another.
        crashes.explain(sys.stderr, "cila: ")
        atexit.register(gc.freeze)  # Otherwise Python ends by searching all of torch's objects for garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Labels and file names are in any script.
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    for package in "cila", "cila_train", "cila_export", "cila_device", "cila_edge", "cila_bench":
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except CilaError as error:
        sys.exit(f"cila: {error}")
    except OSError as error:
        sys.exit(f"cila: {error.filename}: {error.strerror}" if error.filename else f"cila: {error}")
    except ModuleNotFoundError as error:
        extra = getattr(args, "extra", None) or EXTRAS.get(error.name or "", "bench")
        sys.exit(f"cila: this needs the extra {extra}, for {error.name}; run: pip install 'cila[{extra}]'")
    except KeyboardInterrupt:
        sys.exit(130)
