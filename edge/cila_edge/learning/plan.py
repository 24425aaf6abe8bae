"""What one round of training starts from and learns, as the store stood at one moment."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from cila.labels import spelled
from cila.signal import Signal
from cila_edge.federation.membership import joined, offered
from cila_edge.federation.messages import Shared
from cila_edge.store import Store
from cila_edge.store.models import ModelRecord, Request
from cila_edge.store.windows import Stored

ROUND_BYTES = 64_000_000


@dataclass(frozen=True)
class Plan:
    request: Request
    revision: int | None  # Changes when an operator does something that makes this plan wrong.
    signal: Signal
    limit: int  # Windows in one increment.
    running: ModelRecord | None
    base: ModelRecord | None  # The running model or, in a rebuild, the last from before a withdrawn batch.
    windows: list[Stored]
    held: list[Stored]
    offer: Shared | None = None  # A federation's version, to be taken in place of any window.

    @classmethod
    def make(cls, store: Store, request: Request, limit: int) -> Self | None:
        """None if there is nothing to learn."""
        with store.db.transaction(write=False):
            if (signal := store.windows.signal) is None:
                return None
            limit = min(limit, ROUND_BYTES // (4 * len(signal.channels) * signal.window))
            running = store.models.running()
            overruled = store.models.get(request.model).history if request.model else None
            if request.trigger == "federation" or (overruled and overruled.version):
                return cls.taking(store, request, offer) if (offer := offered(store)) else None
            if request.model is None:
                rebuild = bool(store.db.get("rebuild", bool))
                windows = store.windows.load("waiting", limit=limit)
                if (running or windows) and not joined(store):  # They would train a shared encoder.
                    windows += store.windows.load("unlabelled", limit=limit - len(windows))
            else:
                rebuild = store.models.get(request.model).history.rebuilt
                windows = store.windows.load("quarantined", models=range(request.model, request.model + 1))
            base = running
            if running and running.tainted and rebuild:
                base = next(iter(store.models.sound()), None)
            known = list(running.history.labels) if running else []
            windows, held = (_respelled(own, known) for own in (windows, store.windows.load("held")))
            plan = cls(request, store.db.get("revision", int), signal, limit, running, base, windows, held)
            if base is None:  # A learner cannot begin with unlabelled windows.
                lessons = windows + next(plan.relearned(store), [])
                return plan if any(window.label for window in lessons) else None
            return plan if windows or plan.is_rebuild else None

    @classmethod
    def taking(cls, store: Store, request: Request, offer: Shared) -> Self | None:
        """The running model, moved to a federation's version. None if no model runs."""
        with store.db.transaction(write=False):
            if (running := store.models.running()) is None or (signal := store.windows.signal) is None:
                return None
            held = _respelled(store.windows.load("held"), list(running.history.labels))
            return cls(request, store.db.get("revision", int), signal, 1, running, running, [], held, offer)

    @property
    def is_rebuild(self) -> bool:
        return self.base != self.running

    def relearned(self, store: Store) -> Iterator[list[Stored]]:
        """In a rebuild, what the running model learned after the base, `limit` windows at a time."""
        if self.running is None:
            return
        models, after = range(self.base.id + 1 if self.base else 0, self.running.id + 1), 0
        while windows := store.windows.load("learned", models=models, after=after, limit=self.limit):
            yield _respelled(windows, list(self.running.history.labels))
            after = windows[-1].id


def _respelled(windows: list[Stored], known: list[str]) -> list[Stored]:
    """`windows` with one spelling for each class. New classes are added to `known`."""
    spellings: dict[str | None, str] = {}
    for label in dict.fromkeys(window.label for window in windows):
        if label is not None:
            spellings[label] = spelled(label, known)
            known.append(spellings[label])
    return [replace(window, label=spellings.get(window.label)) for window in windows]
