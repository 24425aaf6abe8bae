"""amqtt on a thread of the gateway, for devices on the same machine. It is not fit for a network."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from amqtt.broker import Broker
from amqtt.contexts import Action
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.plugins.base import BaseAuthPlugin, BaseTopicPlugin
from amqtt.session import Session
from paho.mqtt.client import topic_matches_sub

from cila.errors import CilaError
from cila.link import Access
from cila_edge.brokers.addresses import LOOPBACK, allow_open_files, listening_socket
from cila_edge.brokers.logins import Logins, permissions


class Embedded(Logins):
    def __init__(self, folder: Path, port: int) -> None:
        super().__init__(folder, Access((LOOPBACK,), port))

    def check(self) -> None:
        listening_socket(LOOPBACK, self._address.port).close()

    @contextmanager
    def running(self) -> Iterator[Access]:
        self.check()
        access = self.gateway()
        logging.getLogger("amqtt").setLevel(logging.CRITICAL)  # It logs every lost client as an error.
        allow_open_files()
        started: Future[None] = Future()
        stop: Future[None] = Future()
        thread = threading.Thread(target=asyncio.run, args=[self._serve(started, stop)], daemon=True)
        thread.start()
        try:
            started.result()
            yield access
        finally:
            stop.set_result(None)
            thread.join(10)

    async def _serve(self, started: Future[None], stop: Future[None]) -> None:
        # Listeners and plugins are both given, since the defaults let anyone in from anywhere.
        configuration = {
            "listeners": {"default": {"type": "tcp", "bind": f"{LOOPBACK}:{self._address.port}"}},
            "plugins": {f"{__name__}.AccessControl": {"logins": self}},
        }
        try:
            broker = _Broker(configuration)
            await broker.start()
        except Exception as error:  # The thread that waits for `started` must learn of any failure.
            started.set_exception(CilaError(f"The embedded broker did not start: {error}"))
            return
        started.set_result(None)
        await asyncio.wrap_future(stop)
        await broker.shutdown()


class _Broker(Broker):
    async def _handle_disconnect(
        self, client_session: Session, handler: BrokerProtocolHandler, disconnect_waiter: asyncio.Future[Any]
    ) -> None:
        """Without this, amqtt publishes a client's last will on any topic, whatever its permissions."""
        if not await self._topic_filtering(client_session, client_session.will_topic or "", Action.PUBLISH):
            client_session.will_flag = False
        await super()._handle_disconnect(client_session, handler, disconnect_waiter)

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        """Without this, amqtt sends a new client the retained messages of other clients' subscriptions."""
        if any(subscriber is session for subscriber, _ in self.subscriptions.get(subscription[0], [])):
            await super()._publish_retained_messages_for_subscription(subscription, session)


class AccessControl(BaseAuthPlugin, BaseTopicPlugin):
    """Checks the login again at every message, since amqtt cannot disconnect a revoked client."""

    @dataclass
    class Config:
        logins: Logins

    async def authenticate(self, *, session: Session) -> bool:
        logins: Logins = self.config.logins
        return logins.accepts(session.username or "", session.password or "")

    async def topic_filtering(
        self, *, session: Session | None = None, topic: str | None = None, action: Action | None = None
    ) -> bool:
        if not (session and session.username and topic and await self.authenticate(session=session)):
            return False
        wanted = "write" if action == Action.PUBLISH else "read"
        return any(
            topic_matches_sub(allowed, topic)
            for kind, allowed in permissions(session.username)
            if kind == wanted
        )
