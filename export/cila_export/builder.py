"""An ONNX graph under construction, and the translation of a traced torch module into it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from cila_export.spectrum import band_powers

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

    def traced(self, module: torch.nn.Module, value: str) -> Any:
        """The outputs of `module` for the input `value`. Its buffers keep their names."""
        tracer = torch.fx.Tracer()
        tracer.proxy_buffer_attributes = True  # Or sums on buffers would be stored, in float and unnamed.
        graph = tracer.trace(module)
        values: dict[torch.fx.Node, Any] = {}
        for step in graph.nodes:
            arguments = torch.fx.node.map_arg(step.args, values.__getitem__)
            if step.op == "placeholder":
                values[step] = value
            elif step.op == "get_attr":
                values[step] = self.constant(module.get_buffer(step.target), step.target)
            elif step.op == "output":
                outputs = arguments[0]
            else:
                translate = _TRANSLATIONS[getattr(step.target, "__name__", step.target)]
                values[step] = translate(self, *arguments, **step.kwargs)
        return outputs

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


def _same(operator: str) -> Callable[..., str]:
    return lambda graph, *inputs: graph.node(operator, *inputs)


def _reduction(operator: str) -> Callable[..., str]:
    return lambda graph, x, axis, keepdim=False: graph.node(operator, x, axes=[axis], keepdims=int(keepdim))


def _slice(graph: Builder, value: str, index: tuple[slice, ...]) -> str:
    stops = [2**31 if each.stop is None else each.stop for each in index]
    return graph.node("Slice", value, [each.start or 0 for each in index], stops)


_TRANSLATIONS: dict[str, Callable[..., str]] = {
    "abs": _same("Abs"),
    "add": _same("Add"),
    "log": _same("Log"),
    "matmul": _same("MatMul"),
    "mul": _same("Mul"),
    "pow": _same("Pow"),
    "sign": _same("Sign"),
    "softsign": _same("Softsign"),
    "sqrt": _same("Sqrt"),
    "sub": _same("Sub"),
    "truediv": _same("Div"),
    "amax": _reduction("ReduceMax"),
    "amin": _reduction("ReduceMin"),
    "mean": _reduction("ReduceMean"),
    "norm": lambda graph, x, dim, keepdim: graph.node("ReduceL2", x, axes=[dim], keepdims=int(keepdim)),
    "sum": lambda graph, x, axis, keepdim=False: graph.node("ReduceSum", x, [axis], keepdims=int(keepdim)),
    "cat": lambda graph, parts, axis: graph.node("Concat", *parts, axis=axis),
    "exp": _same("Exp"),
    "float": lambda graph, x: graph.node("Cast", x, to=onnx.TensorProto.FLOAT),
    "flatten": lambda graph, x, axis: graph.node("Reshape", x, [0] * axis + [-1]),
    "unflatten": lambda graph, x, axis, sizes: graph.node("Reshape", x, [0] * axis + [*sizes, -1]),
    "index_select": lambda graph, x, axis, index: graph.node("Gather", x, index, axis=axis),
    "permute": lambda graph, x, *order: graph.node("Transpose", x, perm=order),
    "reshape": lambda graph, x, *shape: graph.node("Reshape", x, shape),
    "getitem": _slice,
    "band_powers": band_powers,
}
