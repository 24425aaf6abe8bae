"""What a user can state about recordings, so that the reader does not have to guess it."""

import re
from dataclasses import dataclass, field, fields, replace
from typing import Self

from cila.errors import InputError
from cila.kinds import TAKE_KINDS
from cila.names import name_key
from cila.reading.layout import Layout
from cila.signal import Signal

NONE = "none"  # As a column's name, it says that the file has no such column.
SECONDS = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "days": 86_400.0}
TIME_UNITS = "s", "ms", "us", "ns", "min", "h", "days"


@dataclass(frozen=True)
class ReadOptions:
    """A column is given by its heading, or by its number counted from 1. An empty option is not set."""

    time_column: str = ""  # Or "none".
    time_unit: str = ""  # One of `TIME_UNITS`. Excel's serial dates are in days.
    label_column: str = ""  # Or "none".
    label: str = ""  # Of every recording that has no label column.
    label_pattern: str = ""  # A regular expression that finds the label in a file's name.
    fill_labels: bool = False  # Whether a blank label cell repeats the label above it.
    channels: tuple[str, ...] = ()  # Each is a column or NAME=COLUMN, or they are new names for all channels.
    units: tuple[str, ...] = ()  # One for each channel, or one for all.
    samples_per_line: int = 0  # More than 1 where each line holds a whole window.
    # The options that an earlier call gave. They apply only to the files that they fit.
    remembered: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        if self.time_unit and self.time_unit not in TIME_UNITS:
            raise InputError(f"--time-unit is one of {', '.join(TIME_UNITS)}, not {self.time_unit!r}.")
        names = [name_key(channel.partition("=")[0]) for channel in self.channels]
        if len(set(names) - {""}) < len(names):
            raise InputError(f"--channels needs a different name for each, not {','.join(self.channels)}.")
        if self.samples_per_line < 0:
            raise InputError(f"--samples-per-line cannot be {self.samples_per_line}.")
        try:
            re.compile(self.label_pattern)
        except re.error as error:
            raise InputError(f"--label-pattern is not a regular expression: {error}.") from error

    def over(self, earlier: Self) -> Self:
        """These options, with each one that is not set taken from `earlier`.

        Units are not taken over, since the model's signal keeps them and checks later files against them.

        >>> ReadOptions(time_unit="s").over(ReadOptions(time_unit="ms", label_column="y")).remembered
        ('label_column',)
        """
        names = [each.name for each in fields(self) if each.name not in ("units", "remembered")]
        taken = {
            name: value for name in names if not getattr(self, name) and (value := getattr(earlier, name))
        }
        return replace(self, **taken, remembered=(*self.remembered, *taken))

    def to_remember(self) -> Self:
        """What a model keeps of these options. One call's `label` is not meant for the next."""
        return replace(self, label="", remembered=())

    def insists_on(self, option: str) -> bool:
        """Whether an option was given in this call, so that a file which it does not fit is an error."""
        return bool(getattr(self, option)) and option not in self.remembered


@dataclass(frozen=True)
class Hints:
    """All that is known before a file or a stream is read."""

    options: ReadOptions = field(default_factory=ReadOptions)
    signal: Signal | None = None  # The model's, if there is one.
    rate_hz: float | None = None  # The rate of samples that carry no time.
    kind: str = ""  # The kind that was stated for a new model.
    # The layouts of earlier files that were only a header and numbers, by that header.
    plain_layouts: dict[str, Layout] = field(default_factory=dict, init=False, compare=False)

    @property
    def likely_hz(self) -> float | None:
        return self.rate_hz or (self.signal.rate_hz if self.signal else None)

    @property
    def of_takes(self) -> bool:
        """Whether the recordings are known to hold gestures or keywords."""
        return (self.signal.kind if self.signal else self.kind) in TAKE_KINDS

    @property
    def is_table(self) -> bool:
        """Whether each row is an example of its own."""
        return self.signal.window == 1 if self.signal else self.kind == "table"
