"""A lossy pipe through an MQTT broker, which keeps reconnecting and never blocks or raises.

Everything goes at QoS 0 in a clean session, since the two ends acknowledge and repeat for themselves.
A link belongs to one thread, which must call `receive` every few seconds at least.
"""

import itertools
import logging
import random
import secrets
import select
import ssl
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from socket import IPPROTO_TCP, TCP_NODELAY, SocketType
from typing import Annotated, Self

from msgspec import Meta
from paho.mqtt.client import Client, ConnectFlags, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

log = logging.getLogger(__name__)

_KEEPALIVE_S = 20
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.2, 5.0
_BURST = 256  # Messages that one `receive` returns at most, so that a flood cannot hold its caller.


@dataclass(frozen=True)
class Access:
    """How to reach a broker and log in."""

    hosts: Annotated[tuple[str, ...], Meta(min_length=1)]  # Names of the one broker, tried in turn.
    port: Annotated[int, Meta(ge=1, le=65535)]
    username: str = ""
    password: str = field(default="", repr=False)
    tls: bool = False
    ca: str | None = field(default=None, repr=False)  # PEM; None for the system's authorities.
    pinned: bool = False  # `ca` signs nothing but this broker, so its name need not be checked.

    def tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=self.ca)
        context.check_hostname = not (self.pinned and self.ca)
        return context


class Link:
    """Subscribes to `topics`. It is `connected` once the broker has confirmed them; else see `trouble`."""

    def __init__(self, access: Access, *topics: str) -> None:
        self.connected = False
        self.trouble = ""
        self._hosts = itertools.cycle(access.hosts)
        self._address = next(self._hosts), access.port
        self._topics = topics
        self._inbox: list[tuple[str, bytes]] = []
        self._logged: set[str] = set()  # The troubles since the link was last connected.
        self._dialling = threading.Thread()
        self._dial_at, self._pause_s = 0.0, _FIRST_PAUSE_S
        # A random client id, so that a cloned device does not throw its twin off the broker.
        name = f"cila{secrets.token_hex(8)}"
        # Or paho would answer some refusals by dialling from within `receive`, and block or raise there.
        self._client = client = Client(CallbackAPIVersion.VERSION2, name, reconnect_on_failure=False)
        if access.username:
            client.username_pw_set(access.username, access.password)
        if access.tls:
            client.tls_set_context(access.tls_context())
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = lambda *_: self._on_trouble(self.trouble or "the connection was lost")
        client.on_message = self._on_message

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        """Send `payload`, or drop it if the broker is away."""
        if self.connected:
            self._client.publish(topic, payload, retain=retain)

    def receive(self, timeout_s: float = 0.0) -> list[tuple[str, bytes]]:
        """The topics and payloads that have come, after waiting up to `timeout_s` for the first."""
        if timeout_s:
            wait([self], timeout_s)
        if self.socket() is None:
            self._redial()
            return []
        self._client.loop_write()
        for count in range(1, _BURST + 1):
            if self._client.loop_read() or len(self._inbox) < count:
                break
        self._client.loop_misc()
        received, self._inbox = self._inbox, []
        return received

    def close(self) -> None:
        if self._dialling.is_alive():
            self._dialling.join()
        self._client.on_disconnect = None
        self._client.disconnect()
        self.connected = False

    def socket(self) -> SocketType | None:
        """The connection, unless there is none or it is still being made."""
        connection = None if self._dialling.is_alive() else self._client.socket()
        return connection if isinstance(connection, SocketType) else None

    def _redial(self) -> None:
        if time.monotonic() >= self._dial_at and not self._dialling.is_alive():
            self._dial_at = time.monotonic() + self._pause_s * random.uniform(0.5, 1)
            self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)
            # Looking up a name, connecting and shaking hands can each block for seconds.
            self._dialling = threading.Thread(target=self._dial, daemon=True)
            self._dialling.start()

    def _dial(self) -> None:
        try:
            self._client.connect(*self._address, _KEEPALIVE_S)
            if isinstance(connection := self._client.socket(), SocketType):
                connection.setsockopt(IPPROTO_TCP, TCP_NODELAY, True)
        except (OSError, UnicodeError) as error:
            self._on_trouble(str(error))
            self._address = next(self._hosts), self._address[1]

    def _on_connect(
        self, client: Client, _: object, flags: ConnectFlags, code: ReasonCode, *__: object
    ) -> None:
        if code.is_failure:
            self._on_trouble(f"it refused the login ({code})")
        elif self._topics:
            client.subscribe([(topic, 0) for topic in self._topics])
        else:
            self._on_ready()

    def _on_subscribe(
        self, client: Client, _: object, mid: int, codes: list[ReasonCode], *__: object
    ) -> None:
        if all(code.is_failure for code in codes):
            self._on_trouble(f"it does not let this login read {self._topics[0]}")
            client.disconnect()
        else:
            self._on_ready()

    def _on_ready(self) -> None:
        if self.trouble:
            log.info("Reached the broker at %s:%d.", *self._address)
        self.connected, self.trouble, self._pause_s = True, "", _FIRST_PAUSE_S
        self._logged.clear()

    def _on_trouble(self, trouble: str) -> None:
        if trouble not in self._logged:
            self._logged.add(trouble)
            log.warning("No broker at %s:%d: %s. Still trying.", *self._address, trouble)
        self.connected, self.trouble = False, trouble

    def _on_message(self, _: Client, __: object, message: MQTTMessage) -> None:
        try:
            self._inbox.append((message.topic, bytes(message.payload)))
        except UnicodeDecodeError:
            log.warning("The broker sent a topic that is not text.")


def wait(links: Iterable[Link], timeout_s: float) -> list[Link]:
    """Those of `links` that have work for `receive`, as soon as any has."""
    poller = select.poll()  # Unlike select, it takes descriptors above 1023.
    watched, ready = {}, []
    for link in links:
        if (connection := link.socket()) is None:
            timeout_s = min(timeout_s, 0.02)  # It may be about to connect.
        elif isinstance(connection, ssl.SSLSocket) and connection.pending():
            ready.append(link)
        else:
            watched[connection.fileno()] = link
            poller.register(connection, select.POLLIN | (select.POLLOUT if link._client.want_write() else 0))
    return ready + [watched[descriptor] for descriptor, _ in poller.poll(0 if ready else 1000 * timeout_s)]
