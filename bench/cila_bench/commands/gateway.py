"""`cila bench drift` and `cila bench gate`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cila_cli.arguments import Commands, count, natural
from cila_cli.output import print_json, table


def register(commands: Commands) -> None:
    drift = commands.add_parser("drift", help="how soon drift is noticed, and how often falsely")
    drift.add_argument("--repeats", type=count, default=5, help="streams for each person and change")
    drift.set_defaults(run=_drift)
    gate = commands.add_parser("gate", help="which honest and wrong labels the gate stops")
    gate.add_argument("--classes", type=count, default=2, help="how many classes to mislabel")
    gate.add_argument("--replay-windows", type=natural, help="with 0 there is no hold-out either")
    gate.set_defaults(run=_gate)
    for parser in drift, gate:
        parser.add_argument("folder", type=Path, metavar="DIR", help="recordings such as walk/person1.csv")
        parser.add_argument("--seed", type=natural, default=0)
        parser.add_argument("--steps", type=count, help="training steps an increment, for a quicker run")
        parser.add_argument("--json", action="store_true")


def _drift(args: argparse.Namespace) -> None:
    from cila_bench.drift import measure_drift

    _show(measure_drift(args.folder, repeats=args.repeats, seed=args.seed, steps=args.steps), args.json)


def _gate(args: argparse.Namespace) -> None:
    from cila_bench.gate import measure_gate
    from cila_edge.settings import Learning

    learning = Learning(replay_windows=args.replay_windows, steps=args.steps, seed=args.seed)
    _show(measure_gate(args.folder, classes=args.classes, learning=learning), args.json)


def _show(results: Sequence[Any], as_json: bool) -> None:
    if as_json:
        print_json(results)
    else:
        columns = [name for name in vars(results[0]) if name != "objection"]
        rows = [[getattr(result, name) for name in columns] for result in results]
        print(table([columns, *(["-" if cell is None else cell for cell in row] for row in rows)]))
