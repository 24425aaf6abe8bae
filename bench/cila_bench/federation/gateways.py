"""A site for the benchmark: a gateway's store, rounds and gate, with no broker and no devices."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cila.signal import Segment, Signal
from cila.snapshot import Snapshot
from cila_edge import labelling
from cila_edge.federation import flower
from cila_edge.federation.membership import joined
from cila_edge.federation.messages import Describe, Request, decode
from cila_edge.federation.site import Site
from cila_edge.settings import Settings
from cila_edge.store import Store
from cila_edge.training import run_round

_WORKING = threading.Lock()  # The sites take turns at this machine's cores.


class _Lost(Exception):
    pass


class Gateway:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self._settings = folder, settings
        self.is_doomed = False  # If so, its SuperNode ends in the next round, once it has sent its encoder.
        self.bytes_up = self.bytes_down = 0
        self._thread: threading.Thread | None = None

    def teach(self, signal: Signal, segments: Sequence[Segment]) -> None:
        with Store(self.folder) as store:
            labelling.add_segments(store, "bench", signal, segments)
            store.models.request("labels")
        self.work()

    def work(self) -> None:
        """Run the rounds that are due, as a gateway would."""
        with Store(self.folder) as store:
            while store.models.next_request():
                run_round(store, self._settings)

    def snapshot(self) -> Snapshot:
        with Store(self.folder) as store:
            running = store.models.running()
            assert running
            return Snapshot(store.models.parts(running.id)[0])

    def rejections(self) -> list[str]:
        with Store(self.folder) as store:
            return [it.reason for it in store.models.newest(-1) if it.status == "rejected"]

    def connect(self) -> None:
        if not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._serve, daemon=True)
            self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def answer(self, data: bytes) -> bytes:
        if self.is_doomed and isinstance(decode(data, Request), Describe):
            self.is_doomed = False
            raise _Lost
        with _WORKING, Store(self.folder) as store:
            reply = Site(store, self._settings).answer(data)
        self.bytes_down, self.bytes_up = self.bytes_down + len(data), self.bytes_up + len(reply)
        return reply

    def _serve(self) -> None:
        with Store(self.folder) as store:
            membership = joined(store)
        assert membership
        with suppress(_Lost):
            flower.supernode(self.folder / "flower", membership, self.answer)
