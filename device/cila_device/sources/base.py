"""The base of all sources, which converts their rows to the signal that the caller wants."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Self

import numpy as np

from cila.reading.clock import Timing
from cila.reading.fitting import Converter
from cila.reading.remarks import Remarks
from cila.reading.rows import Rows
from cila.signal import Block, Signal

POLL_S = 0.1


class Source(ABC):
    """A stream of blocks. `signal` is its own channels and rate, once they are known."""

    connected = True
    live = True  # False if it waits for its reader, who may then pause without losing samples.

    def __init__(self, name: str, channels: tuple[str, ...] = ()) -> None:
        self.name = name
        self.signal: Signal | None = None
        self.breaks = self.rejected_lines = 0
        self._found: tuple[str, Signal, Timing] | None = None
        self._converter: Converter | None = None
        self._ready: deque[Block] = deque()
        self._started = self._ended = False
        self._remarks = Remarks()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _poll(self, signal: Signal | None) -> bool:
        """Pass what has come to `_push`, waiting up to `POLL_S`. False once the source has ended."""

    def read(self, signal: Signal | None = None) -> Block | None:
        """The next samples, in `signal`'s order and rate or else the source's own; None at the end.

        It returns within about 0.1 s, with an empty block if nothing came.
        """
        if self._converter and (wanted := signal or self.signal) and wanted != self._converter.wanted:
            self._retarget(self._converter, wanted)
        if not self._ready and not self._ended and not self._poll(signal):
            self._ended = True
            self._finish()
        if self._ready:
            return self._ready.popleft()
        wanted = signal or self.signal
        nothing = np.empty((0, len(wanted.channels) if wanted else 0), np.float32)
        return None if self._ended else Block(nothing, source=self.name, continues=True)

    def check(self, signal: Signal) -> None:
        """Raise the InputError that reading in `signal` would, as far as the source is known yet."""
        if self._found:
            Converter(*self._found, signal)

    def _retarget(self, converter: Converter, wanted: Signal) -> None:
        self.check(wanted)
        if (wanted.channels, wanted.rate_hz) == (converter.wanted.channels, converter.wanted.rate_hz):
            converter.wanted = wanted
        else:
            self._converter = None
            self._ready.clear()

    def _begin(self, name: str, found: Signal, timing: Timing) -> None:
        """The rows from now on are those of another file, or of a board that has started again."""
        self._finish()
        self.breaks += self._started
        self._found, self._converter = (name, found, timing), None
        self.signal = self.signal or found

    def _push(self, rows: Rows, signal: Signal | None) -> None:
        assert self._found and self.signal
        if self._converter is None:
            self._converter = self._remarks.converter(*self._found, signal or self.signal)
        self._started = True
        self.breaks += int(rows.breaks.sum())
        self._ready += self._converter.push(rows)

    def _finish(self) -> None:
        if self._converter:
            self._ready += self._converter.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
