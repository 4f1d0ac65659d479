"""From a file to a model with no functions of its own, and from its tensors to arrays."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, NodeProto, TensorProto, external_data_helper, inliner, numpy_helper

from flatnet.core import limits
from flatnet.core.arrays import Array
from flatnet.core.errors import ModelError, describe
from flatnet.core.wording import excerpt


def load_model(path: Path) -> ModelProto:
    limits.ONNX_BYTES.check(path.stat().st_size, "The file")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise ModelError("It is not an ONNX model, or is cut short.") from None
    if not model.graph.output:
        raise ModelError("It is not an ONNX model, or is cut short: it has no graph with an output.")
    limits.GRAPH_NODES.check(len(model.graph.node), "The graph")
    return _inlined(model) if model.functions else model


def load_tensor(tensor: TensorProto, folder: Path) -> Array:
    try:
        if external_data_helper.uses_external_data(tensor):
            _check_location(external_data_helper.ExternalDataInfo(tensor).location, folder)
        return numpy_helper.to_array(tensor, str(folder))
    except (ModelError, MemoryError):
        raise
    except Exception as error:
        raise ModelError(f"Its tensor {excerpt(tensor.name)} is damaged or cut short. {describe(error)}") from None


def _check_location(location: str, folder: Path) -> None:
    data = (folder / location).resolve()
    if not data.is_relative_to(folder.resolve()):
        raise ModelError(f"Its external data {excerpt(location, 80)} lies outside the model's folder.")
    if not data.is_file():
        raise ModelError(f"Its external data {excerpt(location, 80)} is missing. Keep it beside the model.")


def _inlined(model: ModelProto) -> ModelProto:
    """PyTorch can write each module as a function. Calls nest, so a small file can stand for an enormous graph."""
    bodies = {(each.domain, each.name, each.overload): list(_with_subgraphs(each.node)) for each in model.functions}
    extents: dict[tuple[str, str, str], tuple[int, int]] = {}

    def extent(nodes: Iterable[NodeProto]) -> tuple[int, int]:
        parts = [extents.get(_callee(node)) or (1, node.ByteSize()) for node in nodes]
        count, size = 1 + sum(count for count, _ in parts), sum(size for _, size in parts)
        limits.GRAPH_NODES.check(count, "The graph, with its functions spelled out,")
        limits.ONNX_BYTES.check(size, "The graph, with its functions spelled out,")
        return count, size

    calls = {function: bodies.keys() & map(_callee, nodes) for function, nodes in bodies.items()}
    try:
        for function in TopologicalSorter(calls).static_order():
            extents[function] = extent(bodies[function])
    except CycleError as error:
        raise ModelError(f"Its function {excerpt(error.args[1][0][1])} calls itself.") from None
    extent(_with_subgraphs(model.graph.node))
    try:
        return inliner.inline_local_functions(model)
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise ModelError(f"Its functions are damaged. {describe(error)}") from None


def _callee(node: NodeProto) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload


def _with_subgraphs(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from _with_subgraphs(graph.node)
