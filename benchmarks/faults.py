"""An honest backend that sums in order, and the same backend with one fault planted in it."""

import numpy as np

import flatnet


def _sigmoid(z):
    return np.exp(np.minimum(z, 0)) / (1 + np.exp(-np.abs(z)))


def _log_softmax(z):
    z = z - z.max(axis=1, keepdims=True)
    return z - np.log(np.exp(z).sum(axis=1, keepdims=True))


FUNCTIONS = {
    "identity": lambda z, slope: z,
    "relu": lambda z, slope: np.maximum(z, 0),
    "leaky_relu": lambda z, slope: np.where(z < 0, slope * z, z),
    "elu": lambda z, slope: np.where(z < 0, slope * np.expm1(z), z),
    "silu": lambda z, slope: z * _sigmoid(z),
    "sigmoid": lambda z, slope: _sigmoid(z),
    "tanh": lambda z, slope: np.tanh(z),
    "softmax": lambda z, slope: (
        (shares := np.exp(z - z.max(axis=1, keepdims=True))) / shares.sum(axis=1, keepdims=True)
    ),
    "log_softmax": lambda z, slope: _log_softmax(z),
}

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
)


class Sequential(flatnet.Backend):
    """Adds each neuron's terms one at a time in the network's dtype, which errs more than any library does."""

    name = "sequential"
    activations = flatnet.ACTIVATIONS

    def prepare(self, network):
        @np.errstate(all="ignore")
        def forward(rows):
            for layer in network.layers:
                sums = np.tile(layer.biases, (len(rows), 1))
                for inputs, weights in zip(rows.T, layer.weights.T, strict=True):
                    sums += inputs[:, None] * weights
                rows = FUNCTIONS[layer.activation.name](sums, layer.activation.slope)
            return rows

        return forward


class Faulty(flatnet.Backend):
    """A fault in parameters strikes ``victim``, one matrix of weights, wherever it appears; with None, every layer."""

    name = "faulty"
    activations = flatnet.ACTIVATIONS

    def __init__(self, fault, victim=None, place=0):
        self.fault, self.victim, self.place = fault, victim, place

    def prepare(self, network):
        fault = self.fault
        dtype = "float32" if fault == "float32 claimed as float64" else network.dtype
        with np.errstate(all="ignore"):
            layers = [
                (*(part.astype(dtype) for part in self._parameters(each)), each.activation) for each in network.layers
            ]

        @np.errstate(all="ignore")
        def forward(batch):
            rows = batch.astype(dtype)
            for number, (weights, biases, activation) in enumerate(layers, 1):
                is_last, name, slope = number == len(layers), activation.name, activation.slope
                if fault == "ReLU missing" and name == "relu":
                    name = "identity"
                rows = FUNCTIONS[name](rows @ weights.T + biases, slope * 1.1 if fault == "wrong slope" else slope)
                if fault == "ReLU also on the output" and is_last:
                    rows = np.maximum(rows, 0)
                if fault == "rounding between layers" and not is_last:
                    rows = rows.round(4)
            if fault == "last row of an odd batch wrong" and len(rows) % 2 and len(rows) > 1:
                rows[-1] = rows[-2]
            return rows.astype(network.dtype)

        return forward

    def _parameters(self, layer):
        weights, biases = layer.weights.copy(), layer.biases
        if self.victim is None or np.array_equal(weights, self.victim):
            if self.fault == "square matrix transposed" and weights.shape[0] == weights.shape[1]:
                weights = weights.T.copy()
            elif self.fault == "bias dropped":
                biases = np.zeros_like(biases)
            elif self.fault == "one weight off by 1%":
                weights.flat[self.place] *= 1.01
        return weights.astype("float16") if self.fault == "weights rounded to float16" else weights, biases
