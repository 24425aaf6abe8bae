"""How often a model is right on labelled recordings, and which files and labels to look at again."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from cila.head import Prediction
from cila.labels import UNKNOWN, label_key, spelled
from cila.names import listed
from cila.signal import Floats

WORST_FILES = 10
MAP_WINDOWS = 2000
# A file is likely mislabelled if this much of it is surely one other class, and this much of its own class's
# other files is right.
_MISLABELLED_SHARE, _SURE, _RIGHT_ELSEWHERE = 0.8, 0.9, 0.7
# Two classes may be one if their names are alike, and one takes this share of the other's windows.
_TAKEN_SHARE = 0.05


class Answered(NamedTuple):
    """One window of a recording, shaped (channels, time), and what a head made of it."""

    file: str
    start_s: float
    truth: str
    window: Floats
    embedding: Floats
    prediction: Prediction


@dataclass
class FileResult:
    """The windows that have one label in one file."""

    file: str
    label: str
    answers: Counter[str] = field(default_factory=Counter)
    sure_answers: Counter[str] = field(default_factory=Counter)
    worst: Answered | None = None  # Its most confident mistake. Only the worst files keep theirs.
    likely_label: str | None = None  # If it seems to be mislabelled.

    @property
    def wrong(self) -> int:
        return self.answers.total() - self.answers[self.label]

    @property
    def mistaken_for(self) -> str:
        return next(answer for answer, _ in self.answers.most_common() if answer != self.label)

    def add(self, answered: Answered) -> None:
        answer, confidence = answered.prediction.label, answered.prediction.confidence
        self.answers[answer] += 1
        self.sure_answers[answer] += confidence >= _SURE
        if answer != self.label and (not self.worst or confidence > self.worst.prediction.confidence):
            self.worst = answered._replace(window=answered.window.copy())


@dataclass(frozen=True)
class Evaluation:
    """`confusion[truth][answer]` counts windows. An answer may be `unknown`, which is a miss."""

    confusion: dict[str, dict[str, int]]
    worst_files: list[FileResult]  # Likely mislabels first, then those that are most often wrong.
    points: list[tuple[str, str, Floats]]  # The truth, answer and embedding of an even draw of the windows.
    unlearned: list[str]  # True classes that the model does not have. Their files are not among the worst.

    @classmethod
    def of(cls, windows: Iterable[Answered], labels: Sequence[str]) -> Self:
        """True labels are spelled as in `labels`."""
        confusion: dict[str, Counter[str]] = defaultdict(Counter)
        files: dict[tuple[str, str], FileResult] = {}
        points: list[tuple[str, str, Floats]] = []
        known = set(labels)
        spelling, generator = cache(lambda truth: spelled(truth, [*labels, *confusion])), random.Random(0)
        for seen, answered in enumerate(windows, 1):
            truth, answer = spelling(answered.truth), answered.prediction.label
            confusion[truth][answer] += 1
            if truth in known:
                if (key := (answered.file, truth)) not in files:
                    _drop_spare_windows(files)
                    files[key] = FileResult(*key)
                files[key].add(answered)
            if (place := seen - 1 if seen <= MAP_WINDOWS else generator.randrange(seen)) < MAP_WINDOWS:
                points[place : place + 1] = [(truth, answer, answered.embedding.copy())]
        for result in files.values():
            result.likely_label = _likely_label(result, confusion[result.label])
        rows = {truth: dict(confusion[truth]) for truth in sorted(confusion)}
        return cls(rows, _worst(files.values()), points, sorted(confusion.keys() - known))

    @property
    def recall(self) -> dict[str, float]:
        return {truth: row.get(truth, 0) / sum(row.values()) for truth, row in self.confusion.items()}

    @property
    def mean_recall(self) -> float:
        return sum(self.recall.values()) / len(self.confusion)

    @property
    def answers(self) -> list[str]:
        """The matrix's columns: the true classes, any others that were answered, then `unknown`."""
        others = {answer for row in self.confusion.values() for answer in row} - {*self.confusion, UNKNOWN}
        return [*self.confusion, *sorted(others), UNKNOWN]

    @property
    def advice(self) -> list[str]:
        """Sentences about missing classes, likely mislabels, and one class that may have two spellings."""
        found = [f"The model has not learned {listed(self.unlearned)}."] if self.unlearned else []
        found += [
            f"{each.file} is labelled '{each.label}', but looks like '{each.likely_label}'."
            for each in self.worst_files
            if each.likely_label
        ]
        pairs: dict[frozenset[str], str] = {}
        for truth, row in self.confusion.items():
            for answer, count in row.items():
                if (share := count / sum(row.values())) >= _TAKEN_SHARE and _is_misspelling(truth, answer):
                    pairs.setdefault(
                        frozenset((truth, answer)),
                        f"'{answer}' takes {share:.0%} of '{truth}', and their names are alike. "
                        "If they are one class, `cila classes merge` joins them.",
                    )
        return [*found, *pairs.values()]


def _is_misspelling(one: str, other: str) -> bool:
    """Whether two names differ only in punctuation, in the order of their letters or in one letter.

    >>> [_is_misspelling(*pair.split()) for pair in ("circle cirlce", "walk walks", "gear1 gear2", "up down")]
    [True, True, False, False]
    """
    ours, theirs = (Counter(filter(str.isalnum, label_key(name))) for name in (one, other))
    extra, missing = ours - theirs, theirs - ours
    is_slip = max(extra.total(), missing.total()) <= 1 and all(map(str.isalpha, extra + missing))
    return is_slip and ours.total() >= 4 and other not in (one, UNKNOWN)


def _likely_label(result: FileResult, of_class: Counter[str]) -> str | None:
    [(answer, count)] = result.sure_answers.most_common(1)
    elsewhere = of_class - result.answers
    if answer in (result.label, UNKNOWN) or count < _MISLABELLED_SHARE * result.answers.total():
        return None
    return answer if elsewhere and elsewhere[result.label] >= _RIGHT_ELSEWHERE * elsewhere.total() else None


def _worst(results: Iterable[FileResult], count: int = WORST_FILES) -> list[FileResult]:
    def badness(result: FileResult) -> tuple[bool, float, int]:
        return bool(result.likely_label), result.wrong / result.answers.total(), result.sure_answers.total()

    return sorted((result for result in results if result.wrong), key=badness, reverse=True)[:count]


def _drop_spare_windows(files: dict[tuple[str, str], FileResult]) -> None:
    """Now and then, so that thousands of wrong files do not each keep a window."""
    if len(files) % 1000 == 999:
        for result in _worst((each for each in files.values() if each.worst), len(files))[200:]:
            result.worst = None


def map_of(points: Sequence[tuple[str, str, Floats]]) -> Floats:
    """The embeddings along their first two principal components, shaped (points, 2) and from 0 to 1."""
    embeddings = np.nan_to_num(np.array([embedding for _, _, embedding in points]), posinf=0, neginf=0)
    embeddings -= embeddings.mean(0)
    places = embeddings @ np.linalg.eigh(embeddings.T @ embeddings).eigenvectors[:, :-3:-1]
    return np.asarray((places - places.min(0)) / (np.ptp(places, axis=0) + 1e-12))
