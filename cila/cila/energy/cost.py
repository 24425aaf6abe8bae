"""The record that every operation leaves."""

from typing import Literal, TypeAlias

import msgspec

Basis: TypeAlias = Literal["measured", "estimated"]


class Cost(msgspec.Struct, frozen=True):
    """One operation. Its energy is gross: it includes what the board would have drawn at rest."""

    operation: str
    seconds: float
    bytes: int
    energy_mj: float
    basis: Basis

    def __str__(self) -> str:
        milliseconds, energy_mj = (float(f"{each:.3g}") for each in (self.seconds * 1e3, self.energy_mj))
        return f"{milliseconds:,.12g} ms, {self.bytes:,} bytes, {energy_mj:,.12g} mJ {self.basis}"
