"""A device's side of the conversation with its gateway. Everything that leaves a device passes here."""

import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from cila.channel import Refused, to_gateway
from cila.messages import Ack, Chunk, Down, Heartbeat, Hello, Orders, Up, Upload, Want
from cila_device.runner.device import Device

_NEWS_S = 1.0  # A changed prediction brings the next heartbeat forward to this.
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
        self._told_label: str | None = None
        self._upload: _Request | None = None
        self._want: _Request | None = None

    def begin(self) -> None:
        """Start over on a new connection, or with a gateway that has restarted."""
        self._due_at, self._upload, self._want = -math.inf, None, None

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
        with self._device.surviving():
            self._obey(message)

    def speak(self) -> None:
        device = self._device
        self._beat_if_due()
        if self._channel.peer is None:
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
                device.sample_every = message.sample_every
                device.updates.obey(message)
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
        progress, guess = device.updates.progress, device.watch.guess
        # A whole fleet fetches at once, and briefly, so fetching does not bring a heartbeat forward.
        stage = progress.stage if progress and progress.stage != "fetching" else None
        release = device.updates.release, stage
        # The timing of a private device's heartbeats must not reveal when its prediction changes.
        label = guess.label if guess and not device.settings.private else None
        has_news = release != self._told_release or (
            label != self._told_label and now >= self._beats_at[-1] + _NEWS_S
        )
        if has_news or now >= self._due_at:
            self._beat += 1
            self._beats_at.append(now)
            self._due_at = now + device.settings.heartbeat_s * random.uniform(0.8, 1.0)
            self._told_release, self._told_label = release, label
            self._last_block = device.watch.blocks[-1].block if device.watch.blocks else 0
            self._say(self._heartbeat())

    def _heartbeat(self) -> Heartbeat:
        device, watch, private = self._device, self._device.watch, self._device.settings.private
        recent = device.recent
        unknowns = tuple(span for span in watch.unknowns if span.stop_s > recent.start_s)
        return Heartbeat(
            self._beat,
            recent,
            signal=device.signal,
            release=device.updates.release,
            update=device.updates.progress,
            guess=None if private else watch.guess,
            unknowns=() if private else unknowns,
            statistics=tuple(watch.blocks),
            spent=tuple(device.health.spent.values()),
            windows=watch.windows,
            unknown=watch.unknown,
            waiting=device.outbox.waiting,
            dropped=device.health.dropped,
            trouble=device.health.trouble[:400],
            private=private,
        )
