"""Between networks and `nn.Sequential`."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

import flatnet

_ACTIVATIONS: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "silu": nn.SiLU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "softmax": nn.Softmax,
    "log_softmax": nn.LogSoftmax,
}
_NAMES = {kind: name for name, kind in _ACTIVATIONS.items()}
_SLOPES = {"leaky_relu": "negative_slope", "elu": "alpha"}
_INERT = (nn.Identity, nn.Dropout, nn.AlphaDropout)

if hasattr(
    os, "register_at_fork"
):  # OpenMP's threads do not survive a fork, and the child would wait for them forever.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class Step(nn.Module):
    """One of a network's steps. Its constants are a buffer, so they move with the module and are not trained."""

    constants: torch.Tensor

    def __init__(self, step: flatnet.Step) -> None:
        super().__init__()
        self.kind = type(step)
        operands = [step.low, step.high] if isinstance(step, flatnet.Clip) else [step.values]
        self.register_buffer("constants", torch.from_numpy(np.stack(operands)))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        if self.kind is flatnet.Clip:
            return rows.clamp(self.constants[0], self.constants[1])
        return rows + self.constants[0] if self.kind is flatnet.Shift else rows * self.constants[0]

    def extra_repr(self) -> str:
        return self.kind.kind


def to_module(network: flatnet.Network) -> nn.Sequential:
    if not isinstance(network, flatnet.Network):
        raise flatnet.UsageError(f"Expected a Network, such as flatnet.load gives, but got {network!r:.40}.")
    parts: list[nn.Module] = list(map(Step, network.input_steps))
    for layer in network.layers:
        linear = nn.Linear(layer.weights.shape[1], len(layer.biases), device="meta")  # Which draws no random numbers.
        linear.weight, linear.bias = (
            nn.Parameter(torch.from_numpy(each.copy())) for each in (layer.weights, layer.biases)
        )
        parts.append(linear)
        if (name := layer.activation.name) != "identity":
            options = (
                {_SLOPES[name]: layer.activation.slope} if name in _SLOPES else {"dim": -1} if "softmax" in name else {}
            )
            parts.append(_ACTIVATIONS[name](**options))
    return nn.Sequential(*parts, *map(Step, network.output_steps))


def as_function(module: nn.Module) -> Callable[[NDArray[Any]], NDArray[Any]]:
    module.requires_grad_(False)

    def forward(batch: NDArray[Any]) -> NDArray[Any]:
        outputs: NDArray[Any] = module(torch.from_numpy(batch if batch.flags.writeable else batch.copy())).numpy()
        return outputs

    return forward


def from_module(module: nn.Module) -> flatnet.Network:
    layers: list[tuple[NDArray[Any], NDArray[Any], str]] = []
    before: list[flatnet.Step] = []
    after: list[flatnet.Step] = []
    for name, part in _parts(module, "the module"):
        if isinstance(part, Step):
            (after if layers else before).append(part.kind(*as_array(part.constants)))
        elif after:
            raise _refusal(name, part, "follows a step on the outputs")
        elif type(part) is nn.Linear:
            weights = as_array(part.weight)
            layers.append(
                (weights, np.zeros_like(weights[:, 0]) if part.bias is None else as_array(part.bias), "identity")
            )
        elif type(part) not in _NAMES:
            raise _refusal(name, part, "is neither a linear layer nor one of flatnet's activations")
        elif not layers or layers[-1][2] != "identity":
            raise _refusal(name, part, "does not follow a linear layer")
        elif getattr(part, "dim", None) not in (None, 1, -1):
            raise _refusal(name, part, "acts across the rows of a batch")
        else:
            kind = _NAMES[type(part)]
            layers[-1] = (
                *layers[-1][:2],
                f"{kind}:{float(getattr(part, _SLOPES[kind]))!r}" if kind in _SLOPES else kind,
            )
    return flatnet.Network.from_layers(layers, before, after)


def _parts(module: nn.Module, name: str) -> Iterator[tuple[str, nn.Module]]:
    if getattr(module, "_forward_hooks", None) or getattr(module, "_forward_pre_hooks", None):
        raise _refusal(name, module, "has a forward hook, which may change its results")
    if isinstance(module, nn.Sequential) and type(module).forward is nn.Sequential.forward:
        for place, child in enumerate(module):  # Unlike named_children, this repeats a module that is used twice.
            yield from _parts(child, f"{name}[{place}]")
    elif type(module) not in _INERT and not (
        type(module) is nn.Flatten and (module.start_dim, module.end_dim) == (1, -1)
    ):
        yield name, module


def _refusal(name: str, part: object, reason: str) -> flatnet.UnsupportedError:
    return flatnet.UnsupportedError(f"This is not a chain of dense layers: {name} ({type(part).__name__}) {reason}.")


def as_array(tensor: torch.Tensor) -> NDArray[Any]:
    """NumPy has no bfloat16 or float8, but float32 holds them exactly."""
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_narrow else tensor).numpy(force=True)
