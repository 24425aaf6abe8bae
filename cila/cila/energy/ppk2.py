"""Costs from a trace that Nordic's Power Profiler Kit II recorded, exported as CSV."""

import csv
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from cila.energy.cost import Cost
from cila.energy.meter import MIN_READINGS
from cila.errors import InputError


@dataclass(frozen=True)
class Trace:
    pulses: list[Cost]
    idle_w: float
    """The mean power while the marking pin was low."""


class _Sample(NamedTuple):
    time_ms: float
    current_ua: float
    marked: bool


def read_ppk2(path: Path, *, volts: float, pin: int = 0) -> Trace:
    """One cost for each time that the firmware held a digital input, D0 to D7, high.

    The export holds no voltage, so give the supply's. Pulses that the trace cuts short are left out.
    """
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            runs = list(_runs(_samples(csv.DictReader(file), pin), volts))
        except (csv.Error, IndexError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is not a PPK2 trace with D{pin} ({error}); "
                "export it as CSV with timestamp, current and digital pins."
            ) from error
    pulses = [cost for cost, samples in runs[1:-1] if cost.operation == "pulse" and samples >= MIN_READINGS]
    if not pulses:
        raise InputError(
            f"{path} has no whole pulse of {MIN_READINGS} samples on D{pin}; "
            "hold that pin high during each operation, and sample faster if they are brief."
        )
    rests = [cost for cost, _ in runs if cost.operation == "rest"]
    return Trace(pulses, sum(rest.energy_mj for rest in rests) / sum(rest.seconds for rest in rests) / 1e3)


def _samples(rows: Iterable[dict[str, str]], pin: int) -> Iterator[_Sample]:
    for row in rows:
        if row["Current(uA)"] not in ("", "NaN"):  # A dropped sample, if it has a row at all.
            level = row["D0-D7"][pin] if "D0-D7" in row else row[f"D{pin}"]
            yield _Sample(float(row["Timestamp(ms)"]), float(row["Current(uA)"]), level == "1")


def _runs(samples: Iterable[_Sample], volts: float) -> Iterator[tuple[Cost, int]]:
    """Each segment at one level of the pin, with its number of samples. A sample holds until the next."""
    for marked, pairs in groupby(pairwise(samples), key=lambda pair: pair[0].marked):
        count, span_ms, charge_nc = 0, 0.0, 0.0
        for sample, following in pairs:
            step_ms = following.time_ms - sample.time_ms
            if not (0 < step_ms < math.inf and math.isfinite(sample.current_ua)):
                raise ValueError(f"the sample at {sample.time_ms} ms is out of order or not finite")
            count, span_ms, charge_nc = count + 1, span_ms + step_ms, charge_nc + sample.current_ua * step_ms
        yield (
            Cost("pulse" if marked else "rest", span_ms / 1e3, 0, charge_nc * volts / 1e6, "measured"),
            count,
        )
