"""Counts and statistics for the heartbeat, which reveal no single window."""

import itertools
from collections import deque

import numpy as np

from cila.centres import Centres
from cila.head import Head, Prediction
from cila.labels import UNKNOWN
from cila.messages import MAX_SIGNATURE_BYTES, Statistics
from cila.signal import Floats
from cila.snapshot import Outputs, Snapshot

BLOCK_WINDOWS = 8  # A short activity fills a block, and its mean still hides each window.
_KEPT = 16  # Older blocks make way.


class Watch:
    """Counts and statistics use the fleet's prototypes alone, since the device's lessons would mask drift."""

    def __init__(self) -> None:
        self.windows = self.unknown = 0
        self.blocks: deque[Statistics] = deque(maxlen=_KEPT)
        self._numbers = itertools.count(1)
        self._filling: dict[str, list[tuple[Prediction, Floats, Floats]]] = {}

    def begin(self, snapshot: Snapshot) -> None:
        self._fleet = Head(snapshot)
        self._filling = {}
        self.windows = self.unknown = 0

    def see(self, outputs: Outputs) -> None:
        rows = zip(self._fleet.match(outputs), outputs.embeddings, outputs.statistics, strict=True)
        for plain, embedding, statistics in rows:
            self.windows += 1
            self.unknown += plain.label == UNKNOWN
            self._tally(plain, embedding, statistics)

    def reported(self, block: int) -> None:
        while self.blocks and self.blocks[0].block <= block:
            self.blocks.popleft()

    def _tally(self, plain: Prediction, embedding: Floats, statistics: Floats) -> None:
        block = self._filling.setdefault(plain.nearest, [])
        block.append((plain, embedding.copy(), statistics.copy()))
        if len(block) < BLOCK_WINDOWS:
            return
        predictions, embeddings, rows = zip(*self._filling.pop(plain.nearest), strict=True)
        mean = np.mean(embeddings, axis=0)
        distance = float(np.mean([each.distance for each in predictions]))
        if np.isfinite([*mean, distance]).all():  # An overflow must not make every heartbeat malformed.
            self.blocks.append(
                Statistics(
                    next(self._numbers),
                    plain.nearest,
                    self._fleet.snapshot.metadata.encoder_id,
                    len(block),
                    sum(each.label == UNKNOWN for each in predictions),
                    distance,
                    tuple(mean.tolist()),
                    *signature_and_spread(Centres.around(np.array(rows), self._fleet.snapshot.deviations)),
                )
            )


def signature_and_spread(centre: Centres) -> tuple[bytes, float]:
    """There are none unless the statistics are finite, and fit in a message."""
    signature = centre.means.astype("<f4").tobytes()
    if (
        not 0 < len(signature) <= MAX_SIGNATURE_BYTES
        or not np.isfinite([*centre.means[0], *centre.scatters]).all()
    ):
        return b"", 0.0
    return signature, float(centre.scatters[0] / centre.counts[0])
