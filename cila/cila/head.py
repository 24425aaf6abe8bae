"""A device's last layer: the fleet's prototypes, and personal ones learned from its own lessons."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, KeysView, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cila.centres import MAX_ANOMALY, Centres, distances_to
from cila.compatibility import mismatch
from cila.errors import InputError, StateError
from cila.head_file import Lesson, StoredHead, StoredNormal
from cila.labels import UNKNOWN, label_key, spelled
from cila.signal import Floats
from cila.snapshot import Outputs, Snapshot

LESSONS_KEPT = 32  # Windows in use for each class.
MAX_SUPERSEDED_BYTES = 1_000_000  # Of older windows, which an undo can bring back into use.
MAX_TAUGHT = 256
NORMAL_CENTRES = 32
LESSON_TOLERANCE = 2.9  # Times the threshold of a normal, since a lesson shows only one bout.
CONTRAST_RATE = 0.2
# Two logit biases. A fleet class that was taught has two prototypes, and would crowd out its neighbours.
TAUGHT_CLASS_PENALTY = 1.0
# A class that only this device knows rests on a few windows, so its prototype lies off its true mean.
OWN_CLASS_BONUS = 1.0


class Prediction(NamedTuple):
    label: str  # `nearest`, or `UNKNOWN` for a window that is like no class of the fleet's and no lesson.
    nearest: str
    confidence: float  # The probability of `nearest`, given that the window is of a known class.
    distance: float  # Squared, to the nearest prototype.
    anomaly: float  # At 1 or more it is unlike the device's own normal or, if there is none, unknown.


class Head:
    """Lessons are kept as raw windows, so they can be learned again under any later snapshot.

    The prototypes depend only on the snapshot and on each class's latest `LESSONS_KEPT` lessons. Older
    lessons are superseded: they are kept only so that `without` can bring them back.
    `normal` is what the device has learned without labels. `sensitivity` multiplies every anomaly.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        lessons: Iterable[Lesson] = (),
        idempotency_key: str = "",
        normal: Centres | None = None,
        sensitivity: float = 1.0,
    ) -> None:
        self.snapshot, self.normal, self.sensitivity = snapshot, normal, sensitivity
        self.idempotency_key = idempotency_key  # Of the last lesson, so that a runner teaches none twice.
        self.lessons = list(lessons)
        self._features: dict[bytes, Floats] = {}  # By window, for the lessons in use: see `_features_of`.
        # These two are made when needed, since each lesson changes them.
        self._layer: tuple[Floats, Floats] | None
        self._lesson_centres: tuple[Floats, NDArray[np.float64]] | None
        self._relearn()

    @property
    def uses_normal(self) -> bool:
        """A normal is kept, but not used, under a snapshot that is too old to give statistics."""
        return bool(self.normal and self.snapshot.metadata.device_threshold)

    def classify(self, windows: Floats) -> list[Prediction]:
        """For windows shaped (count, channels, window)."""
        return self.match(self.snapshot.run(windows))

    def match(self, outputs: Outputs) -> list[Prediction]:
        """For the snapshot's outputs for some windows."""
        metadata, embeddings = self.snapshot.metadata, outputs.embeddings
        weights, biases = self._layer = self._layer or self._as_layer()
        both = embeddings.dot(weights) + biases
        distances = np.minimum(both[:, : len(self.labels)], both[:, len(self.labels) :])
        scores = (distances + self._penalties) / -metadata.temperature
        totals, lengths = np.logaddexp.reduce(scores, 1).tolist(), np.vecdot(embeddings, embeddings).tolist()
        from_fleet, from_lessons, from_normal = self._anomalies(outputs)
        predictions = []
        for i, (best, closest) in enumerate(
            zip(scores.argmax(1).tolist(), distances.argmin(1).tolist(), strict=True)
        ):
            nearest, distance = self.labels[best], abs(distances.item(i, closest) + lengths[i])
            confidence = math.exp(min(0, scores.item(i, best) - totals[i]))
            novelty = from_fleet[i]
            if self._counts:  # As for the fleet's classes, both the prototypes and the centres must be near.
                taught = from_lessons[i] if metadata.has_centres else 0.0
                novelty = min(novelty, max(distance / metadata.unknown_threshold, taught))
            anomaly = min(from_normal[i], from_lessons[i]) if self.uses_normal else novelty
            label = nearest if novelty * self.sensitivity < 1 else UNKNOWN
            # In this order, `min` also replaces the NaN of a window that overflowed.
            anomaly = min(MAX_ANOMALY, anomaly * self.sensitivity)
            predictions.append(Prediction(label, nearest, confidence, distance, anomaly))
        return predictions

    def _anomalies(self, outputs: Outputs) -> tuple[list[float], list[float], list[float]]:
        """Each window's, against the fleet's classes, the centres of the lessons and those of `normal`."""
        threshold, statistics = self.snapshot.metadata.device_threshold, outputs.statistics
        from_lessons = from_normal = [math.inf] * len(statistics)
        if self._counts and (self.uses_normal or self.snapshot.metadata.has_centres):
            means, radii = self._lesson_centres = self._lesson_centres or self._centres_of_lessons()
            ratios = distances_to(statistics, means, self.snapshot.deviations) / radii
            from_lessons = (ratios.min(1) / (LESSON_TOLERANCE * threshold)).tolist()
        if self.normal and self.uses_normal:
            from_normal = (self.normal.scores(statistics) / threshold).tolist()
        return outputs.anomalies.tolist(), from_lessons, from_normal

    def _centres_of_lessons(self) -> tuple[Floats, NDArray[np.float64]]:
        """A mean and a radius for each taught class."""
        classes, dimensions = defaultdict(list), self._prototypes.shape[1]
        for lesson in _kept_and_in_use(self.lessons)[1]:
            classes[label_key(lesson.label)].append(self._features[lesson.window][dimensions:])
        centres = [Centres.around(np.vstack(each), self.snapshot.deviations) for each in classes.values()]
        return np.vstack([each.means for each in centres]), np.hstack([each.radii for each in centres])

    def learn_normal(self, windows: Floats, *, continues: bool = False) -> None:
        """Add back-to-back `windows` to what is normal here. They may be what `continues` the call before."""
        if not self.snapshot.metadata.device_threshold:
            raise StateError(
                "This snapshot is too old to learn a normal; run `cila learn` and export it again."
            )
        normal = self.normal or Centres(self.snapshot.deviations, NORMAL_CENTRES)
        for index, statistics in enumerate(self.snapshot.run(windows).statistics):
            normal.learn(statistics, continues=continues or index > 0)
        self.normal = normal if normal.counts else None

    def _as_layer(self) -> tuple[Floats, Floats]:
        """A linear layer that gives the squared distance to each of `_rows`, less the embedding's length."""
        prototypes = self._prototypes[self._rows.flatten()]
        return -2 * prototypes.T, np.vecdot(prototypes, prototypes)

    def teach(self, windows: Floats, label: str, lesson: int = 0, outputs: Outputs | None = None) -> None:
        """Learn the last `LESSONS_KEPT` of `windows`. `lesson` is a number by which `without` finds them.

        A caller that has already run the snapshot on those last windows may pass its `outputs`.
        """
        label, windows = spelled(label, self.labels), windows[-LESSONS_KEPT:]
        outputs = outputs or self.snapshot.run(windows)
        if not np.isfinite(embeddings := outputs.embeddings).all():
            raise InputError(f"A window of '{label}' holds values that are not finite, or far too large.")
        if label not in self._counts and len(self._counts) == MAX_TAUGHT:
            raise InputError(
                f"A head learns at most {MAX_TAUGHT} classes; teach '{label}' to the fleet instead."
            )
        for index, window in enumerate(windows):
            self.lessons.append(Lesson(label, window.astype("<f4").tobytes(), lesson))
            self._features[self.lessons[-1].window] = _features_of(outputs, index)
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
        self._layer = self._lesson_centres = None

        self.lessons, in_use = _kept_and_in_use(self.lessons)
        signal, known = self.snapshot.metadata.signal, self._features
        for window in {each.window for each in in_use} - known.keys():
            # One at a time, since onnxruntime never gives back the memory of a large batch.
            outputs = self.snapshot.run(np.frombuffer(window, "<f4").reshape(1, -1, signal.window))
            known[window] = _features_of(outputs, 0)
        self._features = {each.window: known[each.window] for each in in_use}
        spellings = {label_key(label): label for label in self.labels}
        for each in in_use:
            embedding = known[each.window][: self._prototypes.shape[1]]
            self.update(embedding, spellings.setdefault(label_key(each.label), each.label))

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
        self._layer = self._lesson_centres = None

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
        return self.restore(self.stored(), snapshot, "This head", self.sensitivity)

    def without(self, lesson: int) -> Self:
        """A head that was never taught `lesson`."""
        others = [each for each in self.lessons if each.number != lesson]
        return type(self)(self.snapshot, others, self.idempotency_key, self.normal, self.sensitivity)

    def stored(self) -> StoredHead:
        normal = StoredNormal.of(self.normal) if self.normal else None
        return StoredHead(self.snapshot.metadata.signal, self.idempotency_key, list(self.lessons), normal)

    def save(self, path: Path | str) -> None:
        """To add to a file that others may change, hold `cila.files.locked` on its folder from `load` on."""
        self.stored().write(Path(path))

    @classmethod
    def load(cls, path: Path | str, snapshot: Snapshot, sensitivity: float = 1.0) -> Self:
        return cls.restore(StoredHead.read(Path(path)), snapshot, path, sensitivity)

    @classmethod
    def restore(cls, stored: StoredHead, snapshot: Snapshot, name: object, sensitivity: float = 1.0) -> Self:
        if (stored.lessons or stored.normal) and (
            problem := mismatch(stored.signal, snapshot.metadata.signal)
        ):
            raise StateError(
                f"{name} was taught on another signal than the model's: {problem}. Start a new head."
            )
        normal = stored.normal.centres() if stored.normal else None
        if (
            normal
            and snapshot.metadata.device_threshold
            and len(normal.deviations) != len(snapshot.deviations)
        ):
            raise StateError(f"{name} learned its normal under another kind of model. Start a new head.")
        return cls(snapshot, stored.lessons, stored.idempotency_key, normal, sensitivity)


def _features_of(outputs: Outputs, index: int) -> Floats:
    """One window's embedding and then its statistics. onnxruntime's own arrays take far more memory."""
    return np.concatenate([outputs.embeddings[index], outputs.statistics[index]])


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
