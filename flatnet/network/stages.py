"""A network as a flat list of stages over a few numbered slots, for targets that write straight-line code."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from flatnet.network.operations import Dense, Operation, Residual


class Stage(NamedTuple):
    operation: Operation
    """A `Residual` stands only for its final sum. Its shortcut and its body are the stages before it."""
    sources: tuple[int, ...]
    """The slot that it reads or, for a sum, the shortcut's and the body's. Slot 0 is the input, never written."""
    target: int
    """The slot that it writes. Except for a dense layer, that may be the slot that it reads last."""
    inputs: int
    outputs: int
    layer: int
    """How many dense layers there have been, counting this one."""


def lay_out(operations: Sequence[Operation], width: int) -> tuple[Stage, ...]:
    stages: list[Stage] = []

    def add(operation: Operation, sources: tuple[int, ...], inputs: int, needed: set[int]) -> tuple[int, int]:
        """``needed`` holds the slots that later stages will read. Return the slot written, and its width."""
        layer, outputs, target = stages[-1].layer if stages else 0, inputs, sources[-1]
        if isinstance(operation, Dense):
            layer, outputs = layer + 1, operation.outputs
        if isinstance(operation, Dense) or target in needed:
            target = next(slot for slot in count() if slot not in needed and slot not in sources)
        stages.append(Stage(operation, sources, target, inputs, outputs, layer))
        return target, outputs

    def sequence(operations: Sequence[Operation], slot: int, width: int, needed: set[int]) -> tuple[int, int]:
        for operation in operations:
            if isinstance(operation, Residual):
                shortcut, _ = sequence(operation.shortcut, slot, width, needed | {slot})
                body, width = sequence(operation.body, slot, width, needed | {shortcut})
                slot, width = add(operation, (shortcut, body), width, needed)
            else:
                slot, width = add(operation, (slot,), width, needed)
        return slot, width

    sequence(operations, 0, width, {0})
    return tuple(stages)
