"""Samples as they were read, before they are fitted to a model's signal."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cila.signal import Floats

Times = NDArray[np.float64]
Mask = NDArray[np.bool_]

MAX_LISTED = 20  # How many of a file's faults of one kind are listed; the others are only counted.


def quantile(values: NDArray[Any], share: float = 0.5) -> float:
    """The value with `share` of the others below it. numpy's own imports numpy.ma, which slows each start."""
    return float(np.sort(values)[int(share * (len(values) - 1))])


@dataclass(frozen=True)
class Rows:
    """Consecutive samples of one file or stream. Every array has one entry for each."""

    values: Floats  # Shaped (count, channels).
    times: Times  # As the time column has them, or zeros; in seconds once a `Clock` has read them.
    labels: NDArray[np.object_]  # Text, which is empty for an unlabelled sample.
    lines: NDArray[np.int64]  # Counted from 1.
    breaks: Mask  # Whether a sample does not follow on from the one before.

    @classmethod
    def of(cls, values: Floats, lines: NDArray[np.int64]) -> "Rows":
        """Rows with no times, labels or breaks yet."""
        count = len(values)
        return cls(
            values, np.zeros(count), np.array([""], object).repeat(count), lines, np.zeros(count, bool)
        )

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, which: slice | Mask | NDArray[np.intp]) -> "Rows":
        return Rows(
            self.values[which], self.times[which], self.labels[which], self.lines[which], self.breaks[which]
        )

    def by_label(self) -> "Rows":
        """Each label's rows together, with no breaks between them."""
        places: dict[str, int] = {}
        order = np.argsort([places.setdefault(label, len(places)) for label in self.labels], kind="stable")
        return replace(self[order], breaks=np.zeros(len(self), bool))


@dataclass
class Rejects:
    """How many lines held no usable sample, and why for the first few."""

    count: int = 0
    first: list[tuple[int, str]] = field(default_factory=list)

    def add(self, line: int, reason: str) -> None:
        self.count += 1
        if len(self.first) < MAX_LISTED:
            self.first.append((line, reason))

    def __str__(self) -> str:
        line, reason = self.first[0]
        return f"line {line}: {reason}" + (f" (and {self.count - 1:,} more)" if self.count > 1 else "")
