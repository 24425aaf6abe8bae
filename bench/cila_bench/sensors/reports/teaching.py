"""What an unseen person gains and loses by labelling a few windows on their own device."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from cila.head import Head
from cila.signal import Floats, Segment
from cila.snapshot import Snapshot
from cila_bench.sensors.run import Figures
from cila_bench.sensors.streams import Stream, sources

LESSON_WINDOWS = 5


class _Wearer:
    """Teaches their first windows of a class, and is scored on those that follow after a window's gap."""

    def __init__(self, segments: Sequence[Segment], snapshot: Snapshot) -> None:
        window = snapshot.metadata.signal.window
        self._snapshot = snapshot
        self._lessons: dict[str, list[Floats]] = defaultdict(list)
        rest: dict[str, list[Floats]] = defaultdict(list)
        for segment in segments:
            label, windows = str(segment.label), segment.windows(window, window)
            taught = windows[: LESSON_WINDOWS - len(self._lessons[label])]
            self._lessons[label].extend(taught)
            rest[label].extend(windows[len(taught) + 1 :] if len(taught) else windows)
        self._outputs = {label: snapshot.run(np.stack(each)) for label, each in rest.items() if each}

    def recall(
        self, scored: Collection[str], taught: Collection[str], *, by_nearest: bool = False
    ) -> float | None:
        """The mean over the `scored` classes that this person has. By default `unknown` is a miss."""
        head = Head(self._snapshot)
        for label in sorted(self._lessons.keys() & taught):
            head.teach(np.stack(self._lessons[label]), label)
        recalls = [
            statistics.fmean(
                (each.nearest if by_nearest else each.label) == label for each in head.match(outputs)
            )
            for label, outputs in self._outputs.items()
            if label in scored
        ]
        return 100 * statistics.fmean(recalls) if recalls else None


def teaching(stream: Stream, snapshots: Sequence[Snapshot]) -> Figures:
    """`snapshots` are those after each increment. The last but one has never seen the last classes."""
    found: dict[str, list[float | None]] = defaultdict(list)
    labels, halves = stream.labels, (stream.labels[::2], stream.labels[1::2])
    for person in sources(stream.unseen):
        own = [each for each in stream.unseen if each.source == person]
        wearer = _Wearer(own, snapshots[-1])
        for name, lessons in ("before", ()), ("after", labels):
            found[name].append(wearer.recall(labels, lessons))
            found[f"{name}_by_nearest"].append(wearer.recall(labels, lessons, by_nearest=True))
        for taught, others in halves, halves[::-1]:
            found["half_taught_gain"].append(_change(wearer, taught, taught))
            found["half_others_gain"].append(_change(wearer, others, taught))
        if len(snapshots) > 1:
            wearer, known = _Wearer(own, snapshots[-2]), snapshots[-2].metadata.labels
            for new in (label for label in labels if label not in known):
                found["new_class_recall"].append(wearer.recall([new], [new]))
                found["new_class_others_gain"].append(_change(wearer, known, [new]))
    measured = {name: [each for each in values if each is not None] for name, values in found.items()}
    return {name: statistics.fmean(values) for name, values in measured.items() if values}


def _change(wearer: _Wearer, scored: Collection[str], taught: Collection[str]) -> float | None:
    before, after = wearer.recall(scored, ()), wearer.recall(scored, taught)
    return None if before is None or after is None else after - before
