"""Asking sites, any of which may stay silent, refuse, or answer with nonsense."""

import logging
from collections.abc import Callable, Mapping
from typing import TypeVar

from cila.errors import CilaError, InputError
from cila_edge.federation.messages import Refusal, Reply, Request, decode, encode

log = logging.getLogger(__name__)

Transport = Callable[
    [Mapping[str, bytes]], Mapping[str, bytes]
]  # Requests by site, to the replies that came.
Kind = TypeVar("Kind", bound=Reply)
Value = TypeVar("Value")


class Sites:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self.troubles: dict[str, str] = {}

    def ask(
        self, requests: Mapping[str, Request], kind: type[Kind], read: Callable[[Kind], Value]
    ) -> dict[str, Value]:
        """What `read` makes of each reply. Where it raises, that site is left out, and has a trouble."""
        found = {}
        replies = self._transport({site: encode(requests[site]) for site in sorted(requests)})
        for site, data in sorted(replies.items()):
            try:
                if not isinstance(reply := decode(data, Reply), kind):
                    raise InputError(
                        reply.reason if isinstance(reply, Refusal) else "It answered out of turn."
                    )
                found[site] = read(reply)
            except CilaError as error:
                self.blame(site, str(error))
        return found

    def blame(self, site: str, trouble: str) -> None:
        if self.troubles.get(site) != trouble:
            log.warning("%s: %s", site, trouble)
        self.troubles[site] = trouble
