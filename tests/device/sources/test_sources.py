import os
import pty
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest

from cila.errors import InputError
from cila.reading import gather
from cila.reading.options import Hints, ReadOptions
from cila_cli.main import main
from cila_device.sources import open_source, record, stream
from cila_device.sources.feeds import Arrival
from tables import XYZ, lines, noise, write
from waiting import wait_until

VALUES = noise(200).astype(np.float32)
ROWS = lines(noise(200), False, None)
BANNER = ["\ufffd\x00ets Jul 29 2019 12:21:46", "load:0x3fff0030,len:1184", "Edge Impulse forwarder", ""]


class Script:
    """A feed that has heard some lines at given times, so that no test waits on a clock."""

    name, connected = "board", True

    def __init__(self, *arrivals, baud=115_200):
        self.baud, self._parts = baud, [*arrivals]

    def take(self):
        return self._parts.pop(0) if self._parts else None

    def close(self):
        pass


def paced(lines, rate_hz, **first):
    """Lines that arrived over a port some time ago."""
    arrivals = [Arrival([line], i / rate_hz - 1e6) for i, line in enumerate(lines)]
    return [replace(arrivals[0], **first), *arrivals[1:]]


def heard(*arrivals, signal=None, rate_hz=None, channels=(), baud=115_200):
    source = stream.Stream(Script(*arrivals, baud=baud), Hints(ReadOptions(channels=channels), None, rate_hz))
    return source, runs(iter(lambda: source.read(signal), None))


def runs(blocks):
    """The unbroken segments of samples."""
    found = []
    for block in blocks:
        if len(block.samples):
            found.append(np.concatenate([found.pop(), block.samples]) if block.continues else block.samples)
    return found


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(stream, "_RETRY_S", 0)


SKETCHES = {
    "forwarder": ([row.replace(",", "\t") for row in ROWS], ("ch1", "ch2", "ch3")),
    "spaces": ([row.replace(",", " ") + " " for row in ROWS], ("ch1", "ch2", "ch3")),
    "trailing comma": ([row + "," for row in ROWS], ("ch1", "ch2", "ch3")),
    "header": (["aX,aY,aZ", *ROWS], ("aX", "aY", "aZ")),
    "plotter header": (["ax: ay: az:", *(row.replace(",", " ") for row in ROWS)], ("ax", "ay", "az")),
    "pairs": (["ax:{},ay:{},az:{}".format(*row.split(",")) for row in ROWS], ("ax", "ay", "az")),
    "wordy pairs": (["A X: {} A Y: {} A Z: {}".format(*r.split(",")) for r in ROWS], ("A X", "A Y", "A Z")),
    "millis": ([f"{900 + 16 * i},{row}" for i, row in enumerate(ROWS)], ("ch1", "ch2", "ch3")),
}


@pytest.mark.parametrize("sketch", SKETCHES)
def test_sketches_work_unchanged(sketch):
    printed, channels = SKETCHES[sketch]
    source, (samples,) = heard(paced(BANNER, 500), paced(printed[:150], 62.5), paced(printed[150:], 62.5))
    assert (source.signal.channels, source.signal.rate_hz, source.rejected_lines) == (channels, 62.5, 0)
    np.testing.assert_array_equal(samples, VALUES)


def test_faults_cost_their_own_lines_and_two_in_a_row_are_a_gap():
    printed = list(ROWS)
    faults = {20: "nan,1,1", 40: "1,ovf,1", 60: "1.0,\ufffd2,3", 80: "1.0,2", 100: "1,21,2,3", 101: "\x00"}
    for index, fault in faults.items():
        printed[index] = fault
    source, found = heard(paced(printed, 50), signal=XYZ)
    assert ([len(run) for run in found], source.rejected_lines, source.breaks) == ([96, 98], 6, 1)
    np.testing.assert_array_equal(np.concatenate(found), np.delete(VALUES, list(faults), axis=0))


def test_a_rejected_line_is_shown(caplog):
    heard(paced([*ROWS[:99], *["I2C timeout"] * 12, *ROWS[99:]], 50))
    assert caplog.text.count("in 'I2C timeout'") == 5
    assert "12 lines that are not samples" in caplog.text


def test_a_sample_may_be_printed_over_several_lines():
    pattern = "Acceleration X: {}, Y: {}, Z: {} m/s^2\nTemperature: 24.5 degC\n"
    printed = "\n".join(pattern.format(*row.split(",")) for row in ROWS).split("\n")[1:]
    arrivals = paced(printed, 30)
    source, (samples,) = heard(
        paced(BANNER, 500), *(arrivals[at : at + 7] for at in range(0, len(arrivals), 7))
    )
    assert (source.signal.channels[2:], source.signal.units[2:]) == (
        ("Acceleration Z", "Temperature"),
        ("m/s²", "°C"),
    )
    assert (source.signal.rate_hz, source.rejected_lines) == (10, 0)
    np.testing.assert_array_equal(samples[:, :3], VALUES[1:])


def test_sensors_that_take_turns_on_a_port_are_refused():
    with pytest.raises(InputError, match="print them all on one line"):
        heard(paced([f"{'AG'[index % 2]},{row}" for index, row in enumerate(ROWS)], 50))


def test_channels_choose_among_a_lines_values():
    _, found = heard(paced([f"7,{row}" for row in ROWS], 50), channels=("ax=2", "ay=3", "az=4"), signal=XYZ)
    np.testing.assert_array_equal(found, [VALUES])


def test_blank_lines_and_silence_are_breaks():
    _, found = heard(paced([*ROWS[:119], "", *ROWS[:119]], 119), paced(ROWS[:50], 119, silence_s=3))
    assert [len(run) for run in found] == [119, 119, 50]


def test_the_rate_is_found_again_after_a_reset():
    _, found = heard(paced(ROWS, 50), paced(BANNER, 500, silence_s=2), paced(ROWS, 100), signal=XYZ)
    assert [len(run) for run in found] == [200, 100]


def test_names_outlive_an_unplugging():
    _, found = heard(paced(["az,ay,ax", *ROWS], 50), paced(ROWS, 50, after_loss=True), signal=XYZ)
    np.testing.assert_array_equal(found, [VALUES[:, ::-1]] * 2)


def test_another_sketch_is_noticed():
    with pytest.raises(InputError, match="has 2 channels instead of 3"):
        heard(paced(ROWS, 50), *[paced(lines(noise(60, 2), False, None), 50)] * 3, signal=XYZ)


def test_a_rate_near_the_models_is_left_alone():
    np.testing.assert_array_equal(heard(paced(ROWS, 48.5), signal=XYZ)[1], [VALUES])


def test_a_link_too_slow_for_its_rate(caplog):
    full_hz = 9600 / 10 / np.mean([len(row) + 2 for row in ROWS])
    source, _ = heard(paced(ROWS, full_hz), rate_hz=100, baud=9600)
    assert source.signal.rate_hz == pytest.approx(full_hz, rel=0.02)
    assert "full at 9600 baud" in caplog.text


@pytest.mark.parametrize("burst", [1, 5, 20])
def test_rate_by_arrival_through_bursts_and_a_stall(burst):
    times = (np.arange(200) // burst + 1) * burst / 100
    times = np.where((times > 0.9) & (times < 1.2), 1.2, times)
    assert stream.arrival_rate(times) == 100


def test_a_port_with_no_headings_shows_its_units():
    source, _ = heard(paced(lines(noise(200) / 10 + [0, 0, 9.81], False, None), 50))
    assert source.signal.shown == ("m/s²",) * 3


def test_units_and_channels_are_checked():
    still = lines(noise(200) / 100 + [0, 0, 1], False, None)
    source, _ = heard(paced(still, 50), channels=("ax", "ay", "az"))
    source.check(XYZ)
    with pytest.raises(InputError, match="g instead of m/s²"):
        source.check(replace(XYZ, shown=("m/s²",) * 3))
    with pytest.raises(InputError, match="lacks gx"):
        source.check(replace(XYZ, channels=("ax", "ay", "gx")))


class PseudoTerminal:
    """A pty behind a link, as udev would make one."""

    def __init__(self, link):
        self.link = link
        self.plug()

    def plug(self):
        self._master, slave = pty.openpty()
        self.link.symlink_to(os.ttyname(slave))
        os.close(slave)

    def unplug(self):
        self.link.unlink()
        os.close(self._master)

    def print(self, lines):
        os.write(self._master, b"\xff\xfe boot\r\n" + "".join(line + "\r\n" for line in lines).encode())


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "LISTEN_S", 0.2)
    yield (board := PseudoTerminal(tmp_path / "ttyACM0"))
    board.unplug()


def test_a_port_outlives_an_unplugging(board):
    blocks = []

    def has(count):
        blocks.append(source.read(XYZ))
        return sum(len(block.samples) for block in blocks) >= count

    with open_source(board.link, rate_hz=50) as source:
        board.print(ROWS)
        wait_until(lambda: has(200))
        board.unplug()
        wait_until(lambda: has(0) and not source.connected)
        board.plug()
        wait_until(lambda: has(0) and source.connected)
        board.print(ROWS)
        wait_until(lambda: has(400))
    np.testing.assert_array_equal(runs(blocks), [VALUES, VALUES])
    assert source.breaks == 1


def test_ports_that_cannot_be_opened(board, tmp_path):
    with open_source(board.link), pytest.raises(InputError, match="close any serial monitor"):
        open_source(board.link)
    with pytest.raises(InputError, match="check --baud"):
        open_source(board.link, baud=2**40)
    with pytest.raises(InputError, match="no port or file"):
        open_source(tmp_path / "ttyUSB9")


def test_what_is_recorded_is_learned(board, tmp_path):
    with open_source(board.link, rate_hz=50, channels=["ax", "ay", "az"]) as source:
        board.print([*ROWS[:70], "", *ROWS[70:]])
        path = record(source, "Wave 2.0", tmp_path / "out", seconds=3)
    signal, found = gather(tmp_path / "out", window=32)
    assert (signal, path.name) == (XYZ, "Wave 2.0.001.csv")
    assert [(segment.label, len(segment.samples)) for segment in found] == [
        ("Wave 2.0", 70),
        ("Wave 2.0", 80),
    ]
    np.testing.assert_array_equal(np.concatenate([segment.samples for segment in found]), VALUES[:150])


def test_record_overwrites_nothing_and_stays_in_its_folder(tmp_path, capsys):
    command = ["record", str(write(tmp_path / "a.csv", lines(noise()))), "--out", str(tmp_path / "out")]
    main([*command, "--label", "Walk"])
    main([*command, "--label", "walk "])
    assert capsys.readouterr().out.split() == [str(tmp_path / f"out/Walk/Walk.00{n}.csv") for n in (1, 2)]
    with pytest.raises(SystemExit, match="cannot name a folder"):
        main([*command, "--label", "../up"])


def test_standard_input_carries_labels_and_needs_no_polars():
    program = """
import sys
from cila_device.sources import open_source
with open_source("-") as source:
    blocks = [block for block in iter(source.read, None) if len(block.samples)]
print([(b.label, len(b.samples)) for b in blocks], source.signal.rate_hz, "polars" in sys.modules)
"""
    header, *rows = lines(noise())
    text = "\r\n".join(
        [header + ",label", *(row + ("," if i < 50 else ",wave") for i, row in enumerate(rows))]
    )
    result = subprocess.run([sys.executable, "-c", program], input=text, text=True, capture_output=True)
    assert result.stdout == "[(None, 50), ('wave', 46)] 50.0 False\n", result.stderr


def test_a_named_pipe_loses_nothing_to_a_slow_reader(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    writer = threading.Thread(target=write, args=(path, ROWS * 400))
    with open_source(path) as source:
        writer.start()
        (samples,) = runs(iter(lambda: source.read(XYZ), None))
    writer.join()
    np.testing.assert_array_equal(samples, np.tile(VALUES, (400, 1)))


def test_a_file_plays_without_a_model_and_then_with_one(tmp_path):
    values = noise(3000).astype(np.float32)
    with open_source(write(tmp_path / "walk.csv", lines(values))) as source:
        assert (source.signal.channels, source.signal.rate_hz, source.live) == (XYZ.channels, 50, False)
        blocks = [source.read(), *iter(lambda: source.read(XYZ), None)]
    np.testing.assert_array_equal(runs(blocks), [values])
    assert {block.label for block in blocks} == {None}


def test_a_played_file_is_judged_as_a_read_until_closede(tmp_path, caplog):
    with open_source(write(tmp_path / "a.csv", [*lines(noise()), "oops"])) as source:
        runs(iter(source.read, None))
    assert "such as line 98" in caplog.text
    write(tmp_path / "notes/a.txt", ["It rained."])
    with pytest.raises(InputError, match="None of these files"):
        open_source(tmp_path / "notes", loop=True)


def test_a_file_loops_and_keeps_to_its_speed(tmp_path, monkeypatch):
    now_s = [0.0]
    clock = type(
        "Clock", (), {"monotonic": lambda: now_s[0], "sleep": lambda s: now_s.append(now_s.pop() + s)}
    )
    monkeypatch.setattr("cila_device.sources.playback.time", clock)
    blocks = []
    with open_source(write(tmp_path / "a.csv", lines(noise(100))), speed=2, loop=True) as source:
        while now_s[0] < 2.49:
            blocks.append(source.read())
    assert [len(run) for run in runs(blocks)] == [100, 100, pytest.approx(50, abs=5)]
