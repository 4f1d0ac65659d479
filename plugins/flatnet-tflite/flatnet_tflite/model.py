"""A TFLite file's tensors and operators, through LiteRT's own schema."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

import flatnet
from flatnet_tflite.sparse import densified

_MOST_AXES = 32


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


_OPERATORS, _TYPES = _names(schema.BuiltinOperator), _names(schema.TensorType)
FUSED = _names(schema.ActivationFunctionType)
_STORED = {"FLOAT32": "<f4", "FLOAT16": "<f2", "INT8": "i1", "UINT8": "u1", "INT16": "<i2", "INT32": "<i4"}
_STORED |= {"INT64": "<i8"}


@contextmanager
def as_damage() -> Iterator[None]:
    """The schema's readers follow offsets without checking them, and fail wherever those lead."""
    try:
        yield
    except flatnet.FlatnetError:
        raise
    except (struct.error, LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise flatnet.ModelError(f"It is a damaged TFLite model, or is cut short ({error!s:.200}).") from error


@dataclass(frozen=True)
class Operator:
    kind: str
    inputs: list[int]
    """The numbers of its tensors, with -1 for one that is left out."""
    outputs: list[int]
    options: Any


class Model:
    """The first subgraph, which is the one that LiteRT runs."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        if self.data[4:8] != b"TFL3":
            raise flatnet.ModelError("It is not a TFLite model: it lacks the mark TFL3.")
        self._model = schema.Model.GetRootAs(self.data, 0)
        self._graph = graph = self._model.Subgraphs(0)
        flatnet.limits.GRAPH_NODES.check(graph.OperatorsLength(), "The model")
        self._work = 0
        self.inputs, self.outputs = self._numbers(graph.InputsAsNumpy()), self._numbers(graph.OutputsAsNumpy())
        self.operators = [self._operator(graph.Operators(number)) for number in range(graph.OperatorsLength())]
        self.producers = {tensor: operator for operator in self.operators for tensor in operator.outputs}
        self._layers = {each.inputs[0]: each for each in self.operators if each.kind == "FULLY_CONNECTED"}

    def width_taken(self, tensor: int) -> int | None:
        """Return how many inputs the dense layer that reads a tensor has, if one does."""
        return self.shape(self._layers[tensor].inputs[1])[-1] if tensor in self._layers else None

    def _numbers(self, vector: NDArray[Any] | int) -> list[int]:
        """The schema gives 0 for a vector that is left out."""
        numbers: list[int] = [] if isinstance(vector, int) else vector.tolist()
        self._count(100 * len(numbers))
        return numbers

    def _count(self, values: int) -> None:
        """Many tables may point at the same large vector, so the file's size is no bound."""
        self._work += values
        flatnet.limits.unpacked_bytes(len(self.data)).check(self._work, "The file")

    def _operator(self, table: Any) -> Operator:
        code = self._model.OperatorCodes(table.OpcodeIndex())
        # Older files have the operator only in the deprecated field, and 0 in the other.
        kind = _OPERATORS.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), "unknown")
        if kind == "CUSTOM":
            kind = f"custom {code.CustomCode().decode(errors='replace'):.60}"
        options = schema.BuiltinOptionsCreator(table.BuiltinOptionsType(), table.BuiltinOptions())
        return Operator(kind, self._numbers(table.InputsAsNumpy()), self._numbers(table.OutputsAsNumpy()), options)

    def _tensor(self, number: int) -> Any:
        if not 0 <= number < self._graph.TensorsLength():
            raise flatnet.ModelError(f"It uses tensor {number}, which it does not have.")
        return self._graph.Tensors(number)

    def name(self, tensor: int) -> str:
        return (self._tensor(tensor).Name() or b"")[:200].decode(errors="replace") or f"tensor {tensor}"

    def signature_names(self) -> dict[int, str]:
        """Return what the model's author called its inputs and outputs, where the converter kept that."""
        if self._model.SignatureDefsLength():
            signature = self._model.SignatureDefs(0)
            self._count(100 * (signature.InputsLength() + signature.OutputsLength()))
            ports = [signature.Inputs(place) for place in range(signature.InputsLength())]
            ports += [signature.Outputs(place) for place in range(signature.OutputsLength())]
            if signature.SubgraphIndex() == 0:
                return {port.TensorIndex(): port.Name()[:200].decode(errors="replace") for port in ports}
        return {}

    def type(self, tensor: int) -> str:
        return _TYPES.get(self._tensor(tensor).Type(), "unknown")

    def shape(self, tensor: int) -> list[int]:
        """An extent that may vary, as the batch usually does, is declared as 1."""
        shape = self._numbers(self._tensor(tensor).ShapeAsNumpy())
        if len(shape) > _MOST_AXES or min(shape, default=0) < 0:
            raise flatnet.ModelError(f"Its tensor {self.name(tensor)!r} has an impossible shape.")
        return shape

    def open_axes(self, tensor: int) -> list[int]:
        """List the axes whose extent may vary."""
        signature = self._numbers(self._tensor(tensor).ShapeSignatureAsNumpy())
        return [axis for axis, extent in enumerate(signature[: len(self.shape(tensor))]) if extent < 0]

    def quantization(self, tensor: int) -> tuple[NDArray[Any], NDArray[Any]] | None:
        """Return the scales and the zero points of a tensor whose integers stand for real numbers."""
        table = self._tensor(tensor).Quantization()
        if table is None or not table.ScaleLength() or "INT" not in self.type(tensor):
            return None
        shape = [-1 if axis == table.QuantizedDimension() else 1 for axis in range(len(self.shape(tensor)))]
        if len(shape) == 1:  # A bias may name the axis of its layer's weights.
            shape = [-1]
        zero_points = table.ZeroPointAsNumpy() if table.ZeroPointLength() else np.zeros(1, int)
        return table.ScaleAsNumpy().reshape(shape), zero_points.reshape(shape)

    def _bytes(self, tensor: int) -> memoryview | None:
        buffer = self._model.Buffers(self._tensor(tensor).Buffer())
        if buffer.Offset() > 1:  # A large model keeps its weights after the flatbuffer.
            return memoryview(self.data)[buffer.Offset() : buffer.Offset() + buffer.Size()]
        return memoryview(buffer.DataAsNumpy()) if buffer.DataLength() else None

    def is_constant(self, tensor: int) -> bool:
        return self._bytes(tensor) is not None

    def is_sparse(self, tensor: int) -> bool:
        return self._tensor(tensor).Sparsity() is not None

    @np.errstate(all="ignore")
    def constant(self, tensor: int) -> NDArray[Any]:
        """Return weights as float32, whatever they are stored as, and other integers as they are."""
        kind, shape, data = self.type(tensor), self.shape(tensor), self._bytes(tensor)
        if data is None or kind not in _STORED:
            raise flatnet.UnsupportedError(
                f"Its tensor {self.name(tensor)!r} is computed or of the type {kind}, which flatnet does not read as "
                "a constant."
            )
        self._count(4 * math.prod(shape))
        values, sparsity = np.frombuffer(data, _STORED[kind]), self._tensor(tensor).Sparsity()
        if sparsity is not None:
            values = densified(values, shape, sparsity, f"Its tensor {self.name(tensor)!r:.80}")
        values = values.reshape(shape)
        if quantization := self.quantization(tensor):
            scales, zero_points = quantization
            values = (values - zero_points) * scales
        return values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
