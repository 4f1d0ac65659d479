"""The one function for each architecture, which takes a block of rows through every pass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, count

from flatnet_jit import dense, dots, functions, threads
from flatnet_jit.code import Code, Operand, Value
from flatnet_jit.dense import GROUP, WORD, Product
from flatnet_jit.machine import Machine
from flatnet_jit.packing import Place, Source, is_thin, packed_size, vectors_for
from flatnet_jit.passes import BATCH, Pass, Rows, period_for

_SPLIT_BYTES = 2**17  # A layer smaller than this is done before a second thread could help with it.


@dataclass(frozen=True)
class Architecture:
    """All that the code depends on. Weights, slopes and every other constant are data."""

    machine: Machine
    passes: tuple[Pass, ...]
    places: tuple[Place, ...] = ()
    """If each row is a member of a population, with a flat list of its own: where each layer lies in that list."""
    spacing: int = 0
    """The length of such a list."""

    @cached_property
    def layers(self) -> list[tuple[int, int]]:
        """The inputs and the outputs of each dense layer."""
        return [(each.sources[0].width, each.target.width) for each in self.passes if each.kernel == "dense"]

    @cached_property
    def layer_offsets(self) -> list[int]:
        """Where each layer's packed parameters start, then where they all end."""
        return [0, *accumulate(packed_size(self.machine, *layer) for layer in self.layers)]

    @cached_property
    def widest(self) -> int:
        return max(each.target.stride for each in self.passes)

    @cached_property
    def buffers(self) -> int:
        return 1 + max(each.target.buffer for each in self.passes)

    def buffer_bytes(self, rows: int) -> int:
        values = rows * self.widest + self.machine.lanes
        return -(-values * self.machine.dtype.itemsize // 64) * 64

    def scratch_bytes(self, rows: int) -> int:
        """The buffers, and then the masks."""
        words = -(-max(inputs for inputs, _ in self.layers) // WORD)
        return self.buffers * self.buffer_bytes(rows) + rows * words * (WORD // 8)

    def is_worth_splitting(self, inputs: int, outputs: int) -> bool:
        return inputs * outputs * self.machine.dtype.itemsize >= _SPLIT_BYTES and outputs > GROUP * self.machine.lanes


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
) -> Value:
    """``operands`` holds the constants of all the passes. With ``helpers``, threads divide each wide layer.

    The result is not zero if members brought parameters of their own that may not be finite.
    """
    buffers = {number: scratch + buffer_bytes * number for number in range(shape.buffers + 1)}
    writer = _PassWriter(code, shape, rows, {BATCH: batch, **buffers}, weights, operands, helpers)
    for each in shape.passes:
        _KERNELS[each.kernel](writer, each)
    result = shape.passes[-1].target
    writer.copy_rows(buffers[result.buffer], outputs, result, padding=False)
    return writer.suspect


class _PassWriter:
    """Writes the call for each pass."""

    def __init__(
        self,
        code: Code,
        shape: Architecture,
        rows: Value,
        buffers: dict[int, Value],
        weights: Value,
        operands: Value,
        helpers: Value,
    ) -> None:
        self.code, self.shape, self.machine, self.rows, self.buffers = code, shape, shape.machine, rows, buffers
        self.operands, self.helpers, self.masks = operands, helpers, buffers[shape.buffers]
        self.weights, self.layer_numbers = weights, count()
        self.product = Product.on_stack(code, rows=rows)
        self.suspect = code.integer(0)

    def dense(self, layer: Pass) -> None:
        (source,), target, number = layer.sources, layer.target, next(self.layer_numbers)
        self.product.set(source=self.buffers[source.buffer], source_stride=source.stride, inputs=source.width)
        self.product.set(target=self.buffers[target.buffer], target_stride=target.stride)
        self.product.set(relu=int(layer.name == "relu"))
        if self.shape.places:
            self._dense_for_members(source.width, target.width, self.shape.places[number])
            return
        self.product.set(weights=self.weights + self.shape.layer_offsets[number] * self.machine.dtype.itemsize)
        if is_thin(self.machine, source.width, target.width):
            self._thin_dense(target.width)
        else:
            self._tiled_dense(source, target)

    def _dense_for_members(self, inputs: int, outputs: int, place: Place) -> None:
        by_input = place.neuron_stride == 1 and outputs > 1
        width = dots.member_width(self.machine, outputs, by_input)
        routine = self.machine.routine(dots.members, width=width, by_input=by_input, apart=place.bias_stride != 1)
        self.product.set(weights=self.weights)
        layer = Source.on_stack(self.code, inputs=inputs, outputs=outputs, **place._asdict())
        self.suspect |= self.code.call(routine, self.product, layer, self.shape.spacing)

    def _thin_dense(self, outputs: int) -> None:
        height = dots.thin_height(self.machine, outputs)
        tall, lone = (self.machine.routine(dots.thin, height=each, outputs=outputs) for each in (height, 1))
        self.code.call((self.rows < height).choose(lone, tall), self.product)

    def _tiled_dense(self, source: Rows, target: Rows) -> None:
        code, m = self.code, self.machine
        vectors, is_split = vectors_for(m, target.width), self.shape.is_worth_splitting(source.width, target.width)
        chunk: Operand = vectors
        if is_split:
            chunk = (self.helpers + (vectors - 1) // GROUP + 1) // (self.helpers + 1) * GROUP
        self.product.set(vectors=vectors, masks=0, next=0, chunk=chunk)
        if source.may_be_zero and (group := dense.skipping_width(source.width, vectors)):
            self.product.set(skipping=m.routine(dense.skipping, width=group))
            code.call(m.routine(dense.find_zeros), self.product, self.masks)
        if is_split:
            code.call(m.routine(threads.run_on_threads), m.routine(dense.multiply), self.product, self.helpers)
        else:
            code.call(m.routine(dense.multiply), self.product)

    def elementwise(self, each: Pass) -> None:
        routine, stride = self.machine.routine(functions.elementwise, name=each.name), each.target.stride
        period = period_for(self.machine, stride)
        self.code.call(routine, *self._addresses(each), self.rows * stride, self._constants(each), period)

    def add(self, each: Pass) -> None:
        self.code.call(self.machine.routine(functions.add), *self._addresses(each), self.rows * each.target.stride)

    def softmax(self, each: Pass) -> None:
        routine = self.machine.routine(functions.softmax, log=each.name == "log_softmax")
        self.code.call(routine, *self._addresses(each), self.rows, each.target.stride, each.target.width)

    def normalize(self, each: Pass) -> None:
        _, width, stride, _ = each.target
        vectors = -(-width // self.machine.lanes)
        unrolled = vectors if vectors <= functions.MOST_UNROLLED else None
        routine = self.machine.routine(functions.normalize, kind=each.name, unrolled=unrolled)
        self.code.call(routine, *self._addresses(each), self.rows, stride, width, self._constants(each))

    def copy(self, each: Pass) -> None:
        source, target = self._addresses(each)
        self.copy_rows(source, target, each.target, padding=True)

    def copy_rows(self, source: Value, target: Value, in_buffer: Rows, padding: bool) -> None:
        """Between the caller's close-packed rows and a buffer's: into the buffer if ``padding``."""
        if in_buffer.stride == in_buffer.width:
            self.code.copy(target, source, self.rows * (in_buffer.width * self.machine.dtype.itemsize))
        else:
            routine = self.machine.routine(functions.copy_rows, padding=padding)
            self.code.call(routine, source, target, self.rows, in_buffer.stride, in_buffer.width)

    def _addresses(self, each: Pass) -> list[Value]:
        return [self.buffers[rows.buffer] for rows in (*each.sources, each.target)]

    def _constants(self, each: Pass) -> Value:
        return self.operands + each.operands * self.machine.dtype.itemsize


_KERNELS: dict[str, Callable[[_PassWriter, Pass], None]] = {
    "dense": _PassWriter.dense,
    "elementwise": _PassWriter.elementwise,
    "add": _PassWriter.add,
    "softmax": _PassWriter.softmax,
    "normalize": _PassWriter.normalize,
    "copy": _PassWriter.copy,
}
