"""A device's side of the conversation with its gateway. Everything that leaves a device passes here."""

import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

from msgspec.structs import replace

from cila.channel import Refused, to_gateway
from cila.messages import (
    MAX_COST_ROWS,
    Ack,
    Chunk,
    Command,
    Down,
    Fetch,
    Heartbeat,
    Hello,
    Orders,
    Up,
    Upload,
    Want,
)
from cila_device.runner.device import Device

_NEWS_S = 1.0  # News, such as a changed prediction, brings the next heartbeat forward to this.
_COMMANDS = tuple(kind.__name__ for kind in get_args(Command))
_PATIENCE_S = 2.0


@dataclass(frozen=True)
class _Request:
    message: Upload | Want
    beat: int  # The last heartbeat before it.
    sent_at: float


class Client:
    """Hand it each frame from the gateway, and call `speak` often; it calls `send` with frames of its own."""

    def __init__(self, device: Device, secret: bytes, send: Callable[[bytes], None]) -> None:
        self.answered = 0  # The last heartbeat that the gateway answered.
        self.round_trip_s = 0.0  # Of that heartbeat.
        self.acknowledged_at = device.clock()
        self._device, self._send = device, send
        self._channel = to_gateway(secret)
        self._beat, self._due_at = 0, -math.inf
        self._beats_at = deque([-math.inf], 64)
        self._last_block = 0
        self._told_release: object = None
        self._told_state: object = None
        self._told_waiting = self._commands = 0
        self._ended, self._failed, self._ended_after = "", False, 0
        self._upload: _Request | None = None
        self._want: _Request | None = None

    def begin(self) -> None:
        """Start over on a new connection, or with a gateway that has restarted."""
        self._due_at, self._upload, self._want = -math.inf, None, None

    def end(self, reason: str, *, failed: bool) -> None:
        """From now on it only sends heartbeats, which say why the runner ends, and takes their answers."""
        self._ended, self._failed, self._ended_after = reason[:400], failed, self._beat
        self._due_at = -math.inf

    @property
    def is_finished(self) -> bool:
        """Whether the gateway has answered a heartbeat that says why the runner ends."""
        return bool(self._ended) and self.answered > self._ended_after

    def hear(self, frame: bytes) -> None:
        peer = self._channel.peer
        try:
            message = self._channel.open(frame)
        except Refused as refusal:
            if refusal.why != "stale":  # Those are for an earlier process, or for a clone.
                self._device.health.complain(f"A message from the gateway's topic was {refusal.why}.")
            return
        if self._channel.peer != peer:
            self.begin()
        if not self._ended or isinstance(message, Orders):
            with self._device.surviving():
                self._obey(message)

    def speak(self) -> None:
        device = self._device
        self._beat_if_due()
        if self._channel.peer is None or self._ended:
            return
        if not device.settings.private and self._is_over(self._upload):
            with device.surviving():  # Setting a damaged window aside is a write, which can fail.
                if upload := device.outbox.oldest():
                    self._upload = self._ask(upload)
        want = device.updates.want
        if want and (self._is_over(self._want) or (self._want and self._want.message is not want)):
            self._want = self._ask(want)

    def _obey(self, message: Down) -> None:
        device = self._device
        match message:
            case Hello():
                pass
            case Orders():
                device.sample_every, device.fleet_kind = message.sample_every, message.kind
                device.updates.obey(message)
                device.alerts.acknowledge(message.stored)
                device.costs.backlog.remove(message.stored)
                if self.answered < message.beat <= self._beat:
                    age = min(self._beat - message.beat + 1, len(self._beats_at))
                    self.answered, self.round_trip_s = message.beat, device.clock() - self._beats_at[-age]
                if message.beat == self._beat:
                    device.watch.reported(self._last_block)
            case Ack():
                device.outbox.acknowledge(message)
                self.acknowledged_at = device.clock()
                sent = self._upload.message if self._upload else None
                acknowledged = message.session_id, message.sequence
                if isinstance(sent, Upload) and (sent.session_id, sent.windows[-1].sequence) == acknowledged:
                    self._upload = None
                if message.problem:
                    device.health.complain(f"The gateway cannot learn from some windows: {message.problem}")
            case Chunk():
                device.updates.receive(message)
            case _:
                self._say(device.apply(message))
                self._commands += not isinstance(message, Fetch)

    def _is_over(self, request: _Request | None) -> bool:
        """Whether to ask again. A request counts as lost only once a later heartbeat has been answered."""
        return not request or (
            self.answered > request.beat and self._device.clock() > request.sent_at + _PATIENCE_S
        )

    def _ask(self, message: Upload | Want) -> _Request:
        self._say(message)
        return _Request(message, self._beat, self._device.clock())

    def _say(self, message: Up) -> None:
        self._send(self._channel.seal(message))

    def _beat_if_due(self) -> None:
        device, now = self._device, self._device.clock()
        progress = device.updates.progress
        # A whole fleet fetches at once, and briefly, so fetching does not bring a heartbeat forward.
        stage = progress.stage if progress and progress.stage != "fetching" else None
        release = device.updates.release, stage
        state = device.health.sensor.state, device.normal.state, self._commands, self._private_state()
        has_news = release != self._told_release or (
            now >= self._beats_at[-1] + _NEWS_S
            and (state != self._told_state or (self._told_waiting and not device.outbox.waiting))
        )
        if has_news or now >= self._due_at:
            self._beat += 1
            self._beats_at.append(now)
            self._due_at = now + device.settings.heartbeat_s * random.uniform(0.8, 1.0)
            self._last_block = device.watch.blocks[-1].block if device.watch.blocks else 0
            heartbeat = self._heartbeat()
            self._told_release, self._told_state, self._told_waiting = release, state, heartbeat.waiting
            self._say(heartbeat)

    def _private_state(self) -> object:
        """The latest event and the alert. Not even the timing of a private device's heartbeats may tell."""
        listener, alert = self._device.listener, self._device.alerts.current
        state = listener.guess is None, tuple(listener.latest)[-1:], alert and alert.id
        return None if self._device.settings.private else state

    def _heartbeat(self) -> Heartbeat:
        device, watch, private = self._device, self._device.watch, self._device.settings.private
        unfamiliar = () if private else device.unfamiliar.report()
        return Heartbeat(
            self._beat,
            device.recent,
            signal=device.signal,
            release=device.updates.release,
            update=device.updates.progress,
            guess=None if private else device.listener.guess,
            unknowns=tuple(each.span for each in unfamiliar if each.span.session_id == device.session_id),
            statistics=tuple(
                replace(it, signature=b"", spread=0.0) if private else it for it in watch.blocks
            ),
            spent=tuple(device.costs.spent.values()),
            windows=watch.windows,
            unknown=watch.unknown,
            waiting=device.outbox.waiting,
            dropped=device.health.dropped,
            trouble=device.health.trouble[:400],
            private=private,
            commands=_COMMANDS,
            alerts=() if private else device.alerts.report(),
            unfamiliar=unfamiliar,
            normal=device.normal.state,
            settling_s=device.normal.left_s,
            costs=tuple(device.costs.backlog.oldest(MAX_COST_ROWS)),
            sensor=device.health.sensor.state,
            silent_s=device.health.sensor.silent_s,
            ended=self._ended,
            failed=self._failed,
            events=() if private else tuple(device.listener.latest),
        )
