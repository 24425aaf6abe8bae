"""`cila flash`: set up a Linux board over ssh, or a microcontroller through its probe or drive."""

import argparse
import functools
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from cila.errors import InputError
from cila_cli.arguments import Commands, positive

if TYPE_CHECKING:
    from cila.head import Head
    from cila.signal import Signal
    from cila.snapshot import Snapshot
    from cila_device.board.flashing import BoardSettings

EXAMPLES = """\
`make flash` takes each option as a variable in capitals:
  make flash HOST=pi@shed ROLE=gateway          a gateway, with its broker
  make flash HOST=pi@kitchen GATEWAY=pi@shed    a device, enrolled at that gateway
  make flash HOST=pi@kitchen                    an upgrade, or a device of the fleet in ./fleet
  make flash BOARD=pico2w ENROLMENT=FILE        a Wi-Fi microcontroller that joins the fleet by itself
  make flash BOARD=nrf52840dk                   a microcontroller on a cable
  make flash BOARD=qemu-m4                      an emulated one
"""
_ON_LINUX = {"host", "role", "args", "ssh", "wait"}
_ON_FIRMWARE = {"model", "settle", "sensitivity"}


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "flash",
        help="set up a Linux board or a microcontroller",
        description="Set up a Linux board or a microcontroller. Name one; it never guesses.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--host", metavar="USER@NAME", help="a 64-bit Linux board, over ssh")
    target.add_argument("--board", help="a microcontroller: pico2w, picow, nrf52840dk or qemu-m4")
    target.add_argument("--arduino", type=Path, metavar="DIR", help="write the C core as an Arduino library")
    linux = parser.add_argument_group("Linux boards")
    linux.add_argument("--role", choices=["device", "gateway"], help="default: device")
    linux.add_argument(
        "--args",
        type=shlex.split,
        metavar="WORDS",
        help="what follows `cila run` or `cila gateway` there, such as a serial port; upgrades keep it",
    )
    identity = linux.add_mutually_exclusive_group()
    identity.add_argument("--gateway", metavar="USER@NAME", help="enrol a new device at this gateway")
    identity.add_argument("--fleet", type=Path, metavar="DIR", help="or in this fleet (default: ./fleet)")
    identity.add_argument(
        "--enrolment", type=Path, metavar="FILE", help="or use this identity; also for a Pico or qemu-m4"
    )
    linux.add_argument("--name", help="a new device's name (default: after its host name)")
    linux.add_argument("--wait", type=positive, metavar="S", help="for a heartbeat (default: 120)")
    linux.add_argument("--ssh", type=shlex.split, metavar="COMMAND", help="such as 'ssh -i key -p 2222'")
    linux.add_argument("--torch-index", metavar="URL", help="a mirror of PyTorch's CPU index")
    small = parser.add_argument_group("microcontrollers")
    small.add_argument("--model", type=Path, metavar="FILE.onnx", help="a snapshot to put on it")
    small.add_argument(
        "--head", type=Path, metavar="FILE", help="with what this head was taught, and its normal"
    )
    small.add_argument("--port", help="its serial port")
    small.add_argument(
        "--settle", type=positive, metavar="S", help="learn what is normal from its first S seconds of signal"
    )
    small.add_argument(
        "--sensitivity", type=positive, metavar="X", help="multiplies its anomalies when alone (default: 1)"
    )
    small.add_argument(
        "--play", type=Path, metavar="RECORDING", help="the sensor of qemu-m4, when it has an enrolment"
    )
    pico = parser.add_argument_group("Picos")
    pico.add_argument(
        "--wifi",
        type=Path,
        metavar="FILE",
        help="the network's name and password, a line each (default: ask)",
    )
    place = pico.add_mutually_exclusive_group()
    place.add_argument("--drive", type=Path, metavar="DIR", help="its BOOTSEL drive, if that is not found")
    place.add_argument("--out", type=Path, metavar="FILE.uf2", help="only write this file")
    parser.set_defaults(run=functools.partial(run, parser))


class _Target(NamedTuple):
    noun: str
    options: set[str]  # Those that apply to it.
    set_up: Callable[[argparse.Namespace], str]  # Returns a summary.


def run(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    given = {option for each in _TARGETS for option in each.options if getattr(args, option) is not None}
    if not given & {"host", "board", "arduino"}:
        parser.print_help()
        return
    target = _target(args)
    if stray := given - target.options:
        raise InputError(f"--{min(stray).replace('_', '-')} does not apply to a {target.noun}; leave it out.")
    if args.head and not args.model:
        raise InputError("A head needs the snapshot that it adapts; add --model FILE.onnx.")
    if args.head and args.enrolment:
        raise InputError("A fleet's first release would replace the head; leave out --head or --enrolment.")
    print(target.set_up(args))


def _target(args: argparse.Namespace) -> _Target:
    if args.host is not None:
        return _GATEWAY if args.role == "gateway" else _DEVICE
    if args.board is None:
        return _LIBRARY
    from cila_device.board.pico.chips import PICOS
    from cila_device.board.ports import PORTS

    if args.board not in (boards := [*PICOS, *PORTS]):
        raise InputError(f"There is no port for '{args.board}'; choose one of {', '.join(boards)}.")
    if args.board == "qemu-m4" and (args.enrolment or args.play):
        return _EMULATED_MEMBER
    return _PICO if args.board in PICOS else _CABLED_BOARD


def _linux(args: argparse.Namespace) -> str:
    from cila.identity import Enrolment
    from cila_device.deploy import Host, Registrar, RemoteFleet, deploy

    ssh = tuple(args.ssh or ["ssh"])
    fleet: Registrar | None = None
    folder = args.fleet or Path("fleet")
    if args.fleet and not folder.is_dir():
        raise InputError(f"There is no fleet in {folder}; name the folder of a running gateway.")
    if args.gateway:
        fleet = RemoteFleet(Host(args.gateway, ssh))
    elif args.role != "gateway" and not args.enrolment and folder.is_dir():
        from cila_edge.fleet import Fleet

        fleet = Fleet(folder)
    return deploy(
        Host(args.host, ssh),
        args.role or "device",
        enrolment=args.enrolment and Enrolment.load(args.enrolment),
        fleet=fleet,
        name=args.name,
        arguments=args.args,
        wait_s=args.wait or 120,
        torch_index=args.torch_index,
    )


def _cabled_board(args: argparse.Namespace) -> str:
    """It is taught a head over its cable. The other targets have the head built into their image."""
    from cila.head import Head
    from cila.head_lessons import lessons_in_use
    from cila_device.board.flashing import HeadForBoard, flash

    if not args.model:
        return flash(args.board, port=args.port, settings=_settings(args))
    from cila_export.image import build_image

    (snapshot, head), taught = _model(args), None
    if head:
        with_normal = build_image(snapshot, Head(snapshot, normal=head.normal)) if head.uses_normal else None
        taught = HeadForBoard(lessons_in_use(head), with_normal)
    image = build_image(snapshot)
    return flash(
        args.board, image, port=args.port, settings=_settings(args), head=taught, model_file=args.model
    )


def _pico(args: argparse.Namespace) -> str:
    from cila.identity import Enrolment
    from cila_device.board.pico.chips import PICOS
    from cila_device.board.pico.flashing import ModelForPico, flash_pico

    return flash_pico(
        PICOS[args.board],
        enrolment=args.enrolment and Enrolment.load(args.enrolment),
        wifi_file=args.wifi,
        model=args.model and ModelForPico(*_image(args)),
        settings=_settings(args),
        drive=args.drive,
        out=args.out,
    )


def _emulated_member(args: argparse.Namespace) -> NoReturn:
    from cila_device.board.member.playing import run_member

    if not args.enrolment:
        raise InputError("--play is for an emulated member of a fleet; add --enrolment FILE.")
    run_member(args.enrolment, args.play, args.model and _image(args), _settings(args))


def _library(args: argparse.Namespace) -> str:
    from cila_device.board.library import write_library

    image, signal = _image(args) if args.model else (None, None)
    return write_library(args.arduino, image, _settings(args), signal)


def _settings(args: argparse.Namespace) -> "BoardSettings":
    from cila_device.board.flashing import BoardSettings

    return BoardSettings(args.settle or 0.0, args.sensitivity or 1.0)


def _model(args: argparse.Namespace) -> tuple["Snapshot", "Head | None"]:
    from cila.head import Head
    from cila.snapshot import Snapshot

    snapshot = Snapshot.load(args.model)
    if args.settle and not snapshot.metadata.device_threshold:
        raise InputError(f"{args.model} is too old to learn a normal; run `cila learn` and export it again.")
    return snapshot, Head.load(args.head, snapshot) if args.head else None


def _image(args: argparse.Namespace) -> tuple[bytes, "Signal"]:
    from cila_export.image import build_image

    snapshot, head = _model(args)
    return build_image(snapshot, head), snapshot.metadata.signal


_TARGETS = _DEVICE, _GATEWAY, _CABLED_BOARD, _PICO, _EMULATED_MEMBER, _LIBRARY = (
    _Target("device", _ON_LINUX | {"enrolment", "gateway", "fleet", "name"}, _linux),
    _Target("gateway", _ON_LINUX | {"torch_index"}, _linux),
    _Target("board", _ON_FIRMWARE | {"board", "head", "port"}, _cabled_board),
    _Target("Pico", _ON_FIRMWARE | {"board", "head", "enrolment", "wifi", "drive", "out"}, _pico),
    _Target("qemu-m4 in a fleet", _ON_FIRMWARE | {"board", "enrolment", "play"}, _emulated_member),
    _Target("library", _ON_FIRMWARE | {"arduino", "head"}, _library),
)
