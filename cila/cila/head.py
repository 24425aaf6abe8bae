"""A device's last layer: the fleet's prototypes, and personal ones learned from its own lessons."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np

from cila.errors import InputError, StateError
from cila.files import write_atomically
from cila.formats import Format
from cila.labels import UNKNOWN, label_key, spelled
from cila.signal import Floats, Signal
from cila.snapshot import Snapshot

FORMAT = Format("head", 1, "teach a new one with `cila teach`")
LESSONS_KEPT = 32  # For each class. It is also the most that a prototype's past counts for.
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


@dataclass(frozen=True)
class Lesson:
    label: str
    window: bytes  # Little-endian float32, shaped (channels, window).
    number: int


class _Saved(msgspec.Struct, kw_only=True):
    format: int
    signal: Signal
    idempotency_key: str = msgspec.field(name="mark")
    lessons: list[Lesson]


class Head:
    """Lessons are kept as raw windows, so they can be taught again under any later snapshot."""

    def __init__(self, snapshot: Snapshot, lessons: Iterable[Lesson] = (), idempotency_key: str = "") -> None:
        self.snapshot = snapshot
        self.idempotency_key = (
            idempotency_key  # Saved with the lessons, for a caller that must count each of them once.
        )
        self.labels = list(snapshot.metadata.labels)
        self.lessons = list(lessons)
        # A row for each of the fleet's classes, then one for each taught class.
        self._prototypes = snapshot.prototypes.copy()
        self._fleet = len(self.labels)
        self._counts: dict[str, int] = {}  # The windows behind each personal prototype.
        # For each label: its fleet row and its personal row, or twice the only one that it has.
        self._rows = np.tile(np.arange(self._fleet), (2, 1))
        self._penalties = np.zeros(self._fleet, np.float32)
        self._layer: tuple[Floats, Floats] | None = None  # Made when needed, since each lesson changes it.

        signal = snapshot.metadata.signal
        windows = np.frombuffer(b"".join(lesson.window for lesson in self.lessons), "<f4")
        embeddings = snapshot.embed(windows.reshape(-1, len(signal.channels), signal.window))
        for lesson, embedding in zip(self.lessons, embeddings, strict=True):
            self.update(embedding, spelled(lesson.label, self.labels))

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
        """Learn from each window, and keep the class's latest. `lesson` is a number for `without`."""
        label = spelled(label, self.labels)
        embeddings = self.snapshot.embed(windows)
        if not np.isfinite(embeddings).all():
            raise InputError(f"A window of '{label}' holds values that are not finite, or far too large.")
        if label not in self._counts and len(self._counts) == MAX_TAUGHT:
            raise InputError(
                f"A head learns at most {MAX_TAUGHT} classes; teach '{label}' to the fleet instead."
            )
        for embedding in embeddings:
            self.update(embedding, label)
        self.lessons += [
            Lesson(label, each.astype("<f4").tobytes(), lesson) for each in windows[-LESSONS_KEPT:]
        ]
        own = [i for i, each in enumerate(self.lessons) if label_key(each.label) == label_key(label)]
        for i in reversed(own[:-LESSONS_KEPT]):
            del self.lessons[i]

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
        _check_signal(self.snapshot.metadata.signal, self.lessons, snapshot, "This head")
        return type(self)(snapshot, self.lessons, self.idempotency_key)

    def without(self, lesson: int) -> Self:
        """A head that was never taught `lesson`."""
        return type(self)(
            self.snapshot, [each for each in self.lessons if each.number != lesson], self.idempotency_key
        )

    def save(self, path: Path | str) -> None:
        saved = _Saved(
            format=FORMAT.version,
            signal=self.snapshot.metadata.signal,
            idempotency_key=self.idempotency_key,
            lessons=self.lessons,
        )
        write_atomically(Path(path), msgspec.msgpack.encode(saved), private=True)

    @classmethod
    def load(cls, path: Path | str, snapshot: Snapshot) -> Self:
        saved = FORMAT.decode(Path(path).read_bytes(), _Saved, path, msgspec.msgpack)
        _check_signal(saved.signal, saved.lessons, snapshot, str(path))
        return cls(snapshot, saved.lessons, saved.idempotency_key)


def _check_signal(taught_on: Signal, lessons: list[Lesson], snapshot: Snapshot, name: str) -> None:
    ours, theirs = (
        f"{each.window} samples of {', '.join(each.channels)} at {each.rate_hz:g} Hz"
        for each in (taught_on, snapshot.metadata.signal)
    )
    if lessons and ours != theirs:
        raise StateError(
            f"{name} holds lessons of {ours}, but the snapshot takes {theirs}; start a new head."
        )
