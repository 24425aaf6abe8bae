"""`cila gateway`."""

import argparse
import signal
import sys
import threading
from dataclasses import replace
from pathlib import Path

from cila_cli.arguments import Commands, natural
from cila_cli.fleet.verbs import add_fleet_option


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "gateway", help="store what devices send, train on it, and release snapshots"
    )
    add_fleet_option(parser)
    parser.add_argument("--state", type=Path, metavar="DIR", help="start from a copy of `cila learn`'s state")
    parser.add_argument(
        "--config", type=Path, metavar="TOML", help="default: gateway.toml in the fleet's folder"
    )
    federation = parser.add_argument_group("federation", "Remembered for later runs.")
    either = federation.add_mutually_exclusive_group()
    either.add_argument("--join", type=Path, metavar="FILE", help="from `cila coordinator enrol`")
    either.add_argument("--leave", action="store_true", help="learn alone again, from the running model")
    broker = parser.add_argument_group(
        "broker", "Remembered for later runs. At first: embedded, on loopback."
    )
    broker.add_argument("--listen", metavar="HOST", help="run Mosquitto with TLS here, such as 0.0.0.0")
    broker.add_argument("--advertise", metavar="HOST", help="the name that devices dial for it")
    broker.add_argument("--port", type=natural)
    broker.add_argument(
        "--broker", dest="url", metavar="URL", help="mqtt[s]://user:password@host, or embedded"
    )
    broker.add_argument("--broker-ca", dest="ca", metavar="PEM", help="that broker's certificate authority")
    parser.set_defaults(run=_serve)


def _serve(args: argparse.Namespace) -> None:
    from cila.settings import load_settings
    from cila_edge import dashboard
    from cila_edge.gateway import Gateway
    from cila_edge.settings import SETTINGS_FILE, Settings

    own_file = args.fleet / SETTINGS_FILE
    settings = load_settings(Settings, args.config or (own_file if own_file.exists() else None))
    given = {
        name: value for name in ("listen", "advertise", "port", "url", "ca") if (value := vars(args)[name])
    }
    settings = replace(settings, broker=replace(settings.broker, **given))
    if args.join or args.leave:
        from cila_edge.federation.site import join

        join(args.fleet, args.join)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    with Gateway.open(args.fleet, settings, args.state) as gateway:
        if settings.dashboard.enabled and sys.stdout.isatty():  # Its token must stay out of logs.
            print(f"Dashboard: {dashboard.link(args.fleet)}")
        gateway.run(stop)
