"""The gateway's loop.

    store -> trigger (new labels, drift, schedule) -> increment -> int8 snapshot -> gate -> sign
          -> canaries -> fleet

The part from the increment to the signature is `training.run_round`, in a process of its own.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from cila.errors import StateError
from cila.files import write_atomically
from cila.link import Link
from cila.messages import Command, Done, Heartbeat, Orders, Relabel, Upload, Want
from cila.settings import commented
from cila_edge import dashboard, intake, reports
from cila_edge.boards import Boards
from cila_edge.brokers import open_broker
from cila_edge.federation.membership import joined
from cila_edge.fleet import Fleet
from cila_edge.learning.triggers import Triggers
from cila_edge.rollout import Rollout
from cila_edge.sessions import Received, Session, Sessions, Transport
from cila_edge.settings import SETTINGS_FILE, Settings
from cila_edge.store import Store
from cila_edge.store.commands import TOO_OLD, sendable, understands
from cila_edge.store.facts import GatewayReport
from cila_edge.trainer import Trainer

log = logging.getLogger(__name__)

_DECIDE_EVERY_S = 0.2
_SAVE_EVERY_S = 1.0


class Gateway:
    """Make one with `open`, then `run` it on the same thread. `cila_edge.fleet.Fleet` operates it."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        link: Transport,
        trainer: Trainer,
        clock: Callable[[], float] = time.monotonic,
        site: Trainer | None = None,
    ) -> None:
        self.trainer, self._site = trainer, site
        self._store, self._settings, self._link, self._clock = store, settings, link, clock
        store.set_kind(settings.learning.kind or "")
        self._kind = store.signals.take_kind
        if settings.learning.kind not in (None, self._kind):
            log.warning(
                "This fleet already has another kind than learning.kind; for that, start a new fleet."
            )
        self._sessions = Sessions(store, link, settings.limits.messages_per_s)
        self._rollout = Rollout(store, settings.rollout)
        self._boards = Boards(store.facts.signing_key, self._rollout.part)
        self._triggers = Triggers(settings.triggers, clock(), store.facts.idle_s)
        self._commands: dict[str, list[Command]] = {}
        self._behind: set[str] = set()  # The devices that may still upload a label from before an edit.
        self._version: int | None = None
        self._logged_event = max((event.id for event in store.db.events(1)), default=0)
        self._decide_s = self._save_s = -float("inf")
        self._trouble, self._trouble_until_s = "", -float("inf")
        if (
            settings.learning.replay_windows == 0
            and store.models.running()
            and not store.facts.keeps_no_windows
        ):
            store.models.request("operator")  # A round erases the replay buffers that the states still hold.

    @classmethod
    @contextmanager
    def open(
        cls, folder: Path | str, settings: Settings | None = None, state: Path | str | None = None
    ) -> Iterator[Self]:
        """Serve the fleet in `folder`, made if need be. A new one can start from a copy of `state`."""
        folder, settings = Path(folder), settings or Settings()
        if state and not any(Path(state).glob("*")):
            raise StateError(f"{state} holds no state; make one with `cila learn`, or leave --state out.")
        with ExitStack() as stack:
            store = stack.enter_context(Store(folder, create=True))
            stack.enter_context(store.serving())
            last_event = max((event.id for event in store.db.events(1)), default=0)
            store.repair()
            for event in reversed(store.db.events(after=last_event)):
                log.error("%s", event)
            if not (folder / SETTINGS_FILE).exists():
                write_atomically(folder / SETTINGS_FILE, commented(Settings()).encode(), private=True)
            stack.callback((trainer := Trainer(folder, settings)).stop)
            if state and store.models.running():
                log.info("The fleet has a model already, so %s is not read.", state)
            elif state:
                trainer.adopt(Path(state))
                log.info("The fleet learns on a copy of %s; `cila fleet export` writes its model.", state)
            site = None
            if membership := joined(store):
                stack.callback((site := Trainer(folder, settings, site=True)).stop)
                log.info("Calling the coordinator at %s, as %s.", membership.address, membership.site)
            access = stack.enter_context(open_broker(store.broker_folder(), settings.broker).running())
            link = stack.enter_context(Link(access, store.topics.up("+")))
            log.info("Serving %s through the broker at %s:%d.", folder, access.hosts[0], access.port)
            if settings.dashboard.enabled:
                stack.enter_context(dashboard.serving(Fleet(folder), settings.dashboard.port))
            yield cls(store, settings, link, trainer, site=site)

    def run(self, stop: threading.Event | None = None) -> None:
        while not (stop and stop.is_set()):
            self.step()

    def step(self, timeout_s: float = 0.05) -> None:
        frames = self._link.receive(timeout_s)
        now_s = self._clock()
        with self._surviving_disk_errors():
            self._follow_operator(now_s)
        received = [it for it in self._sessions.authentic(frames, now_s) if not self._is_piece(it)]
        with self._surviving_disk_errors():
            self._store_and_acknowledge(received, now_s)
        heartbeats = [(session, it) for session, _, it in received if isinstance(it, Heartbeat)]
        with self._surviving_disk_errors():
            for session, heartbeat in heartbeats:
                self._note(session, heartbeat, now_s)
            self._store_reports(heartbeats)
            self._follow_commands(heartbeats)
        self._answer(received)
        if now_s >= self._decide_s:
            self._decide_s = now_s + _DECIDE_EVERY_S
            with self._surviving_disk_errors():
                self._train_if_due(now_s)
                self._roll_out(now_s)
                self._stay_federated(now_s)
        if now_s >= self._save_s:
            self._save_s = now_s + _SAVE_EVERY_S
            with self._surviving_disk_errors():
                self._save(now_s)

    def _follow_operator(self, now_s: float) -> None:
        """Read the store again if an operator or a round of training has written to it."""
        if (version := self._store.db.one("PRAGMA data_version")) == self._version:
            return
        self._sessions.refresh()
        self._kind = self._store.signals.take_kind
        self._rollout.refresh(now_s)
        earlier, self._commands = self._commands, self._store.commands.pending()
        self._version, self._behind = version, self._store.edits.devices_behind()
        for session in self._sessions:
            if session.channel.peer and self._commands.get(session.name) != earlier.get(session.name):
                self._send_commands(session)

    def _is_piece(self, received: Received) -> bool:
        """Whether it is signal that was fetched only to find a board's takes. That is never stored."""
        session, peer, message = received
        if label := isinstance(message, Done) and self._boards.take_piece(session.name, message):
            self._send_command(session, label, peer)
        return bool(label)

    def _answer(self, received: list[Received]) -> None:
        """Answer heartbeats and requests for chunks. That needs no write, so it works on a full disk."""
        for session, peer, message in received:
            if isinstance(message, Want) and (chunk := self._rollout.chunk(message)):
                self._sessions.send(session, chunk, peer)
            elif isinstance(message, Heartbeat):
                session.orders = self._orders(session)
                stored = reports.to_acknowledge(message) if session.news == reports.news(message) else ()
                self._sessions.send(session, replace(session.orders, beat=message.beat, stored=stored), peer)
                self._send_commands(session, peer)

    def _store_reports(self, heartbeats: list[tuple[Session, Heartbeat]]) -> None:
        if not (changed := [(it, beat) for it, beat in heartbeats if it.news != reports.news(beat)]):
            return
        with self._store.db.transaction(flush=any(reports.to_acknowledge(beat) for _, beat in changed)):
            for session, heartbeat in changed:
                reports.record(self._store, session.name, heartbeat, cloned=session.health.cloned)
        for session, heartbeat in changed:
            session.news = reports.news(heartbeat)

    def _follow_commands(self, heartbeats: list[tuple[Session, Heartbeat]]) -> None:
        """Refuse what a device turns out not to understand, and note when it has caught up with the edits."""
        for session, heartbeat in heartbeats:
            name, pending = session.name, self._commands.get(session.name, [])
            for command in [it for it in pending if not understands(heartbeat, type(it))]:
                self._store.commands.answer(name, Done(command.command, error=f"It {TOO_OLD}"))
                pending.remove(command)
            if name in self._behind and not heartbeat.waiting:
                with self._store.db.transaction():
                    if not any(
                        isinstance(it, Relabel) for it in self._store.commands.pending().get(name, [])
                    ):
                        self._store.edits.note_caught_up(name)
                        self._behind.remove(name)

    def _note(self, session: Session, heartbeat: Heartbeat, now_s: float) -> None:
        """Drift is a reason to train when it begins, and not for as long as it lasts."""
        had_drifted = session.health.drifted
        self._sessions.note(session, heartbeat, now_s)
        if not session.health.drifted:
            self._triggers.drifting.discard(session.name)
        elif not had_drifted:
            self._triggers.drifting.add(session.name)

    def _store_and_acknowledge(self, received: list[Received], now_s: float) -> None:
        """One flush serves all that came together, and no acknowledgement precedes it."""
        store, taken = self._store, []
        uploads = [(session, peer, it) for session, peer, it in received if isinstance(it, Upload)]
        answers = [(session.name, it) for session, _, it in received if isinstance(it, Done)]
        if not uploads and not answers:
            return
        with store.db.transaction():
            for name, done in answers:
                store.take_answer(name, done)
            if uploads and not store.windows.make_room(round(self._settings.limits.store_mb * 1e6)):
                self._report_trouble(
                    "The store is full of windows that it may not drop; raise limits.store_mb."
                )
            else:
                taken = [
                    (session, peer, it, intake.take(store, session.name, it)) for session, peer, it in uploads
                ]
        if answers:
            self._commands = store.commands.pending()
        for session, peer, upload, (stored, ack) in taken:
            self._sessions.send(session, ack, peer)
            session.count_received(stored)
            if any(window.label for window in upload.windows):
                self._triggers.note_label(now_s)

    def _train_if_due(self, now_s: float) -> None:
        store, limits = self._store, self._settings.triggers
        if not self.trainer.is_free(now_s):
            if self.trainer.trouble and not self.trainer.pid:
                self._report_trouble(self.trainer.trouble)
            return
        self._follow_operator(now_s)  # The round that just ended may have begun a trial.
        if self._rollout.is_trying:
            return
        if not store.models.next_request():
            labelled = store.windows.count("waiting", limits.labels)
            unlabelled = store.windows.count("unlabelled", limits.unlabelled) if store.models.running() else 0
            if (trigger := self._triggers.due(now_s, labelled, unlabelled)) is None:
                return
            store.models.request(trigger)
        self._triggers.note_round(now_s)
        self.trainer.start()

    def _stay_federated(self, now_s: float) -> None:
        if self._site and self._site.is_free(now_s):
            self._site.start()
        elif self._site and self._site.trouble and not self._site.pid:
            self._report_trouble(self._site.trouble)

    def _roll_out(self, now_s: float) -> None:
        if not self._link.connected:
            self._rollout.postpone(now_s)
        self._rollout.advance(self._sessions.online(now_s), now_s)
        for session in self._sessions:
            if session.orders and session.orders != (orders := self._orders(session)):
                session.orders = orders
                self._sessions.send(session, orders)

    def _save(self, now_s: float) -> None:
        store = self._store
        trouble = self._trouble if now_s < self._trouble_until_s else self._link.trouble
        report = GatewayReport(
            self._link.connected, bool(self.trainer.pid), trouble, self._sessions.strangers
        )
        self._boards.forget_all_but(self._commands)
        self._sessions.save()
        with store.db.transaction(flush=False):
            store.facts.gateway = report
            store.facts.idle_s = self._triggers.idle_s(now_s)
        store.erase_learned_windows()
        for event in reversed(store.db.events(after=self._logged_event)):
            log.info("%s", event)
            self._logged_event = event.id

    def _orders(self, session: Session) -> Orders:
        release, trial = self._rollout.order(session.name, session.health)
        sensor, sample_every = session.board_signal, self._triggers.sample_every(session.name)
        board = self._boards.beside_release(release, sensor) if sensor and release else None
        return Orders(0, release, trial, sample_every, kind=self._kind, board=board)

    def _send_commands(self, session: Session, peer: bytes | None = None) -> None:
        for command in sendable(self._commands.get(session.name, [])):
            self._send_command(session, command, peer)

    def _send_command(self, session: Session, command: Command, peer: bytes | None) -> None:
        if sensor := session.board_signal:
            command = self._boards.adapted(session.name, command, sensor, self._kind)
        self._sessions.send(session, command, peer)

    @contextmanager
    def _surviving_disk_errors(self) -> Iterator[None]:
        """A full or failing disk stops one step, not the gateway. Devices repeat what is unacknowledged."""
        try:
            yield
        except (StateError, OSError) as error:
            self._report_trouble(str(error))

    def _report_trouble(self, trouble: str) -> None:
        if trouble != self._trouble or self._clock() >= self._trouble_until_s:
            log.error("%s", trouble)
        self._trouble, self._trouble_until_s = trouble, self._clock() + 30
