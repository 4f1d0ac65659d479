"""Seeded inputs that exercise a network, whole and one layer at a time."""

import numpy as np

from flatnet.base.arrays import FLOAT64, Array, DType
from flatnet.compute.numpy_operations import undo
from flatnet.network.network import Network
from flatnet.network.operations import Dense, Normalize, dense_layers
from flatnet.network.steps import Clip, Scale

ROWS = 257
_SEED = 2718
_MOST_ISOLATING_ROWS = 128
_FAR_ROWS = 128
_LARGE_BIAS = 1000
_BLOCK_VALUES = 2**18
_MOST_VALUES, _FEWEST_ROWS = 2**22, 16


def _affordable(rows: int, width: int) -> int:
    """Past 16,000 inputs there are fewer probes, so that they take memory in proportion to the network."""
    return min(rows, max(_FEWEST_ROWS, rows * _MOST_VALUES // (ROWS * width)))


def in_blocks(rows: Array, *networks: Network) -> list[Array]:
    """Cut rows into blocks whose values take little memory, or no more than the weights do."""
    widest = max(max(network.sizes) for network in networks)
    as_many_as_weights = min(ROWS, max(network.param_count for network in networks) // widest)
    size = max(3, as_many_as_weights, _BLOCK_VALUES // widest) | 1  # Odd, for the sake of the backends' last rows.
    return [rows[start : start + size] for start in range(0, len(rows), size)]


@np.errstate(all="ignore")
def network_probes(network: Network, dtype: DType) -> Array:
    """Rows of both signs and many scales. Most lie in the range that the input steps imply, and the last is zero."""
    random = np.random.default_rng(_SEED)
    rows = _scattered(random, dense_layers(network.operations)[0], _affordable(ROWS, network.sizes[0]))
    implied = rows[: 3 * len(rows) // 4]
    for step in reversed(network.input_steps):
        if isinstance(step, Clip):
            within = step.low + (step.high - step.low) * random.uniform(-0.1, 1.1, implied[::2].shape)
            implied[::2] = np.where(np.isfinite(within), within, implied[::2])
        else:
            implied[:] = undo(implied, step)
    rows[-1] = 0
    return held(rows, dtype)


@np.errstate(all="ignore")
def ordinary_rows(network: Network) -> Array:
    """Rows such as the network was probably trained on, going by its input steps and its first layer."""
    random, first = np.random.default_rng(_SEED), network.inner_operations[0]
    rows = random.standard_normal((_affordable(ROWS, network.sizes[0]), network.sizes[0]))
    if isinstance(first, Dense) and np.abs(first.biases).max() > _LARGE_BIAS:
        # A scaler seems to be folded into the layer. Its means are the inputs at which the sums are smallest.
        weights = first.weights.astype(FLOAT64)
        gains = np.linalg.norm(weights, axis=0)
        gains[(gains == 0) | ~np.isfinite(gains)] = 1
        rows = (rows + np.linalg.lstsq(weights / gains, -first.biases, rcond=0.01)[0]) / gains
    for step in reversed(network.input_steps):
        if isinstance(step, Clip):
            within = step.low + (step.high - step.low) * random.random(rows.shape)
            is_outside = (rows < step.low) | (rows > step.high)
            rows = np.where(is_outside & np.isfinite(within), within, rows)
        else:
            rows = undo(rows, step)
    return held(rows, FLOAT64)


@np.errstate(all="ignore")
def far_rows(network: Network) -> Array:
    """Ordinary rows in which some or all of the features are from a hundred to 1e15 times further out."""
    count = _affordable(_FAR_ROWS, network.sizes[0])
    random, shape = np.random.default_rng(_SEED), (count, network.sizes[0])
    reach = 10 ** (2 + 13 * np.linspace(0, 1, count)[:, None] ** 2) * input_scales(network)
    moves = random.standard_normal(shape) * reach
    moves[1::8], moves[5::8] = np.abs(moves[1::8]), -np.abs(moves[5::8])
    moves[::2] *= random.integers(shape[1], size=(len(moves[::2]), 1)) == np.arange(shape[1])
    far: Array = ordinary_rows(network)[:count] + moves
    return far


def input_scales(network: Network) -> Array:
    """How far each input must move for the first layer to see it move by one."""
    scales = np.ones(network.sizes[0])
    for step in network.input_steps:
        if isinstance(step, Scale):
            scales = np.abs(undo(scales, step))
    return scales


@np.errstate(all="ignore")
def part_probes(part: Network, dtype: DType) -> Array:
    """Rows that lift each weight far above its bias and its neighbours, in both signs, then a few ordinary ones."""
    layer, random = dense_layers(part.operations)[0], np.random.default_rng(_SEED)
    count = min(layer.inputs, _affordable(_MOST_ISOLATING_ROWS, layer.inputs))
    lift = 1024 * max(1.0, float(np.abs(layer.biases).max())) / (float(np.abs(layer.weights).max()) or 1.0)
    isolating = (np.arange(layer.inputs) % count == np.arange(count)[:, None]) * lift
    rows = [np.zeros((1, layer.inputs)), isolating, -isolating, _scattered(random, layer, 32)]
    if isinstance(norm := part.operations[-1], Normalize):  # Its epsilon shows only in rows of about that size.
        size = norm.epsilon if norm.kind == "l2_norm" else np.sqrt(norm.epsilon)
        rows.append(random.standard_normal((8, layer.inputs)) * size * np.geomspace(0.01, 10, 8)[:, None])
    return held(np.concatenate(rows), dtype)


def _scattered(random: np.random.Generator, layer: Dense, rows: int) -> Array:
    weight = float(np.abs(layer.weights).max()) * np.sqrt(layer.weights.shape[1]) or 1.0
    rivalling_biases = max(1.0, float(np.abs(layer.biases).max())) / weight
    scales = np.resize([1, 0.1, 10, 4 * rivalling_biases, 0.5, 100, 1e-3, 3, 1 / weight], (rows, 1))
    values = random.standard_normal((rows, layer.weights.shape[1]))
    values[4::7], values[6::14] = np.abs(values[4::7]), -np.abs(values[6::14])
    scattered: Array = values * scales
    return scattered


def held(rows: Array, dtype: DType) -> Array:
    """Keep rows well within range, and round them so that every runner gets the very same numbers."""
    most = float(np.finfo(dtype).max) / 2**20
    return np.nan_to_num(rows).clip(-most, most).astype(dtype).astype(FLOAT64)
