"""Layouts: the orders in which tools list the same parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import UsageError, unknown_name
from flatnet.network.sizes import Sizes, count_params
from flatnet.registry.catalogues import installed
from flatnet.registry.extension import Extension

WeightOrder = Literal["by_neuron", "by_input"]
BiasPlace = Literal["after_layer", "before_layer", "at_end", "at_start", "first_in_neuron", "last_in_neuron"]


class Segment(NamedTuple):
    """One stretch of a flat list: a layer's weights, its biases, or both in one matrix."""

    layer: int
    holds: Literal["weights", "biases", "both"]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Layout(Extension):
    """An order for a network's parameters. The one description serves for reading and for writing."""

    offered_as = "layout"
    name: str
    weights: WeightOrder = "by_neuron"
    biases: BiasPlace = "after_layer"
    negated_biases: bool = False
    layer_key: Callable[[int], int | str] = int
    """Layers, numbered from 0, are stored in the order of this key."""
    aliases: tuple[str, ...] = ()
    description: str = ""

    def __post_init__(self) -> None:
        if self.weights not in get_args(WeightOrder):
            raise unknown_name("order of weights", self.weights, get_args(WeightOrder))
        if self.biases not in get_args(BiasPlace):
            raise unknown_name("place for biases", self.biases, get_args(BiasPlace))
        if self.weights == "by_input" and self.biases.endswith("in_neuron"):
            raise UsageError(f"Layout {self.name} lists weights by input, so its biases cannot lie within neurons.")

    def segments(self, sizes: Sizes, bias: bool = True) -> list[Segment]:
        """List the segments that make up a flat list, in the order they are stored."""
        segments = []
        for layer in sorted(range(len(sizes) - 1), key=self.layer_key):
            inputs, outputs = sizes[layer : layer + 2]
            weights = Segment(layer, "weights", (outputs, inputs) if self.weights == "by_neuron" else (inputs, outputs))
            biases = Segment(layer, "biases", (outputs,))
            if not bias:
                segments += [weights]
            elif self.biases.endswith("in_neuron"):
                segments += [Segment(layer, "both", (outputs, inputs + 1))]
            else:
                segments += [biases, weights] if self.biases == "before_layer" else [weights, biases]
        if self.biases in ("at_end", "at_start"):
            segments.sort(key=lambda segment: segment.holds == "biases", reverse=self.biases == "at_start")
        return segments

    def split(self, flat: Array, sizes: Sizes, bias: bool = True) -> list[tuple[Array, Array]]:
        """Return each layer's weights ``[..., out, in]`` and biases ``[..., out]`` from lists along the last axis."""
        weights, biases = self._views(flat, sizes, bias)
        if not bias:
            return [(weights[layer], np.zeros_like(weights[layer][..., 0])) for layer in sorted(weights)]
        return [(weights[layer], -biases[layer] if self.negated_biases else biases[layer]) for layer in sorted(weights)]

    def join(self, layers: list[tuple[Array, Array]], bias: bool = True) -> Array:
        """The inverse of `split`, for one network. The result is a new array."""
        sizes = (layers[0][0].shape[1], *(len(matrix) for matrix, _ in layers))
        flat = np.empty(count_params(sizes, bias), np.result_type(*{part.dtype for layer in layers for part in layer}))
        weights, biases = self._views(flat, sizes, bias)
        for layer, (matrix, vector) in enumerate(layers):
            _copy_matrix(matrix, weights[layer])
            if bias:
                biases[layer][:] = -vector if self.negated_biases else vector
        return flat

    def _views(self, flat: Array, sizes: Sizes, bias: bool) -> tuple[dict[int, Array], dict[int, Array]]:
        weights, biases, start = {}, {}, 0
        for layer, holds, shape in self.segments(sizes, bias):
            stop = start + (shape[0] if holds == "biases" else shape[0] * shape[1])
            view, start = flat[..., start:stop].reshape(flat.shape[:-1] + shape), stop
            if holds == "biases":
                biases[layer] = view
            elif holds == "weights":
                weights[layer] = view if self.weights == "by_neuron" else view.swapaxes(-1, -2)
            elif self.biases == "first_in_neuron":
                weights[layer], biases[layer] = view[..., 1:], view[..., 0]
            else:
                weights[layer], biases[layer] = view[..., :-1], view[..., -1]
        return weights, biases


def _copy_matrix(source: Array, target: Array) -> None:
    """Copy tile by tile where the copy transposes, which keeps both sides in cache."""
    if (source.strides[0] > source.strides[1]) == (target.strides[0] > target.strides[1]):
        target[:] = source
        return
    tile = 256
    for row in range(0, source.shape[0], tile):
        for column in range(0, source.shape[1], tile):
            part = np.s_[row : row + tile, column : column + tile]
            target[part] = source[part].copy(order="K")


NATIVE = Layout("native", aliases=("torch",), description="PyTorch parameters_to_vector, EvoTorch")


def as_layout(layout: str | Layout | None) -> Layout:
    if isinstance(layout, Layout):
        return layout
    if layout is None or layout == NATIVE.name:
        return NATIVE
    return installed(Layout).get(layout)
