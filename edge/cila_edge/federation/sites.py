"""Asking sites, any of which may stay silent, refuse, or answer with nonsense."""

import logging
from collections.abc import Callable, Mapping
from typing import TypeVar

from cila.errors import CilaError, InputError
from cila_edge.federation.messages import Refusal, Reply, Request, decode, encode

log = logging.getLogger(__name__)

# Sends each site its request, and returns the replies that came.
Transport = Callable[[Mapping[str, bytes]], Mapping[str, bytes]]
Kind = TypeVar("Kind", bound=Reply)
Value = TypeVar("Value")


class Sites:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self.troubles: dict[str, str] = {}

    def ask(
        self, requests: Mapping[str, Request], kind: type[Kind], read: Callable[[Kind], Value]
    ) -> dict[str, Value]:
        """Each reply, passed through `read`. A site whose reply is refused is reported and left out."""
        found = {}
        replies = self._transport({site: encode(requests[site]) for site in sorted(requests)})
        for site, data in sorted(replies.items()):
            try:
                if not isinstance(reply := decode(data, Reply), kind):
                    raise InputError(
                        reply.reason if isinstance(reply, Refusal) else "It sent the wrong reply."
                    )
                found[site] = read(reply)
            except CilaError as error:
                self.report(site, str(error))
        return found

    def report(self, site: str, trouble: str) -> None:
        if self.troubles.get(site) != trouble:
            log.warning("%s: %s", site, trouble)
        self.troubles[site] = trouble
