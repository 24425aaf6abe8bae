"""`cila learn` and `cila export`."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from cila.errors import InputError
from cila_cli.arguments import Commands, add_recordings, natural, read_options
from cila_cli.quality_text import comparison_text, quality_text

_MONITOR_WINDOWS = 120  # With fewer, the threshold is too uncertain to be tight.


def register(commands: Commands) -> None:
    learn = commands.add_parser("learn", help="learn one increment from recordings")
    add_recordings(learn)
    learn.add_argument("--state", type=Path, metavar="DIR", help="the first call creates it")
    learn.add_argument(
        "--kind",
        metavar="K",
        help="activity, vibration, gesture, keyword, sound, table or csi (default: chosen)",
    )
    learn.add_argument(
        "--window", metavar="N", help="in samples, or a time such as 2s (default: by the kind)"
    )
    learn.add_argument(
        "--replay-windows", type=natural, metavar="N", help="the most raw windows kept (default 2000)"
    )
    learn.add_argument("--steps", type=natural, metavar="N", help="of training (default 200; 0 is quickest)")
    learn.add_argument("--small", action="store_true", help="a narrower network for gestures or keywords")
    learn.add_argument("--seed", type=natural, metavar="N", help="default 0")
    learn.add_argument("--force", action="store_true", help="learn even what plainly harms the model")
    learn.add_argument(
        "--no-check", action="store_true", help="learn sooner, with no held-out recall and no refusal"
    )
    learn.add_argument(
        "--try-windows",
        nargs="?",
        const="",
        metavar="1s,2s,4s",
        help="learn nothing, but say which window is best (default: five around the usual one)",
    )
    learn.set_defaults(run=run_learn, extra="train")

    export = commands.add_parser("export", help="write the current snapshot as int8 ONNX")
    export.add_argument("file", type=Path, metavar="FILE.onnx")
    export.add_argument("--state", type=Path, required=True, metavar="DIR")
    export.add_argument("--head", type=Path, metavar="FILE", help="with what this head was taught")
    export.set_defaults(run=run_export)


def run_learn(args: Namespace) -> None:
    from cila.kinds import TAKE_KINDS, TAKES_REASON, choose_kind
    from cila.names import listed
    from cila_export.verbs import learn

    if args.try_windows is not None:
        _try_windows(args)
        return
    if args.state is None:
        raise InputError("Give the folder that keeps the model with --state DIR; the first call creates it.")
    report = learn(
        args.paths,
        args.state,
        kind=args.kind,
        window=args.window,
        rate_hz=args.rate,
        replay_windows=args.replay_windows,
        steps=args.steps,
        small=args.small,
        seed=args.seed,
        options=read_options(args),
        check=not args.no_check,
        force=args.force,
    )
    if not report.windows:
        print("These recordings hold nothing new, so the model is as it was.")
        return
    if report.labels == report.new_labels:
        signal = report.signal
        guess, reason = choose_kind(replace(signal, kind=""))
        if signal.kind in TAKE_KINDS:
            guess, reason = signal.kind, TAKES_REASON
        why = f", since {reason} (--kind chooses another)" if guess == signal.kind and not args.kind else ""
        print(f"The kind of signal is {signal.kind}{why}.")
        print(f"A window is {signal.window:,} samples of {listed(signal.channels)} at {signal.rate_hz:g} Hz.")
        if signal.kind == "vibration" and report.windows < _MONITOR_WINDOWS:
            print("So few windows make a monitor that misses small faults; learn more healthy recordings.")
    for file, cuts in report.cuts.items():
        spans = listed([f"{start_s:.1f}-{stop_s:.1f} s" for start_s, stop_s in cuts])
        print(f"{file} holds {len(cuts)} takes: {spans}.")
    print(f"Learned from {report.windows:,} windows. New classes: {', '.join(report.new_labels) or 'none'}.")
    print(f"Classes known: {len(report.labels)}; int8 and float agree on {report.int8_agreement:.1%}.")
    for cost in report.costs:
        print(f"{cost.operation.capitalize()}: {cost}")
    if report.quality:
        print(f"\n{quality_text(report.quality, of_takes=report.signal.kind in TAKE_KINDS)}")


def _try_windows(args: Namespace) -> None:
    from cila_export.verbs import try_windows

    windows = args.try_windows.split(",") if args.try_windows else []
    options = read_options(args)
    found = try_windows(
        args.paths,
        windows,
        kind=args.kind,
        rate_hz=args.rate,
        steps=args.steps,
        small=args.small,
        seed=args.seed,
        options=options,
    )
    print(comparison_text(found))


def run_export(args: Namespace) -> None:
    from cila_export.verbs import export

    export(args.file, args.state, args.head)
    print(f"{args.file}: {args.file.stat().st_size / 1000:.0f} kB")
