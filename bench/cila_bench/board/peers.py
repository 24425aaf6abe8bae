"""Cila's figures beside those of its peers."""

from cila.energy import NRF52840
from cila_bench.board.costs import Figures

# What Edge Impulse publishes for continuous gestures on a Cortex-M4F, in "Inference performance metrics".
_PUBLISHED_HZ, _PUBLISHED_MS, _PUBLISHED_RAM_BYTES, _PUBLISHED_FLASH_BYTES = 80e6, 17, 6_400, 42_500


def side_by_side(figures: Figures) -> list[list[str]]:
    """A table's rows, for the figures of a run with no model of its own."""
    numbers = {key: value for key, value in figures.items() if not isinstance(value, str)}
    reference = numbers["reference_network_instructions"], numbers["cmsis_nn_reference_network_instructions"]
    rows = [("reference network, instructions", *reference, "CMSIS-NN, this run")]
    for key, name in ("gesture", "gestures"), ("small_gesture", "gestures with --small"):
        cycles = numbers[f"{key}_window_instructions"] * NRF52840.cycles_per_instruction
        rows += [
            (f"{name}, {what}", own, published, "Edge Impulse, published")
            for what, own, published in (
                ("ms at 80 MHz (Cila's estimated)", round(1e3 * cycles / _PUBLISHED_HZ, 1), _PUBLISHED_MS),
                ("bytes of RAM", numbers[f"{key}_ram_bytes"], _PUBLISHED_RAM_BYTES),
                ("bytes of flash", numbers[f"{key}_flash_bytes"], _PUBLISHED_FLASH_BYTES),
            )
        ]
    return [
        ["", "Cila", "peer", "peer / Cila", ""],
        *([what, f"{own:,}", f"{other:,}", f"{other / own:.2f}", peer] for what, own, other, peer in rows),
    ]
