"""Operations as flatnet's JSON file holds them: one object each, with a ``kind``."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.base import limits
from flatnet.base.arrays import FLOAT64, Array, DType, as_floats, cast
from flatnet.base.errors import FlatnetError, LimitError, ModelError
from flatnet.base.text import json_numbers
from flatnet.base.wording import excerpt, listing
from flatnet.network.network import Network
from flatnet.network.operations import NORMALIZATIONS, Dense, Normalize, Operation, PRelu, Residual
from flatnet.network.steps import Clip, Scale, Shift, Step

_FIELDS = {
    "dense": ("weights", "biases"),
    "activation": ("name",),
    "shift": ("values",),
    "scale": ("values",),
    "clip": ("low", "high"),
    "prelu": ("slopes",),
    **dict.fromkeys(NORMALIZATIONS, ("epsilon",)),
    "residual": ("shortcut", "body"),
}
_OPTIONAL = {"biases", "low", "high", "shortcut"}
_PER_FEATURE: dict[str, Callable[[Array], Operation]] = {"shift": Shift, "scale": Scale, "prelu": PRelu}

KINDS = tuple(_FIELDS)


def describe(operation: Operation) -> dict[str, Any]:
    """An operation's fields, with only the shape of a dense layer."""
    fields: Sequence[Any]
    if isinstance(operation, Dense):
        return {"kind": operation.kind, "inputs": operation.inputs, "outputs": operation.outputs}
    if isinstance(operation, Residual):
        fields = [list(map(describe, branch)) for branch in (operation.shortcut, operation.body)]
    elif isinstance(operation, Activation):
        fields = [operation]
    elif isinstance(operation, Normalize):
        fields = [operation.epsilon]
    else:
        fields = [[value if np.isfinite(value) else None for value in each.tolist()] for each in operation.operands]
    return {"kind": operation.kind, **dict(zip(_FIELDS[operation.kind], fields, strict=True))}


def describe_plain(network: Network) -> dict[str, Any]:
    """Everything but the parameters."""
    return {
        "dtype": network.dtype.name,
        "sizes": list(network.sizes),
        "activations": list(network.activations),
        "input_steps": list(map(describe, network.input_steps)),
        "output_steps": list(map(describe, network.output_steps)),
    }


def operations_text(operations: Sequence[Operation], indent: str) -> Iterator[bytes]:
    """Give each operation a line, and each neuron of a dense layer."""
    inner = indent + "  "
    yield b"["
    for place, operation in enumerate(operations):
        yield f"{',' if place else ''}\n{inner}".encode()
        if isinstance(operation, Dense):
            yield b'{"kind": "dense", "weights": ['
            for neuron, weights in enumerate(operation.weights):
                yield f"{',' if neuron else ''}\n{inner}  ".encode() + _array_text(weights)
            yield f'\n{inner}], "biases": '.encode() + _array_text(operation.biases) + b"}"
        elif isinstance(operation, Residual):
            yield b'{"kind": "residual", "shortcut": '
            yield from operations_text(operation.shortcut, inner)
            yield b', "body": '
            yield from operations_text(operation.body, inner)
            yield b"}"
        else:
            yield json.dumps(describe(operation)).encode()
    yield f"\n{indent}]".encode() if operations else b"]"


def _array_text(values: Array) -> bytes:
    return json_numbers(values.astype(FLOAT64)).replace(b",", b", ")


def read_steps(entries: Any, place: str) -> list[Step]:
    steps = []
    for operation in read_operations(entries, place, FLOAT64):
        if not isinstance(operation, Step):
            raise ModelError(f"The field {place} holds {operation.kind}, but a step is a shift, a scale or a clip.")
        steps.append(operation)
    return steps


def read_operations(entries: Any, place: str, dtype: DType, depth: int = 0) -> list[Operation]:
    """``place`` says where the list is in the file, as in ``operations[2].body``."""
    limits.RESIDUAL_DEPTH.check(depth, "The network")
    if not isinstance(entries, list):
        raise ModelError(f"The field {place} must be a list, not {excerpt(entries)}.")
    limits.OPERATIONS.check(len(entries), "The network")
    return [_operation(entry, f"{place}[{number}]", dtype, depth) for number, entry in enumerate(entries)]


def _operation(entry: Any, place: str, dtype: DType, depth: int) -> Operation:
    kind = entry.get("kind") if isinstance(entry, dict) else None
    if not isinstance(kind, str) or kind not in _FIELDS:
        raise ModelError(f"{place} is {excerpt(entry, 60)}, but needs a kind from: {listing(_FIELDS, 20)}.")
    given, known = entry.keys() - {"kind"}, set(_FIELDS[kind])
    if not known - _OPTIONAL <= given <= known:
        found = listing(map(excerpt, sorted(given))) or "none"
        raise ModelError(f"{place} is a {kind}, whose fields are {' and '.join(_FIELDS[kind])}, but it has {found}.")
    branches = {
        name: read_operations(entry[name], f"{place}.{name}", dtype, depth + 1) for name in given & {"shortcut", "body"}
    }
    try:
        return Residual(**branches) if kind == "residual" else _leaf(kind, entry, dtype)
    except LimitError:
        raise
    except FlatnetError as error:
        raise ModelError(f"{place}: {error}") from None


def _leaf(kind: str, entry: dict[str, Any], dtype: DType) -> Operation:
    def numbers(name: str, open_end: float | None = None) -> Array:
        values = entry.get(name)
        rows = values if isinstance(values, list) else [values]
        if any(bool in map(type, row if isinstance(row, list) else [row]) for row in rows):
            raise ModelError(f"The field {name} holds true or false, where a number was expected.")
        if open_end is not None:
            filled = [open_end if value is None else value for value in rows]
            values = filled if isinstance(values, list) else filled[0]
        return cast(as_floats(values, f"The field {name}"), dtype, f"The field {name}")

    if kind == "dense":
        return Dense(numbers("weights"), numbers("biases") if "biases" in entry else None)
    if kind == "activation":
        return Activation(str(entry["name"]))
    if kind == "clip":
        return Clip(numbers("low", -np.inf), numbers("high", np.inf))
    if kind in _PER_FEATURE:
        return _PER_FEATURE[kind](numbers(_FIELDS[kind][0]))
    return Normalize(kind, entry["epsilon"])
