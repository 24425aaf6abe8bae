"""From one window's answer after another to events and steady states. The firmware repeats this in C.

A decoder follows one unbroken stream of windows, `hop` samples apart, and counts time in those windows.
"""

from typing import NamedTuple

from cila.head import Prediction
from cila.kinds import TAKE_KINDS, is_background
from cila.signal import Signal

# In shares of a window:
TAKE_LENGTH = 0.6  # What an event is said to last. The next one's middle lies at least this much later.
LONGEST_WAIT = 0.3  # After the best window so far, for a better one.
CHANGE_EVIDENCE = 1.75  # The lead by which a label becomes the state, in windows of full confidence.


class Event(NamedTuple):
    """A gesture, a word, or a run of one state. Its label is `unknown` if it is like no class."""

    start_s: float
    end_s: float
    label: str
    confidence: float


class Spotter:
    """One event for each gesture or word: the answer of the window in which it is most surely whole."""

    def __init__(self, signal: Signal, hop: int) -> None:
        self._window_s = signal.window / signal.rate_hz
        self._longest_wait = max(1, round(LONGEST_WAIT * signal.window / hop))
        self._spacing = round(TAKE_LENGTH * signal.window / hop)
        self._best: Event | None = None
        self._best_presence = 0.0
        self._since_best = self._spacing

    def see(self, start_s: float, prediction: Prediction, presence: float) -> Event | None:
        """Take in the window that starts at `start_s`. `presence` is the snapshot's output of that name."""
        self._since_best = min(self._since_best + 1, self._spacing + self._longest_wait)
        if presence > self._best_presence and (self._best or self._since_best >= self._spacing):
            first_s = start_s + (1 - TAKE_LENGTH) / 2 * self._window_s
            label = prediction.nearest if is_background(prediction.nearest) else prediction.label
            self._best = Event(first_s, first_s + TAKE_LENGTH * self._window_s, label, prediction.confidence)
            self._best_presence, self._since_best = presence, 0
        elif self._best and self._since_best >= self._longest_wait:
            return self._release()
        return None

    def finish(self) -> Event | None:
        """At a gap or at the end of the stream: the event that was still waiting. It can then go on."""
        self._since_best = self._spacing
        return self._release()

    def _release(self) -> Event | None:
        event, self._best, self._best_presence = self._best, None, 0.0
        return event if event and not is_background(event.label) else None


class _Run(NamedTuple):
    """Windows in favour of one label."""

    start_s: float
    windows: int = 0
    confidences: float = 0.0  # Their sum.
    lead: float = 0.0  # Over the state, in windows.


class Steadier:
    """A state that changes only once another label has led it for a while (CUSUM; Page, 1954).

    The change is dated from where that lead began. It keeps a few numbers for each label, and no more.
    """

    def __init__(self, signal: Signal, hop: int) -> None:
        self._window_s, self._share = signal.window / signal.rate_hz, min(1.0, hop / signal.window)
        self._label, self._run, self._end_s = "", _Run(0.0), 0.0
        self._rivals: dict[str, _Run] = {}

    @property
    def state(self) -> Event | None:
        """The run that is going on, up to the end of the latest window."""
        run = self._run
        return (
            Event(run.start_s, self._end_s, self._label, run.confidences / run.windows)
            if run.windows
            else None
        )

    def see(self, start_s: float, prediction: Prediction, presence: float = 0.0) -> Event | None:
        """Take in the window that starts at `start_s`. If `state` changes, returns the run that ended."""
        label, evidence = prediction.label, self._share * prediction.confidence
        self._end_s = start_s + self._window_s
        if not self._run.windows:
            self._label, self._run = label, _Run(start_s)
        if label == self._label:
            self._run = _extended(self._run, prediction.confidence, 0.0)
            rivals = self._rivals.items()
            self._rivals = {
                name: it._replace(lead=it.lead - evidence) for name, it in rivals if it.lead > evidence
            }
            return None
        # Where windows overlap, each speaks for the hop in its middle.
        rival = self._rivals.get(label) or _Run(start_s + (1 - self._share) / 2 * self._window_s)
        rival = self._rivals[label] = _extended(rival, prediction.confidence, evidence)
        if rival.lead < CHANGE_EVIDENCE:
            return None
        self._end_s = rival.start_s
        ended = self.finish()
        self._label, self._run, self._end_s = label, rival, start_s + self._window_s
        return ended

    def finish(self) -> Event | None:
        """At a gap or at the end of the stream: the run that was going on. It can then start afresh."""
        ended, self._run, self._rivals = self.state, _Run(0.0), {}
        return ended


def _extended(run: _Run, confidence: float, evidence: float) -> _Run:
    return _Run(run.start_s, run.windows + 1, run.confidences + confidence, run.lead + evidence)


def decoder_for(signal: Signal, hop: int) -> Spotter | Steadier:
    return (Spotter if signal.kind in TAKE_KINDS else Steadier)(signal, hop)
