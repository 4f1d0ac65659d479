"""Read any module whose forward is an MLP, and check the network against the module itself."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

import flatnet
from flatnet_torch.exporting import NamedOutputs, exported, one_line
from flatnet_torch.tensors import as_array, is_narrow
from flatnet_torch.watching import refuse_branches_on_values, without_argument_checks

Tensors = tuple[torch.Tensor, ...]
Example = torch.Tensor | Tensors

_EXAMPLE_ROWS = 7
_SCALES = (1, 0.1, 10, 1, 0.01, 100, 3, 1000)
_CLOSE_ENOUGH = 1e-4  # Of the largest output.


def read_module(module: nn.Module, example: Example | None, graph_output: str | None) -> flatnet.Reading:
    if not isinstance(module, nn.Module):
        raise flatnet.UsageError(f"Expected an nn.Module, but got {module!r:.40}.")
    return read_own_module(_copy_of(module).eval(), example, graph_output)


def read_own_module(module: nn.Module, example: Example | None, graph_output: str | None) -> flatnet.Reading:
    """The module is in eval mode, and may be changed."""
    has_float64 = any(each.dtype == torch.float64 for each in module.parameters())
    dtype = torch.float64 if has_float64 else torch.float32
    module.to("cpu")
    if any(map(is_narrow, module.parameters())):
        module.to(dtype)
    wrapped = NamedOutputs(module)
    with torch.no_grad(), torch.random.fork_rng(devices=[]), without_argument_checks():
        inputs = _usual_example(wrapped, dtype) if example is None else _given_example(wrapped, example, dtype)
        refuse_branches_on_values(wrapped, inputs)
        outputs = wrapped.named(*inputs)
        reading = exported(wrapped, inputs, list(outputs), graph_output)
        if has_float64:
            operations = _with_exact_settings(reading.network.operations, _settings(module))
            reading = replace(reading, network=reading.network.with_operations(operations))
        _check(reading, wrapped, inputs)
    return flatnet.Reading(reading.network, reading.notes, reading.output if len(outputs) > 1 else None)


def _copy_of(module: nn.Module) -> nn.Module:
    """deepcopy refuses a tensor that was computed from parameters, as weight_norm's weight is."""
    attributes = (value for part in module.modules() for value in vars(part).values())
    computed = {id(each): each.detach().clone() for each in attributes if torch.is_tensor(each) and not each.is_leaf}
    try:
        return copy.deepcopy(module, computed)
    except Exception as error:
        raise flatnet.UnsupportedError(f"The module cannot be copied. {one_line(error)}") from error


def _random(shapes: Iterable[Iterable[int]], dtype: torch.dtype, seed: int = 0) -> tuple[torch.Tensor, ...]:
    generator = torch.Generator().manual_seed(seed)
    return tuple(torch.randn(tuple(shape), generator=generator, dtype=dtype) for shape in shapes)


def _usual_example(module: NamedOutputs, dtype: torch.dtype) -> tuple[torch.Tensor, ...]:
    """Try rows as wide as each matrix takes, since layers may be declared in any order."""
    tensors = [*module.parameters(), *module.buffers()]
    if isinstance(module.module, torch.jit.ScriptModule):  # A frozen one holds its weights as constants.
        graph: Any = module.module.graph
        constants = (node.output().toIValue() for node in graph.findAllNodes("prim::Constant"))
        tensors += [each for each in constants if torch.is_tensor(each)]
    failure = "It has no weights."
    for number, width in enumerate(dict.fromkeys(extent for axis in (1, 0) for extent in _extents(tensors, axis))):
        inputs = _random([(_EXAMPLE_ROWS, width)], dtype)
        try:
            if any(each.shape[:1] == (_EXAMPLE_ROWS,) for each in module(*inputs)):
                return inputs
        except flatnet.FlatnetError:
            raise
        except Exception as error:
            failure = failure if number else f"With rows of {width}: {one_line(error)}"
    raise flatnet.UsageError(
        f"flatnet cannot tell what input the module takes. {failure}\n"
        "Give from_module an example: a batch, or a tuple with one for each argument."
    )


def _extents(tensors: list[torch.Tensor], axis: int) -> Iterator[int]:
    return (each.shape[axis] for each in tensors if each.ndim == 2)


def _given_example(module: NamedOutputs, example: Example, dtype: torch.dtype) -> tuple[torch.Tensor, ...]:
    given = example if isinstance(example, tuple) else (example,)
    if not given or not all(torch.is_tensor(each) and each.is_floating_point() for each in given):
        raise flatnet.UsageError("The example must be a tensor of floats, or a tuple of them.")
    inputs = _random([each.shape for each in given], dtype)
    try:
        results = module(*inputs)
    except flatnet.FlatnetError:
        raise
    except Exception as error:
        raise flatnet.UsageError(f"The module fails on the example. {one_line(error)}") from error
    return _with_more_rows(module, inputs, results)


def _with_more_rows(module: NamedOutputs, inputs: Tensors, results: Tensors) -> Tensors:
    """One row cannot show that a module mixes rows. So add some, unless it fails on them or ignores them."""
    if not all(each.ndim > 1 and len(each) == 1 for each in inputs):
        return inputs
    added = _random([(_EXAMPLE_ROWS - 1, *each.shape[1:]) for each in inputs], inputs[0].dtype, seed=1)
    longer = tuple(map(torch.cat, zip(inputs, added, strict=True)))
    try:
        pairs = list(zip(results, module(*longer), strict=True))
    except Exception:
        return inputs
    are_ignored = all(old.shape == new.shape and torch.allclose(old, new, atol=1e-6) for old, new in pairs)
    return inputs if are_ignored else longer


def _settings(module: nn.Module) -> dict[float, float]:
    """Map each slope and epsilon that the module holds from the float32 that ONNX rounds it to."""
    held = [getattr(part, name, None) for part in module.modules() for name in ("negative_slope", "alpha", "eps")]
    held += [getattr(getattr(part, "norm", None), "epsilon", None) for part in module.modules()]
    return {float(np.float32(value)): float(value) for value in held if isinstance(value, float)}


def _with_exact_settings(operations: Iterable[Any], settings: dict[float, float]) -> list[flatnet.Operation]:
    def exact(value: float) -> float:
        # One that was written into forward is taken to be the shortest decimal that rounds to it.
        return settings.get(value, float(str(np.float32(value))) if float(np.float32(value)) == value else value)

    def change(operation: flatnet.Operation) -> list[flatnet.Operation]:
        if isinstance(operation, flatnet.Normalize):
            return [flatnet.Normalize(operation.kind, exact(operation.epsilon))]
        if isinstance(operation, flatnet.Activation) and operation.name in ("leaky_relu", "elu"):
            return [flatnet.Activation(f"{operation.name}:{exact(operation.slope)!r}")]
        return [operation]

    return flatnet.map_operations(operations, change)


def _check(reading: flatnet.Reading, module: NamedOutputs, example: tuple[torch.Tensor, ...]) -> None:
    """A trace records one run. Other rows show whether the module always does the same."""
    network, run = reading.network, flatnet.prepare(reading.network, "numpy")
    for seed, scale in enumerate(_SCALES, 1):
        inputs = [scale * each for each in _random([each.shape for each in example], example[0].dtype, seed)]
        used = [as_array(inputs[int(name.removeprefix("input_"))]) for name in reading.inputs]
        count = sum(each.size for each in used) // network.sizes[0]
        rows = np.hstack([each.reshape(count, -1) for each in used])
        outputs = module.named(*inputs)
        if reading.output not in outputs:
            raise flatnet.UsageError(f"The module's outputs are {', '.join(outputs)}. Choose one of those.")
        theirs = as_array(outputs[reading.output])
        if theirs.size % count:
            raise flatnet.UnsupportedError("The module's result is not one for each row, so it mixes the rows.")
        if not _agree(reading, rows, run(rows), theirs.reshape(count, -1)):
            raise flatnet.UnsupportedError(
                "The module gives other outputs than the network that was traced from it. Does it keep a state, "
                "draw random numbers, or compute part of its result outside PyTorch?"
            )


def _agree(reading: flatnet.Reading, rows: NDArray[Any], ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    network = reading.network
    if reading.is_label:  # The network gives the scores that it is chosen from.
        labels = theirs.astype(int) if network.decision.kind == "threshold" else theirs
        return network.decision.kind != "none" and flatnet.verify(network, rows, labels, backends=()).ok
    if ours.shape != theirs.shape:
        return False
    largest = np.abs(theirs).max(initial=0, where=np.isfinite(theirs))
    is_close = np.allclose(ours, theirs, rtol=0, atol=_CLOSE_ENOUGH * largest, equal_nan=True)
    return is_close or flatnet.verify(network, rows, theirs, backends=()).verdict != "disagree"
