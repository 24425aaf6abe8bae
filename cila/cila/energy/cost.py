"""The record that every operation leaves."""

from collections.abc import Sequence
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

    @classmethod
    def total(cls, operation: str, parts: Sequence["Cost"]) -> "Cost":
        """Of one operation that was done in several parts. It is measured only if every part was."""
        return cls(
            operation,
            sum(part.seconds for part in parts),
            sum(part.bytes for part in parts),
            sum(part.energy_mj for part in parts),
            "measured" if all(part.basis == "measured" for part in parts) else "estimated",
        )

    def __str__(self) -> str:
        milliseconds, energy_mj = (float(f"{each:.3g}") for each in (self.seconds * 1e3, self.energy_mj))
        return f"{milliseconds:,.12g} ms, {self.bytes:,} bytes, {energy_mj:,.12g} mJ {self.basis}"
