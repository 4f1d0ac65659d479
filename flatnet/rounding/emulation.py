"""The reference's results, bit for bit, on many rows at once. Rounding needs them wherever an output is near a tie.

The reference rounds each product, then adds the products exactly. No BLAS does that, so here each product is split
into a whole number and a fraction. The fractions are small enough to be added with next to no error, and the total of
the whole numbers is an integer, which an ordinary matrix product gives closely enough to be rounded to.
"""

import math
from collections.abc import Iterable

import numpy as np

from flatnet.base.arrays import Array
from flatnet.compute.numpy_operations import apply
from flatnet.compute.reference import Reference, exact_sum, row_function
from flatnet.network.network import Network
from flatnet.network.operations import Dense, Operation, Residual, name_of

_FEW_PRODUCTS = 1500  # The reference itself does this many sooner than NumPy gets going.
_BLOCK_PRODUCTS = 2**15  # Two arrays of this many stay in the L2 cache.
_BLOCK_VALUES = 2**13  # Larger arrays would each cost fresh pages of memory.
_SMALLEST, _LARGEST = 1e-100, 1e100  # Between these, no product underflows or overflows, however it is scaled here.

# These round at most once, so NumPy and plain Python agree on them.
_SAME_IN_NUMPY = ("shift", "scale", "clip", "prelu", "relu", "relu6", "leaky_relu")


@np.errstate(all="ignore")
def reference_outputs(network: Network, batch: Array) -> Array:
    """Return what `Reference` gives for a float64 network, apart from the sign of a zero."""
    if len(batch) * network.param_count <= _FEW_PRODUCTS:
        return np.array(Reference(network).forward(batch.tolist()))
    step = max(64, _BLOCK_VALUES // max(network.sizes))
    blocks = [batch[start : start + step] for start in range(0, len(batch), step)]
    return np.concatenate([_run(network.operations, block) for block in blocks])


def _run(operations: Iterable[Operation], rows: Array) -> Array:
    for operation in operations:
        if isinstance(operation, Dense):
            rows = _dense(operation, rows)
        elif isinstance(operation, Residual):
            rows = _run(operation.shortcut, rows) + _run(operation.body, rows)
        elif name_of(operation).partition(":")[0] in _SAME_IN_NUMPY:
            rows = apply(rows, [operation])
        else:
            rows = np.array(list(map(row_function(operation), rows.tolist())))
    return rows


def _dense(layer: Dense, rows: Array) -> Array:
    """The bias counts as a weight on an input of 1."""
    terms = layer.inputs + 1
    weights = np.concatenate([layer.weights, layer.biases[:, None]], axis=1)
    inputs = np.concatenate([rows, np.ones((len(rows), 1))], axis=1)
    (least_weight, greatest_weight), (least_input, greatest_input) = _extent(weights), _extent(inputs)
    if not (min(least_weight, least_input) > _SMALLEST and greatest_weight + greatest_input < _LARGEST):
        return np.array(list(map(row_function(layer), rows.tolist())))

    # A power of two changes no digit. This one keeps the error of a matrix product under a quarter.
    scale = 2.0 ** math.floor(math.log2(2.0**50 / (terms + 1) / terms / greatest_weight / greatest_input))
    scaled = weights * scale
    fractions = _summed_fractions(inputs, scaled)
    wholes = np.rint(inputs @ scaled.T - fractions)
    sums: Array = (wholes + fractions) / scale

    # A small product has digits that adding the fractions may lose. Where that could tip a sum, add its terms again.
    least_safe_input = 4 * terms / (least_weight * scale)
    if least_input < least_safe_input:
        error = terms * terms * 2.0**-52
        could_tip = wholes + (fractions - error) != wholes + (fractions + error)
        could_tip &= ((np.abs(inputs) < least_safe_input) & (inputs != 0)).any(axis=1, keepdims=True)
        for row in np.flatnonzero(could_tip.any(axis=1)):
            sums[row, could_tip[row]] = list(map(exact_sum, (weights[could_tip[row]] * inputs[row]).tolist()))
    return sums


def _extent(values: Array) -> tuple[float, float]:
    """The least and the greatest size among the values that are not zero. Both are 1 if there is none."""
    sizes = np.abs(values)
    greatest = float(sizes.max()) or 1.0
    return float((sizes + (sizes == 0) * greatest).min()), greatest


def _summed_fractions(inputs: Array, weights: Array) -> Array:
    """Like ``inputs @ weights.T``, but each rounded product counts only by its distance from a whole number."""
    rows, terms = inputs.shape
    step = min(len(weights), max(1, _BLOCK_PRODUCTS // inputs.size))
    sums, ones = np.empty((len(weights), rows)), np.ones(terms)
    space = np.empty((2, step, rows, terms))
    for start in range(0, len(weights), step):
        neurons = weights[start : start + step, None]
        products, nearest = space[0, : len(neurons)], space[1, : len(neurons)]
        np.multiply(neurons, inputs, out=products)
        products -= np.rint(products, out=nearest)
        products.reshape(-1, terms).dot(ones, out=sums[start : start + step].ravel())
    return np.ascontiguousarray(sums.T)
