"""Arm's CMSIS-NN on the emulator, as the peer of Cila's kernels."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cila.errors import InputError
from cila_bench.board.network import Network, Networks
from cila_device.board.fetching import Pinned
from cila_device.board.ports import Port
from cila_export.convolution import Convolution

CMSIS_NN = Pinned(
    "CMSIS-NN",
    "CMSIS_NN_PATH",
    "https://github.com/ARM-software/CMSIS-NN.git",
    "7.0.0",
    "22080c68d040c98139e6cb1549473e3149735f4d",
)
# The fastest that were found; see docs/benchmarks/board.md.
BEST_FLAGS = "-Ofast", "-flto", "-DCMSIS_NN_USE_SINGLE_ROUNDING", "-DOPTIONAL_RESTRICT_KEYWORD=__restrict"
_USED = {
    "ConvolutionFunctions": (
        *(
            "convolve_wrapper_s8",
            "convolve_s8",
            "convolve_1_x_n_s8",
            "convolve_1x1_s8",
            "convolve_1x1_s8_fast",
        ),
        *("nn_mat_mult_kernel_s8_s16", "nn_mat_mult_kernel_row_offset_s8_s16"),
    ),
    "FullyConnectedFunctions": ("fully_connected_per_channel_s8",),
    "NNSupportFunctions": (
        *("nn_mat_mult_nt_t_s8", "nn_vec_mat_mult_t_per_ch_s8"),
        *("q7_to_q15_with_offset", "s8_to_s16_unordered_with_offset"),
    ),
    "PoolingFunctions": ("avgpool_s8", "avgpool_get_buffer_sizes_s8"),
}
_TO_SIGNED = np.uint8(128)  # CMSIS-NN's activations are Cila's less this.


class CmsisNetworks(Networks):
    """`Networks`, with CMSIS-NN's kernels in place of Cila's."""

    program = "cmsis_network.c"

    def __init__(self, port: Port, folder: Path) -> None:
        root = CMSIS_NN.folder()
        sources = [
            root / "Source" / part / f"arm_{name}.c" for part, names in _USED.items() for name in names
        ]
        if not all(each.is_file() for each in sources):
            raise InputError(
                f"{root} is not CMSIS-NN {CMSIS_NN.version}; correct CMSIS_NN_PATH, or unset it."
            )
        super().__init__(port, folder, [*BEST_FLAGS, f"-I{root / 'Include'}", *map(str, sources)])

    def run(self, layers: Network, inputs: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], int]:
        outputs, instructions = super().run(layers, inputs ^ _TO_SIGNED)
        return outputs ^ _TO_SIGNED, instructions

    @staticmethod
    def packed(layer: Convolution, steps_in: int) -> bytes:
        """A `layer_t` of cmsis_network.c, and its constants. A scale becomes a Q31 fraction and a shift."""
        outputs, inputs, kernel = layer.weight.shape
        header = inputs, outputs, steps_in, layer.steps_out(steps_in), kernel, layer.stride, layer.padding[0]
        fractions, shifts = np.frexp(layer.input_scale * layer.weight_scale / layer.output_scale)
        numbers = np.concatenate([header, [128 - layer.input_zero], layer.bias, fractions * 2**31, shifts])
        return numbers.astype("<i4").tobytes() + layer.weight.transpose(0, 2, 1).tobytes()
