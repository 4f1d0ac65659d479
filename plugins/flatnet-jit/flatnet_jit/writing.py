"""The one function for each architecture, which takes a block of rows through every pass."""

from collections.abc import Callable
from functools import cached_property
from itertools import count

from flatnet_jit import columns, dense, dots, functions, threads, transposing
from flatnet_jit.architecture import Architecture
from flatnet_jit.code import Code, Operand, Pointer, Value
from flatnet_jit.dense import GROUP, Product
from flatnet_jit.machine import Generator, Machine
from flatnet_jit.packing import Place, Source, is_thin, vectors_for
from flatnet_jit.passes import BATCH, Pass, Rows, period_for

_LISTED_OUTPUTS = 16  # A narrower layer gains too little from each input that it skips.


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
    kind = _ColumnWriter if shape.arrangement == "columns" else _RowWriter
    writer = kind(code, shape, rows, {BATCH: batch, **buffers}, weights, operands, helpers)
    for each in shape.passes:
        getattr(writer, each.kernel)(each)
    writer.give(shape.passes[-1].target, outputs)
    return writer.suspect


class _PassWriter:
    """Writes the call for each pass, by a method that is named after its kernel."""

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
        self.strides = (rows + (shape.height - 1)) // shape.height
        """How many rows or tiles there are."""
        self.operands, self.helpers, self.masks = operands, helpers, buffers[shape.buffers]
        self.weights, self.layer_numbers = weights, count()
        self.suspect = code.integer(0)

    def elementwise(self, each: Pass) -> None:
        routine, stride = self.machine.routine(functions.elementwise, name=each.name), each.target.stride
        period = period_for(self.machine, stride)
        self.code.call(routine, *self._addresses(each), self.strides * stride, self._constants(each), period)

    def add(self, each: Pass) -> None:
        self.code.call(self.machine.routine(functions.add), *self._addresses(each), self.strides * each.target.stride)

    def _addresses(self, each: Pass) -> list[Value]:
        return [self.buffers[rows.buffer] for rows in (*each.sources, each.target)]

    def _constants(self, each: Pass) -> Value:
        return self.operands + each.operands * self.machine.dtype.itemsize


class _RowWriter(_PassWriter):
    """With neurons across the lanes."""

    @cached_property
    def product(self) -> Product:
        return Product.on_stack(self.code, rows=self.rows)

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
        height = 1 if self.shape.is_for_one_row else dots.thin_height(self.machine, outputs)
        tall, lone = (self.machine.routine(dots.thin, height=each, outputs=outputs) for each in (height, 1))
        self.code.call((self.rows < height).choose(lone, tall), self.product)

    def _tiled_dense(self, source: Rows, target: Rows) -> None:
        code, m = self.code, self.machine
        vectors, is_split = vectors_for(m, target.width), self.shape.is_worth_splitting(source.width, target.width)
        chunk: Operand = vectors
        if is_split:
            chunk = (self.helpers + (vectors - 1) // GROUP + 1) // (self.helpers + 1) * GROUP
        self.product.set(vectors=vectors, masks=0, next=0, chunk=chunk)
        if not self.shape.is_for_one_row:
            self.product.set(**dense.tile_kernels(m, vectors))
        if group := dense.skipping_width(m, source, target):
            self.product.set(skipping=m.routine(dense.skipping, width=group))
            code.call(m.routine(dense.find_zeros), self.product, self.masks)
        if is_split:
            code.call(m.routine(threads.run_on_threads), m.routine(dense.multiply), self.product, self.helpers)
        else:
            code.call(m.routine(dense.multiply), self.product)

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
        self._copy_rows(source, target, each.target, padding=True)

    def give(self, result: Rows, outputs: Value) -> None:
        self._copy_rows(self.buffers[result.buffer], outputs, result, padding=False)

    def _copy_rows(self, source: Value, target: Value, in_buffer: Rows, padding: bool) -> None:
        """Between the caller's close-packed rows and a buffer's: into the buffer if ``padding``."""
        if in_buffer.stride == in_buffer.width:
            self.code.copy(target, source, self.rows * (in_buffer.width * self.machine.dtype.itemsize))
        else:
            routine = self.machine.routine(functions.copy_rows, padding=padding)
            self.code.call(routine, source, target, self.rows, in_buffer.stride, in_buffer.width)


class _ColumnWriter(_PassWriter):
    """With rows across the lanes."""

    @cached_property
    def layer(self) -> columns.Layer:
        size = self.rows * (self.shape.passes[0].target.width * self.machine.dtype.itemsize)
        ahead = self.buffers[BATCH] + size
        return columns.Layer.on_stack(
            self.code, tiles=self.strides, lists=self.masks, ahead=ahead, last_ahead=ahead + size
        )

    def dense(self, each: Pass) -> None:
        code, m, inputs, outputs = self.code, self.machine, each.sources[0].width, each.target.width
        source, target = self._addresses(each)
        start = self.shape.layer_offsets[next(self.layer_numbers)]
        layer = self.layer
        layer.set(source=source, target=target, inputs=inputs, outputs=outputs, relu=int(each.name == "relu"))
        may_list = each.sources[0].may_be_zero and min(inputs, outputs) >= _LISTED_OUTPUTS
        is_listed = code.call(m.routine(columns.list_live), layer).differs(0) if may_list else None
        for size, neurons in columns.groups_for(m, outputs):
            weights = self.weights + (start + neurons.start * (inputs + 1)) * m.dtype.itemsize
            layer.set(weights=weights, first=neurons.start, stop=neurons.stop)
            routine: Operand = m.routine(columns.multiply, size=size, is_listed=False)
            if is_listed is not None:
                routine = is_listed.choose(m.routine(columns.multiply, size=size, is_listed=True), routine)
            code.call(routine, layer)

    def elementwise(self, each: Pass) -> None:
        if each.name in functions.PER_FEATURE:
            self._by_feature(columns.step, each)
        else:
            super().elementwise(each)

    def softmax(self, each: Pass) -> None:
        self._by_feature(columns.whole_rows, each)

    normalize = softmax

    def _by_feature(self, kernel: Generator, each: Pass) -> None:
        routine = self.machine.routine(kernel, name=each.name)
        self.code.call(routine, *self._addresses(each), self.strides, each.target.width, self._constants(each))

    def copy(self, each: Pass) -> None:
        self._transpose(transposing.to_columns, self.buffers[BATCH], each.target)

    def give(self, result: Rows, outputs: Value) -> None:
        self._transpose(transposing.to_rows, outputs, result)

    def _transpose(self, move: Callable[[Code, Machine, Pointer, Pointer, int], None], own: Value, tiles: Rows) -> None:
        """A vector that would pass the block's last row ends there, even if it then starts in the block before."""
        code, m = self.code, self.machine
        rows, buffer = m.reals(code, own), m.reals(code, self.buffers[tiles.buffer])
        with code.count(0, self.strides * m.tile, m.lanes) as nominal:
            first, place = nominal.at_most(self.rows - m.lanes), nominal // m.tile * tiles.stride + nominal % m.tile
            move(code, m, rows + first * tiles.width, buffer + place, tiles.width)
