"""Cila's figures beside those of its peers."""

from cila.energy import NRF52840
from cila_bench.board.costs import Figures

# What Edge Impulse publishes for continuous gestures on a Cortex-M4F, in "Inference performance metrics".
_PUBLISHED_HZ, _PUBLISHED_MS, _PUBLISHED_RAM_BYTES, _PUBLISHED_FLASH_BYTES = 80e6, 17, 6_400, 42_500


def side_by_side(figures: Figures) -> list[list[str]]:
    """A table's rows, for the figures of a run with no model of its own."""
    numbers = {key: value for key, value in figures.items() if not isinstance(value, str)}
    cycles = numbers["gesture_window_instructions"] * NRF52840.cycles_per_instruction
    cmsis_nn, published = "CMSIS-NN, this run", "Edge Impulse, published"
    rows = [
        (
            "reference network, instructions",
            numbers["reference_network_instructions"],
            numbers["cmsis_nn_reference_network_instructions"],
            cmsis_nn,
        ),
        (
            "gestures, ms at 80 MHz (Cila's estimated)",
            round(1e3 * cycles / _PUBLISHED_HZ, 1),
            _PUBLISHED_MS,
            published,
        ),
        ("gestures, bytes of RAM", numbers["gesture_ram_bytes"], _PUBLISHED_RAM_BYTES, published),
        ("gestures, bytes of flash", numbers["gesture_flash_bytes"], _PUBLISHED_FLASH_BYTES, published),
    ]
    return [
        ["", "Cila", "peer", "peer / Cila", ""],
        *([what, f"{own:,}", f"{other:,}", f"{other / own:.2f}", peer] for what, own, other, peer in rows),
    ]
