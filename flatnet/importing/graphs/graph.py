"""Named nodes and constants, walked backwards from one tensor."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flatnet.base import limits
from flatnet.base.arrays import FLOAT32, FLOAT64, Array, DType
from flatnet.base.errors import ModelError, UnsupportedError
from flatnet.base.wording import excerpt
from flatnet.importing.chains.chain import NotAChainError
from flatnet.importing.graphs.recipes import PRODUCER

DENSE = ("Gemm", "MatMul", "Conv")
LOOKUPS = ("Gather", "ai.onnx.ml.ArrayFeatureExtractor")

_NODE_WORK = 500
"""The values that take about as long as visiting one node."""
_COMMUTATIVE = ("Add", "Mul", "Min", "Max")
_LABEL_PLUMBING = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten")
_COMPARISONS = ("Greater", "GreaterOrEqual")
_LABELLING = ("ArgMax", "ai.onnx.ml.Binarizer", *_COMPARISONS)

# An operator followed by its operands: further patterns, numbers, the input X, or a named constant.
type _Pattern = tuple[_Pattern, ...] | str | float
X = "x"

# The groups of nodes that are read as one, each under a name that no operator has. Formulas whose constants are single
# numbers need no entry here: `recognising` finds them however they are written.
_COMPOSITES: list[tuple[str, _Pattern]] = [
    ("prelu", ("Where", ("Less", X, 0.0), ("Mul", X, "slopes"), X)),
    ("clip", ("Min", ("Max", X, "low"), "high")),
    # TensorFlow's converters.
    ("negated_prelu", ("Add", ("Relu", X), ("Mul", ("Relu", ("Neg", X)), "slopes"))),
    ("Softplus", ("Log", ("Add", ("Exp", X), 1.0))),
    ("both_classes", ("Concat", ("Sub", 1.0, X), X)),  # scikit-learn's binary classifiers.
    # PyTorch's Categorical distribution, and so the discrete policies of Stable-Baselines3.
    ("log_softmax", ("Sub", X, ("ReduceLogSumExp", X))),
    ("log_softmax", ("Sub", X, ("ReduceLogSumExp", X, "axes"))),
    # skl2onnx's Normalizer, which leaves a very short row alone.
    *(
        ("unit_length", ("Where", ("Less", ("Sqrt", squares), "least"), X, ("Div", X, ("Sqrt", squares))))
        for squares in (("ReduceSumSquare", X), ("ReduceSumSquare", X, "axes"))
    ),
]


@dataclass(frozen=True, eq=False)
class Node:
    operator: str
    title: str
    """How messages name this node."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    proto: Any = None
    """The node as an ONNX file has it, if it is one."""

    @property
    def data_inputs(self) -> tuple[str, ...]:
        """The inputs whose numbers matter, and not just their shape or type."""
        return self.inputs[: {"Shape": 0, "CastLike": 1}.get(self.operator)]


class Port(NamedTuple):
    """One of a graph's inputs."""

    name: str
    shape: list[int | None]
    element: str
    """ONNX's name for the type of its values."""

    @property
    def has_whole_numbers(self) -> bool:
        """A DataFrame's column may. They must then be cast before anything is computed from them."""
        return self.element in ("INT64", "INT32", "BOOL")

    @property
    def dtype(self) -> DType:
        if self.element == "FLOAT":
            return FLOAT32
        if self.element == "DOUBLE" or self.has_whole_numbers:
            return FLOAT64
        raise UnsupportedError(
            f"Its input {excerpt(self.name)} is {self.element}, but flatnet computes in float32 or float64."
        )


class _Match(NamedTuple):
    tensors: dict[str, str]
    """What each of a pattern's names stands for."""
    attributes: dict[str, Any]


class Graph:
    def __init__(
        self,
        inputs: Mapping[str, Port],
        nodes: Iterable[Node],
        outputs: list[str],
        constants: dict[str, Array],
        opset: int,
        exporter: str = "",
    ) -> None:
        self.inputs, self.outputs, self.constants, self.opset = inputs, outputs, constants, opset
        self.exporter, self.is_literal = exporter, exporter == PRODUCER
        self.producers: dict[str, Node] = {}
        self._copies: dict[str, str] = {}
        self._work = 0
        for node in nodes:
            for name in filter(None, node.outputs):
                if name in self.producers or name in inputs:
                    raise ModelError(f"Its graph defines the tensor {excerpt(name)} twice.")
                self.producers[name] = node
            if node.operator == "Identity" and len(node.inputs) == len(node.outputs) == 1:
                self._copies[node.outputs[0]] = self.original(node.inputs[0])

    # An ONNX file overrides these four.

    def constant(self, name: str) -> Array | None:
        return self.constants.get(name)

    def undefined(self, name: str) -> Exception:
        return ModelError(f"Its graph uses the tensor {excerpt(name)}, which nothing defines.")

    def check_attributes(self, node: Node, *, strictly: bool) -> None:
        """Hold a node's attributes to the specification, if they came from a file."""

    def compute_constant(self, node: Node, operands: list[Array]) -> list[Array]:
        """Compute a node whose inputs are all constants."""
        raise NotAChainError("computes a constant in a way that flatnet does not follow")

    def start_from(self, inputs: Mapping[str, Port], earlier: Iterable[Node]) -> None:
        """Take these tensors for the inputs, and forget the nodes that come before them."""
        self.inputs = inputs
        for name in (name for node in earlier for name in node.outputs):
            self.producers.pop(name, None)
        copies, self._copies = self._copies, {}
        for name in filter(self.producers.__contains__, copies):
            self._copies[name] = self.original(self.producers[name].inputs[0])

    def visit(self, values: int = 0) -> None:
        """Count the work on one node. Many outputs, many nodes and large shapes multiply, though each is in bounds."""
        self._work += _NODE_WORK + values
        limits.GRAPH_WORK.check(self._work, "The graph")

    def original(self, name: str) -> str:
        """Name a tensor by what it is a copy of."""
        return self._copies.get(name, name)

    def same(self, first: str, second: str) -> bool:
        return self.original(first) == self.original(second)

    def scores(self, name: str) -> tuple[str, bool]:
        """Return the numbers under a classifier's tail, and whether the output was a label."""
        if tail := self.tail(name):
            return tail[-1].inputs[0], tail[-1].operator in _LABELLING
        return name, False

    def tail(self, name: str) -> list[Node]:
        """List the nodes from an output back to one that labels or maps scores, if they only pass its result on."""
        nodes = []
        for _ in self.producers:
            node = self.producers.get(name)
            if node is None or not node.inputs or not all(node.inputs):
                break
            nodes.append(node)
            if node.operator in _COMPARISONS and self.constant(node.inputs[-1]) is None:
                break
            if node.operator in ("ai.onnx.ml.ZipMap", *_LABELLING):
                return nodes
            is_lookup = node.operator in LOOKUPS and self.constant(node.inputs[0]) is not None
            if node.operator not in _LABEL_PLUMBING and not is_lookup:
                break
            self.visit()
            name = node.inputs[-1 if is_lookup else 0]
        return []

    def nodes_behind(self, tensor: str) -> list[Node]:
        """List the nodes that a tensor depends on, each after its inputs."""
        order: list[Node] = []
        done: set[str] = {""}
        entered: set[str] = set()
        stack: list[tuple[str, Node | None]] = [(tensor, None)]
        while stack:
            name, node = stack.pop()
            if node:
                order.append(node)
                done.update(node.outputs)
            elif name in done or name in self.inputs or self.constant(name) is not None:
                continue
            elif name in entered:
                raise ModelError(f"Its graph has a cycle through the {self.producers[name].title}.")
            elif name in self.producers:
                entered.add(name)
                node = self._composite(name) or self.producers[name]
                self.visit(len(node.inputs) + len(node.outputs))
                stack += [(name, node), *((operand, None) for operand in reversed(node.inputs))]
            else:
                raise self.undefined(name)
        return order

    def _composite(self, name: str) -> Node | None:
        node = self.producers[name]
        for operator, pattern in _COMPOSITES if name not in self._copies else ():
            for tensors, attributes in self._matches(pattern, name, _Match({}, {})):
                return Node(operator, node.title, (tensors.pop(X), *tensors.values()), node.outputs, attributes)
        return None

    def _matches(self, pattern: _Pattern, name: str, match: _Match) -> Iterator[_Match]:
        """Yield each way in which a tensor is the pattern."""
        name = self.original(name)
        if isinstance(pattern, str):
            if match.tensors.get(pattern, name) == name and (pattern == X) == (self.constant(name) is None):
                yield match._replace(tensors=match.tensors | {pattern: name})
        elif not isinstance(pattern, tuple):
            value = self.constant(name)
            if value is not None and value.size == 1 and value.ndim <= 1 and value.item() == pattern:
                yield match
        elif (node := self.producers.get(name)) and (node.operator, len(node.inputs)) == (pattern[0], len(pattern) - 1):
            for operands in (node.inputs, node.inputs[::-1]) if node.operator in _COMMUTATIVE else (node.inputs,):
                ways = [match._replace(attributes=match.attributes | node.attributes)]
                for part, operand in zip(pattern[1:], operands, strict=True):
                    ways = [more for way in ways for more in self._matches(part, operand, way)]
                yield from ways
