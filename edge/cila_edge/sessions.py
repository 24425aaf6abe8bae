"""The gateway's end of each device's conversation: who is speaking, how fast, and how it is doing."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from cila.channel import Channel, Refused, to_device
from cila.errors import StateError
from cila.identity import Topics
from cila.messages import Heartbeat, Message, Orders, Up
from cila.release import public_key, verify
from cila.signal import Signal
from cila_edge import reports
from cila_edge.drifting import Drift
from cila_edge.store import Store
from cila_edge.store.devices import Health

_BURST_S = 10
_CLONE_REMEMBERED_S = 60


class Transport(Protocol):
    """What the gateway needs of a `cila.link.Link`."""

    connected: bool
    trouble: str

    def receive(self, timeout_s: float) -> list[tuple[str, bytes]]: ...

    def publish(self, topic: str, payload: bytes) -> None: ...


@dataclass
class Session:
    name: str
    secret: bytes = field(repr=False)
    channel: Channel[Up]
    health: Health
    drift: Drift
    orders: Orders | None = None  # The last that it was sent, without a beat.
    is_saved: bool = False
    bucket_empty_s: float = -float("inf")  # When the leaky bucket that limits its messages will be empty.
    rivals: tuple[int, float] = 0, -float("inf")  # The channel's count, and when that last rose.
    news: object = None  # What `reports.record` last stored.
    counted: Heartbeat | None = None  # The last whose totals are in the store.
    block: tuple[int, int] = 0, 0  # The session id and number of the last statistics seen.

    @property
    def board_signal(self) -> Signal | None:
        """Its sensor's, if it is a microcontroller with no host."""
        return beat.signal if (beat := self.health.heartbeat) and beat.board else None

    def refuse(self, why: str) -> None:
        self.health.refused[why] = self.health.refused.get(why, 0) + 1
        self.is_saved = False

    def count_received(self, windows: int) -> None:
        """Its outbox is that much shorter now, even if no later heartbeat comes to say so."""
        self.health.received += windows
        if beat := self.health.heartbeat:
            self.health.heartbeat = replace(beat, waiting=max(0, beat.waiting - windows))
        self.is_saved = False


class Received(NamedTuple):
    session: Session
    peer: bytes | None  # Which process sent it, should the device have a clone.
    message: Up


class Sessions:
    def __init__(self, store: Store, link: Transport, messages_per_s: float) -> None:
        self._store, self._link, self._cost_s = store, link, 1 / messages_per_s
        self._topics, release_key = store.topics, public_key(store.facts.signing_key)
        self._counter_of = functools.lru_cache(64)(functools.partial(_counter_of, release_key))
        self._sessions: dict[str, Session] = {}
        self.strangers = 0  # Messages on the topics of devices that are not enrolled.

    def __iter__(self) -> Iterator[Session]:
        return iter(self._sessions.values())

    def refresh(self) -> None:
        """Follow enrolments, revocations, and the operator's acceptance of drift."""
        earlier, sessions = self._sessions, {}
        for name, secret in self._store.devices.secrets().items():
            if name not in earlier or earlier[name].secret != secret:
                health = self._store.devices.last_health(name)
                health.heard_s = None
                earlier[name] = Session(
                    name,
                    secret,
                    to_device(secret),
                    health,
                    Drift(self._store, name, health),
                    counted=health.heartbeat,
                )
            sessions[name] = earlier[name]
        self._sessions = sessions
        for name, count in self._store.devices.drift_acceptances().items():
            if (session := sessions.get(name)) and session.health.drift_accepted != count:
                session.drift.accept()
                session.health.drift_accepted, session.is_saved = count, False

    def authentic(self, frames: Iterable[tuple[str, bytes]], now_s: float) -> Iterator[Received]:
        """The messages that are to be acted on. The rest are counted."""
        for topic, frame in frames:
            if (session := self._sessions.get(Topics.device(topic))) is None:
                self.strangers += 1
                continue
            try:
                message = session.channel.open(frame)
            except Refused as refusal:
                if refusal.greeting:
                    self._link.publish(self._topics.down(session.name), refusal.greeting)
                else:
                    session.refuse(refusal.why)
                continue
            # Only what a device really sent counts against it, so forgeries cannot silence it.
            if session.bucket_empty_s > now_s + _BURST_S:
                session.refuse("flood")
                continue
            session.bucket_empty_s = max(session.bucket_empty_s, now_s) + self._cost_s
            yield Received(session, session.channel.peer, message)

    def send(self, session: Session, message: Message, peer: bytes | None = None) -> None:
        self._link.publish(self._topics.down(session.name), session.channel.seal(message, peer))

    def note(self, session: Session, heartbeat: Heartbeat, now_s: float) -> None:
        """Take in a heartbeat, and those of its statistics that no earlier one held."""
        health, session_id = session.health, heartbeat.recent.session_id
        health.counter = self._counter_of(heartbeat.release)
        if heartbeat.release and health.counter is None:
            session.refuse("release")
        if session.channel.rivals > session.rivals[0]:
            session.rivals = session.channel.rivals, now_s
        health.cloned = now_s - session.rivals[1] < _CLONE_REMEMBERED_S
        health.heartbeat = replace(heartbeat, statistics=(), alerts=(), unfamiliar=(), costs=())
        health.heard_at, health.heard_s, session.is_saved = self._store.db.clock(), now_s, False
        seen = session.block[1] if session.block[0] == session_id else 0
        fresh = [block for block in heartbeat.statistics if block.block > seen]
        session.block = session_id, max([seen, *(block.block for block in fresh)])
        if not health.cloned:  # Clones' statistics would look like one device that drifts.
            session.drift.see(fresh)

    def online(self, now_s: float) -> dict[str, Health]:
        return {session.name: session.health for session in self if session.health.is_online(now_s)}

    def save(self) -> None:
        changed = [session for session in self if not session.is_saved]
        with self._store.db.transaction(flush=False):
            for session in changed:
                name, health = session.name, session.health
                self._store.devices.report(name, health)
                session.drift.save()
                # Together, so that a restarted gateway goes on counting from the heartbeat that it stored.
                if health.heartbeat and health.counter and not health.cloned:
                    reports.record_totals(
                        self._store, name, health.counter, session.counted, health.heartbeat
                    )
        for session in changed:
            session.is_saved, session.counted = True, session.health.heartbeat
            session.drift.note_saved()


def _counter_of(release_key: bytes, manifest: bytes) -> int | None:
    try:
        return verify(release_key, manifest).counter
    except StateError:
        return None
