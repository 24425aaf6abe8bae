"""What it costs a board to spot gestures or words in a stream, and whether it agrees with Linux."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cila.errors import InputError
from cila.events import Spotter
from cila.head import Head
from cila.inference import Recordings
from cila.kinds import event_hop
from cila.microcontroller import Kind
from cila.signal import Floats, Segment
from cila.snapshot import Snapshot
from cila_bench.board.costs import NO_NORMAL, Figures, lesson_figures, size_figures, window_figures
from cila_device.board import Board
from cila_device.board.emulator import Emulator
from cila_device.board.ports import Port, build
from cila_export.image import build_image

STREAM_WINDOWS = 600  # The emulated serial line is slow, so only so much of a recording is played.
MADE_UP_WINDOWS = 4
Spotted = dict[int, str]  # A label by the number of the window with which its event came.


def measure_spotting(port: Port, snapshot: Snapshot, recordings: Sequence[Path]) -> Figures:
    """The stream is played first. Then every class is taught, and a few windows of noise follow."""
    signal, labels = snapshot.metadata.signal, snapshot.metadata.labels
    hop, image, head = event_hop(signal), build_image(snapshot), Head(snapshot)
    length = signal.window + hop * (len(labels) + MADE_UP_WINDOWS - 1)
    samples = np.random.default_rng(0).standard_normal((length, len(signal.channels)), np.float32)
    noise = Segment(samples, None).windows(signal.window, hop)
    stream = _stream(snapshot, recordings) if recordings else noise[:0]
    with tempfile.TemporaryDirectory() as folder:
        firmware = build(port, Path(folder) / "cila.elf", flags=NO_NORMAL)
        with Emulator(firmware) as emulator:
            (device := Board(emulator.link, emulated=True)).keep(image)
            theirs, counts = spotted_on_board(device, stream)
            ours = spotted_on_linux(head, stream)
            figures = lesson_figures(device, head, {label: noise[[i]] for i, label in enumerate(labels)})
            # The first window of a stream pays for all of its frames, and each later one for a hop's.
            most = max(counts[1:] + spotted_on_board(device, noise[len(labels) :])[1])
            figures |= window_figures(most) | size_figures(firmware, emulator, image)
    figures["instructions_per_second"] = round(most * signal.rate_hz / hop)
    if recordings:
        figures |= {
            "seconds_compared": round((signal.window + (len(stream) - 1) * hop) / signal.rate_hz, 1),
            "events_on_linux": len(ours),
            "events_on_board": len(theirs),
            "events_agree": len(ours.items() & theirs.items()),
        }
    return figures


def _stream(snapshot: Snapshot, paths: Sequence[Path]) -> Floats:
    """The first windows of the first recording, up to any gap."""
    signal, parts = snapshot.metadata.signal, list[Floats]()
    length = signal.window + (STREAM_WINDOWS - 1) * event_hop(signal)
    for block in Recordings(paths).blocks(snapshot):
        if parts and (not block.continues or sum(map(len, parts)) >= length):
            break
        parts.append(block.samples)
    if sum(map(len, parts)) < 2 * signal.window:
        raise InputError("Events are compared on a stream; give one recording of several takes with pauses.")
    return Segment(np.concatenate(parts)[:length], None).windows(signal.window, event_hop(signal))


def spotted_on_board(device: Board, windows: Floats) -> tuple[Spotted, list[int]]:
    """Its events, and the instructions that each window took."""
    device.link.ask(Kind.LISTEN)
    spotted, counts = {}, []
    for number, window in enumerate(tqdm(windows, "Spotting", leave=False, disable=None)):
        device.predict(window[None])
        counts.append(device.cycles)
        if device.link.events:
            spotted[number] = device.link.events.pop().label
    return spotted, counts


def spotted_on_linux(head: Head, windows: Floats) -> Spotted:
    signal, spotted = head.snapshot.metadata.signal, {}
    spotter = Spotter(signal, event_hop(signal))
    for number, window in enumerate(windows):
        outputs = head.snapshot.run(window[None])
        if event := spotter.see(0.0, head.match(outputs)[0], outputs.presences.item()):
            spotted[number] = event.label
    return spotted
