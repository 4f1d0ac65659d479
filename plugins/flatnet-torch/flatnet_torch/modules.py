"""From networks to `nn.Sequential`, with modules of our own for what PyTorch has none for."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

import flatnet
from flatnet_torch.names import ACTIVATIONS, SLOPES

# OpenMP's threads do not survive a fork, and the child would wait for them forever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class Step(nn.Module):
    """One of a network's steps. Its constants are a buffer, so they move with the module and are not trained."""

    constants: torch.Tensor

    def __init__(self, step: flatnet.Step) -> None:
        super().__init__()
        self.kind = type(step)
        self.register_buffer("constants", torch.from_numpy(np.stack(step.operands)))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return _STEPS[self.kind](rows, *self.constants)

    def extra_repr(self) -> str:
        return self.kind.kind


class Normalize(nn.Module):
    def __init__(self, norm: flatnet.Normalize) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return _NORMALIZATIONS[self.norm.kind](rows, self.norm.epsilon)

    def extra_repr(self) -> str:
        return f"{self.norm.kind}, eps={self.norm.epsilon}"


class Residual(nn.Module):
    def __init__(self, block: flatnet.Residual) -> None:
        super().__init__()
        self.shortcut, self.body = _sequential(block.shortcut), _sequential(block.body)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        total: torch.Tensor = self.shortcut(rows) + self.body(rows)
        return total


class Sin(nn.Module):
    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return rows.sin()


class Exp(nn.Module):
    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return rows.exp()


def module_class(name: str) -> type[nn.Module]:
    found: type[nn.Module] = {"Sin": Sin, "Exp": Exp}.get(name) or getattr(nn, name)
    return found


def _parameter(values: NDArray[Any]) -> nn.Parameter:
    return nn.Parameter(torch.from_numpy(values.copy()))


def _linear(layer: flatnet.Dense) -> nn.Module:
    linear = nn.Linear(layer.inputs, layer.outputs, device="meta")  # Which draws no random numbers.
    linear.weight, linear.bias = _parameter(layer.weights), _parameter(layer.biases)
    return linear


def _activation(activation: flatnet.Activation) -> nn.Module:
    name, settings = ACTIVATIONS[activation.name]
    slope = {SLOPES[activation.name]: activation.slope} if activation.name in SLOPES else {}
    return module_class(name)(**settings, **slope)


def _prelu(step: flatnet.PRelu) -> nn.Module:
    prelu = nn.PReLU(len(step.slopes))
    prelu.weight = _parameter(step.slopes)
    return prelu


_STEPS: dict[type, Callable[..., torch.Tensor]] = {
    flatnet.Shift: torch.add,
    flatnet.Scale: torch.mul,
    flatnet.Clip: torch.clamp,
}
_NORMALIZATIONS: dict[str, Callable[[torch.Tensor, float], torch.Tensor]] = {
    "layer_norm": lambda rows, epsilon: functional.layer_norm(rows, rows.shape[-1:], eps=epsilon),
    "rms_norm": lambda rows, epsilon: functional.rms_norm(rows, [rows.shape[-1]], eps=epsilon),
    "l2_norm": lambda rows, epsilon: functional.normalize(rows, dim=-1, eps=epsilon),
}
_MODULES: dict[str, Callable[[Any], nn.Module]] = {
    "dense": _linear,
    "activation": _activation,
    **dict.fromkeys(("shift", "scale", "clip"), Step),
    "prelu": _prelu,
    **dict.fromkeys(_NORMALIZATIONS, Normalize),
    "residual": Residual,
}


def _sequential(operations: Iterable[flatnet.Operation]) -> nn.Sequential:
    return nn.Sequential(*(_MODULES[operation.kind](operation) for operation in operations))


def to_module(network: flatnet.Network) -> nn.Sequential:
    if not isinstance(network, flatnet.Network):
        raise flatnet.UsageError(f"Expected a Network, such as flatnet.load gives, but got {network!r:.40}.")
    if network.encoder:
        raise flatnet.UnsupportedError(
            "The network has an encoder for its raw columns, which a module cannot hold. "
            "For a module that takes the encoded inputs, give network.with_encoder(None)."
        )
    return _sequential(network.operations)


def as_function(module: nn.Module) -> Callable[[NDArray[Any]], NDArray[Any]]:
    module.requires_grad_(False)

    def forward(batch: NDArray[Any]) -> NDArray[Any]:
        outputs: NDArray[Any] = module(torch.from_numpy(batch if batch.flags.writeable else batch.copy())).numpy()
        return outputs

    return forward
