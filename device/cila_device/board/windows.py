"""Sending windows to a board."""

from contextlib import suppress

import numpy as np

from cila.microcontroller import CHUNK_BYTES, Kind
from cila.signal import Floats
from cila_device.board.link import SerialLink

_MAX_SAMPLES = 2**31  # Of one stream. The board counts them in 32 bits.


class WindowSender:
    """Windows of gestures and words overlap by far the most, and the board keeps what it was sent."""

    def __init__(self, link: SerialLink) -> None:
        self.hop = 0  # Samples between the windows of such a model.
        self._link = link
        self._last: Floats | None = None
        self._sent = 0  # Samples, since the board last started a window afresh.

    def ask(self, window: Floats, kind: Kind, body: bytes) -> bytes:
        """Make a request about `window`. If it lies `hop` samples after the last one, only those are sent."""
        hop, last, self._last = self.hop, self._last, None
        if (
            hop
            and last is not None
            and self._sent < _MAX_SAMPLES
            and np.array_equal(window[:, :-hop], last[:, hop:])
        ):
            with suppress(ConnectionResetError):  # The board no longer has the rest, so it gets all of it.
                return self._send_and_ask(window, hop, kind, body)
        self._sent = 0
        return self._send_and_ask(window, window.shape[1], kind, body)

    def _send_and_ask(self, window: Floats, new_samples: int, kind: Kind, body: bytes) -> bytes:
        samples = window[:, -new_samples:].T.astype("<f4")
        step = CHUNK_BYTES // samples[0].nbytes
        for first in range(0, len(samples), step):
            number = (self._sent + first).to_bytes(4, "little")
            self._link.ask(Kind.WINDOW, number + samples[first : first + step].tobytes())
        reply = self._link.ask(kind, body)
        self._last, self._sent = window.copy(), self._sent + len(samples)
        return reply
