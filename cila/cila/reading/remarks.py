"""Warnings about what was assumed or converted. Each is logged once, however many files it applies to."""

import logging
import sys
from collections.abc import Iterable
from typing import TypeVar

from cila.errors import InputError
from cila.names import numbered
from cila.reading.clock import Timing
from cila.reading.fitting import Converter
from cila.signal import Signal

log = logging.getLogger(__name__)

T = TypeVar("T")


class Remarks:
    def __init__(self) -> None:
        self._said: set[str] = set()

    def say(self, name: str, remark: str) -> None:
        if remark not in self._said:
            self._said.add(remark)
            log.warning("%s %s.", name, remark)

    def assumed_timing(self, name: str, signal: Signal | None, window: int | str | None = None) -> Timing:
        """The timing of samples that have no time column: the model's, if there is a model."""
        if (signal.window if signal else window) == 1:  # A table's rows need no rate.
            return Timing.at_rate(signal.rate_hz if signal else 1.0)
        if signal is None:
            raise InputError(f"{name} has no time column that shows its rate; give that with --rate.")
        self.say(
            name, f"has no time column, so it is taken to be at {signal.rate_hz:g} Hz; if not, pass --rate"
        )
        return Timing.at_rate(signal.rate_hz)

    def converter(self, name: str, found: Signal, timing: Timing, wanted: Signal) -> Converter:
        """A `Converter`, with a warning if it matches channels by position or resamples."""
        converter = Converter(name, found, timing, wanted)
        if found.channels == numbered(len(found.channels)) != wanted.channels:
            self.say(name, f"names no channels, so they are taken to be {', '.join(wanted.channels)}")
        if converter.resamples:
            self.say(name, f"is resampled from {timing.rate_hz:g} to {wanted.rate_hz:g} Hz")
        return converter


def with_progress(items: Iterable[T], title: str, unit: str) -> Iterable[T]:
    """`items` with a progress bar, if a terminal would show one and the work takes long."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm  # Here, since importing it takes longer than reading a short file.

    return tqdm(items, title, unit=unit, delay=1, leave=False)
