"""The power sensors that Linux boards have. Each one takes a period to give one reading."""

import re
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

READ_ERRORS = (OSError, ValueError, subprocess.SubprocessError)


class PowerSensor(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def period_s(self) -> float: ...

    def watts(self) -> float:
        """Wait for one period and return the power drawn, or raise one of READ_ERRORS."""


@dataclass(frozen=True)
class Ina2xx:
    """A shunt monitor in the board's supply, through the kernel's hwmon."""

    folder: Path
    name: str
    period_s: float = 0.05

    def watts(self) -> float:
        time.sleep(self.period_s)
        return int((self.folder / "power1_input").read_text()) / 1e6


@dataclass(frozen=True)
class Pmic:
    """A Raspberry Pi 5's own rails, which leave out USB, HATs and the regulators' losses."""

    program: str
    name: str = "Pi 5 PMIC"
    period_s: float = 0.2  # Each reading starts a process.

    def watts(self) -> float:
        time.sleep(self.period_s)
        text = subprocess.check_output(
            [self.program, "pmic_read_adc"], text=True, stderr=subprocess.DEVNULL, timeout=5
        )
        amperes = dict(re.findall(r"(\w+)_A current\(\d+\)=([\d.]+)A", text))
        volts = dict(re.findall(r"(\w+)_V volt\(\d+\)=([\d.]+)V", text))
        if not (rails := amperes.keys() & volts.keys()):
            raise ValueError("vcgencmd lists no rails")
        return sum(float(amperes[rail]) * float(volts[rail]) for rail in rails)


@dataclass(frozen=True)
class Rapl:
    """The energy counters of an x86 machine's processor packages, through powercap."""

    zones: tuple[Path, ...]
    name: str = "RAPL"
    period_s: float = 0.05
    clock: Callable[[], float] = time.perf_counter
    sleep: Callable[[float], None] = time.sleep

    def watts(self) -> float:
        start_s, before = self.clock(), self._read("energy_uj")
        self.sleep(self.period_s)
        end_s, after = self.clock(), self._read("energy_uj")
        counters = zip(before, after, self._read("max_energy_range_uj"), strict=True)
        return sum((new - old) % wrap for old, new, wrap in counters) / 1e6 / (end_s - start_s)

    def _read(self, attribute: str) -> list[int]:
        return [int((zone / attribute).read_text()) for zone in self.zones]


def find_sensor(root: Path = Path("/")) -> PowerSensor | None:
    """The sensor that sees most of the board, among those that this user can read."""
    sensors: list[PowerSensor] = [
        Ina2xx(folder, name.upper()) for folder, name in _named(root / "sys/class/hwmon", "hwmon*", "ina2")
    ]
    if program := shutil.which("vcgencmd"):
        sensors.append(Pmic(program))
    # A package's sub-zones and its intel-rapl-mmio twin would count the same energy again.
    if packages := _named(root / "sys/class/powercap", "intel-rapl:*", "package"):
        sensors.append(Rapl(tuple(zone for zone, _ in packages)))
    return next(filter(_works, sensors), None)


def _named(parent: Path, pattern: str, prefix: str) -> list[tuple[Path, str]]:
    """Devices by their `name` attribute, since their numbers change from boot to boot."""
    names = {file.parent: file.read_text().strip() for file in sorted(parent.glob(f"{pattern}/name"))}
    return [(folder, name) for folder, name in names.items() if name.startswith(prefix)]


def _works(sensor: PowerSensor) -> bool:
    """A Pi 4 has vcgencmd but no ADC, RAPL is usually root's, and in a virtual machine it stands still."""
    try:
        return sensor.watts() > 0
    except READ_ERRORS:
        return False
