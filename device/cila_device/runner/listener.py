"""A device's inference: each window's prediction, the events, and all that watches them."""

import math
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from cila.events import Event
from cila.head import Prediction
from cila.labels import UNKNOWN
from cila.messages import MAX_EVENTS, Guess, Occurrence, Span
from cila.signal import Block, Segment, Signal
from cila.snapshot import Outputs
from cila_device.runner.decoding import Answer, Decoded, States, Takes, decoding_for
from cila_device.runner.unfamiliar import Seen

if TYPE_CHECKING:
    from cila_device.runner.device import Device

_IDLE_WINDOWS = 3  # With no take in so many, a device that spots takes is idle.


class Listener:
    """It is given blocks in the device's time, and reports in the time of their source.

    Of gestures and keywords, only the spotted takes are counted, watched for drift and offered for
    labelling. The windows between them hold rest or half a take, and what they are nearest to means nothing.
    """

    def __init__(self, device: "Device") -> None:
        self.on_window: Callable[[Prediction], None] | None = None
        self.on_event: Callable[[Event], None] | None = None
        self.predictions: list[tuple[float, Prediction]] = []  # Since `clear`, as are the next two.
        self.events: list[Event] = []
        self.takes: list[Answer] = []  # Those that the stream did not label.
        self.latest: deque[Occurrence] = deque(maxlen=MAX_EVENTS)
        self.has_classified = False
        self._device = device
        self._signal: Signal
        self._decoding: States | Takes | None = None
        self._guess: Guess | None = None
        self._source_offset_s, self._labelled_until_s = 0.0, -math.inf

    @property
    def guess(self) -> Guess | None:
        """The steady state, or the latest take. There is none while the sensor is not working."""
        return self._guess if self._device.health.sensor.state == "ok" else None

    @property
    def is_between_takes(self) -> bool:
        if not isinstance(self._decoding, Takes):
            return False
        quiet_s = self._device.recent.stop_s - self.latest[-1].span.stop_s if self.latest else math.inf
        return quiet_s > _IDLE_WINDOWS * self._window_s

    def clear(self) -> None:
        self.predictions, self.events, self.takes = [], [], []

    def follow(self, signal: Signal) -> None:
        self._signal, self._decoding = signal, decoding_for(signal, self._device.settings.hop)
        self._window_s = signal.window / signal.rate_hz

    def forget_guess(self) -> None:
        self._guess = None

    def hear(self, block: Block, source_start_s: float) -> None:
        assert self._decoding
        self._source_offset_s = source_start_s - block.start_s
        if block.label is not None:
            self._labelled_until_s = block.start_s + len(block.samples) / self._signal.rate_hz
        self._classify(self._decoding.join(block))

    def end_stream(self) -> None:
        """At a gap, or at the end of the source."""
        if isinstance(self._decoding, States):
            self._decoding.finish()
        elif self._decoding and (tail := self._decoding.tail()):
            with self._device.surviving():
                self._classify(tail)
            self._note_take(self._decoding.finish())

    def _classify(self, segment: Segment) -> None:
        device, signal, decoding = self._device, self._signal, self._decoding
        if not decoding or not device.updates.snapshot or len(segment.samples) < signal.window:
            return
        windows = segment.windows(signal.window, decoding.hop)
        with device.costs.measure("inference", windows.nbytes) as here:
            predictions, outputs = device.engine.classify(windows)
        device.costs.add_to_totals(device.engine.own_cost("inference", windows.nbytes) or here.cost)
        device.updates.see(windows, segment.label, decoding.hop)
        self.has_classified = True
        if isinstance(decoding, States):
            device.watch.see(outputs)
        for index, anomaly in enumerate(device.normal.anomalies(predictions, outputs)):
            answer = Answer(
                segment.start_s + index * decoding.hop / signal.rate_hz,
                windows[index],
                predictions[index]._replace(anomaly=anomaly),
                Outputs(*(each[index : index + 1] for each in outputs)),
            )
            if isinstance(decoding, States):
                self._follow_state(decoding, answer, is_labelled=segment.label is not None)
                continue
            self._note_take(decoding.see(answer))
            if decoding.is_sensed(answer):
                self._report_window(answer.start_s, answer.prediction)

    def _follow_state(self, states: States, answer: Answer, *, is_labelled: bool) -> None:
        device, span, anomaly = self._device, self._span_of(answer), answer.prediction.anomaly
        score = device.alerts.see(anomaly, span, smooth=device.normal.state == "learned")
        prediction = answer.prediction._replace(anomaly=score)
        if min(score, anomaly) >= 1 and not is_labelled and self._may_offer() and device.updates.snapshot:
            seen = Seen(span, prediction, answer.outputs.statistics[0])
            device.unfamiliar.see(seen, device.updates.snapshot, states.hop / self._signal.rate_hz)
        change = states.see(answer)
        if self._guess and states.state and states.state.label != prediction.label:
            held = self._guess
            self._guess = Guess(held.label, held.nearest, held.confidence, score)
        else:
            self._guess = _guess_of(prediction)
        if change:
            self._report_event(change.event)
        self._report_window(answer.start_s, prediction)

    def _note_take(self, spotted: Decoded | None) -> None:
        if spotted is None:
            return
        device, (event, answer) = self._device, spotted
        self._guess = _guess_of(answer.prediction)
        self._report_event(event)
        device.watch.see(answer.outputs)
        if answer.start_s + self._window_s / 2 > self._labelled_until_s:
            self.takes.append(answer)
            if event.label == UNKNOWN and answer.prediction.anomaly >= 1 and self._may_offer():
                device.unfamiliar.add_take(self._span_of(answer), answer.prediction)

    def _report_window(self, start_s: float, prediction: Prediction) -> None:
        self.predictions.append((start_s + self._source_offset_s, prediction))
        if self.on_window and self._device.health.sensor.state == "ok":
            self.on_window(prediction)

    def _report_event(self, event: Event) -> None:
        event = event._replace(confidence=_finite(event.confidence))
        span, offset_s = Span(self._device.session_id, event.start_s, event.end_s), self._source_offset_s
        self.latest.append(Occurrence(span, event.label, event.confidence))
        self.events.append(event._replace(start_s=event.start_s + offset_s, end_s=event.end_s + offset_s))
        if self.on_event and self._device.health.sensor.state == "ok":
            self.on_event(self.events[-1])

    def _may_offer(self) -> bool:
        return self._device.uploads and self._device.health.sensor.state == "ok"

    def _span_of(self, answer: Answer) -> Span:
        return Span(self._device.session_id, answer.start_s, answer.start_s + self._window_s)


def _guess_of(prediction: Prediction) -> Guess:
    return Guess(prediction.label, prediction.nearest, _finite(prediction.confidence), prediction.anomaly)


def _finite(confidence: float) -> float:
    """A window that overflowed must not make every heartbeat malformed."""
    return confidence if math.isfinite(confidence) else 0.0
