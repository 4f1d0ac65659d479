"""Rearrange a layer's parameters for the dense kernels.

Neurons lie along the lanes of vectors. Two vectors make a *panel*, which holds a line of biases and then a line of
weights for each input, so a kernel reads it straight through. Lanes past the last neuron repeat that neuron.

A thin layer has a vector of biases, and then each neuron's weights in a line of whole vectors.
"""

from typing import NamedTuple

from llvmlite import ir

from flatnet_jit.code import INT, Code, Operand, Pointer, Struct, Value, Variable
from flatnet_jit.machine import Machine
from flatnet_jit.transposing import transposed

PANEL = 2
_LOOKAHEAD = 8192


def vectors_for(m: Machine, outputs: int) -> int:
    """The vectors that hold a layer's outputs: whole panels, unless the layer is so narrow that half of one matters."""
    vectors = -(-outputs // m.lanes)
    return vectors + vectors % PANEL if vectors > 16 else vectors


def is_thin(m: Machine, inputs: int, outputs: int) -> bool:
    """Whether a dot product for each neuron is the faster way. Adding up its lanes costs about four multiply-adds."""
    return 2 * outputs <= m.lanes and outputs * (-(-inputs // m.lanes) + 4) < 0.8 * inputs


def thin_line[Length: (int, Value)](m: Machine, inputs: Length) -> Length:
    return (inputs + (m.lanes - 1)) // m.lanes * m.lanes


def packed_size(m: Machine, inputs: int, outputs: int) -> int:
    if is_thin(m, inputs, outputs):
        return m.lanes + outputs * thin_line(m, inputs)
    line = PANEL * m.lanes
    return -(-outputs // line) * line * (inputs + 1)


def column(m: Machine, packed: Pointer, vector: Value, inputs: Value) -> Pointer:
    """Where a vector of neurons has its biases. Its weights for input ``k`` are ``k + 1`` lines further on."""
    return packed + (vector // PANEL * (inputs + 1) * PANEL + vector % PANEL) * m.lanes


class Place(NamedTuple):
    """Where a layer lies in a flat list, in any layout. Offsets and strides count values."""

    weights: int
    neuron_stride: int
    input_stride: int
    biases: int
    bias_stride: int
    bias_sign: int
    """1, -1 where they are stored negated, or 0 where there are none."""


class Source(Struct):
    """A layer to pack. A thin one has no ``vectors``. ``packed`` is where it goes."""

    FIELDS = ("inputs", "outputs", "vectors", *Place._fields, "packed")


def pack(code: Code, m: Machine, params: Value, target: Value, sources: Value, layers: Value) -> Value:
    """Pack every layer of one network. The result is zero if all its parameters are finite."""
    lanes, line, bits = m.lanes, PANEL * m.lanes, ir.IntType(8 * m.cpu.vector_bytes)
    flags = ir.VectorType(INT, m.cpu.vector_bytes // 8)
    suspect = Variable(code.constant(flags, 0))

    def put(where: Pointer, offset: Operand, vector: Value) -> None:
        where[offset] = vector
        suspect.value |= (vector - vector).convert("bitcast", flags)

    def put_one(where: Pointer, offset: Operand, value: Value) -> None:
        where[offset] = value
        suspect.value |= (value - value).spread(lanes).convert("bitcast", flags)

    with code.count(0, layers) as layer:
        source = Source(code, sources + layer * (8 * len(Source.FIELDS)))
        inputs, outputs, across, along = source.inputs, source.outputs, source.neuron_stride, source.input_stride
        weights, biases = m.reals(code, params) + source.weights, m.reals(code, params) + source.biases
        with code.when(source.vectors.equals(0)), code.count(0, outputs) as neuron:
            packed = m.reals(code, target) + source.packed
            put_one(packed, neuron, biases[neuron * source.bias_stride] * source.bias_sign.convert("sitofp", m.real))
            with code.count(0, inputs) as k:
                put_one(packed + lanes + neuron * thin_line(m, inputs), k, weights[neuron * across + k * along])
        with code.count(0, source.vectors * lanes, lanes) as first:
            packed = column(m, m.reals(code, target) + source.packed, first // lanes, inputs)
            neurons = [(first + lane).at_most(outputs - 1) for lane in range(lanes)]
            sign, step = source.bias_sign.convert("sitofp", m.real).spread(lanes), source.bias_stride
            put(packed, 0, code.vector([biases[neuron * step] for neuron in neurons], lanes) * sign)
            rows = [weights + neuron * across for neuron in neurons]
            by_input, by_neuron = across.equals(1) & (first + lanes <= outputs), along.equals(1) & (inputs >= lanes)
            with code.when(by_input), code.count(0, inputs) as k:
                put(packed, (k + 1) * line, rows[0].vector(k * along, lanes))
            with code.when(by_neuron), code.count(0, inputs, lanes) as nominal:
                k = nominal.at_most(inputs - lanes)
                lines, ahead = packed + k * line, rows[0] + nominal * lanes
                # Reading several rows at once defeats the CPU's own prefetcher, so ask for what follows in order.
                for byte in range(0, lanes * m.cpu.vector_bytes, 64):
                    code.prefetch(ahead + (_LOOKAHEAD + byte) // m.dtype.itemsize)
                for number, vector in enumerate(transposed([row.vector(k, lanes) for row in rows]), 1):
                    put(lines, number * line, vector)
            with code.when((by_input | by_neuron).equals(0)), code.count(0, inputs) as k:
                offset = k * along
                put(packed, (k + 1) * line, code.vector([row[offset] for row in rows], lanes))
    return suspect.value.convert("bitcast", bits).differs(0).convert("zext", INT)
