"""The encoder's convolutions in static int8."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from cila_train.encoder import SensorEncoder, batches

INPUT_SCALE, INPUT_ZERO = 1 / 128, 128  # The front end bounds the input to (-1, 1).
# x86 without VNNI adds two products in 16 bits and saturates. With 7-bit weights no sum can,
# so every processor and the firmware compute the same.
WEIGHT_LIMIT = 63


@dataclass(frozen=True)
class Convolution:
    """Stride 2 and padding of half a kernel. The output is uint8 with its zero at 0, which is the ReLU."""

    weight: Tensor  # int8, (after, before, kernel)
    bias: Tensor  # int32, (after,)
    weight_scale: Tensor  # (after,)
    output_scale: float


@torch.no_grad()
def activation_peaks(encoder: SensorEncoder, windows: Tensor) -> Tensor:
    """Each block's largest output over `windows`."""
    peaks = [[each.max() for each in encoder.activations(batch)] for batch in batches(windows)]
    return torch.tensor(peaks).amax(0)


@torch.no_grad()
def quantise(encoder: SensorEncoder, peaks: Tensor) -> list[Convolution]:
    layers, input_scale = [], INPUT_SCALE
    for block, peak in zip(encoder.blocks, peaks.tolist(), strict=True):
        assert isinstance(block, nn.Sequential)
        convolution, norm, _ = block
        assert isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
        fused = fuse_conv_bn_eval(convolution, norm)
        assert fused.bias is not None
        weight, bias = fused.weight.squeeze(2), fused.bias
        scale = (
            (weight.abs().amax((1, 2)) / WEIGHT_LIMIT)
            .maximum(bias.abs() / input_scale / 2**20)
            .clamp(min=1e-12)
        )
        output_scale = max(peak, 1e-3) / 255
        layers.append(
            Convolution(
                (weight / scale[:, None, None]).round().to(torch.int8),
                (bias / scale / input_scale).round().to(torch.int32),
                scale,
                output_scale,
            )
        )
        input_scale = output_scale
    return layers
