"""A gateway's end of a federation. It answers the coordinator in a process of its own.

A version that it is offered becomes a request for a round, and so passes the gate and the canaries.
"""

import logging
import zlib
from pathlib import Path

import msgspec

from cila.errors import CilaError, InputError, StateError
from cila_edge.federation import flower
from cila_edge.federation.membership import Membership, joined, offered
from cila_edge.federation.messages import Offer, Poll, Refusal, Reply, Request, Standing, decode, encode
from cila_edge.settings import Settings
from cila_edge.store import Store
from cila_edge.store.models import KEPT_MODELS

log = logging.getLogger(__name__)


def join(folder: Path | str, file: Path | str | None) -> None:
    """Make a stopped gateway the site that `file` was written for. With None it leaves its federation."""
    if membership := Membership.load(Path(file)) if file else None:
        flower.interpreter()
    with Store(Path(folder), create=bool(membership)) as store, store.serving(), store.db.transaction():
        if membership != joined(store):
            store.facts.membership, store.facts.offer = _raw(membership) if membership else None, None
            store.db.add_event(
                f"Joined as the site {membership.site}." if membership else "Left the federation."
            )


class Site:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._is_heard = False

    def serve(self) -> None:
        """Until the connection ends."""
        folder = self._store.folder / "flower"
        if membership := joined(self._store):
            flower.supernode(folder, membership, self.answer)
            if not self._is_heard:
                raise StateError(
                    f"The coordinator at {membership.address} cannot be reached, or turns this site away; "
                    f"check it, the enrolment and both clocks. Details are in {folder / 'flower.log'}."
                )

    def answer(self, data: bytes) -> bytes:
        self._is_heard = True
        try:
            return encode(self._reply(decode(data, Request)))
        except CilaError as error:
            log.warning("The coordinator's request is refused. %s", error)
            return encode(Refusal(str(error)))

    def _reply(self, request: Request) -> Reply:
        store = self._store
        if isinstance(request, Offer):
            with store.db.transaction():
                store.facts.offer = _raw(request.shared)
                store.facts.revision += 1  # A round that is taking an earlier offer must start again.
                store.models.request("federation")
        if isinstance(request, Poll | Offer):
            return self._standing()
        if (running := store.models.running()) is None or running.state is None:
            raise InputError("It has no model yet.")
        from cila_edge.federation import contribution  # Only now, since polls need no torch.

        store.states.check(running.state)
        return contribution.reply(request, store, running.state, self._settings)

    def _standing(self) -> Standing:
        store = self._store
        with store.db.transaction(write=False):
            signal, offer, running = store.facts.signal, offered(store), store.models.running()
            models, keeps_no_windows = store.models.newest(KEPT_MODELS), store.facts.keeps_no_windows
        version = offer.version if offer else 0
        if running is None:
            return Standing(signal, 0, version, "It takes part once it has a model; label one class.")
        if running.has_withdrawn_labels:
            return Standing(signal, 0, version, "It takes part once it has unlearned what was withdrawn.")
        if keeps_no_windows:
            return Standing(signal, 0, version, "It keeps no replay windows, so it cannot take part.")
        own = [(it.id, it.history.at) for it in models if it.status == "released" and not it.history.version]
        taken = next((it for it in models if offer and it.history.version == version), None)
        finding = f"{taken.status}. {taken.reason}".strip(". ") if taken else "waiting" if offer else ""
        return Standing(signal, 1 + zlib.crc32(repr(own[:1]).encode()), version, finding)


def _raw(value: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.msgpack.encode(value))
