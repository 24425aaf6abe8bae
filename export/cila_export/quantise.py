"""The encoder's convolutions in static int8."""

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from cila_export.convolution import Convolution
from cila_train.encoder import Encoder, SensorEncoder, batches

INPUT_SCALE, INPUT_ZERO = 1 / 128, 128  # The front end bounds the input to (-1, 1).
# x86 without VNNI adds two products in 16 bits and saturates. With 7-bit weights no sum can,
# so every processor and the firmware compute the same.
WEIGHT_LIMIT = 63


@torch.no_grad()
def features_and_peaks(encoder: Encoder, windows: Tensor) -> tuple[Tensor, Tensor]:
    """The features of `windows`, and each block's largest output over them."""
    assert isinstance(encoder, SensorEncoder)
    features, peaks = [], []
    for found, activations in map(encoder.described, batches(windows)):
        features.append(found)
        peaks.append([each.amax() for each in activations])
    return torch.cat(features), torch.tensor(peaks).amax(0)


@torch.no_grad()
def quantise(encoder: SensorEncoder, peaks: Tensor) -> list[Convolution]:
    layers, input_scale, input_zero = [], INPUT_SCALE, INPUT_ZERO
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
        weight = (weight / scale[:, None, None]).round().to(torch.int8)
        bias = (bias / scale / input_scale).round().to(torch.int32)
        layers.append(
            Convolution(weight.numpy(), bias.numpy(), scale.numpy(), output_scale, input_scale, input_zero)
        )
        input_scale, input_zero = output_scale, 0
    return layers
