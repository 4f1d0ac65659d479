"""RTNeural's JSON, where its layers are dense."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from flatnet.base.arrays import FLOAT64, Array
from flatnet.base.errors import ModelError, UnsupportedError
from flatnet.base.wording import excerpt
from flatnet.formats.nested_numbers import numbers_within
from flatnet.network.network import Network
from flatnet.network.operations import Dense, Operation, PRelu

FIELDS = {"in_shape", "layers"}
_ACTIVATIONS = ("tanh", "relu", "sigmoid", "softmax", "elu")
# What AIDA-X and other players add to the file, with the values at which they do nothing.
_NEUTRAL = {"in_skip": 0, "in_gain": 0, "out_gain": 0}
_REMARKS = ("metadata", "samplerate", "input_batch", "output_batch")


def read_rtneural(document: dict[str, Any]) -> Network:
    for key, value in document.items():
        if key not in (*FIELDS, *_REMARKS) and (key not in _NEUTRAL or value != _NEUTRAL[key]):
            raise UnsupportedError(
                f"It has {excerpt(key)}, which is no field of RTNeural's and may change the results."
            )
    match document:
        case {"in_shape": [*_, int(width) | float(width)] as shape, "layers": [*layers]} if len(shape) <= 3:
            operations = [each for number, layer in enumerate(layers, 1) for each in _operations(number, layer)]
        case _:
            raise ModelError("RTNeural's in_shape is a list that ends in the number of inputs, and layers is a list.")
    network = Network.from_operations(operations)
    if network.sizes[0] != width:
        raise ModelError(f"Its in_shape has {width} inputs, but its first layer takes {network.sizes[0]}.")
    return network


def _operations(number: int, layer: Any) -> Iterator[Operation | str]:
    if not isinstance(layer, dict) or not isinstance(listed := layer.get("weights", []), list):
        raise ModelError(f"Its layer {number} is {excerpt(layer)}, but an object with a list of weights was expected.")
    kind = layer.get("type")
    if kind in ("dense", "time-distributed-dense"):
        yield _dense(number, [_array(number, each) for each in listed], layer.get("shape"))
    elif kind == "prelu" and len(listed) == 1:
        slopes = _array(number, listed[0]).ravel()
        yield PRelu(slopes) if len(slopes) > 1 else f"leaky_relu:{slopes.item()!r}"
    elif kind == "activation" and not layer.get("activation"):
        raise UnsupportedError(f"Its layer {number} is an activation that RTNeural lacks, so its name was not saved.")
    # The exporter calls every layer that it does not know "unknown". Only the first can be the harmless input layer.
    elif listed or not (kind == "activation" or (kind == "unknown" and number == 1)):
        raise UnsupportedError(f"Its layer {number} is {excerpt(kind)}, but flatnet reads dense, activation and prelu.")
    if activation := layer.get("activation"):
        if activation not in _ACTIVATIONS or kind in ("prelu", "unknown"):
            raise UnsupportedError(
                f"Its layer {number} has the activation {excerpt(activation)}, which RTNeural lacks."
            )
        yield activation


def _array(number: int, listed: Any) -> Array:
    arrays = list(numbers_within(listed, "weights", 1).values())
    if len(arrays) != 1:
        raise ModelError(f"Its layer {number} has weights that are not lists of numbers, all of one length.")
    return arrays[0].astype(FLOAT64)


def _dense(number: int, arrays: list[Array], shape: Any) -> Dense:
    """A kernel is inputs x outputs."""
    match arrays, shape:
        case [kernel, *biases], [*_, outputs] if kernel.shape[1:] == (outputs,) and len(biases) <= 1:
            return Dense(np.transpose(kernel), *biases)
    shapes = ", ".join(str(array.shape) for array in arrays[:4]) or "none"
    raise ModelError(
        f"Its layer {number} has the shape {excerpt(shape)} and the weights {shapes}, "
        "but a kernel of inputs x outputs was expected, and then the biases."
    )
