"""`cila flash`: set up a Linux board over ssh, or a microcontroller through its probe or drive."""

import argparse
import functools
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from cila.errors import InputError
from cila_cli.arguments import Commands, positive

if TYPE_CHECKING:
    from cila.signal import Signal
    from cila_device.board.flashing import HeadForBoard

EXAMPLES = """\
`make flash` takes each option as a variable in capitals:
  make flash HOST=pi@shed ROLE=gateway          a gateway, with its broker
  make flash HOST=pi@kitchen GATEWAY=pi@shed    a device, enrolled at that gateway
  make flash HOST=pi@kitchen                    an upgrade, or a device of the fleet in ./fleet
  make flash BOARD=pico2w ENROLMENT=FILE        a Wi-Fi microcontroller that joins the fleet by itself
  make flash BOARD=nrf52840dk                   a microcontroller on a cable
  make flash BOARD=qemu-m4                      an emulated one
"""
_APPLIES_TO = {
    "device": {"host", "role", "args", "ssh", "wait", "enrolment", "gateway", "fleet", "name"},
    "gateway": {"host", "role", "args", "ssh", "wait", "torch_index"},
    "board": {"board", "model", "head", "port", "settle", "sensitivity"},
    "Pico": {"board", "model", "head", "settle", "sensitivity", "enrolment", "wifi", "drive", "out"},
    "qemu-m4 in a fleet": {"board", "model", "settle", "sensitivity", "enrolment", "play"},
    "library": {"arduino", "model", "head", "settle", "sensitivity"},
}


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


def run(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    given = {option for option in set().union(*_APPLIES_TO.values()) if getattr(args, option) is not None}
    if not given & {"host", "board", "arduino"}:
        parser.print_help()
        return
    kind = (args.role or "device") if "host" in given else _kind_of(args.board)
    if args.board == "qemu-m4" and given & {"enrolment", "play"}:
        kind = "qemu-m4 in a fleet"
    if stray := given - _APPLIES_TO[kind]:
        raise InputError(f"--{min(stray).replace('_', '-')} does not apply to a {kind}; leave it out.")
    print(_linux(args) if "host" in given else _microcontroller(args, kind))


def _kind_of(board: str | None) -> str:
    from cila_device.board.pico.chips import PICOS
    from cila_device.board.ports import PORTS

    if board is not None and board not in (boards := [*PICOS, *PORTS]):
        raise InputError(f"There is no port for '{board}'; choose one of {', '.join(boards)}.")
    return "Pico" if board in PICOS else "board" if board else "library"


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


def _microcontroller(args: argparse.Namespace, kind: str) -> str:
    """A board on a cable is taught a head over it. The others have the head built into the image."""
    from cila.identity import Enrolment
    from cila_device.board.flashing import BoardSettings, flash
    from cila_device.board.library import write_library
    from cila_device.board.member.playing import run_member
    from cila_device.board.pico.chips import PICOS
    from cila_device.board.pico.flashing import ModelForPico, flash_pico

    if args.head and not args.model:
        raise InputError("A head needs the snapshot that it adapts; add --model FILE.onnx.")
    if args.head and args.enrolment:
        raise InputError("A fleet's first release would replace the head; leave out --head or --enrolment.")
    image, signal, head = _model(args, builds_head_in=kind != "board") if args.model else (None, None, None)
    settings = BoardSettings(args.settle or 0.0, args.sensitivity or 1.0)
    if kind == "library":
        return write_library(args.arduino, image, settings, signal)
    if kind == "board":
        return flash(args.board, image, port=args.port, settings=settings, head=head)
    if kind != "Pico":
        if not args.enrolment:
            raise InputError("--play is for an emulated member of a fleet; add --enrolment FILE.")
        run_member(args.enrolment, args.play, (image, signal) if image and signal else None, settings)
    return flash_pico(
        PICOS[args.board],
        enrolment=args.enrolment and Enrolment.load(args.enrolment),
        wifi_file=args.wifi,
        model=ModelForPico(image, signal) if image and signal else None,
        settings=settings,
        drive=args.drive,
        out=args.out,
    )


def _model(args: argparse.Namespace, builds_head_in: bool) -> tuple[bytes, "Signal", "HeadForBoard | None"]:
    from cila.head import Head
    from cila.head_lessons import lessons_in_use
    from cila.snapshot import Snapshot
    from cila_device.board.flashing import HeadForBoard
    from cila_export.image import build_image

    snapshot = Snapshot.load(args.model)
    if args.settle and not snapshot.metadata.device_threshold:
        raise InputError(f"{args.model} is too old to learn a normal; run `cila learn` and export it again.")
    head, signal = Head.load(args.head, snapshot) if args.head else None, snapshot.metadata.signal
    if builds_head_in or not head:
        return build_image(snapshot, head), signal, None
    with_normal = build_image(snapshot, Head(snapshot, normal=head.normal)) if head.uses_normal else None
    return build_image(snapshot), signal, HeadForBoard(lessons_in_use(head), with_normal)
