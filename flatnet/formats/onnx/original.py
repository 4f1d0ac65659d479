"""Run an ONNX file as it is, in ONNX Runtime. flatnet's reading says only where the rows go in and come out."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, load_external_data_for_model

from flatnet.base import limits
from flatnet.base.arrays import FLOAT32, Array, DType
from flatnet.base.errors import ModelError, UnsupportedError, UsageError, describe
from flatnet.base.option_names import option
from flatnet.base.wording import excerpt, listing
from flatnet.formats.onnx.front import Front, cut_front
from flatnet.formats.onnx.ml_agents import output_for, unmask
from flatnet.formats.onnx.onnx_graph import OnnxGraph
from flatnet.formats.onnx.raw_feeding import on_raw_rows
from flatnet.formats.onnx.session import Session
from flatnet.importing.graphs.graph import Port
from flatnet.importing.graphs.outputs import choose_output
from flatnet.interfaces.format import Executable


@dataclass(frozen=True)
class _Ports:
    sources: dict[str, int | None]
    """Each input that matters, with its share of a row's width if there are several."""
    tensor: str
    dtype: DType
    """The narrowest that the graph computes in."""
    folded: tuple[float, ...] = ()
    input_places: Array | None = None
    result_places: Array | None = None
    """Each is None where rows simply go down the first axis."""


def execute(path: Path, output: str | None) -> Executable:
    graph = OnnxGraph(path)
    branches = unmask(graph)
    output = output_for(output, branches)
    if front := cut_front(graph, output):
        return _behind_front(path, graph, front, output)
    ports = _find_ports(graph, output)
    has_whole_numbers = any(graph.inputs[name].has_whole_numbers for name in ports.sources)
    is_usable = ports.tensor in graph.outputs and not (has_whole_numbers or branches)
    session = _session(path, graph, None if is_usable else ports)
    unused = [port for name, port in graph.inputs.items() if name not in ports.sources]
    first_name, first_width = next(iter(ports.sources.items()))

    def call(rows: Array) -> Array:
        feeds, start = {port.name: _zeros(port, len(rows)) for port in unused}, 0
        for name, width in ports.sources.items():
            port, own = graph.inputs[name], rows[:, start : start + (width or rows.shape[1])]
            if ports.input_places is None:
                data = own.reshape(_filled(port.shape, *own.shape))
            else:
                data = own.ravel()[ports.input_places]
            feeds[name], start = np.asarray(data, port.dtype, "C"), start + own.shape[1]
        result = session.run(ports.tensor, feeds)
        return result.reshape(len(rows), -1) if ports.result_places is None else result.ravel()[ports.result_places]

    @np.errstate(all="ignore")
    def forward(batch: Array) -> Array:
        count, width = batch.shape
        if ports.result_places is None:
            rows = _rows_per_call(graph.inputs[first_name], count, first_width or width)
        else:
            rows = len(ports.result_places)
        padded = np.resize(batch, (-(-count // rows), rows, width))
        return np.concatenate([call(part) for part in padded])[:count]

    return Executable(forward, ports.dtype, ports.folded)


def _behind_front(path: Path, graph: OnnxGraph, front: Front, output: str | None) -> Executable:
    _, found = choose_output(graph, output)
    ports = _Ports({}, found.tensor, FLOAT32 if front.narrows else found.end.narrowest, found.folded)
    session = _session(path, graph, None if ports.tensor in graph.outputs else ports)
    _, kept, _ = front.features(tuple(found.starts))
    forward = on_raw_rows(session, front, kept, ports.tensor, found.chain.width)
    may_give_nan = any(port.has_whole_numbers for port in front.ports.values())
    return Executable(forward, ports.dtype, ports.folded, may_overflow=may_give_nan)


def _session(path: Path, graph: OnnxGraph, adapted_to: _Ports | None) -> Session:
    try:
        return _load(_adapted(graph, adapted_to) if adapted_to else str(path), graph)
    except Exception as error:
        raise UnsupportedError(f"ONNX Runtime cannot load it. {describe(error)}") from error


def _load(model: bytes | str, graph: OnnxGraph) -> Session:
    if any(node.operator == "DequantizeLinear" for node in graph.producers.values()):
        return Session(model, optimised=False)  # The optimiser would quantise the inputs too, and change the results.
    try:
        return Session(model)
    except Exception:  # Its optimiser fuses some sound float64 nodes into ones that it has no kernel for.
        return Session(model, optimised=False)


def _find_ports(graph: OnnxGraph, output: str | None) -> _Ports:
    try:
        _, found = choose_output(graph, output)
    except UnsupportedError:
        return _conventional_ports(graph, output)
    (source, start), *others = found.starts.items()
    results = found.result_places
    ports = _Ports({source: None}, found.tensor, found.end.narrowest, found.folded)
    is_open = start.any_rows and _is_in_order(results)
    if others:
        widths: dict[str, int | None] = {name: flow.places.size // flow.rows for name, flow in found.starts.items()}
        return replace(ports, sources=widths, result_places=None if is_open else results)
    is_usual = None not in graph.inputs[source].shape[1:] and start.rows == len(start.places)
    if is_open and is_usual and _is_in_order(start.places):
        return ports
    return replace(ports, input_places=start.places, result_places=results)


def _is_in_order(places: Array) -> bool:
    return np.array_equal(places.ravel(), np.arange(places.size))


def _conventional_ports(graph: OnnxGraph, output: str | None) -> _Ports:
    """For a graph that is no dense chain: rows go down the first axis of the first input that matters."""
    choices: dict[str, tuple[str, _Ports]] = {}
    for name in [output] if output else graph.outputs:
        tensor, _ = graph.scores(name)
        nodes = graph.nodes_behind(tensor)
        used = {tensor, *(operand for node in nodes for operand in node.inputs)}
        if source := next((port for port in graph.inputs if port in used), None):
            if graph.inputs[source].has_whole_numbers:
                raise UnsupportedError(f"Its input {excerpt(source)} takes only whole numbers.")
            narrows = any(node.operator == "Cast" and node.attributes.get("to") == TensorProto.FLOAT for node in nodes)
            dtype = graph.inputs[source].dtype
            ports = _Ports({source: None}, tensor, FLOAT32 if narrows else dtype)
            choices.setdefault(graph.original(tensor), (name, ports))
    if not choices:
        raise UnsupportedError("Its output does not depend on any input.")
    if len(choices) > 1:
        names = listing((name for name, _ in choices.values()), 20)
        raise UsageError(f"It has several outputs: {names}. Choose one with {option('graph_output')}.")
    return next(iter(choices.values()))[1]


def _rows_per_call(port: Port, count: int, width: int) -> int:
    shape = port.shape
    if len(shape) > 1 and shape[0] is None:
        rows = max(2, count)  # A Squeeze that names no axes would take away a batch of one.
    else:
        rows = max(1, math.prod(_filled(shape, 1, width)) // width)
    if math.prod(_filled(shape, rows, width)) != rows * width:
        extents = ", ".join(str(extent or "any") for extent in shape)
        raise ModelError(f"Its input {excerpt(port.name)} has the shape [{extents}], which rows of {width} do not fit.")
    limits.GRAPH_VALUES.check(rows * width, f"The input {excerpt(port.name)}")
    return rows


def _filled(shape: list[int | None], rows: int, width: int) -> list[int]:
    """Give numbers to the open axes of a shape: the rows to the first, and what is left of the width to the last."""
    filled = [extent or 1 for extent in shape]
    if len(shape) > 1 and shape[-1] is None:
        filled[-1] = max(1, width // math.prod(filled[1:]))
    if shape and shape[0] is None:
        filled[0] = rows if len(shape) > 1 else rows * width
    return filled


def _zeros(port: Port, rows: int) -> Array:
    shape = _filled(port.shape, rows, 1)
    limits.GRAPH_VALUES.check(math.prod(shape), f"The input {excerpt(port.name)}")
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, port.element, TensorProto.FLOAT))
    return np.full(shape, "" if dtype.hasobject else 0, dtype)


def _remove_maps(graph: OnnxGraph) -> None:
    """In float64, skl2onnx writes a ZipMap that ONNX Runtime refuses. The scores do not need it."""
    body = graph.model.graph
    for output in list(body.output):
        tail = graph.tail(output.name)
        if [node.operator for node in tail] == ["ai.onnx.ml.ZipMap"] and tail[0].proto:
            body.node.remove(tail[0].proto)
            body.output.remove(output)


def _adapted(graph: OnnxGraph, ports: _Ports) -> bytes:
    """Serialise the model with inputs that take fractions, and with the scores under a classifier's tail as output."""
    load_external_data_for_model(graph.model, str(graph.folder))
    if ports.tensor not in graph.outputs:
        graph.model.graph.output.add(name=ports.tensor)
        _remove_maps(graph)
    for port in graph.model.graph.input:
        if port.name in ports.sources and graph.inputs[port.name].has_whole_numbers:
            port.type.tensor_type.elem_type = TensorProto.DOUBLE
            del graph.model.graph.value_info[:]  # It may repeat the old type.
    serialised: bytes = graph.model.SerializeToString()
    return serialised
