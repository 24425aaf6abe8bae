"""`cila coordinator`, and its verbs, each of which calls a method of `cila_edge.federation.ledger.Ledger`."""

import argparse
import signal
import sys
from pathlib import Path

from cila_cli.arguments import Commands, count, positive
from cila_cli.output import print_json, table, when


def register(commands: Commands) -> None:
    parser = commands.add_parser("coordinator", help="let gateways learn together, without sharing windows")
    option = parser.add_argument
    _add_folder(parser, Path("federation"))
    option("--every", type=positive, default=60.0, metavar="S", help="poll the sites (default: 60)")
    option("--patience", type=positive, default=600.0, metavar="S", help="for each answer (default: 600)")
    _add_address(parser, None)
    parser.set_defaults(run=_serve)
    verbs = parser.add_subparsers(metavar="[VERB]", help="with none, serve")

    def verb(name: str, run: object, summary: str) -> argparse.ArgumentParser:
        parser = verbs.add_parser(name, help=summary, description=summary)
        _add_folder(parser, argparse.SUPPRESS)  # It may also stand before the verb.
        parser.set_defaults(run=run)
        return parser

    parser = verb("enrol", _enrol, "let a gateway in, and write the private file that it needs")
    parser.add_argument("name")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: NAME.site")
    _add_address(parser, argparse.SUPPRESS)
    verb("revoke", _revoke, "shut a site out, and drop its prototypes").add_argument("name")
    verb("status", _status, "the sites and the versions").add_argument("--json", action="store_true")
    parser = verb("rollback", _rollback, "publish an earlier version again")
    parser.add_argument("--to", type=count, metavar="VERSION", help="default: the one before")


def _add_folder(parser: argparse.ArgumentParser, default: object) -> None:
    summary = "the coordinator's folder (default: federation)"
    parser.add_argument("--federation", type=Path, default=default, metavar="DIR", help=summary)


def _add_address(parser: argparse.ArgumentParser, default: object) -> None:
    option = parser.add_argument_group("address", "Remembered; at first a free loopback port.").add_argument
    option("--listen", default=default, metavar="HOST", help="such as 0.0.0.0")
    option("--advertise", default=default, metavar="HOST", help="the name by which sites reach it")
    option("--port", default=default, type=count)


def _serve(args: argparse.Namespace) -> None:
    from cila_edge.federation.coordinator import Coordinator

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # A round stores nothing until it ends.
    with Coordinator.open(
        args.federation,
        listen=args.listen,
        port=args.port,
        advertise=args.advertise,
        patience_s=args.patience,
    ) as coordinator:
        coordinator.run(args.every)


def _enrol(args: argparse.Namespace) -> None:
    from cila_edge.federation.ledger import Ledger

    file = args.out or Path(f"{args.name}.site")
    ledger = Ledger(args.federation, create=True)
    address = ledger.address.changed(args.listen, args.port, args.advertise)
    ledger.enrol(args.name, file, address)
    print(
        f"{args.name} will call {address}. "
        f"Move {file} there, keep it private, and give it to `cila gateway --join`."
    )


def _revoke(args: argparse.Namespace) -> None:
    from cila_edge.federation.ledger import Ledger

    Ledger(args.federation).revoke(args.name)
    print(f"{args.name} is revoked. The next version is without its prototypes.")


def _rollback(args: argparse.Namespace) -> None:
    from cila_edge.federation.ledger import Ledger

    version = Ledger(args.federation).rollback(args.to)
    print(f"Published as version {version.number}: {version.story}")


def _status(args: argparse.Namespace) -> None:
    from cila_edge.federation.ledger import Ledger

    status = Ledger(args.federation).status()
    if args.json:
        print_json(status)
        return
    sites = [
        (name, when(it.at), it.offered or "-", it.finding or "-", it.trouble)
        if it
        else (name, "never", "", "", "")
        for name, it in status.sites.items()
    ]
    versions = [(it.number, when(it.at), len(it.labels), it.story) for it in status.versions]
    print(table([("site", "last heard", "offered", "its gateway", "trouble"), *sites], numbers=False))
    history = table([("version", "made", "classes", "from"), *versions], numbers=False)
    print(f"\n{history}" if versions else "\nNo version yet.")
