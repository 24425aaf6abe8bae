"""`cila fleet ...`: each verb is the method of `cila_edge.fleet.Fleet` with the same name."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from cila.errors import CilaError, InputError
from cila.names import counted, listed
from cila_cli.arguments import Commands, add_recordings, count, positive, read_options
from cila_cli.fleet import anomalies, classes
from cila_cli.fleet.verbs import Verbs, add_paging, write_signal
from cila_cli.output import printable

if TYPE_CHECKING:
    from cila_edge.fleet import Fleet

_ACCEPTED = "The gateway learns those windows and releases the result, whatever the gate finds."


def register(commands: Commands) -> None:
    verbs = Verbs(commands.add_parser("fleet", help="operate a gateway's fleet"))
    _register_devices(verbs)
    anomalies.register(verbs)
    _register_labels(verbs)
    classes.register(verbs)
    _register_models(verbs)
    parser = verbs.add("backup", _backup, "write everything, keys too, to one private file")
    parser.add_argument("file", type=Path)
    verbs.add("restore", _restore, "unpack a backup into a new folder").add_argument("file", type=Path)
    verbs.add("dashboard", _dashboard, "the dashboard's address, with its token")
    verbs.add("observer", _observer, "a broker login that can only read plain predictions")


def _register_devices(verbs: Verbs) -> None:
    verbs.add("init", _init, "start an empty fleet, to add recordings before there is a gateway or a device")
    parser = verbs.add("enrol", _enrol, "let a device in, and write the private file that it needs")
    parser.add_argument("name")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: NAME.enrolment")
    verbs.add("revoke", _revoke, "shut a device out").add_argument("name")
    summary = "what each device runs, and how it is doing"
    verbs.add("status", lambda fleet, _: fleet.status(), summary, shows="status")
    parser = verbs.add("events", lambda fleet, a: fleet.events(a.limit), "what has happened", shows="events")
    parser.add_argument("--limit", type=count, default=50, help="default: %(default)s")


def _register_labels(verbs: Verbs) -> None:
    summary = "name what a device has just sensed; it learns that, and so does the fleet"
    parser = verbs.add("label", _label, summary)
    parser.add_argument("name")
    parser.add_argument("label")
    parser.add_argument("--seconds", type=positive, default=10.0, help="how far back from now (default: 10)")
    parser = verbs.add("add", _add, "give the gateway labelled recordings")
    add_recordings(parser)
    parser.add_argument("--kind", metavar="K", help="of a new fleet, as in `cila learn` (default: chosen)")
    parser.add_argument("--window", metavar="N", help="of a new fleet: in samples, or a time such as 2s")
    parser.add_argument("--hold-out", action="store_true", help="for the gate alone; never learned")
    summary = "the latest labels, and how far each has got"
    add_paging(
        verbs.add("batches", lambda f, a: f.batches(a.device, a.limit, a.before), summary, shows="batches")
    )
    parser = verbs.add("signal", _signal, "write a batch's stored windows as a CSV file")
    parser.add_argument("batch", type=count, metavar="BATCH")
    parser.add_argument("file", type=Path, metavar="FILE.csv")
    parser = verbs.add("withdraw", _withdraw, "take wrong labels back, and rebuild the model without them")
    parser.add_argument("batches", type=count, nargs="+", metavar="BATCH")


def _register_models(verbs: Verbs) -> None:
    verbs.add("train", _train, "start a round now")
    verbs.add(
        "models", lambda fleet, _: fleet.models(), "the latest models and their verdicts", shows="models"
    )
    summary = "the time, bytes and energy of each update"
    parser = verbs.add(
        "costs", lambda f, a: f.costs(a.device, a.model, a.limit, a.before), summary, shows="costs"
    )
    add_paging(parser)
    parser.add_argument("--model", type=count)
    parser = verbs.add("export", _export, "write the running snapshot")
    parser.add_argument("file", type=Path, metavar="FILE.onnx")
    summary = "what was kept from the fleet, and why"
    verbs.add("quarantine", lambda fleet, _: fleet.quarantine(), summary, shows="quarantine")
    parser = verbs.add("accept", _accept, "learn and release these quarantined batches after all")
    parser.add_argument("batches", type=count, nargs="+", metavar="BATCH")
    parser = verbs.add("overrule", _overrule, "accept all that is in quarantine with a model")
    parser.add_argument("model", type=count)
    parser = verbs.add("rollback", _rollback, "release an earlier model again")
    parser.add_argument("--to", type=count, metavar="MODEL", help="default: the one before")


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
    windows = counted(done.windows, "window")
    lines = [f"{args.name} labelled {windows}. To undo that: cila fleet withdraw {batch.id}"]
    [recent] = [each.recent for each in fleet.status().devices if each.name == args.name]
    if recent and (held_s := batch.span.stop_s - recent.start_s) < args.seconds - 1:
        lines.append(f"It held only {held_s:.0f} s of signal, of the last {args.seconds:g} s that you named.")
    for other in fleet.labels_in(args.name, batch.span):
        if other.id != batch.id:
            lines.append(f"Some of that signal is also labelled '{other.label}', in batch {other.id}.")
    return "\n".join(lines)


def _signal(fleet: "Fleet", args: argparse.Namespace) -> str:
    if not (pieces := fleet.signal_of(args.batch)):
        raise InputError(f"No window of batch {args.batch} is stored. {fleet.batch(args.batch).summary}")
    write_signal(args.file, pieces)
    return f"Wrote {args.file}."


def _add(fleet: "Fleet", args: argparse.Namespace) -> str:
    added = fleet.add(
        args.paths,
        hold_out=args.hold_out,
        kind=args.kind,
        window=args.window,
        rate_hz=args.rate,
        options=read_options(args),
    )
    return f"{added} windows {'are held out for the gate' if args.hold_out else 'wait for the next round'}."


def _withdraw(fleet: "Fleet", args: argparse.Namespace) -> str:
    if fleet.withdraw(*args.batches):
        return "Withdrawn. The gateway rebuilds the model without those labels."
    return "Withdrawn. The store holds no window of those that the running model learned."


def _train(fleet: "Fleet", _: argparse.Namespace) -> str:
    fleet.train()
    return "The gateway trains on what waits, as soon as it can."


def _export(fleet: "Fleet", args: argparse.Namespace) -> str:
    status = fleet.status()
    fleet.export(args.file)
    wrote = f"Wrote model {status.model}, which knows {listed(status.labels)}, to {args.file}."
    if status.on_trial:
        return f"{wrote} Model {status.on_trial} is still on trial."
    if status.windows.get("waiting"):
        return f"{wrote} It has yet to learn the latest labels."
    return wrote


def _accept(fleet: "Fleet", args: argparse.Namespace) -> str:
    fleet.accept(*args.batches)
    return _ACCEPTED


def _overrule(fleet: "Fleet", args: argparse.Namespace) -> str:
    fleet.overrule(args.model)
    return _ACCEPTED


def _rollback(fleet: "Fleet", args: argparse.Namespace) -> str:
    lost, model = ", ".join(fleet.lost_by_rollback(args.to)), fleet.rollback(args.to)
    return (
        f"The fleet runs model {model.id}{f', which does not know {lost}' if lost else ''}. "
        "The labels learned since are in `cila fleet quarantine`, "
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
