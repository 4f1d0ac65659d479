"""Let a format describe its model in ONNX's operators, so that flatnet finds the network in it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from flatnet.base import limits
from flatnet.base.arrays import FLOAT32, Array, as_dtype
from flatnet.base.errors import ModelError
from flatnet.base.wording import excerpt
from flatnet.importing.graphs.graph import Graph, Node, Port
from flatnet.interfaces.format import Reading
from flatnet.network.input_rules import INTEGER_RANGES, InputRules

_OPSET = 23


class GraphBuilder:
    """A graph of the operators that ONNX import takes, as they are in opset 23. It does not need the onnx package.

    Tensors are known by the names that `input` and `node` return.
    """

    def __init__(self) -> None:
        self.title = ""
        """How messages name the nodes that are added next, such as ``Dense layer 'hidden'``."""
        self._inputs: dict[str, Port] = {}
        self._nodes: list[Node] = []
        self._constants: dict[str, Array] = {}
        self._integer_types: dict[str, str] = {}
        self._dtype = FLOAT32

    def input(self, name: str, shape: Sequence[int | None], dtype: DTypeLike = "float32") -> str:
        """Add an input. None in its shape stands for any extent, as the batch usually has.

        An integer or boolean input is followed as float32, and the network refuses rows that its type does not hold.
        """
        if name in self._inputs:
            raise ModelError(f"It has two inputs called {excerpt(name)}.")
        if str(dtype) in INTEGER_RANGES:
            self._integer_types[name], dtype = str(dtype), FLOAT32
        self._dtype = as_dtype(dtype)
        self._inputs[name] = Port(name, list(shape), "FLOAT" if self._dtype == FLOAT32 else "DOUBLE")
        return name

    def node(self, operator: str, *operands: str | ArrayLike | None, **attributes: Any) -> str:
        """Add a node with one output. An operand is a tensor's name, a constant, or None for one that is left out.

        Arithmetic on constants alone is not followed, so do that beforehand.
        """
        limits.GRAPH_NODES.check(len(self._nodes) + 1, "The graph")
        name = f"\0tensor {len(self._nodes)}"  # No input or output has such a name.
        encoded = {key: value.encode() if isinstance(value, str) else value for key, value in attributes.items()}
        title = self.title or f"{operator} node"
        self._nodes.append(Node(operator, title, tuple(map(self._operand, operands)), (name,), encoded))
        return name

    def read(self, outputs: Mapping[str, str], output: str | None = None, *, is_ordered: bool = True) -> Reading:
        """Find the network. ``outputs`` gives the tensor behind each of the model's names for its outputs.

        ``output`` is the user's choice among them. Without one, the rules are those of an ONNX file.
        ``is_ordered`` says that the inputs were added in the order in which the model's author listed them.
        """
        from flatnet.importing.graphs.outputs import read_graph

        renamings = [
            Node("Identity", f"model's output {excerpt(name)}", (tensor,), (name,))
            for name, tensor in outputs.items()
            if name != tensor
        ]
        graph = Graph(self._inputs, self._nodes + renamings, list(outputs), self._constants, _OPSET)
        reading = read_graph(graph, output)
        is_ordered = is_ordered or len(reading.inputs) == 1
        needs_names = not is_ordered and reading.network.input_names is not None
        inputs = zip(reading.inputs, reading.input_widths, strict=True)
        types = tuple(self._integer_types.get(name) for name, width in inputs for _ in range(width))
        network = reading.network.with_input_rules(InputRules(needs_names, types))
        return replace(reading, network=network, is_ordered=is_ordered or needs_names)

    def _operand(self, operand: str | ArrayLike | None) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = f"\0constant {len(self._constants)}"
        self._constants[name] = np.asarray(operand, self._dtype if type(operand) is float else None)
        return name
