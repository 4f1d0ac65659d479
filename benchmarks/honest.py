"""Every operation in a few lines of NumPy, apart from flatnet's own, for the study to plant its faults in."""

from functools import reduce

import numpy as np
from scipy import special

import flatnet


def _sigmoid(z):
    return np.exp(np.minimum(z, 0)) / (1 + np.exp(-np.abs(z)))


def _log_softmax(z):
    z = z - z.max(axis=1, keepdims=True)
    return z - np.log(np.exp(z).sum(axis=1, keepdims=True))


def _softmax(z):
    shares = np.exp(z - z.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def _elu(z, slope):
    return np.where(z < 0, slope * np.expm1(z), z)


FUNCTIONS = {
    "identity": lambda z, slope: z,
    "relu": lambda z, slope: np.maximum(z, 0),
    "leaky_relu": lambda z, slope: np.where(z < 0, slope * z, z),
    "elu": _elu,
    "silu": lambda z, slope: z * _sigmoid(z),
    "sigmoid": lambda z, slope: _sigmoid(z),
    "tanh": lambda z, slope: np.tanh(z),
    "softmax": lambda z, slope: _softmax(z),
    "log_softmax": lambda z, slope: _log_softmax(z),
    "gelu": lambda z, slope: z * (0.5 + 0.5 * special.erf(z * 0.5**0.5)),
    "gelu_tanh": lambda z, slope: z * (0.5 + 0.5 * np.tanh((2 / np.pi) ** 0.5 * (z + 0.044715 * z**3))),
    "selu": lambda z, slope: 1.0507009873554805 * _elu(z, 1.6732632423543772),
    "softplus": lambda z, slope: np.logaddexp(z, 0),
    "softsign": lambda z, slope: z / (1 + np.abs(z)),
    "mish": lambda z, slope: z * np.tanh(np.logaddexp(z, 0)),
    "hard_swish": lambda z, slope: z * (z / 6 + 0.5).clip(0, 1),
    "relu6": lambda z, slope: z.clip(0, 6),
    "sin": lambda z, slope: np.sin(z),
    "exp": lambda z, slope: np.exp(z),
}


class Honest(flatnet.Backend):
    """One method for each kind of operation, for subclasses to replace."""

    name = "honest"
    activations = tuple(FUNCTIONS)
    operations = (
        *("dense", "activation", "shift", "scale", "clip", "prelu"),
        *("layer_norm", "rms_norm", "l2_norm", "residual"),
    )

    def prepare(self, network):
        return np.errstate(all="ignore")(lambda batch: self.whole(batch, network))

    def whole(self, batch, network):
        return self.sequence(batch, network.operations)

    def sequence(self, rows, operations):
        return reduce(lambda values, operation: getattr(self, operation.kind)(values, operation), operations, rows)

    def total(self, values):
        return values.sum(axis=1, keepdims=True)

    def dense(self, rows, layer):
        return rows @ layer.weights.T + layer.biases

    def activation(self, rows, activation):
        return FUNCTIONS[activation.name](rows, activation.slope)

    def shift(self, rows, step):
        return rows + step.values

    def scale(self, rows, step):
        return rows * step.values

    def clip(self, rows, step):
        return rows.clip(step.low, step.high)

    def prelu(self, rows, step):
        return FUNCTIONS["leaky_relu"](rows, step.slopes)

    def layer_norm(self, rows, norm):
        return self.divided(rows - self.total(rows) / rows.shape[1], rows.shape[1], norm.epsilon)

    def rms_norm(self, rows, norm):
        return self.divided(rows, rows.shape[1], norm.epsilon)

    def l2_norm(self, rows, norm):
        return rows / np.maximum(np.sqrt(self.total(rows * rows)), norm.epsilon)

    def divided(self, rows, count, epsilon):
        return rows / np.sqrt(self.total(rows * rows) / count + epsilon)

    def residual(self, rows, block):
        return self.sequence(rows, block.shortcut) + self.sequence(rows, block.body)


class Sequential(Honest):
    """Adds the terms of every sum one at a time in the network's dtype, which errs more than any library does."""

    name = "sequential"

    def total(self, values):
        return values.cumsum(axis=1)[:, -1:]

    def dense(self, rows, layer):
        sums = np.tile(layer.biases, (len(rows), 1))
        for inputs, weights in zip(rows.T, layer.weights.T, strict=True):
            sums += inputs[:, None] * weights
        return sums
