"""From a file to a model with no functions of its own, and from its tensors to arrays."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message
from onnx import ModelProto, NodeProto, TensorProto, external_data_helper, inliner, numpy_helper

from flatnet.base import limits
from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError, UnsupportedError, describe
from flatnet.base.wording import excerpt


def load_model(path: Path) -> ModelProto:
    model = _parsed(path)
    return _inlined(model) if model.functions else model


def external_files(path: Path) -> list[Path]:
    """List the files in which a model keeps tensors, whether or not its network needs them."""
    stored_apart = filter(external_data_helper.uses_external_data, _tensors(_parsed(path)))
    locations = {entry.value for tensor in stored_apart for entry in tensor.external_data if entry.key == "location"}
    return [path.parent / location for location in sorted(locations)]


def _tensors(message: Message) -> Iterator[TensorProto]:
    """Yield the tensors at any depth: initializers, attributes, sparse ones, and those in subgraphs and functions."""
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                yield from _tensors(part)


def _parsed(path: Path) -> ModelProto:
    limits.ONNX_BYTES.check(path.stat().st_size, "The file")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise ModelError("It is not an ONNX model, or is cut short.") from None
    if not model.graph.output:
        raise ModelError("It is not an ONNX model, or is cut short: it has no graph with an output.")
    limits.GRAPH_NODES.check(len(model.graph.node), "The graph")
    return model


def load_tensor(tensor: TensorProto, folder: Path) -> Array:
    try:
        if external_data_helper.uses_external_data(tensor):
            _check_location(external_data_helper.ExternalDataInfo(tensor).location, folder)
        return numpy_helper.to_array(tensor, str(folder))
    except ModelError, MemoryError:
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
        limits.GRAPH_NODES.check(count, "The graph, with its functions inlined,")
        limits.ONNX_BYTES.check(size, "The graph, with its functions inlined,")
        return count, size

    calls = {function: bodies.keys() & map(_callee, nodes) for function, nodes in bodies.items()}
    try:
        for function in TopologicalSorter(calls).static_order():
            extents[function] = extent(bodies[function])
    except CycleError as error:
        raise ModelError(f"Its function {excerpt(error.args[1][0][1])} calls itself.") from None
    extent(_with_subgraphs(model.graph.node))
    _pass_defaults(model, [*_with_subgraphs(model.graph.node), *chain.from_iterable(bodies.values())])
    try:
        return inliner.inline_local_functions(model)
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise ModelError(f"Its functions are damaged. {describe(error)}") from None


def _pass_defaults(model: ModelProto, nodes: list[NodeProto]) -> None:
    """Write each function's default attributes into its calls, since onnx's inliner drops them."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    calls = [(node, functions[_callee(node)]) for node in nodes if _callee(node) in functions]
    for node, function in calls:
        given = {attribute.name for attribute in node.attribute}
        node.attribute.extend(default for default in function.attribute_proto if default.name not in given)
    # A call may hand on an attribute of its own function. If that is left out, no one value stands for all the calls.
    left_out = {name for node, each in calls for name in set(each.attribute) - {given.name for given in node.attribute}}
    handed_on = [(each, function) for node, function in calls for each in node.attribute if each.ref_attr_name]
    for attribute, function in handed_on if left_out else ():
        if any(default.name == attribute.name for default in function.attribute_proto):
            raise UnsupportedError(
                f"Its function {excerpt(function.name)} has a default for {excerpt(attribute.name)}, and is handed one "
                "that may be missing. flatnet does not follow that: export the model without functions."
            )


def _callee(node: NodeProto) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload


def _with_subgraphs(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from _with_subgraphs(graph.node)
