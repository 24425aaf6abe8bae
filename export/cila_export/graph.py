"""A snapshot's graph: front end, int8 convolutions, projection, scores, anomaly."""

from collections.abc import Sequence

import msgspec
import numpy as np
import onnx

from cila.signal import Floats, Signal
from cila.snapshot import FORMAT, METADATA_KEY, Metadata
from cila_export.builder import Builder, Shapes
from cila_export.convolution import Convolution
from cila_export.novelty import anomaly
from cila_export.tracing import traced
from cila_train.encoder import POOL_FLOOR
from cila_train.presence import Presence
from cila_train.regions import Region
from cila_train.signals.base import Frontend
from cila_train.space import Space


def feature_model(shape: Sequence[int], frontend: Frontend, layers: list[Convolution]) -> bytes:
    """From each window's `frames`, of this `shape`, to `features`: `SensorEncoder.describe` in int8."""
    graph = Builder()
    _features(graph, "frames", frontend, layers)
    return graph.model({"frames": ["count", *shape]}, {"features": ["count", "features"]})


def snapshot_model(
    metadata: Metadata,
    frontend: Frontend,
    layers: list[Convolution],
    space: Space,
    regions: Sequence[Region | None],
    deviations: Floats,
    presence: Presence | None,
) -> bytes:
    """docs/formats/model.md describes its outputs."""
    graph = Builder()
    features = _features(graph, traced(graph, frontend.framing, "windows"), frontend, layers)
    graph.rename(traced(graph, space, features), "embedding")
    prototypes = graph.constant(space.prototypes, "prototypes")
    lengths, inverse = space.prototypes.square().sum(1), 1 / metadata.temperature
    graph.node(
        "Gemm", "embedding", prototypes, lengths, output="scores", transB=1, alpha=2 * inverse, beta=-inverse
    )
    graph.rename(anomaly(graph, metadata, regions), "anomaly")
    graph.constant(deviations, "deviations")
    classes, dimensions = space.prototypes.shape
    shapes: Shapes = {
        "scores": ["count", classes],
        "embedding": ["count", dimensions],
        "prototypes": [classes, dimensions],
        "anomaly": ["count"],
        "statistics": ["count", len(deviations)],
        "deviations": [len(deviations)],
    }
    if presence:
        graph.rename(traced(graph, presence, features), "presence")
        shapes["presence"] = ["count"]
    properties = {METADATA_KEY: msgspec.json.encode(metadata).decode()}
    return FORMAT.with_checksum(graph.model(_windows(metadata.signal), shapes, properties))


def _windows(signal: Signal) -> Shapes:
    return {"windows": ["count", len(signal.channels), signal.window]}


def _features(graph: Builder, frames: str, frontend: Frontend, layers: list[Convolution]) -> str:
    statistics, trace = traced(graph, frontend, frames)
    graph.rename(statistics, "statistics")
    scale = graph.constant(layers[0].input_scale, "input_scale")
    zero = graph.constant(np.uint8(layers[0].input_zero), "input_zero")
    flow, pooled = graph.node("QuantizeLinear", trace, scale, zero), []
    for number, layer in enumerate(layers):
        weight, weight_scale, output_scale, bias = (
            graph.constant(value, name) for name, value in layer.constants(number).items()
        )
        inputs = flow, scale, zero, weight, weight_scale, np.zeros(len(layer.bias), np.int8)
        scale, zero = output_scale, graph.constant(np.uint8(0))
        flow = graph.node(
            "QLinearConv", *inputs, scale, zero, bias, strides=[layer.stride], pads=layer.padding
        )
        floats = graph.node("Cast", flow, to=onnx.TensorProto.FLOAT)
        pooled.append(graph.node("ReduceMean", floats, axes=[2], keepdims=0))
    scales = np.concatenate([np.full(len(layer.bias), layer.output_scale) for layer in layers])
    means = graph.node("Mul", graph.node("Concat", *pooled, axis=1), scales)
    learned = graph.node("Sqrt", graph.node("Add", means, graph.constant(POOL_FLOOR, "pool_floor")))
    return graph.node("Concat", "statistics", learned, axis=1, output="features")
