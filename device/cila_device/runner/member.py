"""A device's client, joined to its fleet's broker."""

import logging
import math
import time
from functools import partial

from cila.events import Event
from cila.head import Prediction
from cila.identity import Enrolment
from cila.kinds import TAKE_KINDS
from cila.labels import UNKNOWN
from cila.link import Link
from cila_device.runner import announce
from cila_device.runner.client import Client
from cila_device.runner.device import Device

log = logging.getLogger(__name__)

_FAREWELL_S, _WAIT_S = 2.0, 0.05


class Member:
    def __init__(self, device: Device, enrolment: Enrolment) -> None:
        topics = enrolment.topics
        self.device = device
        self.link = Link(enrolment.broker, topics.down(enrolment.device))
        self.client = Client(
            device, enrolment.secret, partial(self.link.publish, topics.up(enrolment.device))
        )
        self._enrolment = enrolment
        self._was_connected = False
        self._answered, self._answered_at = 0, device.clock()
        self._noticed: object = None  # What Home Assistant was last told.
        self._reported: set[str] = set()  # The labels of events. A board does not list those it was taught.
        if device.settings.announce:
            device.listener.on_window, device.listener.on_event = self._announce, self._announce_event

    def step(self, timeout_s: float = 0.0) -> None:
        """Listen for up to `timeout_s`, do what is due, and answer."""
        for _, frame in self.link.receive(timeout_s):
            self.client.hear(frame)
        self.device.work()
        if self.link.connected and not self._was_connected:
            self.client.begin()
            self._noticed = None
        self._was_connected = self.link.connected
        if self.link.connected:
            self._send_notice()
            self.client.speak()
        self._warn_if_unanswered()

    def say_farewell(self, reason: str, *, failed: bool) -> None:
        """Tell the gateway why the runner ends, and wait briefly for it to store what is still to report."""
        if not self.link.connected and not failed:  # An early failure may come before the first connection.
            return
        self.client.end(reason, failed=failed)
        until = time.monotonic() + _FAREWELL_S
        while time.monotonic() < until and not self.client.is_finished:
            if self.link.connected:
                self.client.speak()
            for _, frame in self.link.receive(_WAIT_S):
                self.client.hear(frame)

    def _announce(self, prediction: Prediction) -> None:
        device, topic = self.device, self._enrolment.topics.predictions(self._enrolment.device)
        guess = None if device.signal and device.signal.kind in TAKE_KINDS else device.listener.guess
        state = guess.label if guess else None
        self.link.publish(topic, announce.plain(prediction, state, device.alerts.current is not None))

    def _announce_event(self, event: Event) -> None:
        self._reported.add(event.label)
        self._send_notice()
        topic = self._enrolment.topics.events(self._enrolment.device)
        self.link.publish(topic, announce.plain_event(event))

    def _send_notice(self) -> None:
        """Once a model says which entities there are, and again whenever the classes change."""
        if not self.device.settings.announce or not (snapshot := self.device.updates.snapshot):
            return
        notice = snapshot.metadata.signal.kind, sorted({*self.device.labels, *self._reported, UNKNOWN})
        if notice != self._noticed:
            topic = self._enrolment.topics.discovery(self._enrolment.device)
            self.link.publish(topic, announce.discovery(self._enrolment, *notice), retain=True)
            self._noticed = notice

    def _warn_if_unanswered(self) -> None:
        """Warn of a missing gateway or a revoked secret, which show only as unanswered heartbeats."""
        now = self.device.clock()
        if self.client.answered != self._answered or not self.link.connected:
            self._answered, self._answered_at = self.client.answered, now
        elif now > self._answered_at + 6 * max(self.device.settings.heartbeat_s, 5):
            log.warning(
                "The broker is there, but no gateway answers. Is it running, and this device enrolled?"
            )
            self._answered_at = math.inf
