"""A device's client, joined to its fleet's broker."""

import logging
import math
import time
from functools import partial

from cila.head import Prediction
from cila.identity import Enrolment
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
        if device.settings.announce:
            device.announce = self._announce

    def step(self, timeout_s: float = 0.0) -> None:
        """Listen for up to `timeout_s`, do what is due, and answer."""
        for _, frame in self.link.receive(timeout_s):
            self.client.hear(frame)
        self.device.work()
        if self.link.connected and not self._was_connected:
            self.client.begin()
            if self.device.settings.announce:
                topic = self._enrolment.topics.discovery(self._enrolment.device)
                self.link.publish(topic, announce.discovery(self._enrolment), retain=True)
        self._was_connected = self.link.connected
        if self.link.connected:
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

    def _announce(self, prediction: Prediction, is_alerting: bool) -> None:
        topic = self._enrolment.topics.predictions(self._enrolment.device)
        self.link.publish(topic, announce.plain(prediction, is_alerting))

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
