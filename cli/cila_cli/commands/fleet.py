"""`cila fleet ...`: each verb is the method of `cila_edge.fleet.Fleet` with the same name."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from cila.errors import CilaError
from cila_cli.arguments import Commands, count, positive
from cila_cli.output import print_json, printable

if TYPE_CHECKING:
    from cila_edge.fleet import Fleet

Verb = Callable[["Fleet", argparse.Namespace], object]


def add_fleet_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fleet",
        type=Path,
        default=Path("fleet"),
        metavar="DIR",
        help="the gateway's folder (default: fleet)",
    )


def register(commands: Commands) -> None:
    fleet = commands.add_parser("fleet", help="operate a gateway's fleet")
    verbs = fleet.add_subparsers(required=True, metavar="VERB")

    def verb(name: str, act: Verb, summary: str, *, shows: bool = False) -> argparse.ArgumentParser:
        parser = verbs.add_parser(name, help=summary, description=summary)
        add_fleet_option(parser)
        if shows:
            parser.add_argument("--json", action="store_true")
        parser.set_defaults(run=lambda args: _run(name, act, args, shows))
        return parser

    verb("init", _init, "start an empty fleet, to add recordings before there is a gateway or a device")
    parser = verb("enrol", _enrol, "let a device in, and write the private file that it needs")
    parser.add_argument("name")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: NAME.enrolment")
    verb("revoke", _revoke, "shut a device out").add_argument("name")
    verb("status", lambda fleet, _: fleet.status(), "what each device runs, and how it is doing", shows=True)

    parser = verb(
        "label", _label, "name what a device has just sensed; it learns that, and so does the fleet"
    )
    parser.add_argument("name")
    parser.add_argument("label")
    parser.add_argument("--seconds", type=positive, default=10.0, help="how far back (default: 10)")
    parser = verb("add", _add, "give the gateway labelled recordings")
    parser.add_argument("paths", type=Path, nargs="+", metavar="PATH")
    parser.add_argument("--hold-out", action="store_true", help="for the gate alone; never learned")
    parser = verb(
        "batches", lambda fleet, a: fleet.batches(a.device, a.limit), "the latest labels", shows=True
    )
    parser.add_argument("--device")
    parser.add_argument("--limit", type=count, default=50)
    parser = verb("withdraw", _withdraw, "take wrong labels back, and rebuild the model without them")
    parser.add_argument("batches", type=count, nargs="+", metavar="BATCH")

    verb("train", _train, "start a round now")
    verb("models", lambda fleet, _: fleet.models(), "the latest models and their verdicts", shows=True)
    verb("export", _export, "write the running snapshot").add_argument("file", type=Path, metavar="FILE.onnx")
    verb(
        "quarantine", lambda fleet, _: fleet.quarantine(), "what was kept from the fleet, and why", shows=True
    )
    parser = verb("overrule", _overrule, "learn and release a quarantine's windows after all")
    parser.add_argument("model", type=count)
    parser = verb("rollback", _rollback, "release an earlier model again")
    parser.add_argument("--to", type=count, metavar="MODEL", help="default: the one before")

    verb("backup", _backup, "write everything, keys too, to one private file").add_argument("file", type=Path)
    verb("restore", _restore, "unpack a backup into a new folder").add_argument("file", type=Path)
    verb("dashboard", _dashboard, "the dashboard's address, with its token")
    verb("observer", _observer, "a broker login that can only read plain predictions")


def _run(name: str, act: Verb, args: argparse.Namespace, shows: bool) -> None:
    from cila_cli import fleet_text
    from cila_edge.fleet import Fleet

    result = act(Fleet(args.fleet), args)
    if shows and args.json:
        print_json(result)
    else:
        print(getattr(fleet_text, name)(result) if shows else result)


def _init(fleet: "Fleet", _: argparse.Namespace) -> str:
    fleet.init()
    return f"{fleet.folder} holds a fleet. Serve it with `cila gateway`."


def _enrol(fleet: "Fleet", args: argparse.Namespace) -> str:
    from cila_edge.store import STORE_FILE

    file, is_new = args.out or Path(f"{args.name}.enrolment"), not (fleet.folder / STORE_FILE).exists()
    fleet.enrol(args.name, file)
    return (
        f"{args.name} is enrolled{f' in a new fleet, in {fleet.folder.resolve()}' if is_new else ''}. "
        f"Move {file} to it, keep it private, and give it to `cila run --enrolment`."
    )


def _revoke(fleet: "Fleet", args: argparse.Namespace) -> str:
    fleet.revoke(args.name)
    return f"{args.name} is revoked. Its labels stay; `cila fleet batches --device {args.name}` lists them."


def _label(fleet: "Fleet", args: argparse.Namespace) -> str:
    batch = fleet.label(args.name, args.label, args.seconds)
    if (done := fleet.wait(batch.command)) is None:
        return f"{args.name} has not answered yet; it gets batch {batch.id} when it does."
    if done.error:
        raise CilaError(f"{args.name}: {printable(done.error)}")
    return f"{args.name} labelled {done.windows} windows. To undo that: cila fleet withdraw {batch.id}"


def _add(fleet: "Fleet", args: argparse.Namespace) -> str:
    added = fleet.add(args.paths, hold_out=args.hold_out)
    return f"{added} windows {'are held out for the gate' if args.hold_out else 'wait for the next round'}."


def _withdraw(fleet: "Fleet", args: argparse.Namespace) -> str:
    if fleet.withdraw(*args.batches):
        return "Withdrawn. The gateway rebuilds the model without those labels."
    return "Withdrawn. The store holds no window of those that the running model learned."


def _train(fleet: "Fleet", _: argparse.Namespace) -> str:
    fleet.train()
    return "The gateway trains on what waits, as soon as it can."


def _export(fleet: "Fleet", args: argparse.Namespace) -> str:
    fleet.export(args.file)
    return f"Wrote {args.file} ({args.file.stat().st_size:,} bytes)."


def _overrule(fleet: "Fleet", args: argparse.Namespace) -> str:
    fleet.overrule(args.model)
    return "The gateway learns those windows and releases the result, whatever the gate finds."


def _rollback(fleet: "Fleet", args: argparse.Namespace) -> str:
    model = fleet.rollback(args.to)
    return (
        f"The fleet runs model {model.id}. The labels learned since are in `cila fleet quarantine`, "
        "and their devices are told to forget them."
    )


def _backup(fleet: "Fleet", args: argparse.Namespace) -> str:
    fleet.backup(args.file)
    return f"Wrote {args.file}. It holds the fleet's keys, so keep it private."


def _restore(fleet: "Fleet", args: argparse.Namespace) -> str:
    fleet.restore(args.file, args.fleet)
    return f"Restored {args.fleet}. Start it with `cila gateway`; the devices need no change."


def _dashboard(fleet: "Fleet", _: argparse.Namespace) -> str:
    from cila_edge import dashboard

    return dashboard.link(fleet.folder, patience_s=30)


def _observer(fleet: "Fleet", _: argparse.Namespace) -> str:
    access = fleet.observer()
    lines = f"host: {access.hosts[0]}", f"port: {access.port}", f"tls: {'yes' if access.tls else 'no'}"
    login = f"username: {access.username}", f"password: {access.password}"
    return "\n".join([*lines, *login, access.ca or ""]).rstrip()
