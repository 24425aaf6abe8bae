"""The part of a device that infers and learns: this process, or a microcontroller behind a port."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from cila.energy import Cost
from cila.errors import StateError
from cila.files import locked
from cila.head import Head, Prediction
from cila.head_file import DamagedHead, Lesson, StoredHead
from cila.signal import Floats
from cila.snapshot import Outputs, Snapshot
from cila_device.damage import set_aside


class Engine(Protocol):
    """Each method raises `CilaError` for what it will never do, and `OSError` for what is worth a retry.

    `install` comes first at every start. Windows are shaped (count, channels, window).
    """

    @property
    def needs_image(self) -> bool: ...

    @property
    def idempotency_key(self) -> str:
        """The key of the last lesson stored, which tells after a crash what has yet to be taught."""

    @property
    def damage(self) -> str:
        """What was found damaged among the stored lessons, as a sentence; empty if nothing was."""

    def install(self, snapshot: Snapshot, image: bytes | None) -> None:
        """Run this model from now on, with the lessons so far, or raise and change nothing."""

    def classify(self, windows: Floats) -> tuple[list[Prediction], Outputs]:
        """A prediction for each window, and the snapshot's outputs behind them."""

    def teach(self, windows: Floats, label: str, lesson: int, idempotency_key: str) -> None:
        """Learn these windows as number `lesson`. They are stored with the key, by `store` at the latest."""

    def store(self) -> None:
        """Store what has been taught."""

    def forget(self, lesson: int) -> None:
        """Unlearn the windows taught as `lesson`, if any are left."""

    def own_cost(self, operation: str, size: int) -> Cost | None:
        """What the last `classify` or `teach` cost, if that ran on a processor other than this one."""


class HeadEngine:
    """onnxruntime and a `Head` that is kept at `path`, or only in memory.

    `cila teach` may add to the same file meanwhile. Its lessons are taken in when this engine next saves.
    """

    needs_image = False

    def __init__(self, path: Path | None = None) -> None:
        self.idempotency_key = self.damage = ""
        self._path, self._installed = path, False
        self._head: Head
        self._saved: list[Lesson] = []  # What the file held when this engine last read or wrote it.
        self._saved_digest = b""

    def install(self, snapshot: Snapshot, image: bytes | None) -> None:
        if self._installed:
            self._head = self._head.on(snapshot)
            return
        head = Head(snapshot)
        if self._path and self._path.exists():
            with locked(self._path.parent):
                try:
                    head, self._saved_digest = Head.load(self._path, snapshot), _digest(self._path)
                except DamagedHead:
                    kept = set_aside(self._path).name
                    self.damage = (
                        f"{self._path} is damaged, so its lessons are not in use. It is kept as {kept}."
                    )
        self._adopt(head)

    def classify(self, windows: Floats) -> tuple[list[Prediction], Outputs]:
        outputs = self._head.snapshot.run(windows)
        return self._head.match(outputs), outputs

    def teach(self, windows: Floats, label: str, lesson: int, idempotency_key: str) -> None:
        self._head.teach(windows, label, lesson)
        self._head.idempotency_key = idempotency_key

    def store(self) -> None:
        if self.idempotency_key != self._head.idempotency_key:
            self._save(lambda head: head)

    def forget(self, lesson: int) -> None:
        self._save(lambda head: head.without(lesson))

    def own_cost(self, operation: str, size: int) -> None:
        return None

    def _save(self, change: Callable[[Head], Head]) -> None:
        if not self._path:
            self._adopt(change(self._head))
            return
        with locked(self._path.parent):
            head = change(self._merged(self._path) if self._path.exists() else self._head)
            head.stored().overwrite(self._path)
            self._saved_digest = _digest(self._path)
        self._adopt(head)

    def _merged(self, path: Path) -> Head:
        """The lessons that are in the file now, followed by those that this engine has yet to save."""
        if _digest(path) == self._saved_digest:
            return self._head
        try:
            stored = StoredHead.read(path)
            known = {*self._saved, *stored.lessons}
            lessons = stored.lessons + [each for each in self._head.lessons if each not in known]
            merged = StoredHead(stored.signal, self._head.idempotency_key, lessons)
            return Head.restore(merged, self._head.snapshot, path)
        except StateError:
            kept = set_aside(path).name
            self.damage = f"{path} was damaged or replaced, so it was written anew. The old file is {kept}."
            return self._head

    def _adopt(self, head: Head) -> None:
        self._head, self._saved, self._installed = head, list(head.lessons), True
        self.idempotency_key = head.idempotency_key


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
