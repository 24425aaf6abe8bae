"""A head's lessons, for teaching them to a board or building them into a model."""

from collections import Counter

import numpy as np

from cila.head import LESSONS_KEPT, Head
from cila.labels import spelled
from cila.signal import Floats


def lessons_in_use(head: Head) -> list[tuple[str, Floats]]:
    """The label and the window of each lesson that is not superseded, oldest first."""
    window, counts, lessons = head.snapshot.metadata.signal.window, Counter[str](), []
    for lesson in reversed(head.lessons):
        counts[label := spelled(lesson.label, head.labels)] += 1
        if counts[label] <= LESSONS_KEPT:
            lessons.append((label, np.frombuffer(lesson.window, "<f4").reshape(-1, window)))
    return lessons[::-1]
