"""A board's own sensor as a source, so that the host can keep, show and upload what the board hears."""

import time

import numpy as np

from cila.errors import InputError
from cila.microcontroller import Kind
from cila.signal import Block, Signal
from cila_device.board.link import SerialLink
from cila_device.sources.base import POLL_S, Source

_SILENCE_S = 2.0  # A board that was reset sends nothing until it is asked again.


class BoardSensor(Source):
    """Firmware feeds samples in its model's order and at its rate, so the first model gives the signal."""

    rejected_lines = 0

    def __init__(self, link: SerialLink) -> None:
        super().__init__(f"The board on {link.name}", ())
        self._link = link
        self._expected: int | None = None  # The next sample's sequence number.
        self._count = 0
        self._ask_at = 0.0

    def close(self) -> None:
        """The port is the board's to close."""

    def check(self, signal: Signal) -> None:
        if self.signal and (signal.channels, signal.rate_hz) != (self.signal.channels, self.signal.rate_hz):
            raise InputError(
                f"{self.name} feeds {', '.join(self.signal.channels)} at {self.signal.rate_hz:g} Hz; "
                "change its firmware to suit this model, and start again."
            )

    def _poll(self, signal: Signal | None) -> bool:
        self.signal = self.signal or signal
        if not self.signal:
            self._remarks.say(self.name, "sends no samples until it has a model")
            time.sleep(POLL_S)
            return True
        try:
            self._listen()
        except OSError:
            self.connected = False
            time.sleep(POLL_S)
        while self._link.samples:
            self._take(self.signal)
        return True

    def _listen(self) -> None:
        if not self._link.samples:
            self._link.poll()
        if self._link.samples:
            self.connected, self._ask_at = True, time.monotonic() + _SILENCE_S
        elif time.monotonic() >= self._ask_at:
            if self._ask_at:
                self.connected = False
                self._remarks.say(self.name, "is sending no samples; if it has no sensor, name a SOURCE")
            self._ask_at = time.monotonic() + _SILENCE_S
            self._link.tell(Kind.LISTEN)

    def _take(self, signal: Signal) -> None:
        """Make a block of the waiting samples, as far as none is missing."""
        waiting, values = self._link.samples, []
        continues = waiting[0].sequence == self._expected
        self.breaks += self._expected is not None and not continues
        self._expected = waiting[0].sequence
        while waiting and waiting[0].sequence == self._expected:
            values.append(waiting.popleft().body)
            self._expected = (self._expected + 1) % 2**16
        samples = np.frombuffer(b"".join(values), "<f4")
        if len(samples) != len(values) * len(signal.channels) or not np.isfinite(samples).all():
            self.rejected_lines += len(values)
            self._expected = -1
            return
        start_s, self._count = self._count / signal.rate_hz, self._count + len(values)
        self._ready.append(Block(samples.reshape(len(values), -1), None, self.name, start_s, continues))
