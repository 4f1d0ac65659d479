"""The work that is timed against the peers."""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

import flatnet

NARROW = [(2, 2, 1), (4, 16, 16, 3), (11, 37, 23, 2), (17, 64, 64, 6), (5, *[50] * 6, 5)]
WIDE = [(784, 128, 64, 10), (45, 256, 128, 128, 12), (131, 517, 333, 7), (512, 1024, 1024, 10)]
SPARSE = [(64, 128, 128, 128, 10), (48, 512, 256, 128, 24), (131, 517, 333, 7), (512, 1024, 1024, 10)]
THIN = [(250, 1), (20, 1), (1000, 2), (100, 8, 1), (60, 32, 1)]
EVOLVED = [(4, 16, 2), (8, 32, 32, 4), (17, 64, 64, 6)]
MODERN = [(7, 16, 16, 3), (12, 40, 40, 40, 4), (20, 96, 96, 5), (33, 256, 256, 8)]
STYLES = ("layer_norm gelu", "residual layer_norm mish", "residual rms_norm gelu_tanh", "prelu softplus", "sin")
DTYPES = ("float32", "float64")


@dataclass(frozen=True)
class Cell:
    group: str
    sizes: tuple
    activation: str
    dtype: str
    rows: int
    active: float | None = None
    """The share of hidden activations that are not zero, where it is set."""
    members: int | None = None

    def __str__(self):
        extra = f" {self.active:.0%} active" if self.active else f" x{self.members}" if self.members else ""
        return f"{self.group}: {','.join(map(str, self.sizes))} {self.activation}{extra} {self.dtype} rows={self.rows}"

    def batch(self):
        return np.random.default_rng(1).normal(size=(self.rows, self.sizes[0])).astype(self.dtype)

    def network(self, seed=0):
        random, layers = np.random.default_rng(seed), []
        if self.group == "modern":
            return modern_network(self.activation, self.sizes, random).astype(self.dtype)
        rows = random.normal(size=(512, self.sizes[0])) if self.active else None
        for number, (inputs, outputs) in enumerate(pairwise(self.sizes), 2):
            weights, biases = random.normal(0, inputs**-0.5, (outputs, inputs)), random.normal(0, 0.1, outputs)
            if self.active:  # Every neuron is on equally often, so that none can be dropped outright.
                biases = -np.quantile(rows @ weights.T, 1 - self.active, axis=0)
                rows = np.maximum(rows @ weights.T + biases, 0)
            layers.append((weights, biases, self.activation if number < len(self.sizes) else "identity"))
        return flatnet.Network.from_layers(layers).astype(self.dtype)


def modern_network(style, sizes, random):
    def dense(inputs, outputs):
        return flatnet.Dense(random.normal(0, inputs**-0.5, (outputs, inputs)), random.normal(0, 0.1, outputs))

    def parts(names, width):
        for name in names:
            if name.endswith("norm"):
                yield from (flatnet.Normalize(name, 1e-5), flatnet.Scale(random.normal(1, 0.1, width)))
                if name == "layer_norm":
                    yield flatnet.Shift(random.normal(0, 0.1, width))
            else:
                yield flatnet.PRelu(random.normal(0.2, 0.05, width)) if name == "prelu" else name

    names, operations = style.split(), []
    for number, (inputs, width) in enumerate(pairwise(sizes[:-1])):
        if names[0] == "residual" and number:
            body = [*parts(names[1:2], width), dense(width, width), names[2], dense(width, width)]
            operations.append(flatnet.Residual(body))
        elif names[0] == "prelu":
            operations += [dense(inputs, width), *parts([names[number % 2]], width)]
        else:
            operations += [dense(inputs, width), *parts(names if names[0] != "residual" else [], width)]
    return flatnet.Network.from_operations([*operations, dense(*sizes[-2:])])


def cells():
    for sizes, activation, dtype in product(NARROW, ("relu", "tanh"), DTYPES):
        yield Cell("one row", sizes, activation, dtype, 1)
    for sizes, activation, dtype, rows in product(NARROW, ("relu", "tanh", "elu"), DTYPES, (256, 4096, 65536)):
        yield Cell("narrow", sizes, activation, dtype, rows)
    for sizes, dtype, rows in product(WIDE, DTYPES, (1, 16, 256, 4096)):
        yield Cell("wide", sizes, "tanh", dtype, rows)
    for sizes, active, dtype, rows in product(SPARSE, (0.5, 0.3, 0.1), DTYPES, (256, 4096)):
        yield Cell("sparse", sizes, "relu", dtype, rows, active)
    for sizes, dtype, rows in product(THIN, DTYPES, (1, 200, 5000)):
        yield Cell("thin", sizes, "relu", dtype, rows)
    for sizes, style, dtype, rows in product(MODERN, STYLES, DTYPES, (1, 256, 16384)):
        yield Cell("modern", sizes, style, dtype, rows)
    for sizes, members, dtype in product(EVOLVED, (64, 1024, 8192), DTYPES):
        yield Cell("one row each", sizes, "tanh", dtype, 1, members=members)
    for sizes, (members, rows), dtype in product(EVOLVED, ((512, 16), (256, 256)), DTYPES):
        yield Cell("population", sizes, "tanh", dtype, rows, members=members)
