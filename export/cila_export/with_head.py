"""A snapshot and what a head was taught, as one ONNX file. It needs no torch, and holds no raw window."""

from typing import Any

import msgspec
import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from cila.centres import MAX_ANOMALY, Centres
from cila.head import LESSON_TOLERANCE, Head
from cila.signal import Floats
from cila.snapshot import FORMAT, METADATA_KEY, Snapshot
from cila_export.convolution import Constants, constants_of


class _Taught(Head):
    """Shows what a head has made of its lessons."""

    @property
    def prototypes(self) -> Floats:
        """One for each label. A taught class has the personal one, which began at the fleet's."""
        return np.asarray(self._prototypes[self._rows[1]])

    @property
    def lesson_centres(self) -> tuple[Floats, Floats]:
        """Each taught class's mean, and the distance from it at which a window is unlike its lessons."""
        if not self.lessons:
            return self.snapshot.deviations[None][:0], self.snapshot.deviations[:0]
        means, radii = self._centres_of_lessons()
        return means, (LESSON_TOLERANCE * self.snapshot.metadata.device_threshold * radii).astype(np.float32)


def with_head(head: Head) -> Snapshot:
    """A snapshot has one prototype a class, where a head also keeps the fleet's for a class that it adapts.

    `anomaly` still tells what is unknown. A normal gives the further output `normal_anomaly`.
    """
    snapshot, taught = head.snapshot, _Taught(head.snapshot, head.lessons)
    model = onnx.load_from_string(snapshot.data)
    [scores] = (node for node in model.graph.node if "scores" in node.output)
    prototypes = taught.prototypes
    changed: Constants = {"prototypes": prototypes, scores.input[2]: np.vecdot(prototypes, prototypes)}
    if snapshot.metadata.has_centres:
        changed |= _regions_with_lessons(constants_of(model), taught)
    for constant in model.graph.initializer:
        if constant.name in changed:
            constant.CopyFrom(_constant(constant.name, changed[constant.name]))
    for output in model.graph.output:
        if (axis := {"prototypes": 0, "scores": 1}.get(output.name)) is not None:
            output.type.tensor_type.shape.dim[axis].dim_value = len(prototypes)
    if head.normal and head.uses_normal:
        _add_normal(model.graph, head.normal, taught)
    labels = tuple(taught.labels)
    metadata = msgspec.structs.replace(snapshot.metadata, labels=labels, checksum=FORMAT.blank_checksum)
    helper.set_model_props(model, {METADATA_KEY: msgspec.json.encode(metadata).decode()})
    onnx.checker.check_model(model)
    return Snapshot(FORMAT.with_checksum(model.SerializeToString()), "The model with this head")


def _constant(name: str, value: ArrayLike) -> onnx.TensorProto:
    array = np.asarray(value)
    return numpy_helper.from_array(array.astype(np.float32) if array.dtype.kind == "f" else array, name)


def _regions_with_lessons(constants: Constants, taught: _Taught) -> Constants:
    """The lessons of each taught class become one more region, whose centres all lie at its origin."""
    means, limits = taught.lesson_centres
    added = {
        "regions.origins": means[:, None],
        "regions.weights": 1 / taught.snapshot.deviations,
        "regions.centres": 0,
        "regions.thresholds": limits[:, None, None] * means.shape[1],
    }
    changed = {}
    for name, rows in added.items():
        old = constants[name]
        changed[name] = np.vstack(
            [old, np.broadcast_to(rows, (len(means), *old.shape[1:])).astype(old.dtype)]
        )
    if (judged := constants.get("regions.judged")) is not None:
        changed["regions.judged"] = np.append(judged, np.ones(len(taught.labels) - len(judged)))
    return changed


def _add_normal(graph: onnx.GraphProto, normal: Centres, taught: _Taught) -> None:
    """`Head.match`'s anomaly: the least ratio to a limit, among the centres of the normal and the lessons."""
    snapshot, (lesson_means, lesson_limits) = taught.snapshot, taught.lesson_centres
    limits = np.append(snapshot.metadata.device_threshold * normal.radii, lesson_limits)
    deviations = [normal.deviations] * len(normal.means) + [snapshot.deviations] * len(lesson_means)
    for parts in graph.node, graph.initializer, graph.output:  # The snapshot may have had a normal already.
        for earlier in [part for part in parts if part.name.startswith("normal")]:
            parts.remove(earlier)
    constants = {
        "normal.means": np.vstack([normal.means, lesson_means])[:, None],
        "normal.units": (np.sqrt(limits * len(normal.deviations))[:, None] * deviations)[:, None],
        "normal.most": np.array(MAX_ANOMALY),
    }
    graph.initializer.extend(_constant(name, value) for name, value in constants.items())

    def node(operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        graph.node.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    gaps = node("Sub", ["statistics", "normal.means"], "normal.gaps")
    scaled = node("Div", [gaps, "normal.units"], "normal.scaled")
    ratios = node("ReduceSumSquare", [scaled], "normal.ratios", axes=[2], keepdims=0)
    least = node("ReduceMin", [ratios], "normal.least", axes=[0], keepdims=0)
    node("Min", [least, "normal.most"], "normal_anomaly")
    graph.output.append(helper.make_tensor_value_info("normal_anomaly", onnx.TensorProto.FLOAT, ["count"]))
