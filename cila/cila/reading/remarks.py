"""What was assumed or changed on the way in, said once however many files it holds for."""

import logging
import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

from cila.errors import InputError
from cila.names import listed, numbered
from cila.reading.clock import Pace
from cila.reading.fitting import Fitter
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

    def assumed_pace(self, name: str, signal: Signal | None, window: int | None = None) -> Pace:
        """The pace of samples that show none: the model's, if there is one."""
        if (signal.window if signal else window) == 1:  # Rows that stand alone need no rate.
            return Pace.counted(signal.rate_hz if signal else 1.0)
        if signal is None:
            raise InputError(f"{name} has no time column; give its samples a second with --rate.")
        self.say(
            name, f"has no time column, so it is taken to be at {signal.rate_hz:g} Hz; if not, pass --rate"
        )
        return Pace.counted(signal.rate_hz)

    def fitter(self, name: str, found: Signal, pace: Pace, wanted: Signal) -> Fitter:
        """A `Fitter`, and a word on what it will do."""
        fitter = Fitter(name, found, pace, wanted)
        if found.channels == numbered(len(found.channels)) != wanted.channels:
            self.say(name, f"names no channels, so they are taken to be {', '.join(wanted.channels)}")
        if fitter.resamples:
            self.say(name, f"is resampled from {pace.rate_hz:g} to {wanted.rate_hz:g} Hz")
        return fitter


def about_names(labels: Sequence[str | None]) -> str | None:
    """A word on each file's `name_as_label`, since `data/walk data/run` looks as if it gave two classes."""
    names = [label for label in dict.fromkeys(labels) if label]
    if not names or len(labels) < 2:
        return None
    return (
        f"These classes come from the names of files: {listed(names)}."
        " If that is not meant, keep a folder for each class, and give the folder above those."
    )


def tracked(items: Iterable[T], title: str, unit: str) -> Iterable[T]:
    """With a progress bar, if a terminal would show one and the work takes long."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm  # Here, since importing it takes longer than reading a short file.

    return tqdm(items, title, unit=unit, delay=1, leave=False)
