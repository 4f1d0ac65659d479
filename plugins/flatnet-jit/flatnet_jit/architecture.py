"""The one function for each architecture, which takes a block of rows through every step and layer."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from flatnet_jit import dense, functions, threads
from flatnet_jit.code import Code, Operand, Value
from flatnet_jit.dense import GROUP, WORD, Product
from flatnet_jit.machine import Machine
from flatnet_jit.packing import packed_size, vectors_for

_SHARED_BYTES = 2**17  # A layer smaller than this is done before a second thread could help with it.


@dataclass(frozen=True)
class Architecture:
    """All that the code depends on. Weights, slopes and the steps' constants are data."""

    machine: Machine
    sizes: tuple[int, ...]
    activations: tuple[str, ...]
    input_steps: tuple[str, ...] = ()
    output_steps: tuple[str, ...] = ()

    def stride(self, width: int) -> int:
        """The distance between rows of a layer's outputs, in the scratch buffers."""
        lanes, itemsize = self.machine.lanes, self.machine.dtype.itemsize
        if width < lanes:  # Close-packed, so that activations waste no lanes. Each row's store spills into the next.
            return width
        padded = vectors_for(self.machine, width) * lanes
        return padded + 64 // itemsize * (padded * itemsize % 1024 == 0)  # Or all rows would share a few cache sets.

    @cached_property
    def widest(self) -> int:
        return max(*map(self.stride, self.sizes[1:]), self.sizes[0] if self.input_steps else 0)

    @cached_property
    def layer_offsets(self) -> list[int]:
        """Where each layer's packed parameters start, then where they all end."""
        return [0, *accumulate(packed_size(self.machine, *shape) for shape in pairwise(self.sizes))]

    def period(self, stride: int) -> int:
        """After how many values an operand of an elementwise pass repeats."""
        return math.lcm(stride, self.machine.lanes)

    def buffer_bytes(self, rows: int) -> int:
        values = rows * self.widest + self.machine.lanes
        return -(-values * self.machine.dtype.itemsize // 64) * 64

    def scratch_bytes(self, rows: int) -> int:
        """Two buffers, which layers read and write in turn, and then the masks."""
        return 2 * self.buffer_bytes(rows) + rows * -(-max(self.sizes) // WORD) * (WORD // 8)

    def is_worth_sharing(self, inputs: int, outputs: int) -> bool:
        return inputs * outputs * self.machine.dtype.itemsize >= _SHARED_BYTES and outputs > GROUP * self.machine.lanes


def forward(
    code: Code,
    m: Machine,
    weights: Value,
    operands: Value,
    batch: Value,
    outputs: Value,
    rows: Value,
    scratch: Value,
    buffer_bytes: Value,
    helpers: Value,
    *,
    shape: Architecture,
) -> None:
    """``operands`` holds those of each elementwise pass in turn. With ``helpers``, threads divide each wide layer."""
    block = _Block(code, shape, batch, rows, scratch, buffer_bytes, operands)
    if shape.input_steps:
        code.copy(block.advance()[1], batch, rows * (shape.sizes[0] * m.dtype.itemsize))
    for kind in shape.input_steps:
        block.elementwise(kind)
    may_be_zero = True
    for width, activation, offset in zip(shape.sizes[1:], shape.activations, shape.layer_offsets, strict=False):
        block.dense(weights + offset * m.dtype.itemsize, width, activation == "relu", may_be_zero, helpers)
        if activation.endswith("softmax"):
            block.softmax(log=activation == "log_softmax")
        elif activation not in ("identity", "relu"):
            block.elementwise(activation)
        may_be_zero = activation == "relu"
    for kind in shape.output_steps:
        block.elementwise(kind)
    if block.stride == block.width:
        code.copy(outputs, block.values, rows * (block.width * m.dtype.itemsize))
    else:
        code.call(m.routine(functions.unpad), block.values, outputs, rows, block.stride, block.width)


class _Block:
    """Where the rows are at each point of the function being written."""

    def __init__(
        self,
        code: Code,
        shape: Architecture,
        batch: Value,
        rows: Value,
        scratch: Value,
        buffer_bytes: Value,
        operands: Value,
    ) -> None:
        self.code, self.shape, self.machine, self.rows, self.operands = code, shape, shape.machine, rows, operands
        self.values, self.width, self.stride = batch, shape.sizes[0], shape.sizes[0]
        self.buffers, self.masks = [scratch, scratch + buffer_bytes], scratch + buffer_bytes * 2
        self.product = Product.on_stack(code, rows=rows)

    def advance(self) -> tuple[Value, Value]:
        """Return where the rows are and where they go next."""
        self.buffers.reverse()
        source, self.values = self.values, self.buffers[0]
        return source, self.values

    def dense(self, weights: Value, width: int, relu: bool, may_be_zero: bool, helpers: Value) -> None:
        code, m, stride = self.code, self.machine, self.shape.stride(width)
        vectors, is_shared = vectors_for(m, width), self.shape.is_worth_sharing(self.width, width)
        share: Operand = vectors
        if is_shared:
            share = (helpers + (vectors - 1) // GROUP + 1) // (helpers + 1) * GROUP
        source, target = self.advance()
        self.product.set(source=source, source_stride=self.stride, target=target, target_stride=stride, weights=weights)
        self.product.set(inputs=self.width, vectors=vectors, relu=int(relu), masks=0, next=0, share=share)
        if may_be_zero and (group := dense.skipping_width(self.width, vectors)):
            self.product.set(skipping=m.routine(dense.skipping, width=group))
            code.call(m.routine(dense.find_zeros), self.product, self.masks)
        if is_shared:
            code.call(m.routine(threads.share), m.routine(dense.multiply), self.product, helpers)
        else:
            code.call(m.routine(dense.multiply), self.product)
        self.width, self.stride = width, stride

    def elementwise(self, name: str) -> None:
        period = self.shape.period(1 if name in self.shape.activations else self.stride)
        self.code.call(
            self.machine.routine(functions.elementwise, name=name),
            self.values,
            self.rows * self.stride,
            self.operands,
            period,
        )
        self.operands += 2 * period * self.machine.dtype.itemsize

    def softmax(self, log: bool) -> None:
        self.code.call(
            self.machine.routine(functions.softmax, log=log), *self.advance(), self.rows, self.stride, self.width
        )
