"""Hand a batch of rows to a runtime, as the tensors that a TFLite model declares."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_tflite.model import Model
from flatnet_tflite.reading import has_open_batch, input_shape, port_names

type Runtime = Callable[[dict[int, NDArray[Any]]], NDArray[Any]]
"""Given the values of each input tensor, return those of the output."""


class Feeder:
    def __init__(self, model: Model, reading: flatnet.Reading, runtime: Runtime, *, resizes: bool) -> None:
        """``resizes`` says that the runtime takes any number of rows where the model leaves that open."""
        tensors = {name: tensor for tensor, name in port_names(model).items()}
        self._runtime, self._is_open = runtime, resizes and has_open_batch(model)
        self._shapes = {tensor: input_shape(model, tensor) for tensor in model.inputs}
        sizes = {tensors[name]: math.prod(self._shapes[tensors[name]]) for name in reading.inputs}
        self._rows = sum(sizes.values()) // reading.network.sizes[0]
        self._widths = {tensor: size // self._rows for tensor, size in sizes.items()}

    @np.errstate(all="ignore")
    def forward(self, batch: NDArray[Any]) -> NDArray[Any]:
        """Rows are repeated to fill the last call."""
        count, width = batch.shape
        repeats = -(-count // self._rows)
        calls, repeats = (1, repeats) if self._is_open else (repeats, 1)
        padded = np.resize(batch.astype(np.float32), (calls, repeats * self._rows, width))
        outputs = [self._runtime(self._inputs(rows, repeats)).reshape(len(rows), -1) for rows in padded]
        return np.concatenate(outputs)[:count]

    def _inputs(self, rows: NDArray[Any], repeats: int) -> dict[int, NDArray[Any]]:
        """An input that does not reach the output gets zeros."""
        inputs, start = {}, 0
        for tensor, shape in self._shapes.items():
            inputs[tensor] = np.zeros([repeats * shape[0], *shape[1:]] if shape else [], np.float32)
        for tensor, width in self._widths.items():
            inputs[tensor][...] = rows[:, start : start + width].reshape(inputs[tensor].shape)
            start += width
        return inputs
