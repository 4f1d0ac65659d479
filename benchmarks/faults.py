"""An honest backend with one fault planted in it."""

import numpy as np

import flatnet
from benchmarks.honest import FUNCTIONS, Honest

FAULTS = (
    "square matrix transposed",
    "bias dropped",
    "one weight off by 1%",
    "weights rounded to float16",
    "float32 claimed as float64",
    "ReLU missing",
    "ReLU also on the output",
    "wrong slope",
    "rounding between layers",
    "last row of an odd batch wrong",
    "tanh GELU in place of exact",
    "wrong epsilon",
    "variance over n - 1",
    "missing shortcut",
)


class Faulty(Honest):
    """A fault in parameters strikes ``victim``, one matrix of weights, wherever it appears; with None, every layer."""

    name = "faulty"

    def __init__(self, fault, victim=None, place=0):
        self.fault, self.victim, self.place = fault, victim, place

    def whole(self, batch, network):
        rows = batch.astype("float32") if self.fault == "float32 claimed as float64" else batch
        for place, operation in enumerate(network.operations):
            if self.fault == "rounding between layers" and place and isinstance(operation, flatnet.Dense):
                rows = rows.round(4)
            rows = self.sequence(rows, [operation])
        if self.fault == "ReLU also on the output":
            rows = np.maximum(rows, 0)
        if self.fault == "last row of an odd batch wrong" and len(rows) % 2 and len(rows) > 1:
            rows[-1] = rows[-2]
        return rows.astype(network.dtype)

    def dense(self, rows, layer):
        weights, biases = layer.weights, layer.biases
        if self.victim is None or np.array_equal(weights, self.victim):
            if self.fault == "square matrix transposed" and weights.shape[0] == weights.shape[1]:
                weights = weights.T.copy()
            elif self.fault == "bias dropped":
                biases = np.zeros_like(biases)
            elif self.fault == "one weight off by 1%":
                weights = weights.copy()
                weights.flat[self.place] *= 1.01
        if self.fault == "weights rounded to float16":
            weights = weights.astype("float16")
        return rows @ weights.astype(rows.dtype).T + biases.astype(rows.dtype)

    def activation(self, rows, activation):
        swaps = {("ReLU missing", "relu"): "identity", ("tanh GELU in place of exact", "gelu"): "gelu_tanh"}
        name = swaps.get((self.fault, activation.name), activation.name)
        return FUNCTIONS[name](rows, activation.slope * 1.1 if self.fault == "wrong slope" else activation.slope)

    def layer_norm(self, rows, norm):
        count = rows.shape[1] - 1 if self.fault == "variance over n - 1" else rows.shape[1]
        return self.divided(rows - self.total(rows) / rows.shape[1], count, norm.epsilon)

    def divided(self, rows, count, epsilon):
        return super().divided(rows, count, epsilon * 1.1 if self.fault == "wrong epsilon" else epsilon)

    def residual(self, rows, block):
        return self.sequence(rows, block.body) if self.fault == "missing shortcut" else super().residual(rows, block)
