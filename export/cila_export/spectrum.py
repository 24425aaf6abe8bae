"""The front end's `band_powers` in ONNX, which has no complex numbers."""

import numpy as np
from numpy.typing import ArrayLike

from cila_export.builder import Builder


def band_powers(graph: Builder, rows: str, bands: str, shape: tuple[int, int], size: int) -> str:
    """`rows` is shaped (count, *shape), and is padded with zeros to `size` samples.

    This is one Cooley-Tukey split as two matrix products, which onnxruntime runs faster than its own DFT.
    Sample `inner * a + b` meets bin `k + outer * m`. The input is real, so half of the k are enough.
    """
    inner = 1 << (size.bit_length() - 1) // 2
    outer = size // inner
    k, a, b = np.arange(outer // 2 + 1), np.arange(outer), np.arange(inner)
    bins = np.tile(k[:, None] + outer * b, 2)  # Real parts, then imaginary ones, which lag a quarter turn.
    lag = np.repeat([0, 0.25], inner)
    first = _cosines(graph, k.repeat(2)[:, None] / outer, a, np.tile([0, 0.25], len(k))[:, None])
    second = _cosines(graph, bins[:, None] / size, np.tile(b, 2)[:, None], lag, -lag[:, None])

    if shape[1] < size:
        rows = graph.node("Pad", rows, [0, 0, 0, 0, 0, size - shape[1]])
    parts = graph.node("MatMul", first, graph.node("Reshape", rows, [-1, outer, inner]))
    parts = graph.node("Transpose", graph.node("Reshape", parts, [-1, len(k), 2 * inner]), perm=[1, 0, 2])
    parts = graph.node("Transpose", graph.node("MatMul", parts, second), perm=[1, 0, 2])
    squares = graph.node("Reshape", graph.node("Mul", parts, parts), [-1, shape[0], bins.size])

    # A bin past the middle stands for its mirror image, except where that is there too.
    counted = (bins <= size // 2) | (k % (outer // 2) > 0)[:, None]
    bands = graph.node("Gather", bands, np.minimum(bins, size - bins).flatten().astype(np.int32))
    return graph.node("MatMul", squares, graph.node("Mul", bands, counted.reshape(-1, 1) * 1.0))


def _cosines(graph: Builder, rates: ArrayLike, times: ArrayLike, *phases: ArrayLike) -> str:
    """Of `rates * times + phases` turns. A runtime works them out once, which keeps the file small."""
    turns = graph.node("Mul", rates, np.asarray(times, float))  # Exact, since sizes are powers of two.
    for phase in phases:
        turns = graph.node("Add", turns, phase)
    turns = graph.node("Sub", turns, graph.node("Round", turns))
    return graph.node("Cos", graph.node("Mul", turns, 2 * np.pi))
