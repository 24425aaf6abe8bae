"""The classes' regions as a snapshot's constants, and the part of its graph that gives `anomaly`."""

from collections.abc import Sequence

import numpy as np
import onnx

from cila.centres import MAX_ANOMALY
from cila.snapshot import Metadata
from cila_export.builder import Builder
from cila_export.convolution import Constants
from cila_train.regions import Region


def anomaly(graph: Builder, metadata: Metadata, regions: Sequence[Region | None]) -> str:
    """The larger of two ratios, each of which is 1 at its threshold.

    One is for the embedding's distance from the nearest prototype, which sees what the network has learned.
    The other is for the statistics' distance from the classes' centres, which sees what it never had to.
    """
    best = graph.node("Mul", graph.node("ReduceMax", "scores", axes=[1], keepdims=0), metadata.temperature)
    distance = graph.node("Sub", graph.node("ReduceSumSquare", "embedding", axes=[1], keepdims=0), best)
    ratio = graph.node("Div", distance, metadata.unknown_threshold)
    if known := [region for region in regions if region]:
        outside = _outside(graph, _constants(known))
        if len(known) < len(regions):  # A class that only another site knows is judged by its prototype.
            judged = graph.constant(
                np.array([region is not None for region in regions], float), "regions.judged"
            )
            nearest = graph.node("ArgMax", "scores", axis=1, keepdims=0)
            outside = graph.node("Mul", outside, graph.node("Gather", judged, nearest))
        ratio = graph.node("Max", ratio, outside)
    return graph.node("Clip", ratio, 0.0, MAX_ANOMALY)


def _outside(graph: Builder, constants: Constants) -> str:
    origins, weights, levels, thresholds = (graph.constant(value, name) for name, value in constants.items())
    centres = graph.node(
        "Cast", levels, to=onnx.TensorProto.FLOAT
    )  # A runtime works out what follows from constants only once.
    lengths = graph.node("ReduceSumSquare", centres, axes=[1])
    places = graph.node(
        "Mul", graph.node("Sub", "statistics", origins), weights
    )  # (classes, count, statistics)
    across = graph.node("Add", graph.node("MatMul", places, graph.node("Mul", centres, -2.0)), lengths)
    squares = graph.node("Add", across, graph.node("ReduceSumSquare", places, axes=[2]))
    return graph.node("ReduceMin", graph.node("Div", squares, thresholds), axes=[0, 2], keepdims=0)


def _constants(regions: Sequence[Region]) -> Constants:
    """Each class's centres in int8, about its own origin. docs/formats/model.md has the shapes."""
    origins, weights, levels, thresholds = [], [], [], []
    for region in regions:
        centres = region.centres
        rows = np.arange(centres.capacity) % len(centres.counts)  # Repeats fill the places that are left.
        origins.append(origin := centres.means.mean(0))
        offsets = (centres.means[rows] - origin) / centres.deviations
        step = max(np.abs(offsets).max(), 1.0) / 127
        weights.append(1 / (centres.deviations * step))
        levels.append(np.round(offsets / step).astype(np.int8).T)
        thresholds.append(region.threshold * centres.radii[rows] * len(origin) / step**2)
    return {
        "regions.origins": np.stack(origins)[:, None],
        "regions.weights": np.stack(weights)[:, None],
        "regions.centres": np.stack(levels),
        "regions.thresholds": np.stack(thresholds)[:, None],
    }
