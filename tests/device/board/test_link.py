"""Frames, repeats, a board's own sensor, and the parsers under sanitizers."""

import os
import random
import subprocess
import termios
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import motions
from boards import assert_agrees, compile_core
from cila.errors import InputError
from cila.head import Head
from cila_device.board import Board
from cila_device.board.frames import Frame, Receiver
from cila_device.board.header import HEADER, header
from cila_device.board.link import SerialLink, SerialPort
from cila_export.image import build_image

bodies = st.lists(st.sampled_from([0xC0, 0xDB, 0xDC, 0xDD, 0, 7]), max_size=20).map(bytes)
frames = st.builds(Frame, st.integers(0, 255), st.integers(0, 65535), bodies, st.integers(0, 255))


def test_the_c_header_is_up_to_date():
    assert HEADER.read_text() == header(), "run: python -m cila_device.board.header"


@given(st.lists(st.tuples(bodies, frames)), st.integers(1, 30))
def test_frames_are_found_among_noise_however_the_bytes_arrive(traffic, size):
    data, receiver = b"".join(noise + frame.encode() for noise, frame in traffic), Receiver()
    found = [
        frame for start in range(0, len(data), size) for frame in receiver.push(data[start : start + size])
    ]
    assert found == [frame for _, frame in traffic]


class BadLine:
    def __init__(self, host):
        self.host, self.random = host, random.Random(0)

    def spoil(self, data):
        at = self.random.randrange(len(data) + 1)
        spoiled = b"", data[:at], data[:at] + b"\x55" + data[at + 1 :], data + data
        return self.random.choice([*spoiled, data, data])

    def read(self):
        return self.spoil(self.host.read())

    def write(self, data):
        self.host.write(self.spoil(data))


def test_a_line_that_loses_garbles_and_repeats_changes_nothing(host, snapshot, image, mixed):
    host.boot()
    board, head = Board(SerialLink(BadLine(host), "a bad line", resend_s=0)), Head(snapshot)
    board.install(snapshot, image)
    for learner in board, head:
        learner.teach(motions.windows("spin", 12), "spin")
    assert board.report().lessons == 12
    assert_agrees(board, head, mixed)


def test_silence_is_named(host):
    host.boot()
    host.write = lambda data: None
    with pytest.raises(TimeoutError, match="No board answers on nowhere"):
        Board(SerialLink(host, "nowhere", patience_s=0.01)).report()


def test_a_port_is_opened_again_after_any_failure_and_gets_small_packets(monkeypatch):
    def unplugged(*_):
        raise termios.error(5, "Input/output error")

    far, near = os.openpty()
    port, sizes, write = SerialPort(os.ttyname(near)), [], os.write
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"out of reach \(Input/output error"):
        patch.setattr(termios, "tcflush", unplugged)
        port.read()
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", lambda file, data: sizes.append(len(data)) or write(file, data))
        port.write(bytes(150))
    assert sizes == [64, 64, 22]
    os.close(far)
    with pytest.raises(OSError, match="out of reach"):
        port.read()
    os.close(near)


def test_a_board_shows_its_sensor_and_lends_its_window(host, board):
    sensor, walk = board.sensor(), motions.segment("walk").samples
    assert len(sensor.read(motions.SIGNAL).samples) == 0
    host.feed(walk[:100])
    host.read()  # Lost on the line.
    host.feed(walk[100:200])
    first = sensor.read(motions.SIGNAL)
    assert host.last_label == "walk"

    write = host.write
    host.write = lambda data: (
        host.feed(walk[200:201]),
        write(data),
    )  # The sensor does not wait for the host.
    assert board.classify(motions.windows("shake", 1))[0][0].label == host.last_label == "shake"
    second = sensor.read(motions.SIGNAL)
    np.testing.assert_array_equal(first.samples, walk[100:200])
    assert (first.continues, second.continues, second.start_s) == (False, True, 2.0)

    host.feed(walk[:3])
    host.read()
    host.feed(walk[:400])  # The host has gone quiet, so the board goes on alone.
    assert host.last_label == "walk"
    assert (sensor.read(motions.SIGNAL).continues, sensor.breaks) == (False, 1)
    with pytest.raises(InputError, match="at 50 Hz"):
        sensor.check(replace(motions.SIGNAL, rate_hz=25.0))


def test_a_silent_or_reset_board_is_asked_again(host, board, caplog, monkeypatch):
    monkeypatch.setattr("cila_device.board.sensor._SILENCE_S", 0)
    sensor = board.sensor()
    for signal in None, motions.SIGNAL, motions.SIGNAL:
        sensor.read(signal)
    assert "until it has a model" in caplog.text and "name a SOURCE" in caplog.text
    host.boot()
    sensor.read(motions.SIGNAL)
    assert not sensor.connected
    host.feed(motions.segment("walk").samples[:5])
    assert (len(sensor.read(motions.SIGNAL).samples), sensor.connected) == (5, True)


@pytest.fixture(scope="module")
def fuzz(tmp_path_factory):
    sanitizers = "-O1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"
    return compile_core(tmp_path_factory.mktemp("fuzz") / "fuzz", "fuzz.c", *sanitizers)


@pytest.mark.parametrize(
    ("model", "images", "frames"),
    [("small_snapshot", 600, 5000), ("gesture_snapshot", 200, 1500), ("keyword_snapshot", 150, 1000)],
)
def test_fuzzed_images_and_frames_under_sanitizers(request, tmp_path, fuzz, model, images, frames):
    head = Head(snapshot := request.getfixturevalue(model))
    signal = snapshot.metadata.signal
    head.teach(
        noise := np.random.default_rng(0).random((2, len(signal.channels), signal.window), np.float32), "new"
    )
    head.learn_normal(noise)
    (image := tmp_path / "image").write_bytes(build_image(snapshot, head))
    for kind, rounds in ("images", images), ("frames", frames):
        result = subprocess.run([fuzz, kind, image, str(rounds)], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert min(map(int, result.stdout.split())) > rounds / 10  # Both accepted and refused.
