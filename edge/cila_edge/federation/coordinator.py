"""The coordinator's loop: poll the sites, run a round if one has learned something, and offer the result."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from cila.compatibility import mismatch
from cila_edge.brokers.addresses import LOOPBACK, listening_socket
from cila_edge.federation import flower
from cila_edge.federation.ledger import Ledger, SiteStatus, Version
from cila_edge.federation.messages import Offer, Poll, Standing
from cila_edge.federation.round import Round, shares
from cila_edge.federation.sites import Sites, Transport

log = logging.getLogger(__name__)

EVERY_S = 60.0
PATIENCE_S = 600.0


class Coordinator:
    def __init__(self, ledger: Ledger, transport: Transport) -> None:
        self.ledger, self._sites = ledger, Sites(transport)
        # Each site's `lessons` counter, as it was in the site's last round, whatever that round's result.
        self._last_tried: dict[str, int] = {}
        # The same counter, as it was when the site last dropped out of a round.
        self._last_dropped: dict[str, int] = {}

    @classmethod
    @contextmanager
    def open(
        cls,
        folder: Path | str,
        *,
        listen: str | None = None,
        port: int | None = None,
        advertise: str | None = None,
        patience_s: float = PATIENCE_S,
    ) -> Iterator[Self]:
        """Serve the federation in `folder`, made if need be. Its address is remembered."""
        flower.interpreter()
        ledger = Ledger(folder, create=True)
        address = ledger.address.changed(listen, port, advertise)
        with ledger.serving(), listening_socket(address.listen, address.port) as listener:
            ledger.address = address
            pem = ledger.authority.issue({*address.hosts, *address.past_hosts, LOOPBACK})
            with flower.superlink(ledger.folder / "flower", listener, pem) as exchange:
                log.info("Coordinating %s at %s.", folder, address)
                yield cls(ledger, lambda requests: exchange(ledger.keys(), requests, patience_s))

    def run(self, every_s: float = EVERY_S, stop: threading.Event | None = None) -> None:
        stop, pause_s = stop or threading.Event(), 2.0  # Brief at first, while the sites connect.
        while not stop.is_set():
            self.step()
            stop.wait(pause_s := min(2 * pause_s, every_s))

    def step(self) -> Version | None:
        """Poll the sites, run a round if one is due, and send offers. Returns the new version, if any."""
        standings = self.poll()
        ready = self._ready(standings)
        version = self._round(ready) if self._is_due(ready) else None
        if current := self.ledger.current():
            behind = [site for site, it in ready.items() if it.offered != current.number]
            offers = {site: Offer(it) for site, it in shares(current, behind).items()} if behind else {}
            standings |= self._sites.ask(offers, Standing, lambda it: it)
        self._record(standings)
        return version

    def poll(self) -> dict[str, Standing]:
        return self._sites.ask(dict.fromkeys(self.ledger.sites(), Poll()), Standing, lambda it: it)

    def _ready(self, standings: Mapping[str, Standing]) -> dict[str, Standing]:
        """The sites that have a model of the federation's signal. The first round takes the commonest."""
        signals = {site: it.signal for site, it in standings.items() if it.signal and it.lessons}
        for site in standings.keys() - signals.keys():
            self._sites.report(site, standings[site].finding)
        if not signals:
            return {}
        if current := self.ledger.current():
            wanted = current.signal
        else:
            found = signals.values()
            wanted = max(found, key=lambda signal: sum(not mismatch(other, signal) for other in found))
        ready = {}
        for site, signal in signals.items():
            if problem := mismatch(signal, wanted):
                self._sites.report(site, f"Its signal is not the federation's: {problem}.")
            else:
                ready[site] = standings[site]
        return ready

    def _is_due(self, ready: Mapping[str, Standing]) -> bool:
        if (current := self.ledger.current()) is None:
            return len(ready) > 1 and any(
                it.lessons != self._last_tried.get(site) for site, it in ready.items()
            )
        lessons = dict.fromkeys(self._revoked(current), 0) | {site: it.lessons for site, it in ready.items()}
        return bool(ready) and any(
            it not in (current.lessons.get(site), self._last_tried.get(site)) for site, it in lessons.items()
        )

    def _round(self, ready: Mapping[str, Standing]) -> Version | None:
        base, sites = self.ledger.current(), self._sites
        signal = base.signal if base else next(it.signal for it in ready.values() if it.signal)
        for site in ready:
            sites.troubles.pop(site, None)
        version = (round_ := Round(sites, signal, base, ready, self.ledger.sites())).run()
        # A site that drops out gets one more round but no third, in case the rounds are what crash it.
        dropped = {
            site: it.lessons for site, it in ready.items() if site not in {*round_.present, *sites.troubles}
        }
        to_retry = dict(dropped.items() - self._last_dropped.items())
        finished = {site: it.lessons for site, it in ready.items() if site not in to_retry}
        self._last_dropped |= dropped
        self._last_tried |= finished | dict.fromkeys(self._revoked(base) if base else (), 0)
        if version is None:
            log.warning("The round produced no new version.")
            return None
        version = replace(version, lessons=(base.lessons if base else {}) | finished)
        if not self.ledger.publish(version):
            return None
        log.info("Version %d. %s", version.number, version.story)
        return version

    def _revoked(self, version: Version) -> set[str]:
        return version.contributions.keys() - self.ledger.sites()

    def _record(self, standings: Mapping[str, Standing]) -> None:
        if standings:
            self.ledger.site_statuses = self.ledger.site_statuses | {
                site: SiteStatus(
                    time.time(),
                    it.offered,
                    it.finding if it.lessons else "",
                    self._sites.troubles.get(site, ""),
                )
                for site, it in standings.items()
            }
