"""Which window length suits some recordings, by a trial of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cila.errors import CilaError, InputError
from cila.labels import label_key
from cila.names import listed
from cila.signal import Segment, Signal
from cila_export import quality
from cila_export.board_cost import BoardCost, board_cost
from cila_export.quality import Quality
from cila_export.state import State
from cila_train.settings import Settings

_FACTORS = 0.25, 0.5, 1, 2, 4  # Of the default window.
_AS_GOOD = 0.01  # Of mean recall. A longer window must gain more than this to be worth its delay.
_FIXED_WINDOWS = {"table": "one row", "gesture": "one take", "keyword": "one take"}


@dataclass(frozen=True)
class Tried:
    window: int  # In samples.
    delay_s: float  # From the start of a movement until a window holds nothing else.
    mean_recall: float
    quality: Quality
    cost: BoardCost | None  # None if no microcontroller could run it.


@dataclass(frozen=True)
class Comparison:
    tried: tuple[Tried, ...]  # The shortest first.
    skipped: dict[int, str]  # The lengths that could not be tried, and why.

    @property
    def best(self) -> Tried:
        """The shortest window that does about as well as any."""
        highest = max(each.mean_recall for each in self.tried)
        return next(each for each in self.tried if each.mean_recall >= highest - _AS_GOOD)


def compare_windows(
    segments: Sequence[Segment], signal: Signal, lengths: Sequence[int], settings: Settings
) -> Comparison:
    """Try each of `lengths` or, with none, some around the window of `signal`."""
    kind = State.new(signal, settings).signal.kind
    if holds := _FIXED_WINDOWS.get(kind):
        raise InputError(f"The window of a {kind} is {holds}, so there is no length to choose.")
    if len({segment.label for segment in segments} - {None}) < 2:
        raise InputError("Windows are compared by how well they tell classes apart; give two or more.")
    tried, skipped = [], {}
    for window in sorted(set(lengths) or {max(1, round(factor * signal.window)) for factor in _FACTORS}):
        try:
            tried.append(_tried(segments, State.new(replace(signal, window=window, kind=kind), settings)))
        except CilaError as error:
            skipped[window] = str(error)
    if not tried:
        raise InputError(f"No window could be tried. {skipped[min(skipped)]}")
    return Comparison(tuple(tried), skipped)


def _tried(segments: Sequence[Segment], state: State) -> Tried:
    window = state.signal.window
    filled = {label_key(each.label) for each in segments if each.label and len(each.samples) >= window}
    if short := sorted(
        {each.label for each in segments if each.label and label_key(each.label) not in filled}
    ):
        raise InputError(f"No recording of {listed(short)} is that long.")
    found = quality.of_trial(state, segments)
    if found.unmeasured or found.mean_recall is None:  # A mean over fewer classes would not compare.
        raise InputError(f"There is too little of {listed(found.unmeasured)} to hold any out; record more.")
    try:
        cost = board_cost(found.snapshot)
    except InputError:
        cost = None
    return Tried(window, window / state.signal.rate_hz, found.mean_recall, found, cost)
