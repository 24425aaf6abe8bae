"""The part of an encoder that is not learned. The exporter traces it into the snapshot."""

from abc import abstractmethod

import torch
from torch import Tensor, nn


class Framing(nn.Module):
    """From windows shaped (count, channels, time) to frames. Here, each sample is a frame of its own.

    A frame depends on its own few samples alone, so a device computes it once, however windows overlap.
    """

    def forward(self, windows: Tensor) -> Tensor:
        return windows

    def applied(self, inputs: Tensor) -> Tensor:
        """The frames of `inputs`, which may be frames already."""
        return inputs

    def averaged(self, frames: Tensor) -> Tensor:
        """One window's frames that stand for all of these."""
        return frames.mean(0)


class Frontend(nn.Module):
    """Its methods take the frames that its `framing` makes."""

    rows: int

    def __init__(self) -> None:
        super().__init__()
        self.framing = Framing()

    def calibrate(self, windows: Tensor) -> None:
        """Fix, from the first increment's windows, whatever depends on the signal's units."""

    @abstractmethod
    def statistics(self, windows: Tensor) -> Tensor:
        """Features that no increment changes, shaped (count, any)."""

    @abstractmethod
    def trace(self, windows: Tensor) -> Tensor:
        """The CNN's input, shaped (count, rows, steps) and bounded to (-1, 1)."""

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        return self.statistics(windows), self.trace(windows)


@torch.overrides.wrap_torch_function(lambda rows, *_: [rows])
def band_powers(rows: Tensor, bands: Tensor, shape: tuple[int, int], size: int) -> Tensor:
    """From (count, *shape), padded with zeros to `size` samples, to (count, shape[0], bands).

    ONNX has no complex numbers, so the tracer takes this as one step, which the exporter writes itself.
    """
    spectrum: Tensor = torch.fft.rfft(rows, size)
    return (spectrum.real.square() + spectrum.imag.square()) @ bands
