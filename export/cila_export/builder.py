"""An ONNX graph under construction."""

from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 17, 8

Shapes = dict[str, list[str | int]]


class Builder:
    """Values are named by strings. Any other input to a node becomes a constant."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, onnx.TensorProto] = {}

    def constant(self, value: ArrayLike | torch.Tensor, name: str = "") -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        name = name or f"c{len(self._constants)}"
        self._constants[name] = numpy_helper.from_array(array, name)
        return name

    def node(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        output = output or f"v{len(self._nodes)}"
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def rename(self, value: str, name: str) -> None:
        """Rename a value that no node reads yet."""
        next(each for each in self._nodes if each.output[0] == value).output[0] = name

    def model(self, inputs: Shapes, outputs: Shapes, metadata: dict[str, str] | None = None) -> bytes:
        """The finished, checked model, whose inputs and outputs are floats."""
        ends = [
            [
                helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
                for name, shape in each.items()
            ]
            for each in (inputs, outputs)
        ]
        graph = helper.make_graph(self._nodes, "cila", ends[0], ends[1], list(self._constants.values()))
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, producer_name="cila", opset_imports=opsets, ir_version=IR_VERSION)
        helper.set_model_props(model, metadata or {})
        onnx.checker.check_model(model)
        return bytes(model.SerializeToString())
