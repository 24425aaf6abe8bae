"""Text from a sketch or a program: its first two seconds show its layout and rate. Or else WAV."""

import logging
import time
from dataclasses import replace

import numpy as np

from cila.errors import InputError
from cila.kinds import LOWEST_SOUND_HZ, TAKE_KINDS
from cila.names import numbered
from cila.reading.clock import ARRIVAL_TOLERANCE, Clock, Timing, arrival_rate, column_timing
from cila.reading.layout import BREAK, Layout
from cila.reading.options import Hints
from cila.reading.reader import new_signal
from cila.reading.recording import signal_of
from cila.reading.rows import Rejects, Rows
from cila.reading.sniffing import HEAD_LINES, sniff
from cila.reading.sound import SOUND, clip_channels
from cila.reading.table import TableReader
from cila.signal import DEFAULT_WINDOW, Block, Signal
from cila_device.sources.base import Source
from cila_device.sources.feeds import Arrival, Feed
from cila_device.sources.wav import WavDecoder

log = logging.getLogger(__name__)

LISTEN_S = 2.0
_RETRY_S = 0.25
_PATIENCE_S = 8.0  # Before saying that nothing looks like samples.
_FEWEST_SAMPLES = 8
_ENOUGH_LINES = 2000  # From a pipe, which may deliver a day's worth in two seconds.
_LOST_LINES = 50  # So many in a row mean that the board runs another sketch.
_SHOWN_REJECTS = 5
_BITS_A_BYTE = 10


class Stream(Source):
    """Lines are buffered until the layout and rate are known, so the first samples are not lost."""

    def __init__(self, feed: Feed, hints: Hints) -> None:
        super().__init__(feed.name)
        self.live, self.connected = feed.baud is not None, feed.connected
        self._feed, self._hints, self._rate_hz = feed, hints, hints.rate_hz
        self._rejects, self._has_shown_a_line = Rejects(), False
        self._reading: tuple[TableReader, Clock] | None = None
        self._received: list[Arrival] = []  # While there is no layout.
        self._listening_s = self._tried_s = self._received_s = time.monotonic()
        self._is_paused = False
        self._wav: WavDecoder | None = None
        self._wav_samples = 0

    def close(self) -> None:
        self._feed.close()

    def _poll(self, signal: Signal | None) -> bool:
        arrivals = self._feed.take()
        if self._wav or (arrivals and arrivals[0].wav):
            return self._take_wav(arrivals, signal)
        self.connected, silence_s = self._feed.connected, time.monotonic() - self._received_s
        if arrivals:
            self._received_s, self._is_paused = time.monotonic(), False
        elif self.live and self._reading and silence_s > _pause_s(self._reading[1].timing):
            self._pause(signal)
        self._take(arrivals or [], signal)
        if self._reading is None:
            self._listen(signal, ended=arrivals is None)
        self._show_rejects()
        if arrivals is None and not self._started:
            raise InputError(f"{self.name} ended with no samples; send one line of numbers for each.")
        return arrivals is not None

    def _pause(self, signal: Signal | None) -> None:
        """Neither a resampler nor a spotter may keep the end of one gesture until the next."""
        self._finish()
        if signal and signal.kind in TAKE_KINDS and not self._is_paused:
            self._ready.append(Block(np.empty((0, len(signal.channels)), np.float32), source=self.name))
        self._is_paused = True

    def _take_wav(self, arrivals: list[Arrival] | None, signal: Signal | None) -> bool:
        self._wav = self._wav or WavDecoder(self.name)
        samples = self._wav.push(b"".join(arrival.wav for arrival in arrivals or []))
        if len(samples) and self._wav.format:
            rate_hz = float(self._wav.format.rate_hz)
            if not self._found:
                self._begin_wav(samples.shape[1], rate_hz, signal)
            if self._found and self._found[1].channels == SOUND:
                samples = samples.mean(1, keepdims=True)
            numbers = self._wav_samples + np.arange(len(samples))
            self._wav_samples += len(samples)
            self._push(replace(Rows.of(samples, numbers + 1), times=numbers / rate_hz), signal)
        if arrivals is None and not self._started:
            raise InputError(f"{self.name} ended after the start of a WAV header, with no samples.")
        return arrivals is not None

    def _begin_wav(self, count: int, rate_hz: float, signal: Signal | None) -> None:
        channels = clip_channels(count, rate_hz, replace(self._hints, signal=signal))
        found = Signal(channels, ("",) * len(channels), rate_hz, DEFAULT_WINDOW)
        if channels == SOUND and rate_hz >= LOWEST_SOUND_HZ:
            found = new_signal(found, kind="sound")
        self._begin(self.name, found, Timing.at_rate(rate_hz))
        log.info("%s: %s at %g Hz.", self.name, ", ".join(channels), rate_hz)

    def _show_rejects(self) -> None:
        """Log the first few rejected lines, and after those only each tenfold count."""
        before, self.rejected_lines = self.rejected_lines, self._rejects.count
        for _, reason in self._rejects.first[before:_SHOWN_REJECTS]:
            log.warning("%s sent a line that is not a sample: %s.", self.name, reason)
        if len(str(self.rejected_lines)) > len(str(before)):
            log.warning("%s has sent %d lines that are not samples.", self.name, self.rejected_lines)

    def _take(self, arrivals: list[Arrival], signal: Signal | None) -> None:
        if self._reading is None:
            self._received += arrivals
            return
        reader, clock = self._reading
        restart = next(
            (i for i, a in enumerate(arrivals) if _restarts(a, reader.layout, clock.timing)), len(arrivals)
        )
        self._push(clock.read(reader.read(_lines(arrivals[:restart], clock.timing))), signal)
        if restart < len(arrivals) or reader.lost > _LOST_LINES:
            self._finish()
            self._reading, self._received, self._listening_s = None, arrivals[restart:], time.monotonic()

    def _listen(self, signal: Signal | None, ended: bool) -> None:
        now_s, count = time.monotonic(), sum(len(arrival.lines) for arrival in self._received)
        enough = ended or (not self.live and count >= _ENOUGH_LINES)
        if not enough and now_s - self._tried_s < _RETRY_S:
            return
        self._tried_s = now_s
        lines = [line for arrival in self._received for line in arrival.lines]
        layout = self._layout(lines, signal)
        rows = layout and TableReader(layout, Rejects(), live=True).read(lines)
        if (
            layout
            and rows
            and (ended or 2 * len(rows) > count >= _ENOUGH_LINES or _is_flowing(layout, rows, lines))
        ):
            lines_s = np.array([arrival.at_s for arrival in self._received for _ in arrival.lines])
            came_s = lines_s[rows.lines - 1]
            if not enough and now_s - came_s[0] < LISTEN_S:
                return
            line_bytes = sum(len(line) + 2 for line in lines[rows.lines[0] - 1 :]) / len(rows)
            last = enough or now_s - came_s[0] > _PATIENCE_S
            if timing := self._timing(layout, rows, arrival_rate(came_s), line_bytes, signal, last):
                self._start_reading(layout, rows, timing, signal)
            return
        while count > HEAD_LINES:  # What was no use so far must not hide what comes next.
            count -= len(self._received.pop(0).lines)
        if now_s - self._listening_s > _PATIENCE_S and self.connected:
            advice = f"; is it printing at {self._feed.baud} baud? If not, pass --baud" if self.live else ""
            self._say(f"has sent no steady lines of numbers yet{advice}")
            if lines and not self._has_shown_a_line:
                log.warning("Its last line was %r.", lines[-1][:80])
                self._has_shown_a_line = True

    def _say(self, remark: str) -> None:
        self._remarks.say(self.name, remark)

    def _layout(self, lines: list[str], signal: Signal | None) -> Layout | None:
        try:
            layout = sniff(lines, replace(self._hints, signal=signal), live=self.live)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error
        if layout and layout.sensors:
            raise InputError(
                f"{self.name} prints its sensors on lines of their own; print them all on one line."
            )
        return layout

    def _timing(
        self,
        layout: Layout,
        rows: Rows,
        measured_hz: float | None,
        line_bytes: float,
        signal: Signal | None,
        last: bool,
    ) -> Timing | None:
        """The timing from the time column, `--rate`, the arrival times or the model, in that order.

        Returns None to wait for more lines, unless this is the `last` try.
        """
        signal = signal or self.signal
        expected_hz = self._rate_hz or (signal.rate_hz if signal else None)
        differs = measured_hz and (not expected_hz or abs(measured_hz / expected_hz - 1) > ARRIVAL_TOLERANCE)
        baud = self._feed.baud
        saturated = baud and measured_hz and 0.85 < measured_hz * line_bytes * _BITS_A_BYTE / baud < 1.1
        if saturated:
            self._say(
                f"is full at {baud} baud, which holds the board to {measured_hz:g} samples a second;"
                " raise the baud rate in the sketch and with --baud, or print fewer digits"
            )
        if timing := column_timing(layout, rows, measured_hz if self.live else expected_hz):
            return timing
        # A pipe's writer sets its speed, which may have nothing to do with the sensor's.
        if measured_hz and differs and (saturated or not expected_hz or (self.live and not self._rate_hz)):
            return Timing.at_rate(measured_hz)
        if differs and self.live:
            self._say(f"sends about {measured_hz:g} samples a second, but --rate says {expected_hz:g}")
        if expected_hz and (self._rate_hz or (measured_hz and not differs)):
            return Timing.at_rate(expected_hz)
        return self._remarks.assumed_timing(self.name, signal) if signal or last else None

    def _start_reading(self, layout: Layout, rows: Rows, timing: Timing, signal: Signal | None) -> None:
        found = signal_of(layout, rows, timing.rate_hz)
        if self._found and found.channels == numbered(len(self._found[1].channels)):
            # A board prints its header once, and may not again when it is plugged back in.
            found = replace(found, channels=self._found[1].channels)
        self._begin(self.name, found, timing)
        log.info("%s: %s at %g Hz.", self.name, ", ".join(found.channels), timing.rate_hz)
        received, self._received = _after(self._received, layout.preamble), []
        of_takes = replace(self._hints, signal=signal).of_takes
        reader = TableReader(replace(layout, preamble=0, stamped=False), self._rejects, live=True)
        self._reading = reader, (clock := Clock(timing, blank_lines_break=of_takes))
        self._push(clock.read(reader.read(_lines(received, timing))), signal)


def _is_flowing(layout: Layout, rows: Rows, lines: list[str]) -> bool:
    """Whether the latest lines are samples, rather than the rest of a banner that held a few numbers."""
    latest = [number for number, line in enumerate(lines, 1) if line.strip()]
    latest = latest[-2 * _FEWEST_SAMPLES * max(1, len(layout.record)) :]
    return bool(np.count_nonzero(rows.lines >= latest[0]) >= _FEWEST_SAMPLES)


def _after(arrivals: list[Arrival], skipped: int) -> list[Arrival]:
    """The arrivals without their first `skipped` lines."""
    rest = []
    for arrival in arrivals:
        rest.append(replace(arrival, lines=arrival.lines[skipped:]))
        skipped = max(0, skipped - len(arrival.lines))
    return rest


def _pause_s(timing: Timing) -> float:
    """A port that is silent for longer has stopped sampling."""
    return max(1.0, 2 * timing.gap_s)


def _paused(arrival: Arrival, timing: Timing) -> bool:
    return arrival.after_loss or arrival.silence_s > _pause_s(timing)


def _restarts(arrival: Arrival, layout: Layout, timing: Timing) -> bool:
    """Whether the board was unplugged, or fell silent and then printed something other than samples."""
    if arrival.after_loss or not _paused(arrival, timing):
        return arrival.after_loss
    rejects = Rejects()
    TableReader(replace(layout, preamble=0, headings=()), rejects, live=True).read(arrival.lines[:3])
    return rejects.count > 0


def _lines(arrivals: list[Arrival], timing: Timing) -> list[str]:
    return [line for arrival in arrivals for line in [BREAK] * _paused(arrival, timing) + arrival.lines]
