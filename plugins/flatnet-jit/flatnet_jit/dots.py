"""Dense layers as dot products, with the inputs along the lanes of vectors.

The kernels of `dense` put neurons along the lanes. That wastes most lanes of a *thin* layer, which has few neurons. It
also needs the weights packed, which does not pay where each member of a population uses them on a single row.
"""

from collections.abc import Sequence
from itertools import product

from flatnet_jit.code import INT, Code, Pointer, Value, Variable
from flatnet_jit.dense import Product, floor_for
from flatnet_jit.machine import Machine
from flatnet_jit.packing import Source, thin_line
from flatnet_jit.transposing import joined

_MOST_VECTORS = 4  # Of neurons that a member computes at once, where its weights lie input by input.


def thin_height(m: Machine, outputs: int) -> int:
    """How many rows `thin` should take at once, with half of the registers holding sums."""
    return max(1, min(8, m.cpu.registers // 2 // outputs))


def thin(code: Code, m: Machine, address: Value, *, height: int, outputs: int) -> None:
    """Compute a thin layer for ``height`` rows at a time. There must be at least that many."""
    job = Product(code, address)
    rows, inputs, stride = job.rows, job.inputs, job.source_stride
    source, target, packed = (m.reals(code, each) for each in (job.source, job.target, job.weights))
    neurons = [packed + m.lanes + thin_line(m, inputs) * neuron for neuron in range(outputs)]
    biases = packed.vector(0, m.lanes).pick([*range(outputs)] * height)
    floor = floor_for(m, job.relu.differs(0), height * outputs)
    with code.count(0, rows, height) as nominal:
        top = nominal.at_most(rows - height)
        lines = [source + (top + row) * stride for row in range(height)]
        target[top * outputs] = (_dot_products(code, m, lines, neurons, inputs) + biases).at_least(floor)


def member_width(m: Machine, outputs: int, by_input: bool) -> int:
    """How many neurons `members` should take at once: a power of two, and no more than there are."""
    most = _MOST_VECTORS * m.lanes if by_input else m.cpu.registers // 2
    return min(most, 1 << (outputs.bit_length() - 1))


def members(
    code: Code, m: Machine, address: Value, place: Value, spacing: Value, *, width: int, by_input: bool, apart: bool
) -> Value:
    """Compute a layer in which each row has weights of its own, in flat lists that are ``spacing`` values apart.

    ``apart`` says that the biases do not lie side by side. The result is zero only if all the parameters are finite.
    """
    job, layer = Product(code, address), Source(code, place)
    inputs, outputs, across, along = layer.inputs, layer.outputs, layer.neuron_stride, layer.input_stride
    source, target, params = (m.reals(code, each) for each in (job.source, job.target, job.weights))
    all_weights, all_biases, bias_stride = params + layer.weights, params + layer.biases, layer.bias_stride
    sign, floor = layer.bias_sign.convert("sitofp", m.real).spread(width), floor_for(m, job.relu.differs(0), width)
    poison = Variable(sign.like(0))
    with code.count(0, job.rows) as row, code.count(0, outputs, width) as nominal:
        first, given = nominal.at_most(outputs - width), source + row * inputs
        weights, biases = (
            all_weights + (row * spacing + first * across),
            all_biases + (row * spacing + first * bias_stride),
        )
        if by_input:
            total = Variable(sign.like(0))
            with code.count(0, inputs) as k:
                total.value = given[k].spread(width).times_plus(weights.vector(k * along, width), total.value)
            sums = total.value
        else:
            sums = _dot_products(code, m, [weights + across * neuron for neuron in range(width)], [given], inputs)
        if apart:
            sums += code.vector([biases[bias_stride * neuron] for neuron in range(width)], width) * sign
        else:
            sums += biases.vector(0, width) * sign
        poison.value += sums - sums  # A parameter that is not finite makes its sum so, and this NaN.
        target[row * outputs + first] = sums.at_least(floor)
    return poison.value.fold().first_lane().differs(0).convert("zext", INT)


def _dot_products(code: Code, m: Machine, lines: Sequence[Pointer], others: Sequence[Pointer], length: Value) -> Value:
    """Return one vector with the dot product of each line and each of the others, line after line."""
    sums = [Variable(code.constant(m.vector, 0)) for _ in range(len(lines) * len(others))]

    def add(ours: list[Value], theirs: list[Value]) -> None:
        for total, (left, right) in zip(sums, product(ours, theirs), strict=True):
            total.value = left.times_plus(right, total.value)

    whole = length - length % m.lanes
    with code.count(0, whole, m.lanes) as start:
        add(*([each.vector(start, m.lanes) for each in side] for side in (lines, others)))
    with code.when(whole < length):
        is_within = code.lanes_below(length - whole, m.lanes)
        add(*([(each + whole).masked_vector(is_within) for each in side] for side in (lines, others)))
    return _totals([total.value for total in sums])


def _totals(vectors: list[Value]) -> Value:
    """Lay the vectors end to end, then add neighbouring lanes until one is left of each."""
    count, lanes = len(vectors), vectors[0].type.count
    totals = joined(vectors)
    for _ in range(lanes.bit_length() - 1):
        totals = totals.pick(range(0, totals.type.count, 2)) + totals.pick(range(1, totals.type.count, 2))
    return totals.pick(range(count))
