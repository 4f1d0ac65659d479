"""The product of a block of rows with one layer's packed weights.

No kernel has a path for remainders. Where a tile would reach past the last row or the last vector, it takes that
row or vector again, and stores the same result twice.
"""

import math

from flatnet_jit.code import BIT, INT, Code, Pointer, Struct, Value, Variable
from flatnet_jit.machine import Machine
from flatnet_jit.packing import PANEL, column, vectors_for
from flatnet_jit.passes import Rows

GROUP = 8
"""Vectors that one row works on at once: enough independent sums to hide the latency of a multiply-add."""
WORD = 64
"""Inputs that one mask covers."""
_NARROW_TILE_ROWS = 8  # Each row takes a register for its address.
_WIDE_GROUPS = (12, 14)
_SHARES = 8  # So many tiles each ask for a part of the next weights, which then need not come from beyond the L2 cache.
_FEW_ROWS_PERCENT = 62  # In place of `Cpu.sparse_percent`, where rows are too few to share their weights in a tile.


class Product(Struct):
    FIELDS = (
        *("source", "source_stride", "target", "target_stride", "rows"),
        *("weights", "inputs", "vectors", "relu"),
        "masks",  # For each word of inputs and each row, which are not zero; or null, to use them all.
        "skipping",  # The kernel that follows the masks.
        *("whole_tiles", "last_tile"),  # The kernels for several rows: see `tile_kernels`.
        *("next", "chunk"),  # The next vector that no thread has taken, and how many each takes.
    )


def multiply(code: Code, m: Machine, address: Value) -> None:
    """Compute chunks of a product's vectors until none is left."""
    product = Product(code, address)

    def compute(first: Value, stop: Value) -> None:
        is_dense = product.masks.equals(0)
        with code.when(product.masks.differs(0)):
            code.call(product.skipping, product, first, stop)
        by_row = product.rows.equals(1) | ((product.rows <= m.cpu.tile_rows // 2) & (stop - first >= GROUP))
        with code.when(is_dense & by_row):
            lone, group = (m.routine(tiles, height=1, width=width) for width in (1, GROUP))
            code.call((stop - first <= PANEL).choose(lone, group), product, first, stop)
        with code.when(is_dense & by_row.equals(0)):
            whole = stop - stop % m.cpu.tile_vectors
            with code.when(first < whole):
                code.call(product.whole_tiles, product, first, whole)
            with code.when(whole < stop):
                code.call(product.last_tile, product, whole, stop)

    first = Variable(code.integer(0))
    is_split = product.chunk < product.vectors

    def take() -> None:
        with code.when(is_split):
            first.value = product.at("next").atomically("add", product.chunk)

    take()
    with code.as_long_as(lambda: first.value < product.vectors):
        compute(first.value, (first.value + product.chunk).at_most(product.vectors))
        first.value = product.vectors
        take()


def tile_kernels(m: Machine, vectors: int) -> dict[str, int]:
    """Compile those that a layer needs: one for tiles of the full width, and one for the vectors that are left."""
    width, left = m.cpu.tile_vectors, vectors % m.cpu.tile_vectors
    return {
        "whole_tiles": m.routine(tiles, height=m.cpu.tile_rows, width=width) if vectors >= width else 0,
        "last_tile": m.routine(tiles, height=_NARROW_TILE_ROWS, width=left) if left else 0,
    }


def floor_for(m: Machine, has_relu: Value, lanes: int) -> Value:
    """What a layer's sums are raised to: zero for a ReLU, and otherwise minus infinity."""
    return has_relu.choose(has_relu.code.constant(m.real, 0), -math.inf).spread(lanes)


def _columns(m: Machine, product: Product, group: Value, stop: Value, width: int) -> tuple[list[Pointer], list[Value]]:
    """For each vector of a group, where its weights are and where it lies in a row of the target."""
    weights, inputs = m.reals(group.code, product.weights), product.inputs
    # Wide groups go by whole panels, whose vectors share a register for their address.
    step = 1 if width % PANEL or width == GROUP else PANEL
    starts = [(group + place).at_most(stop - step) if place else group for place in range(0, width, step)]
    panels = [(column(m, weights, start, inputs), start * m.lanes) for start in starts]
    halves = range(0, step * m.lanes, m.lanes)
    return [at + half for at, _ in panels for half in halves], [at + half for _, at in panels for half in halves]


def tiles(code: Code, m: Machine, address: Value, first: Value, stop: Value, *, height: int, width: int) -> None:
    """Keep ``height`` rows by ``width`` vectors of sums in registers while the inputs go by."""
    product = Product(code, address)
    rows, inputs, source_stride, target_stride = (
        product.rows,
        product.inputs,
        product.source_stride,
        product.target_stride,
    )
    source, target, floor = (
        m.reals(code, product.source),
        m.reals(code, product.target),
        floor_for(m, product.relu.differs(0), m.lanes),
    )
    offsets = [(rows - 1).at_most(row) if row else code.integer(0) for row in range(height)]
    reads, writes = ([offset * stride for offset in offsets] for stride in (source_stride, target_stride))
    share = max(1, width * m.lanes // _SHARES)
    with code.count(first, stop, width) as group:
        columns, places = _columns(m, product, group, stop, width)
        with code.count(0, rows, height) as nominal:
            top = nominal.at_most((rows - height).at_least(0))
            given, results = source + top * source_stride, target + top * target_stride
            lines, biases = [given + offset for offset in reads], [each.vector(0, m.lanes) for each in columns]
            sums = [[Variable(bias) for bias in biases] for _ in lines]
            next_group = columns[0] + (inputs + 1) * (width * m.lanes)
            ahead = next_group + (nominal // height).at_most(_SHARES - 1) * inputs * share
            with code.count(0, inputs) as k:
                if height > 1 and width == m.cpu.tile_vectors:
                    code.prefetch(ahead + k * share, cache=2)
                offset = (k + 1) * (PANEL * m.lanes)
                weights = [each.vector(offset, m.lanes) for each in columns]
                for line, totals in zip(lines, sums, strict=True):
                    x = line[k].spread(m.lanes)
                    for weight, total in zip(weights, totals, strict=True):
                        total.value = x.times_plus(weight, total.value)
            for offset, totals in zip(writes, sums, strict=True):
                for place, total in zip(places, totals, strict=True):
                    results[offset + place] = total.value.at_least(floor)


def skipping_width(m: Machine, source: Rows, target: Rows) -> int:
    """How many vectors `skipping` should take at once, or 0 where too much of a word or of a group would be wasted.

    Each visit to a row ends in a branch that cannot be predicted, and costs about as much as five more vectors.
    """
    vectors = vectors_for(m, target.width)
    choices = (GROUP, *_WIDE_GROUPS) if vectors > 16 else (GROUP,)
    width = min(choices, key=lambda width: -(-vectors // width) * (width + 5))
    is_worth_masks = source.may_be_zero and source.width >= 1.5 * WORD
    return width if is_worth_masks and vectors >= 0.7 * (vectors + -vectors % width) else 0


def skipping(code: Code, m: Machine, address: Value, first: Value, stop: Value, *, width: int) -> None:
    """Visit only the inputs that are not zero. All rows use a few inputs' weights while those are in the L1 cache."""
    product = Product(code, address)
    rows, source_stride, target_stride = product.rows, product.source_stride, product.target_stride
    source, target, masks = (
        m.reals(code, product.source),
        m.reals(code, product.target),
        code.pointer(product.masks, INT),
    )
    words, line = (product.inputs + (WORD - 1)) // WORD, PANEL * m.lanes
    span = rows.equals(1).choose(words, 1)
    with code.count(first, stop, width) as group:
        columns, places = _columns(m, product, group, stop, width)
        with code.count(0, rows) as row:
            for weights, place in zip(columns, places, strict=True):
                target[row * target_stride + place] = weights.vector(0, m.lanes)
        with code.count(0, words, span) as first_word:
            last_word = (first_word + span).at_most(words)
            floor = floor_for(m, last_word.equals(words) & product.relu.differs(0), m.lanes)
            with code.count(0, rows) as row:
                results, given = target + row * target_stride, source + row * source_stride
                sums = [Variable(results.vector(place, m.lanes)) for place in places]
                for weights in columns:  # Each row asks for one input's weights in the next word.
                    code.prefetch(weights + (last_word * WORD + row % WORD + 1) * line, cache=2)
                with code.count(first_word, last_word) as word:
                    left = Variable(masks[word * rows + row])
                    with code.as_long_as(lambda: left.value.differs(0)):
                        k = word * WORD + code.intrinsic("cttz", left.value, code.constant(BIT, 1))
                        left.value &= left.value - 1
                        x, offset = given[k].spread(m.lanes), (k + 1) * line
                        for weights, total in zip(columns, sums, strict=True):
                            total.value = x.times_plus(weights.vector(offset, m.lanes), total.value)
                for place, total in zip(places, sums, strict=True):
                    results[place] = total.value.at_least(floor)


def find_zeros(code: Code, m: Machine, address: Value, space: Value) -> None:
    """Give a product masks, written to ``space``, if enough of its inputs are zero. Stop early if they are not."""
    product, masks = Product(code, address), code.pointer(space, INT)
    rows, inputs = product.rows, product.inputs
    row, used = Variable(code.integer(0)), Variable(code.integer(0))
    most_percent = (rows <= m.cpu.tile_rows // 2).choose(_FEW_ROWS_PERCENT, m.cpu.sparse_percent)

    def pays() -> Value:
        return used.value * 100 <= row.value * inputs * most_percent

    with code.as_long_as(lambda: (row.value < rows) & (pays() | (row.value < 4))):
        given = m.reals(code, product.source) + row.value * product.source_stride
        with code.count(0, inputs, WORD) as nominal:
            # The last word overlaps the one before, so as not to read past the row.
            start = nominal.at_most(inputs - WORD)
            bits = given.vector(start, WORD).differs(0).convert("bitcast", INT)
            mask = bits >> (nominal - start)
            masks[nominal // WORD * rows + row.value] = mask
            used.value += code.intrinsic("ctpop", mask)
        row.value += 1
    with code.when(pays()):
        product.set(masks=space)
