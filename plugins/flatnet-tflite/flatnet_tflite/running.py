"""Run a TFLite file as it is, in LiteRT's interpreter, as a check on flatnet's reading of it."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

import flatnet
from flatnet_tflite.feeding import Feeder
from flatnet_tflite.model import Model, as_damage
from flatnet_tflite.operators import RESHAPING
from flatnet_tflite.reading import input_shape, port_names, read_model

# The converter spells softplus as log(exp(x) + 1). Above this, exp overflows or stops rising.
_LARGEST_LOGARITHM = 88


def execute(path: Path, output: str | None) -> flatnet.Executable:
    with as_damage():
        model = Model(path.read_bytes())
        reading = read_model(model, output, dequantize=False)
        tensors = {name: tensor for tensor, name in port_names(model).items()}
        _check_sparse_weights(model)
    runner = _Runner(model, _scores(model, tensors[str(reading.output)]), reading.network.sizes[-1])
    feeder = Feeder(model, reading, runner.call, resizes=False)
    return flatnet.Executable(
        feeder.forward, np.dtype(np.float32), reading.folded, may_overflow=bool(runner.logarithms)
    )


def _check_sparse_weights(model: Model) -> None:
    """The converter hands float16 blocks straight to DEQUANTIZE, whose kernel then reads them as if they were dense."""
    for operator in model.operators:
        is_sparse = any(model.is_sparse(tensor) for tensor in operator.inputs if tensor >= 0)
        if is_sparse and operator.kind not in ("DENSIFY", "FULLY_CONNECTED"):
            raise flatnet.UnsupportedError(f"LiteRT's own {operator.kind} cannot take its sparse weights.")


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
    def __init__(self, model: Model, output: int, width: int) -> None:
        self._output, self._width = output, width
        self.logarithms = [each.outputs[0] for each in model.operators if each.kind == "LOG"]
        try:
            with warnings.catch_warnings(action="ignore"):
                self._interpreter = Interpreter(
                    model_content=model.data,
                    # Its delegate would announce itself on stderr, and keep no tensor but the outputs.
                    experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
                    experimental_preserve_all_tensors=True,
                )
            for tensor in model.inputs:
                self._interpreter.resize_tensor_input(tensor, input_shape(model, tensor))
            self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise flatnet.UnsupportedError(f"LiteRT cannot load it. {' '.join(str(error).split()):.400}") from None

    def call(self, inputs: dict[int, NDArray[Any]]) -> NDArray[Any]:
        for tensor, values in inputs.items():
            self._interpreter.set_tensor(tensor, values)
        self._interpreter.invoke()
        outputs: NDArray[Any] = self._interpreter.get_tensor(self._output).reshape(-1, self._width)
        for tensor in self.logarithms:
            logarithms = self._interpreter.get_tensor(tensor).reshape(len(outputs), -1)
            outputs[(logarithms > _LARGEST_LOGARITHM).any(axis=1)] = np.nan
        return outputs
