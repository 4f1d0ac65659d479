"""Rules that the tracing exporter lacks, or in which it drops part of the function."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.onnx import symbolic_helper

OPSET = 20

_exporter: Any = torch.onnx  # This part of it has no types.
_helper: Any = symbolic_helper


@contextmanager
def own_rules() -> Iterator[None]:
    rules = {"aten::rms_norm": _rms_norm, "aten::softplus": _softplus}
    for name, rule in rules.items():
        _exporter.register_custom_op_symbolic(name, rule, OPSET)
    try:
        yield
    finally:
        for name in rules:
            _exporter.unregister_custom_op_symbolic(name, OPSET)


def _number(graph: Any, value: float, like: Any) -> Any:
    return graph.op("Constant", value_t=torch.tensor(value, dtype=_dtype(like)))


def _dtype(tensor: Any) -> torch.dtype:
    return tensor.type().dtype() or torch.float32


@_helper.parse_args("v", "is", "v", "f")  # type: ignore[untyped-decorator]
def _rms_norm(graph: Any, x: Any, shape: list[int], gain: Any, epsilon: float | None) -> Any:
    axes = graph.op("Constant", value_t=torch.arange(-len(shape), 0))
    mean_square = graph.op("ReduceMean", graph.op("Mul", x, x), axes)
    least = _number(graph, torch.finfo(_dtype(x)).eps if epsilon is None else epsilon, x)
    normalized = graph.op("Div", x, graph.op("Sqrt", graph.op("Add", mean_square, least)))
    return normalized if gain.node().mustBeNone() else graph.op("Mul", normalized, gain)


@_helper.parse_args("v", "f", "f")  # type: ignore[untyped-decorator]
def _softplus(graph: Any, x: Any, beta: float, threshold: float) -> Any:
    """The exporter's own rule leaves out the threshold, which flatnet must see to judge it."""
    scaled = graph.op("Mul", x, _number(graph, beta, x))
    curved = graph.op("Div", graph.op("Softplus", scaled), _number(graph, beta, x))
    return graph.op("Where", graph.op("Greater", scaled, _number(graph, threshold, x)), x, curved)
