"""A live stream as windows to classify, and their answers as events or steady states, by `cila.events`."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

from cila.events import Event, Spotter, Steadier
from cila.head import Prediction
from cila.kinds import TAKE_KINDS, event_hop
from cila.signal import Block, Floats, Segment, Signal, Windower
from cila.snapshot import Outputs
from cila.takes import with_rest


class Answer(NamedTuple):
    """One window, and what the device made of it."""

    start_s: float
    window: Floats
    prediction: Prediction
    outputs: Outputs  # With one row.


class Decoded(NamedTuple):
    event: Event
    answer: Answer  # Of the window that holds the take, or that made the state change.


class States:
    """For signals that go on. A state is reported as soon as it begins."""

    def __init__(self, signal: Signal, hop: int) -> None:
        self.hop = hop or signal.window
        self._windower, self._steadier = Windower(signal, self.hop), Steadier(signal, self.hop)

    @property
    def state(self) -> Event | None:
        return self._steadier.state

    def join(self, block: Block) -> Segment:
        return self._windower.join(block)

    def see(self, answer: Answer) -> Decoded | None:
        is_first = self.state is None
        has_changed = self._steadier.see(answer.start_s, answer.prediction) or is_first
        return Decoded(self.state, answer) if has_changed and self.state else None

    def finish(self) -> None:
        self._steadier.finish()


class Takes:
    """For gestures and keywords. A stream gets rest at both ends, so a take at its very edge counts too."""

    def __init__(self, signal: Signal, hop: int) -> None:
        self.hop = hop or event_hop(signal)
        self._signal, self._windower = signal, Windower(signal, self.hop)
        self._spotter = Spotter(signal, self.hop)
        self._last: Block | None = None  # Of the stream that is going on.
        self._start_s = 0.0
        self._candidates: deque[Answer] = deque(maxlen=signal.window // self.hop + 2)

    def join(self, block: Block) -> Segment:
        """Every block continues the stream, until `tail` and `finish` end it."""
        is_first, self._last = self._last is None, block
        if is_first:
            self._start_s = block.start_s
            return self._windower.join(next(with_rest([block], self._signal)))
        return self._windower.join(replace(block, continues=True))

    def tail(self) -> Segment | None:
        """The windows that reach into the rest after the stream's end."""
        if self._last is None:
            return None
        *_, rest = with_rest([self._last], self._signal)
        self._last = None
        return self._windower.join(rest)

    def is_sensed(self, answer: Answer) -> bool:
        """Whether its window holds none of the rest that was added."""
        return self._last is not None and answer.start_s > self._start_s - 0.5 / self._signal.rate_hz

    def see(self, answer: Answer) -> Decoded | None:
        if (presence := answer.outputs.presences.item()) > 0:
            self._candidates.append(answer)
        return self._with_answer(self._spotter.see(answer.start_s, answer.prediction, presence))

    def finish(self) -> Decoded | None:
        return self._with_answer(self._spotter.finish())

    def _with_answer(self, event: Event | None) -> Decoded | None:
        if event is None:
            return None
        window_start_s = (event.start_s + event.end_s - self._signal.window / self._signal.rate_hz) / 2
        answer = min(self._candidates, key=lambda each: abs(each.start_s - window_start_s))
        return Decoded(event._replace(start_s=max(event.start_s, self._start_s)), answer)


def decoding_for(signal: Signal, hop: int) -> States | Takes:
    """A `hop` of 0 is the kind's usual one."""
    return (Takes if signal.kind in TAKE_KINDS else States)(signal, hop)
