"""From a network's stages to the passes that compute them: which are fused, which buffers they use, and their data."""

import math
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_jit.machine import Machine
from flatnet_jit.packing import vectors_for

type Array = NDArray[Any]
type Arrangement = Literal["padded", "close", "columns"]
"""How a block lies in the buffers: in rows that fill whole vectors, in close-packed rows, or in tiles of columns."""

BATCH = -1
"""In place of a buffer's number: the caller's own rows, past whose end nothing may be read."""
_FUSED = {
    *(("dense", "relu"), ("scale", "shift"), ("shift", "scale")),
    *(("normalize", "scale"), ("normalize", "shift"), ("normalize", "scale", "shift")),
}


class Rows(NamedTuple):
    """Where a block's values are at one point."""

    buffer: int
    width: int
    stride: int
    """From one row to the next, or one tile to the next."""
    may_be_zero: bool = False


class Pass(NamedTuple):
    kernel: str
    name: str
    """Which activation, step or normalisation. A dense layer's is relu or identity."""
    sources: tuple[Rows, ...]
    target: Rows
    operands: int = 0
    """Where its constants start, among those of all the passes."""


def stride_for(m: Machine, width: int) -> int:
    """The distance between rows of a layer's outputs, in the scratch buffers."""
    if width < m.lanes:  # Close-packed, so that activations waste no lanes. Each row's store spills into the next.
        return width
    padded = vectors_for(m, width) * m.lanes
    if padded * m.dtype.itemsize % 1024 == 0:  # All rows would share a few cache sets.
        return padded + 64 // m.dtype.itemsize
    return padded


def period_for(m: Machine, stride: int) -> int:
    """After how many values an operand of an elementwise pass repeats."""
    return math.lcm(stride, m.lanes)


def plan_passes(m: Machine, network: flatnet.Network, arrangement: Arrangement) -> tuple[tuple[Pass, ...], Array]:
    """Return the passes, and all their constants but the dense layers'."""
    groups, width = list(_fused(network.stages)), network.sizes[0]
    slots, passes, constants = {0: Rows(BATCH, width, width, may_be_zero=True)}, [], [np.empty(0)]
    repeats = m.tile if arrangement == "columns" else 1

    def stride_of(width: int) -> int:
        return stride_for(m, width) if arrangement == "padded" else width * repeats

    if arrangement == "columns" or any(0 in first.sources and first.operation.kind != "dense" for first, *_ in groups):
        # Steps do not mind how their rows lie, but a sum needs both its branches to lie alike.
        copy = Rows(0, width, width * repeats if network.is_plain else stride_of(width), may_be_zero=True)
        passes.append(Pass("copy", "", (slots[0],), copy))
        slots[0] = copy
    offset = 0
    for group, still_needed in zip(groups, _needed_after(groups), strict=True):
        first, last = group[0], group[-1]
        kernel, name = _kernel([stage.operation for stage in group])
        sources = tuple(slots[slot] for slot in first.sources)
        taken = {slots[slot].buffer for slot in still_needed - {last.target}}
        if kernel in ("elementwise", "add") and sources[-1].buffer not in taken:
            buffer = sources[-1].buffer
        else:
            taken.update(rows.buffer for rows in sources)
            buffer = next(number for number in count() if number not in taken)
        stride = stride_of(last.outputs) if kernel == "dense" else sources[-1].stride
        is_stepped_input = last.layer == 0 and kernel == "elementwise" and arrangement != "columns"
        slots[last.target] = Rows(buffer, last.outputs, stride, name in ("relu", "relu6") or is_stepped_input)
        passes.append(Pass(kernel, name, sources, slots[last.target], offset))
        constants.append(_constants(m, kernel, [stage.operation for stage in group], slots[last.target], arrangement))
        offset += len(constants[-1])
    return tuple(passes), np.concatenate(constants, dtype=m.dtype)


def _fused(stages: Sequence[flatnet.Stage]) -> Iterator[list[flatnet.Stage]]:
    """Group each stage with those after it that its kernel can do on the way, where they work in place."""
    group = [stages[0]]
    for stage in stages[1:]:
        names = tuple(_name(each.operation) for each in (*group, stage))
        if names in _FUSED and stage.sources == (stage.target,) == (group[-1].target,):
            group.append(stage)
        else:
            yield group
            group = [stage]
    yield group


def _name(operation: flatnet.Operation) -> str:
    if isinstance(operation, flatnet.Normalize):
        return "normalize"
    return str(operation) if isinstance(operation, flatnet.Activation) else operation.kind


def _needed_after(groups: list[list[flatnet.Stage]]) -> list[set[int]]:
    """For each group, the slots whose values a later one reads."""
    needed: list[set[int]] = [set()]
    for group in reversed(groups[1:]):
        needed.append(needed[-1] - {group[-1].target} | set(group[0].sources))
    return needed[::-1]


def _kernel(operations: list[flatnet.Operation]) -> tuple[str, str]:
    match operations:
        case [flatnet.Dense(), *fused]:
            return "dense", "relu" if fused else "identity"
        case [flatnet.Normalize() as norm, *_]:
            return "normalize", norm.kind
        case [flatnet.Residual()]:
            return "add", ""
        case [flatnet.Activation() as activation]:
            return "elementwise" if activation.is_elementwise else "softmax", activation.name
        case [flatnet.Scale(), flatnet.Shift()]:
            return "elementwise", "scale_and_shift"
        case [flatnet.Shift(), flatnet.Scale()]:
            return "elementwise", "shift_and_scale"
        case [flatnet.Shift() | flatnet.Scale() | flatnet.Clip() | flatnet.PRelu() as step]:
            return "elementwise", step.kind
    raise flatnet.UnsupportedError(f"jit has no kernel for {operations[0].kind}.")


def _constants(m: Machine, kernel: str, operations: list[Any], rows: Rows, arrangement: Arrangement) -> Array:
    first = operations[0]
    if kernel == "normalize":
        padded = -(-rows.width // m.lanes) * m.lanes
        given = {step.kind: step.values for step in operations[1:]}
        gain, offset = (np.resize(given.get(kind, usual), padded) for kind, usual in (("scale", 1), ("shift", 0)))
        return np.concatenate([gain, offset, np.full(m.lanes, first.epsilon)])
    if kernel != "elementwise":
        return np.empty(0)
    if isinstance(first, flatnet.Activation):
        return np.full(m.lanes, first.slope)
    arrays = [values for step in operations for values in step.operands]
    stride, period = (rows.width,) * 2 if arrangement == "columns" else (rows.stride, period_for(m, rows.stride))
    return np.concatenate([np.resize(np.resize(values, stride), period) for values in (arrays[0], arrays[-1])])
