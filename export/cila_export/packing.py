"""An int8 convolution in the order that the firmware's kernels read it."""

import numpy as np

from cila.errors import InputError
from cila.microcontroller import TAP_UNIT, TILE, Layer, Requant
from cila_export.convolution import Convolution

_MAX_SUM = 2**23  # The tuned kernel keeps two sums in one register, one of them shifted by eight bits.


def pack(layer: Convolution, steps_in: int) -> bytes:
    outputs, inputs, kernel = layer.weight.shape
    taps = layer.weight.astype(np.int32).transpose(0, 2, 1).reshape(outputs, -1)
    largest_sum = 255 * max(taps.clip(min=0).sum(axis=1).max(), -taps.clip(max=0).sum(axis=1).min())
    if outputs % TILE or taps.min() < -127 or largest_sum >= _MAX_SUM:
        raise InputError(
            f"The firmware cannot run a convolution of {inputs} inputs and {outputs} outputs with these "
            "weights; use fewer channels."
        )
    biases = (layer.bias - layer.input_zero * taps.sum(axis=1)).reshape(-1, TILE)
    scales = (layer.input_scale * layer.weight_scale / layer.output_scale).reshape(-1, TILE)
    taps = np.pad(taps, ((0, 0), (0, -taps.shape[1] % TAP_UNIT)))
    pairs = taps[0::2] + 256 * taps[1::2]
    # From (tile, pair, four taps, tap // 2, tap % 2) to the order that masking a word yields.
    tiles = pairs.reshape(outputs // TILE, TILE // 2, -1, 2, 2).transpose(0, 2, 4, 1, 3).astype("<i2")
    header = Layer(
        inputs=inputs,
        outputs=outputs,
        steps_in=steps_in,
        steps_out=layer.steps_out(steps_in),
        kernel=kernel,
        stride=layer.stride,
        padding=layer.padding[0],
        zero_point=layer.input_zero,
        output_scale=layer.output_scale,
    )
    return bytes(header) + b"".join(
        tile.tobytes() + bytes(Requant(bias=tuple(bias), scale=tuple(scale)))
        for tile, bias, scale in zip(tiles, biases, scales, strict=True)
    )
