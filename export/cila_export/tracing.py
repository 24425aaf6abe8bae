"""Translating a torch module into nodes of an ONNX graph."""

from collections.abc import Callable
from typing import Any

import onnx
import torch

from cila_export.builder import Builder
from cila_export.spectrum import band_powers


def traced(graph: Builder, module: torch.nn.Module, value: str) -> Any:
    """The outputs of `module` for the input `value`. Its buffers keep their names."""
    tracer = torch.fx.Tracer()
    tracer.proxy_buffer_attributes = True  # Or sums on buffers would be stored, in float and unnamed.
    values: dict[torch.fx.Node, Any] = {}
    for step in tracer.trace(module).nodes:
        arguments = torch.fx.node.map_arg(step.args, values.__getitem__)
        if step.op == "placeholder":
            values[step] = value
        elif step.op == "get_attr":
            values[step] = graph.constant(module.get_buffer(step.target), step.target)
        elif step.op == "output":
            outputs = arguments[0]
        else:
            translate = _TRANSLATIONS[getattr(step.target, "__name__", step.target)]
            values[step] = translate(graph, *arguments, **step.kwargs)
    return outputs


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
