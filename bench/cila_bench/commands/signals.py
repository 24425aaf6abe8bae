"""`cila bench signals`."""

from argparse import Namespace
from pathlib import Path

from cila_cli.arguments import Commands, natural
from cila_cli.output import print_json, table

METHODS = "cila", "frozen-model", "frozen-encoder", "lda"


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "signals", help="telemetry, audio and Wi-Fi CSI against frozen models and LDA"
    )
    parser.add_argument("trial", choices=["gas", "digits", "csi", "csi-relabelled"])
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--seeds", type=natural, nargs="+", default=[0, 1, 2], metavar="N")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> None:
    from cila_bench.signals.run import compare

    scores = compare(args.trial, args.folder, args.seeds, args.methods)
    if args.json:
        print_json(scores)
        return
    rows = [
        (name, f"{score.mean:.1f} ± {score.spread:.1f}", " ".join(f"{each:3.0f}" for each in score.checks))
        for name, score in scores.items()
    ]
    print(table([("method", "mean recall", "at each check"), *rows]))
