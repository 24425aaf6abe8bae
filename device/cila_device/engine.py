"""The part of a device that infers and learns: this process, or a microcontroller behind a port."""

from pathlib import Path
from typing import Protocol

from cila.energy import Cost
from cila.head import Head, Prediction
from cila.signal import Floats
from cila.snapshot import Snapshot


class Engine(Protocol):
    """Each method raises `CilaError` for what it will never do, and `OSError` for what is worth a retry.

    `install` comes first at every start. Windows are shaped (count, channels, window).
    """

    @property
    def needs_image(self) -> bool: ...

    @property
    def idempotency_key(self) -> str:
        """The key of the last lesson stored, which tells after a crash what has yet to be taught."""

    def install(self, snapshot: Snapshot, image: bytes | None) -> None:
        """Run this model from now on, with the lessons so far, or raise and change nothing."""

    def classify(self, windows: Floats) -> tuple[list[Prediction], Floats]:
        """A prediction and an embedding for each window."""

    def teach(self, windows: Floats, label: str, lesson: int, idempotency_key: str) -> None:
        """Learn these windows, and store them together with the key; lesson 0 may wait for `store`."""

    def store(self) -> None:
        """Store what has been taught."""

    def forget(self, lesson: int) -> None:
        """Unlearn the windows taught as `lesson`, if any are left."""

    def own_cost(self, operation: str, size: int) -> Cost | None:
        """What the last `classify` or `teach` cost, if that ran on a processor other than this one."""


class HeadEngine:
    """onnxruntime and a `Head` that is kept at `path`, or only in memory."""

    needs_image = False

    def __init__(self, path: Path | None = None) -> None:
        self.idempotency_key = ""
        self._path, self._installed = path, False
        self._head: Head

    def install(self, snapshot: Snapshot, image: bytes | None) -> None:
        if self._installed:
            self._head = self._head.on(snapshot)
        else:
            self._head = (
                Head.load(self._path, snapshot) if self._path and self._path.exists() else Head(snapshot)
            )
            self._installed, self.idempotency_key = True, self._head.idempotency_key

    def classify(self, windows: Floats) -> tuple[list[Prediction], Floats]:
        embeddings = self._head.snapshot.embed(windows)
        return self._head.match(embeddings), embeddings

    def teach(self, windows: Floats, label: str, lesson: int, idempotency_key: str) -> None:
        if (
            idempotency_key != self._head.idempotency_key
        ):  # Otherwise only the saving failed, and this is the retry.
            self._head.teach(windows, label, lesson)
            self._head.idempotency_key = idempotency_key
        if lesson:
            self.store()

    def store(self) -> None:
        if self.idempotency_key != self._head.idempotency_key:
            self._keep(self._head)

    def forget(self, lesson: int) -> None:
        self._keep(self._head.without(lesson))

    def own_cost(self, operation: str, size: int) -> None:
        return None

    def _keep(self, head: Head) -> None:
        if self._path:
            head.save(self._path)
        self._head, self.idempotency_key = head, head.idempotency_key
