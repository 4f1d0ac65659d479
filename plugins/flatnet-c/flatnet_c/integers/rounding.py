"""Round one layer's weights and biases to whole numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_c.integers.layers import MOST_WEIGHT, IntegerLayer

_MOST_FACTOR, _MOST_SHIFT = 255, 40
_TINY = 2.0**-150  # Below any float32. It stands in for zero where a logarithm is taken.
_BLOCK = 512  # Inputs that share their errors. The work grows with the cube of this.
_LEAST_DAMPING = 0.01


def rounded(layer: flatnet.Dense, bits: int, inputs: NDArray[Any] | None = None) -> IntegerLayer:
    """With examples of the layer's ``inputs``, each weight's rounding error is carried into the others."""
    weights, biases = layer.weights.astype(np.float64), layer.biases.astype(np.float64)
    least_steps = np.maximum(np.abs(weights).max(axis=1), _TINY) / MOST_WEIGHT[bits]
    if bits == 8:
        exponent = _exponent(least_steps.max() / _MOST_FACTOR)
        scales = np.ceil(least_steps / 2.0**exponent)
        steps = scales * 2.0**exponent
    else:
        exponent = _exponent(least_steps.max())
        scales = np.minimum(exponent - np.ceil(np.log2(least_steps)), _MOST_SHIFT)
        steps = 2.0 ** (exponent - scales)
    in_steps = weights / steps[:, None]
    if inputs is None or not len(inputs):
        whole = np.rint(in_steps)
    else:
        blocks = [slice(start, start + _BLOCK) for start in range(0, layer.inputs, _BLOCK)]
        whole = np.hstack([_compensated(in_steps[:, each], inputs[:, each], MOST_WEIGHT[bits]) for each in blocks])
    bias_exponent = _exponent(max(np.abs(biases).max(), _TINY) / (2**31 - 512))
    words = 256 * np.rint((biases / 2.0**bias_exponent - scales) / 256) + scales
    return IntegerLayer(bits, whole.astype(np.int64), words.astype(np.int64), exponent, bias_exponent)


def _exponent(size: float) -> int:
    """Of the least power of two that is no less than this."""
    return int(np.ceil(np.log2(size)))


def _compensated(weights: NDArray[Any], inputs: NDArray[Any], most: int) -> NDArray[Any]:
    """Round one input's weights at a time, and move those still to come so as to undo the error on these rows.

    This is GPTQ (Frantar and others, 2022). Few rows show little of how the inputs vary, so they count for less.
    """
    rows, count = inputs.shape
    products = inputs.T @ inputs / rows
    typical = np.trace(products) / count
    if not 0 < typical < np.inf:
        return np.asarray(np.rint(weights))
    products = products / typical + max(_LEAST_DAMPING, 4 / rows) * np.eye(count)
    order = np.argsort(-np.diag(products), kind="stable")
    spread = np.linalg.cholesky(np.linalg.inv(products[np.ix_(order, order)]), upper=True)
    remaining, whole = weights.T[order], np.empty_like(weights)
    for place, column in enumerate(order):
        whole[:, column] = np.clip(np.rint(remaining[place]), -most, most)
        errors = (remaining[place] - whole[:, column]) / spread[place, place]
        remaining[place:] -= np.outer(spread[place, place:], errors)
    return whole
