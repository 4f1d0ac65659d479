"""Seeded random networks, from the ordinary to the awkward."""

from itertools import pairwise

import numpy as np

import flatnet

STYLES = ("plain", "large", "tiny", "offset", "positive", "constant", "quantised", "low rank")
WIDTHS = (1, 2, 3, 5, 8, 13, 16, 31, 50, 64, 100)


def styled(random, style, outputs, inputs):
    weights, biases = random.normal(0, (2 / inputs) ** 0.5, (outputs, inputs)), random.normal(0, 0.3, outputs)
    if style == "large":
        return weights * 30, biases * 100
    if style == "tiny":
        return weights * 1e-3, biases * 1e-4
    if style == "offset":
        return weights + 3 / inputs, biases + random.choice([-20, 20, 1000])
    if style == "positive":
        return np.abs(weights) / inputs**0.5, np.abs(biases)
    if style == "constant":
        return np.full_like(weights, random.choice([-1.1, 0.7, 1.3]) / inputs), np.full_like(biases, 0.1)
    if style == "quantised":
        return np.round(weights * 10) / 10, np.round(biases * 10) / 10
    if style == "low rank":
        return np.outer(random.normal(size=outputs), random.normal(size=inputs)) / inputs**0.5, biases
    return weights, biases


def random_activation(random):
    name = str(random.choice(flatnet.ACTIVATIONS))
    return f"{name}:{random.choice([0.01, 0.2, 1.0, 1.67])}" if name in ("leaky_relu", "elu") else name


def random_steps(random, width):
    centre = random.normal(0, 10.0 ** random.integers(-1, 5), width)
    spread = 10 ** random.uniform(-2, 3, width)
    choices = [flatnet.Shift(-centre), flatnet.Scale(1 / spread), flatnet.Clip(-random.uniform(1, 5, width), 4)]
    return [step for step in choices if random.random() < 0.7]


def random_network(seed):
    random = np.random.default_rng(seed)
    depth, style = int(random.integers(1, 21)), STYLES[seed % len(STYLES)]
    sizes = random.choice(WIDTHS, depth + 1)
    if random.random() < 0.5:
        sizes[1:-1] = sizes[1]
    hidden = [random_activation(random) for _ in range(depth - 1)]
    if random.random() < 0.7:
        hidden = [random.choice(["relu", random_activation(random)])] * (depth - 1)
    names = [*hidden, random.choice(["identity", random_activation(random)])]
    layers = [(*styled(random, style, out, n), name) for (n, out), name in zip(pairwise(sizes), names, strict=True)]
    steps = [random_steps(random, width) if random.random() < 0.25 else [] for width in sizes[[0, -1]]]
    return flatnet.Network.from_layers(layers, *steps).astype(random.choice(["float32", "float64"]))


def random_general_network(seed):
    """Blocks with normalisation, PReLU, clips and shortcuts, in the same styles of weights."""
    random = np.random.default_rng(seed)
    style, usual = STYLES[seed % len(STYLES)], str(random.choice(["gelu", "relu", random_activation(random)]))

    def dense(inputs, outputs):
        return flatnet.Dense(*styled(random, style, outputs, inputs))

    def normalization(width):
        kind = str(random.choice(["layer_norm", "layer_norm", "rms_norm", "l2_norm"]))
        parts = [flatnet.Scale(random.normal(1, 0.3, width)), flatnet.Shift(random.normal(0, 0.3, width))]
        return [flatnet.Normalize(kind, random.choice([1e-12, 1e-6, 1e-5, 1e-3])), *parts[: random.integers(3)]]

    def bend(width):
        choices = [usual, random_activation(random), flatnet.PRelu(random.normal(0.2, 0.3, width)), flatnet.Clip(-1, 2)]
        return choices[random.choice(4, p=[0.6, 0.2, 0.1, 0.1])]

    def block(inputs, outputs, depth):
        form = random.choice(["plain", "normalized", "residual", "nested"][: 4 - depth])
        if form == "plain":
            return [dense(inputs, outputs), bend(outputs)]
        if form == "normalized":
            return [dense(inputs, outputs), *normalization(outputs), bend(outputs)]
        inner = int(random.choice(WIDTHS))
        body = [dense(inputs, inner), bend(inner)] if form == "residual" else block(inputs, inner, depth + 1)
        before = normalization(inputs) if random.random() < 0.5 else []
        shortcut = [] if inputs == outputs else [dense(inputs, outputs)]
        return [flatnet.Residual([*before, *body, dense(inner, outputs)], shortcut)]

    sizes = random.choice(WIDTHS, random.integers(3, 10))
    if random.random() < 0.6:
        sizes[1:-1] = sizes[1]
    blocks = [part for inputs, outputs in pairwise(sizes[:-1]) for part in block(inputs, outputs, 0)]
    before, after = (random_steps(random, width) if random.random() < 0.25 else [] for width in sizes[[0, -1]])
    operations = [*before, *blocks, dense(*sizes[-2:]), *after]
    return flatnet.Network.from_operations(operations).astype(random.choice(["float32", "float64"]))
