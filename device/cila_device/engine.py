"""The part of a device that infers and learns: this process, or a microcontroller behind a port."""

import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from cila.energy import Cost, find_meter, measure
from cila.errors import StateError
from cila.files import locked
from cila.head import LESSONS_KEPT, Head, Prediction
from cila.head_file import DamagedHead, Lesson, StoredHead
from cila.signal import Floats
from cila.snapshot import Outputs, Snapshot
from cila_device.damage import set_aside

_BATCH_VALUES = 25_000


class Engine(Protocol):
    """Each method raises `CilaError` for what it will never do, and `OSError` for what is worth a retry.

    `install` comes first at every start. Windows are shaped (count, channels, window).
    """

    sensitivity: float  # It multiplies every anomaly.

    @property
    def parts(self) -> list[Cost]:
        """What each part of the last `teach` cost."""

    @property
    def needs_image(self) -> bool: ...

    @property
    def has_normal(self) -> bool:
        """Whether a prediction's anomaly is measured against the device's own normal."""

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

    def learn_normal(self, windows: Floats, *, continues: bool = False) -> None:
        """Add back-to-back windows to the normal, which is stored by `store` at the latest."""

    def forget_normal(self) -> None:
        """Measure anomalies against the classes again, also after a restart."""

    def store(self) -> None:
        """Store what has been taught, and the normal."""

    def forget(self, lesson: int) -> None:
        """Unlearn the windows taught as `lesson`, if any are left."""

    def relabel(self, old: str, new: str | None) -> None:
        """Rename, merge or remove a class among the lessons. If it is cut short, it can be repeated."""

    def own_cost(self, operation: str, size: int) -> Cost | None:
        """What the last `classify` or `teach` cost on another processor."""


class HeadEngine:
    """onnxruntime and a `Head` that is kept at `path`, or only in memory.

    `cila teach` may add to the same file meanwhile. Its lessons are taken in when this engine next saves.
    """

    needs_image = False

    def __init__(self, path: Path | None = None) -> None:
        self.idempotency_key = self.damage = ""
        self.sensitivity = 1.0
        self.parts: list[Cost] = []  # Of the last `teach`.
        self._path, self._installed = path, False
        self._head: Head
        self._saved: list[Lesson] = []  # What the file held when this engine last read or wrote it.
        self._saved_digest = b""
        self._unsaved_normal: list[tuple[Floats, bool]] = []  # Each call of `learn_normal` since then.

    @property
    def has_normal(self) -> bool:
        return self._installed and self._head.uses_normal

    @property
    def labels(self) -> list[str]:
        """The snapshot's classes, and then those that only the lessons have."""
        return self._head.labels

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
        outputs, self._head.sensitivity = self._run(windows), self.sensitivity
        return self._head.match(outputs), outputs

    def teach(self, windows: Floats, label: str, lesson: int, idempotency_key: str) -> None:
        with measure(find_meter(), "embedding") as embedding:
            outputs = self._run(windows[-LESSONS_KEPT:])
        with measure(find_meter(), "head step") as step:
            self._head.teach(windows, label, lesson, outputs)
        self._head.idempotency_key, self.parts = idempotency_key, [embedding.cost, step.cost]

    def learn_normal(self, windows: Floats, *, continues: bool = False) -> None:
        self._head.learn_normal(windows, continues=continues)
        self._unsaved_normal.append((windows.copy(), continues))

    def store(self) -> None:
        if self.idempotency_key != self._head.idempotency_key or self._unsaved_normal:
            self._save(lambda head: head)

    def forget(self, lesson: int) -> None:
        self._save(lambda head: head.without(lesson))

    def forget_normal(self) -> None:
        self._edit(lambda stored: replace(stored, normal=None))

    def relabel(self, old: str, new: str | None) -> None:
        self._edit(lambda stored: stored.relabelled(old, new))

    def own_cost(self, operation: str, size: int) -> None:
        return None

    def _run(self, windows: Floats) -> Outputs:
        """In small batches, since onnxruntime never gives back the memory of a large one."""
        size = max(1, _BATCH_VALUES // math.prod(windows.shape[1:]))
        if len(windows) <= size:
            return self._head.snapshot.run(windows)
        parts = [self._head.snapshot.run(windows[i : i + size]) for i in range(0, len(windows), size)]
        return Outputs(*map(np.concatenate, zip(*parts, strict=True)))

    def _edit(self, edit: Callable[[StoredHead], StoredHead]) -> None:
        """This needs no model, so it also reaches the file of a device that is waiting for one."""
        if self._installed:
            self._save(lambda head: Head.restore(edit(head.stored()), head.snapshot, self._path))
        elif self._path and self._path.exists():
            with locked(self._path.parent):
                edit(StoredHead.read(self._path)).overwrite(self._path)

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
        """The lessons and the normal that are in the file now, and then what this engine has yet to save."""
        if _digest(path) == self._saved_digest:
            return self._head
        try:
            stored = StoredHead.read(path)
            known = {*self._saved, *stored.lessons}
            lessons = stored.lessons + [each for each in self._head.lessons if each not in known]
            merged = StoredHead(stored.signal, self._head.idempotency_key, lessons, stored.normal)
            head = Head.restore(merged, self._head.snapshot, path)
        except StateError:
            kept = set_aside(path).name
            self.damage = f"{path} was damaged or replaced, so it was written anew. The old file is {kept}."
            return self._head
        if head.snapshot.metadata.device_threshold:
            for windows, continues in self._unsaved_normal:
                head.learn_normal(windows, continues=continues)
        return head

    def _adopt(self, head: Head) -> None:
        self._head, self._saved, self._installed = head, list(head.lessons), True
        self.idempotency_key, self._unsaved_normal = head.idempotency_key, []


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
