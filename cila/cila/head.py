"""A device's last layer: the fleet's prototypes, and personal ones learned from its own lessons."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, KeysView, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from cila.compatibility import mismatch
from cila.errors import InputError, StateError
from cila.head_file import Lesson, StoredHead
from cila.labels import UNKNOWN, label_key, spelled
from cila.signal import Floats
from cila.snapshot import Snapshot

LESSONS_KEPT = 32  # Windows in use for each class.
MAX_SUPERSEDED_BYTES = 1_000_000  # Of older windows, which an undo can bring back into use.
MAX_TAUGHT = 256
CONTRAST_RATE = 0.2
# Two logit biases. A fleet class that was taught has two prototypes, and would crowd out its neighbours.
TAUGHT_CLASS_PENALTY = 1.0
# A class that only this device knows rests on a few windows, so its prototype lies off its true mean.
OWN_CLASS_BONUS = 1.0


class Prediction(NamedTuple):
    label: str  # `nearest`, or `UNKNOWN` when `distance` is past the unknown threshold.
    nearest: str
    confidence: float  # The probability of `nearest`, given that the window is of a known class.
    distance: float  # Squared, to the nearest prototype.


class Head:
    """Lessons are kept as raw windows, so they can be learned again under any later snapshot.

    The prototypes depend only on the snapshot and on each class's latest `LESSONS_KEPT` lessons. Older
    lessons are superseded: they are kept only so that `without` can bring them back.
    """

    def __init__(self, snapshot: Snapshot, lessons: Iterable[Lesson] = (), idempotency_key: str = "") -> None:
        self.snapshot = snapshot
        self.idempotency_key = idempotency_key  # Of the last lesson, so that a runner teaches none twice.
        self.lessons = list(lessons)
        self._embeddings: dict[bytes, Floats] = {}  # By window, for the lessons in use.
        self._layer: tuple[Floats, Floats] | None  # Made when needed, since each lesson changes it.
        self._relearn()

    def classify(self, windows: Floats) -> list[Prediction]:
        """For windows shaped (count, channels, window)."""
        return self.match(self.snapshot.embed(windows))

    def match(self, embeddings: Floats) -> list[Prediction]:
        """For embeddings shaped (count, dimensions)."""
        metadata = self.snapshot.metadata
        weights, biases = self._layer = self._layer or self._as_layer()
        both = embeddings.dot(weights) + biases
        distances = np.minimum(both[:, : len(self.labels)], both[:, len(self.labels) :])
        scores = (distances + self._penalties) / -metadata.temperature
        totals, lengths = np.logaddexp.reduce(scores, 1).tolist(), np.vecdot(embeddings, embeddings).tolist()
        predictions = []
        for i, (best, closest) in enumerate(
            zip(scores.argmax(1).tolist(), distances.argmin(1).tolist(), strict=True)
        ):
            nearest, distance = self.labels[best], abs(distances.item(i, closest) + lengths[i])
            confidence = math.exp(min(0, scores.item(i, best) - totals[i]))
            predictions.append(
                Prediction(
                    nearest if distance <= metadata.unknown_threshold else UNKNOWN,
                    nearest,
                    confidence,
                    distance,
                )
            )
        return predictions

    def _as_layer(self) -> tuple[Floats, Floats]:
        """A linear layer that gives the squared distance to each of `_rows`, less the embedding's length."""
        prototypes = self._prototypes[self._rows.flatten()]
        return -2 * prototypes.T, np.vecdot(prototypes, prototypes)

    def teach(self, windows: Floats, label: str, lesson: int = 0) -> None:
        """Learn the last `LESSONS_KEPT` of `windows`. `lesson` is a number by which `without` finds them."""
        label, windows = spelled(label, self.labels), windows[-LESSONS_KEPT:]
        embeddings = self.snapshot.embed(windows)
        if not np.isfinite(embeddings).all():
            raise InputError(f"A window of '{label}' holds values that are not finite, or far too large.")
        if label not in self._counts and len(self._counts) == MAX_TAUGHT:
            raise InputError(
                f"A head learns at most {MAX_TAUGHT} classes; teach '{label}' to the fleet instead."
            )
        for window, embedding in zip(windows, embeddings, strict=True):
            self.lessons.append(Lesson(label, window.astype("<f4").tobytes(), lesson))
            self._embeddings[self.lessons[-1].window] = embedding
        if sum(label_key(each.label) == label_key(label) for each in self.lessons) > LESSONS_KEPT:
            self._relearn()  # A step cannot be taken back, so the superseded lessons are left out this way.
        else:
            for embedding in embeddings:
                self.update(embedding, label)

    def _relearn(self) -> None:
        """Start from the fleet's prototypes, and learn the lessons that are in use, oldest first."""
        self.labels = list(self.snapshot.metadata.labels)
        # A row for each of the fleet's classes, then one for each taught class.
        self._prototypes = self.snapshot.prototypes.copy()
        self._fleet = len(self.labels)
        self._counts: dict[str, int] = {}  # The windows behind each personal prototype.
        # For each label: its fleet row and its personal row, or twice the only one that it has.
        self._rows = np.tile(np.arange(self._fleet), (2, 1))
        self._penalties = np.zeros(self._fleet, np.float32)
        self._layer = None

        self.lessons, in_use = _kept_and_in_use(self.lessons)
        signal, known = self.snapshot.metadata.signal, self._embeddings
        for window in {each.window for each in in_use} - known.keys():
            # One at a time, since onnxruntime never gives back the memory of a large batch.
            [known[window]] = self.snapshot.embed(np.frombuffer(window, "<f4").reshape(1, -1, signal.window))
        self._embeddings = {each.window: known[each.window] for each in in_use}
        spellings = {label_key(label): label for label in self.labels}
        for each in in_use:
            self.update(known[each.window], spellings.setdefault(label_key(each.label), each.label))

    def update(self, embedding: Floats, label: str) -> None:
        """One lesson: the personal prototype's running mean, then a contrastive step.

        The step descends InfoNCE between the embedding and all prototypes. It moves only personal
        ones, since pushing the fleet's away costs the classes that were never taught.
        """
        if label not in self._counts:
            self._add_prototype(label, embedding)
        count = self._counts[label] = min(self._counts[label] + 1, LESSONS_KEPT)
        shared, row = self._rows[:, self.labels.index(label)].tolist()
        prototypes = self._prototypes
        prototypes[row] += (embedding - prototypes[row]) / count

        gaps = embedding - prototypes
        distances = np.vecdot(gaps, gaps)
        odds = np.exp((distances[distances.argmin()] - distances) / self.snapshot.metadata.temperature)
        total = float(odds.sum())
        odds[row] += (odds[shared] if shared != row else 0) - total
        personal = slice(self._fleet, None)
        prototypes[personal] -= (odds[personal, None] * (CONTRAST_RATE / total)) * gaps[personal]
        self._layer = None

    def _add_prototype(self, label: str, embedding: Floats) -> None:
        """It starts at the fleet's prototype, which counts for one window, or at a new class's first."""
        row, temperature = len(self._prototypes), self.snapshot.metadata.temperature
        if label in self.labels:
            number = self.labels.index(label)
            start, self._counts[label] = self._prototypes[number], 1
            self._rows[1, number], self._penalties[number] = row, TAUGHT_CLASS_PENALTY * temperature
        else:
            start, self._counts[label] = embedding, 0
            self.labels.append(label)
            self._rows = np.append(self._rows, [[row], [row]], axis=1)
            self._penalties = np.append(self._penalties, np.float32(-OWN_CLASS_BONUS * temperature))
        self._prototypes = np.vstack([self._prototypes, start])

    def on(self, snapshot: Snapshot) -> Self:
        """A head with the same lessons under another snapshot."""
        return self.restore(self.stored(), snapshot, "This head")

    def without(self, lesson: int) -> Self:
        """A head that was never taught `lesson`."""
        others = [each for each in self.lessons if each.number != lesson]
        return type(self)(self.snapshot, others, self.idempotency_key)

    def stored(self) -> StoredHead:
        return StoredHead(self.snapshot.metadata.signal, self.idempotency_key, list(self.lessons))

    def save(self, path: Path | str) -> None:
        """To add to a file that others may change, hold `cila.files.locked` on its folder from `load` on."""
        self.stored().write(Path(path))

    @classmethod
    def load(cls, path: Path | str, snapshot: Snapshot) -> Self:
        return cls.restore(StoredHead.read(Path(path)), snapshot, path)

    @classmethod
    def restore(cls, stored: StoredHead, snapshot: Snapshot, name: object) -> Self:
        if stored.lessons and (problem := mismatch(stored.signal, snapshot.metadata.signal)):
            raise StateError(
                f"{name} was taught on another signal than the model's: {problem}. Start a new head."
            )
        return cls(snapshot, stored.lessons, stored.idempotency_key)


def _kept_and_in_use(lessons: list[Lesson]) -> tuple[list[Lesson], list[Lesson]]:
    """The lessons worth keeping, and those among them that are not superseded. Both keep their order."""
    # Lessons with one number are withdrawn together, so only their latest can ever come into use.
    never_used = _superseded([(label_key(each.label), each.number) for each in lessons])
    lessons = [each for index, each in enumerate(lessons) if index not in never_used]
    superseded = _superseded([label_key(each.label) for each in lessons])
    room = max(LESSONS_KEPT, MAX_SUPERSEDED_BYTES // len(lessons[0].window)) if lessons else 0
    dropped = set(list(superseded)[:-room])
    return (
        [each for index, each in enumerate(lessons) if index not in dropped],
        [each for index, each in enumerate(lessons) if index not in superseded],
    )


def _superseded(groups: Sequence[Hashable]) -> KeysView[int]:
    """The items that have `LESSONS_KEPT` later ones in their group, in the order in which that came about."""
    members: dict[Hashable, list[int]] = defaultdict(list)
    superseded = {}
    for index, group in enumerate(groups):
        members[group].append(index)
        if len(members[group]) > LESSONS_KEPT:
            superseded[members[group][-LESSONS_KEPT - 1]] = index
    return superseded.keys()
