"""What a snapshot would cost on a microcontroller, worked out without building any firmware."""

from typing import NamedTuple

from cila.energy import Cost
from cila.energy.profiles import NRF52840
from cila.microcontroller import Image
from cila.snapshot import Snapshot
from cila_export.image import build_image

# Measured on an emulated Cortex-M4 for 128 samples of 10 rows; see docs/benchmarks/board.md.
_INSTRUCTIONS, _RAM_BYTES, _CODE_BYTES = 509_355, 11_632, 27_496
_FIXED = 45_000  # Of those instructions, the ones that do not grow with the window.
_MEASURED = Image(channels=6, rows=10, window=128, fft_size=128)


class BoardCost(NamedTuple):
    """Estimates, but for the image's part of `flash_bytes`."""

    instructions: int  # For one window.
    ram_bytes: int  # With room to teach 20 classes.
    flash_bytes: int

    @property
    def on_nrf52840(self) -> Cost:
        return NRF52840.cost("window", self.instructions)


def board_cost(snapshot: Snapshot) -> BoardCost:
    """Raises `InputError` for a model that no board could run."""
    header = Image.from_buffer_copy(image := build_image(snapshot))
    return BoardCost(
        round(_FIXED + (_INSTRUCTIONS - _FIXED) * _work(header) / _work(_MEASURED)),
        _RAM_BYTES + _buffer_bytes(header) - _buffer_bytes(_MEASURED),
        _CODE_BYTES + len(image),
    )


def _work(image: Image) -> int:
    """The front end and the first layer work on each row. The later layers cost as much as 10 rows more."""
    return int(image.window * (image.rows + 10))


def _buffer_bytes(image: Image) -> int:
    """The window in floats, the network's input in bytes, and the spectrum's working space."""
    return int(image.window * (4 * image.channels + image.rows) + 8 * image.fft_size)
