"""`cila demo`."""

import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from cila_cli.arguments import Commands, count
from cila_cli.output import table

if TYPE_CHECKING:
    from cila_bench.demo.story import Update


def register(commands: Commands) -> None:
    parser = commands.add_parser("demo", help="watch the whole loop on real recordings, with no hardware")
    parser.add_argument("--stay", action="store_true", help="then keep the fleet and its dashboard running")
    parser.add_argument("--steps", type=count, metavar="N", help="of training a round, for a slow machine")
    parser.set_defaults(run=_run, extra="bench")


def _run(args: Namespace) -> None:
    from cila_bench.demo.processes import Processes
    from cila_bench.demo.story import Story, forgetting

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    say = partial(print, flush=True)
    with Processes() as processes:
        story = Story(processes, say, args.steps)
        updates = story.tell()
        say(f"\n{_costs(updates)}\n\n{_recalls(updates)}\n")
        say(f"Accuracy on unseen people: {updates[-1].accuracy:.1f}%.")
        say(f"Forgetting: {forgetting(updates):.1f} points.")
        if args.stay:
            story.stay()


def _costs(updates: Sequence["Update"]) -> str:
    def cells(update: "Update") -> dict[str, str]:
        spent = {each.operation: each for each in update.spent}
        training_s, export_s = (
            sum(each.seconds for each in update.costs if each.operation == name)
            for name in ("training", "export")
        )
        return {
            "samples sent up": f"{update.uploaded_bytes / 1e3:,.0f} kB",
            "training": f"{training_s:.1f} s",
            "int8 export": f"{export_s:.1f} s",
            "sent to each watch": f"{spent['transfer'].bytes / 1e3:,.0f} kB",
            "its transfer": f"{spent['transfer'].seconds * 1e3:,.0f} ms",
            "its swap": f"{spent['swap'].seconds * 1e3:,.0f} ms",
            "from label to fleet": f"{update.seconds:.1f} s",
        }

    return _by_update("Update", [cells(each) for each in updates])


def _recalls(updates: Sequence["Update"]) -> str:
    columns = [{label: f"{recall:.0f}%" for label, recall in each.recall.items()} for each in updates]
    return _by_update("Recall on unseen people", columns)


def _by_update(title: str, columns: Sequence[dict[str, str]]) -> str:
    rows = [[name, *(each.get(name, "") for each in columns)] for name in columns[-1]]
    return table([[title, *range(1, len(columns) + 1)], *rows])
