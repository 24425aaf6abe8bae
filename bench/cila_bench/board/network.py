"""Bare int8 networks on the emulator, and the reference network by which kernels are compared."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cila.microcontroller import Kind
from cila_bench.board.costs import build_program
from cila_device.board.emulator import Emulator
from cila_device.board.ports import Port
from cila_export.convolution import Convolution
from cila_export.packing import pack

PLAIN = ("-DCILA_PLAIN",)
Network = Sequence[tuple[Convolution, int]]  # Each layer with the steps of its input.


def reference_network(random: np.random.Generator) -> Network:
    """6x128 in; stride 2, SAME padding, kernels 5-5-5-3, widths 16-32-48-64; average; dense to 32."""
    layers = [
        Convolution(
            weight=random.integers(-127, 128, (outputs, inputs, kernel), np.int8),
            bias=random.integers(-1000, 1000, outputs, np.int32),
            weight_scale=np.full(outputs, 0.002, np.float32),
            custom_padding=(max(0, kernel - 2) // 2, (kernel - 1) // 2),
        )
        for inputs, outputs, kernel in [(6, 16, 5), (16, 32, 5), (32, 48, 5), (48, 64, 3), (64, 32, 1)]
    ]
    return list(zip(layers, [128, 64, 32, 16, 1], strict=True))


class Networks(Emulator):
    """An emulator that runs programs/network.c, with its files in `folder`."""

    program = "cila_network.c"
    packed = staticmethod(pack)

    def __init__(self, port: Port, folder: Path, flags: Sequence[str] = ()) -> None:
        self._store = folder / "network.flash"
        super().__init__(build_program(port, folder, "network.c", self.program, flags=flags), self._store)

    def run(self, layers: Network, inputs: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], int]:
        """The output and the instructions that it took. Both arrays are shaped (steps, channels)."""
        with self._store.open("r+b") as file:
            file.writelines(
                [
                    len(layers).to_bytes(4, "little"),
                    *(self.packed(*each) for each in layers),
                    inputs.tobytes(),
                ]
            )
        reply = self.link.ask(Kind.CLASSIFY)
        outputs = np.frombuffer(reply, np.uint8, offset=4).reshape(-1, len(layers[-1][0].bias))
        return outputs, int.from_bytes(reply[:4], "little")


def run_reference(networks: Networks) -> tuple[NDArray[np.uint8], int]:
    """The same weights and input for every library. The emulator is then stopped."""
    random = np.random.default_rng(0)
    with networks:
        return networks.run(reference_network(random), random.integers(0, 256, (128, 6), np.uint8))
