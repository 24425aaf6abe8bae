"""`cila run`."""

import argparse
import csv
import re
import signal
import sys
import threading
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from cila_cli.arguments import Commands, add_sensitivity, add_stream, count, positive, read_options
from cila_cli.output import anomaly_text, spreadsheet_text

if TYPE_CHECKING:
    from cila.events import Event
    from cila.head import Prediction
    from cila.snapshot import Snapshot
    from cila_device.board.bridge import Board


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "run",
        help="classify a live stream, alone or as one of a fleet",
        description="Print as CSV each gesture or word, or else each window's prediction. "
        "A label column in the stream teaches the device.",
    )
    option = parser.add_argument
    option(
        "source", nargs="?", metavar="SOURCE", help="a serial port, a recording, or - for piped text or WAV"
    )
    option("--model", type=Path, metavar="FILE.onnx", help="a snapshot to run, until a fleet's first release")
    option("--enrolment", type=Path, metavar="FILE", help="join a fleet, by the file from `cila fleet enrol`")
    option("--state", type=Path, metavar="DIR", help="where lessons are kept (default: beside the enrolment)")
    option("--board", metavar="PORT", help="infer and learn on a microcontroller: its port, or qemu-m4")
    add_stream(parser)
    option("--speed", type=positive, help="of a recording, in multiples of real time (default: flat out)")
    option("--loop", action="store_true", help="play a recording again and again")
    option("--hop", type=count, metavar="N", help="samples between predictions (default: by the kind)")
    rows = parser.add_mutually_exclusive_group().add_argument
    rows("--events", action="store_true", default=None, help="print gestures, words or steady states")
    rows("--windows", dest="events", action="store_false", help="print each window's prediction")
    option(
        "--settle",
        type=_duration,
        metavar="DURATION",
        help="with no normal of its own yet, learn one from this much signal, such as 90s, 10m or 2h",
    )
    add_sensitivity(parser)
    option("--private", action="store_true", default=None, help="send only health and statistics")
    option("--announce", action="store_true", default=None, help="publish plain JSON, for Home Assistant too")
    option("--quiet", action="store_true", help="print no predictions")
    option("--config", type=Path, metavar="TOML", help="a file of settings")
    option("--print-config", action="store_true", help="print such a file, with the defaults, and exit")
    parser.set_defaults(run=_run, sensitivity=None)  # Or its default would override the settings file.


def _duration(text: str) -> float:
    """In seconds."""
    if not (match := re.fullmatch(r"(\d*\.?\d+) *(s|m|min|h|d|)", text.strip().lower())):
        raise argparse.ArgumentTypeError(f"{text} is not a duration such as 90s, 10m, 2h or 1d")
    return float(match[1]) * {"m": 60, "min": 60, "h": 3600, "d": 86_400}.get(match[2], 1)


class _Table:
    """Rows of events or of windows. Unless the user has chosen, the first model's kind decides."""

    def __init__(self, of_events: bool | None, *, quiet: bool) -> None:
        self._of_events, self._quiet, self._has_header = of_events, quiet, False
        self._writer = csv.writer(sys.stdout, lineterminator="\n")

    def follow(self, snapshot: "Snapshot") -> None:
        from cila.kinds import TAKE_KINDS

        if self._of_events is None:
            self._of_events = snapshot.metadata.signal.kind in TAKE_KINDS

    def show_window(self, start_s: float, prediction: "Prediction") -> None:
        if not self._of_events:
            self._print(
                start_s=f"{start_s:z.3f}",
                label=spreadsheet_text(prediction.label),
                nearest=spreadsheet_text(prediction.nearest),
                confidence=f"{prediction.confidence:.3f}",
                anomaly=anomaly_text(prediction.anomaly),
            )

    def show_event(self, event: "Event") -> None:
        if self._of_events:
            self._print(
                start_s=f"{event.start_s:z.3f}",
                end_s=f"{event.end_s:.3f}",
                label=spreadsheet_text(event.label),
                confidence=f"{event.confidence:.3f}",
            )

    def _print(self, **cells: str) -> None:
        if not self._quiet:
            self._writer.writerows([cells.values()] if self._has_header else [cells.keys(), cells.values()])
            self._has_header = True
            sys.stdout.flush()


def _run(args: argparse.Namespace) -> None:
    from cila.errors import InputError
    from cila.identity import Enrolment
    from cila.settings import commented, load_settings
    from cila.snapshot import Snapshot
    from cila_device.runner import Settings, run
    from cila_device.sources import Source, open_source

    if args.print_config:
        print(commented(Settings()), end="")
        return
    if not args.source and not args.board:
        raise InputError("Name a source: a serial port, a recording, or - for standard input.")
    settings = load_settings(
        Settings,
        args.config,
        hop=args.hop,
        settle_s=args.settle,
        sensitivity=args.sensitivity,
        private=args.private,
        announce=args.announce,
    )
    model = Snapshot.load(args.model) if args.model else None
    enrolment = Enrolment.load(args.enrolment) if args.enrolment else None
    state = args.state or (args.enrolment.with_suffix(".state") if enrolment else None)
    table = _Table(args.events, quiet=args.quiet)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    with ExitStack() as stack:
        engine = stack.enter_context(_board(args.board, state, model)) if args.board else None
        if engine and args.source in (None, args.board):
            source: Source = engine.sensor()
        else:
            options = read_options(args).over(model.metadata.options) if model else read_options(args)
            source = open_source(
                args.source,
                baud=args.baud,
                rate_hz=args.rate,
                options=options,
                speed=args.speed,
                loop=args.loop,
                absent_ok=bool(enrolment),
            )
        stack.enter_context(source)
        run(
            source,
            table.show_window,
            on_event=table.show_event,
            on_model=table.follow,
            model=model,
            enrolment=enrolment,
            state=state,
            engine=engine,
            settings=settings,
            stop=stop,
        )


def _board(port: str, state: Path | None, model: "Snapshot | None") -> AbstractContextManager["Board"]:
    from cila_device.board import open_board

    if model is None:  # A release brings its own image.
        return open_board(port, state)
    from cila_export.image import build_image  # Only now, since a plain install has no onnx.

    return open_board(port, state, image=build_image(model))
