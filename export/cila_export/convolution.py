"""One int8 convolution, as the quantiser makes it, a snapshot stores it and a microcontroller runs it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from cila.signal import Floats

Constants = dict[str, NDArray[Any]]
_STORED_FIELDS = "weight", "weight_scale", "output_scale", "bias"


@dataclass(frozen=True)
class Convolution:
    """Inputs and outputs are uint8. Outputs have a zero point of 0, so clamping them is the ReLU."""

    weight: NDArray[np.int8]  # Shaped (outputs, inputs, kernel).
    bias: NDArray[np.int32]
    weight_scale: Floats  # One for each output.
    output_scale: float = 1.0
    input_scale: float = 1.0
    input_zero: int = 0
    stride: int = 2
    custom_padding: tuple[int, int] | None = None

    @property
    def padding(self) -> tuple[int, int]:
        """Steps before and after the input. An encoder's layers have half a kernel on each side."""
        return self.custom_padding or (self.weight.shape[2] // 2, self.weight.shape[2] // 2)

    def steps_out(self, steps_in: int) -> int:
        return (steps_in + sum(self.padding) - int(self.weight.shape[2])) // self.stride + 1

    def constants(self, number: int) -> Constants:
        """What a snapshot stores for its layer `number`: weight, weight scale, output scale and bias."""
        return {f"conv{number}.{field}": np.asarray(getattr(self, field)) for field in _STORED_FIELDS}


def constants_of(model: onnx.ModelProto) -> Constants:
    return {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}


def convolutions_in(constants: Constants) -> list[Convolution]:
    """The layers among a snapshot's constants. Each one's input is the output of the one before."""
    layers: list[Convolution] = []
    input_scale, input_zero = float(constants["input_scale"]), int(constants["input_zero"])
    while f"conv{len(layers)}.weight" in constants:
        weight, scale, output_scale, bias = (
            constants[f"conv{len(layers)}.{each}"] for each in _STORED_FIELDS
        )
        layers.append(Convolution(weight, bias, scale, float(output_scale), input_scale, input_zero))
        input_scale, input_zero = float(output_scale), 0
    return layers
