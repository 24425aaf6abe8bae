import itertools
import queue
import re
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cila.energy import NRF52840, Cost, Meter, measure
from cila.energy.meter import MIN_READINGS
from cila.energy.ppk2 import read_ppk2
from cila.energy.profiles import PI_4, find_board
from cila.energy.sensors import Rapl, find_sensor
from cila.errors import InputError
from waiting import wait_until

WRAP_UJ = 262_143_328_850
PMIC = """\
 3V7_WL_SW_A current(0)=0.10000000A
  VDD_CORE_A current(7)=2.00000000A
      HDMI_A current(22)=0.02000000A
      HDMI_V volt(23)=5.00000000V
 3V7_WL_SW_V volt(8)=3.70000000V
  VDD_CORE_V volt(15)=0.80000000V
     EXT5V_V volt(24)=5.10000000V
"""


def attributes(folder, **values):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in values.items():
        (folder / name).write_text(f"{value}\n")
    return folder


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty machine, with none of this one's programs."""
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


def vcgencmd(root, output):
    (root / "vcgencmd").write_text(f"#!/bin/sh\ntest \"$1\" = pmic_read_adc && echo '{output}'\n")
    (root / "vcgencmd").chmod(0o755)


def test_an_ina_is_found_by_name_and_preferred_to_the_pmic(root):
    attributes(root / "sys/class/hwmon/hwmon0", name="amdgpu", power1_input=50_000_000)
    attributes(root / "sys/class/hwmon/hwmon3", name="ina226", power1_input=3_250_000)
    vcgencmd(root, PMIC)
    sensor = find_sensor(root)
    assert (sensor.name, sensor.watts()) == ("INA226", 3.25)


def test_the_pmic_pairs_rails_by_name(root):
    vcgencmd(root, PMIC)
    assert find_sensor(root).watts() == pytest.approx(0.37 + 1.6 + 0.1)


def test_sensors_that_do_not_work_are_passed_over(root):
    attributes(root / "sys/class/hwmon/hwmon0", name="ina219")
    attributes(root / "sys/class/powercap/intel-rapl:0", name="package-0", energy_uj=7, max_energy_range_uj=9)
    vcgencmd(root, 'error=1 error_msg="Command not registered"')
    assert find_sensor(root) is None


def test_rapl_counts_each_package_once(root, monkeypatch):
    zones = {"intel-rapl:0": "package-0", "intel-rapl:0:0": "core", "intel-rapl:1": "package-1"}
    for zone, name in (zones | {"intel-rapl:2": "psys", "intel-rapl-mmio:0": "package-0"}).items():
        attributes(root / "sys/class/powercap" / zone, name=name)
    monkeypatch.setattr(Rapl, "watts", lambda _: 1.0)
    assert [zone.name for zone in find_sensor(root).zones] == ["intel-rapl:0", "intel-rapl:1"]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 2_000_000), st.integers(0, 2_000_000))
def test_rapl_is_right_whether_or_not_its_counter_wraps(tmp_path_factory, left_uj, used_uj):
    zone = tmp_path_factory.getbasetemp() / "zone"
    attributes(zone, energy_uj=WRAP_UJ - left_uj, max_energy_range_uj=WRAP_UJ)
    rapl = Rapl(
        (zone,),
        clock=itertools.count(step=0.5).__next__,
        sleep=lambda _: attributes(zone, energy_uj=(WRAP_UJ - left_uj + used_uj) % WRAP_UJ),
    )
    assert rapl.watts() == pytest.approx(used_uj / 1e6 / 0.5)


@pytest.mark.parametrize(
    ("model", "profile"),
    [("Raspberry Pi 5 Model B Rev 1.0\0", "Raspberry Pi 5"), ("Radxa ROCK 3A\0", "Raspberry Pi 4")],
)
def test_the_profile_follows_the_device_tree(root, model, profile):
    assert find_board(root).name == "generic server"
    attributes(root / "sys/firmware/devicetree/base", model=model)
    assert find_board(root).name == profile


def test_an_estimate_is_idle_power_plus_the_busy_cores():
    meter = Meter(PI_4, clock=iter([10, 12]).__next__, cpu_clock=iter([5, 9]).__next__)
    with measure(meter, "training") as measurement:
        measurement.bytes = 7
    assert measurement.cost == Cost("training", 2, 7, pytest.approx(2 * 2700 + 3700), "estimated")
    assert str(measurement.cost) == "2,000 ms, 7 bytes, 9,100 mJ estimated"


def test_the_manuals_example_runs(capsys):
    manual = (Path(__file__).parents[2] / "docs/energy.md").read_text()
    exec(*re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    assert re.search(r" ms, 4,096 bytes, .* mJ estimated", capsys.readouterr().out)


def test_an_estimate_from_instructions():
    cost = NRF52840.cost("inference", 640_000)
    assert (cost.seconds, cost.energy_mj, cost.basis) == (0.015, pytest.approx(0.1485), "estimated")


class ScriptedSensor:
    """Gives the readings that the test hands it, and fails when there are none."""

    name, period_s = "scripted", 0.001

    def __init__(self):
        self.readings = queue.SimpleQueue()

    def watts(self):
        time.sleep(self.period_s)
        if self.readings.empty():
            raise OSError("Remote I/O error")
        return self.readings.get()


@pytest.mark.parametrize(
    ("readings", "energy_mj", "basis"),
    [(MIN_READINGS, 8000, "measured"), (MIN_READINGS - 1, 5400, "estimated"), (0, 5400, "estimated")],
)
def test_energy_is_measured_only_from_enough_readings_of_its_own(readings, energy_mj, basis):
    sensor = ScriptedSensor()
    meter = Meter(PI_4, sensor, clock=itertools.count(step=2).__next__, cpu_clock=lambda: 0)
    for watts, count in (100, MIN_READINGS), (4, readings):
        with measure(meter, "swap") as measurement:
            expected = meter.tally[0] + count
            for _ in range(count):
                sensor.readings.put(watts)
            wait_until(lambda expected=expected: meter.tally[0] == expected)
    meter.close()
    assert (measurement.cost.energy_mj, measurement.cost.basis) == (pytest.approx(energy_mj), basis)


def test_abandoned_work_does_not_keep_the_sensor_busy():
    meter = Meter(PI_4)
    transfer = measure(meter, "transfer")
    assert len(meter.open) == 1
    del transfer
    assert not meter.open


def trace(path, runs, header="D0-D7", pins=lambda level: f"00{level}00000"):
    """A 100 kHz export, from runs of (samples, µA, level of D2)."""
    samples = [(current, level) for count, current, level in runs for _ in range(count)]
    rows = [f"{index / 100:g},{current},{pins(level)}" for index, (current, level) in enumerate(samples)]
    path.write_text("\n".join([f"Timestamp(ms),Current(uA),{header}", *rows]))
    return path


@pytest.mark.parametrize("form", [{}, {"header": "D0,D1,D2", "pins": lambda level: f"0,0,{level}"}])
def test_a_ppk2_trace_gives_its_whole_pulses(tmp_path, form):
    cut, rest, glitch = (50, 9000, 1), (100, 5, 0), (2, 9000, 1)
    gap = [(99, 3000, 1), (2, "NaN", "X"), (99, 3000, 1)]
    runs = [cut, rest, (100, 3000, 1), rest, glitch, rest, *gap, rest, cut]
    found = read_ppk2(trace(tmp_path / "trace.csv", runs, **form), volts=3, pin=2)
    assert [pulse.seconds for pulse in found.pulses] == pytest.approx([0.001, 0.002])
    assert [pulse.energy_mj for pulse in found.pulses] == pytest.approx([0.009, 0.018])
    assert found.idle_w == pytest.approx(15e-6)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (b"", "no whole pulse"),
        (b"Timestamp(ms),Current(uA),D0-D7\n0,1,00000000\n1,1,00000000\n", "no whole pulse"),
        (b"Timestamp(ms),Current(uA)\n0,1\n", "digital pins"),
        (b"Timestamp(ms),Current(uA),D0-D7\n1,1,00000000\n0,1,00000000\n", "out of order"),
        (b"PK\x03\x04\xff\xfe", "export it as CSV"),
    ],
)
def test_an_unusable_trace_is_refused(tmp_path, text, complaint):
    (tmp_path / "trace.csv").write_bytes(text)
    with pytest.raises(InputError, match=complaint):
        read_ppk2(tmp_path / "trace.csv", volts=3)


def test_an_operation_in_parts_is_measured_only_if_every_part_was():
    measured, estimated = Cost("a", 1.0, 10, 2.0, "measured"), Cost("b", 0.5, 5, 1.0, "estimated")
    assert Cost.total("both", [measured, estimated]) == Cost("both", 1.5, 15, 3.0, "estimated")
    assert Cost.total("twice", [measured, measured]).basis == "measured"
