"""Run a TFLite file as it is, in LiteRT's interpreter, as a check on flatnet's reading of it."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

import flatnet
from flatnet_tflite.model import Model, as_damage
from flatnet_tflite.operators import RESHAPING
from flatnet_tflite.reading import input_shape, port_names, read_model

# The converter spells softplus as log(exp(x) + 1). Above this, exp overflows or stops rising.
_LARGEST_LOGARITHM = 88


def execute(path: Path, output: str | None) -> flatnet.Executable:
    with as_damage():
        model = Model(path)
        reading = read_model(model, output, dequantize=False)
        tensors = {name: tensor for tensor, name in port_names(model).items()}
    inputs = [tensors[name] for name in reading.inputs]
    runner = _Runner(model, inputs, _scores(model, tensors[str(reading.output)]), reading.network.sizes[0])
    return flatnet.Executable(
        runner.forward, np.dtype(np.float32), reading.folded, may_overflow=bool(runner.logarithms)
    )


def _scores(model: Model, output: int) -> int:
    """Where the output is a label, the network gives the scores that it is chosen from."""
    tensor = output
    for operator in reversed(model.operators):
        if tensor in operator.outputs and operator.kind in ("ARG_MAX", "GREATER"):
            return operator.inputs[0]
        if tensor in operator.outputs and operator.kind in RESHAPING:
            tensor = operator.inputs[0]
    return output


class _Runner:
    def __init__(self, model: Model, inputs: list[int], output: int, width: int) -> None:
        self._output = output
        self._shapes = {tensor: input_shape(model, tensor) for tensor in model.inputs}
        sizes = {tensor: math.prod(self._shapes[tensor]) for tensor in inputs}
        self._rows = sum(sizes.values()) // width
        self._widths = {tensor: size // self._rows for tensor, size in sizes.items()}
        self.logarithms = [each.outputs[0] for each in model.operators if each.kind == "LOG"]
        try:
            with warnings.catch_warnings(action="ignore"):
                self._interpreter = Interpreter(
                    model_content=model.data,
                    # Its delegate would announce itself on stderr, and keep no tensor but the outputs.
                    experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
                    experimental_preserve_all_tensors=True,
                )
            for tensor, shape in self._shapes.items():
                self._interpreter.resize_tensor_input(tensor, shape)
            self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise flatnet.UnsupportedError(f"LiteRT cannot load it. {' '.join(str(error).split()):.400}") from None
        for tensor, shape in self._shapes.items():
            self._interpreter.set_tensor(tensor, np.zeros(shape, np.float32))

    @np.errstate(all="ignore")
    def forward(self, batch: NDArray[Any]) -> NDArray[Any]:
        """Give it as many rows at a time as it declares."""
        count, width = batch.shape
        padded = np.resize(batch.astype(np.float32), (-(-count // self._rows), self._rows, width))
        return np.concatenate([self._call(rows) for rows in padded])[:count]

    def _call(self, rows: NDArray[Any]) -> NDArray[Any]:
        start = 0
        for tensor, width in self._widths.items():
            part = rows[:, start : start + width].reshape(self._shapes[tensor])
            self._interpreter.set_tensor(tensor, np.ascontiguousarray(part))
            start += width
        self._interpreter.invoke()
        outputs: NDArray[Any] = self._interpreter.get_tensor(self._output).reshape(len(rows), -1)
        for tensor in self.logarithms:
            logarithms = self._interpreter.get_tensor(tensor).reshape(len(rows), -1)
            outputs[(logarithms > _LARGEST_LOGARITHM).any(axis=1)] = np.nan
        return outputs
