"""From `nn.Sequential` to networks."""

from collections.abc import Iterator
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn

import flatnet
from flatnet_torch.modules import Normalize, Residual, Step, module_class
from flatnet_torch.names import ACTIVATIONS, SLOPES

_INERT = (nn.Identity, nn.Dropout, nn.AlphaDropout)
_LEAST_THRESHOLD = 20  # Softplus's default. From there on, it is within 2.1e-9 of its input.


def from_module(module: nn.Module) -> flatnet.Network:
    return flatnet.Network.from_operations(_operations(module, "the module"))


def _operations(module: nn.Module, path: str) -> Iterator[flatnet.Operation]:
    for name, part in _parts(module, path):
        if isinstance(part, Step):
            yield part.kind(*as_array(part.constants))
        elif isinstance(part, Normalize):
            yield part.norm
        elif isinstance(part, Residual):
            yield flatnet.Residual(
                _operations(part.body, f"{name}.body"), _operations(part.shortcut, f"{name}.shortcut")
            )
        elif type(part) is nn.Linear:
            yield flatnet.Dense(as_array(part.weight), None if part.bias is None else as_array(part.bias))
        elif type(part) is nn.PReLU:
            yield flatnet.PRelu(as_array(part.weight).squeeze())
        elif type(part) is nn.LayerNorm or type(part) is nn.RMSNorm:
            yield from _normalization(name, part)
        else:
            yield _activation(name, part)


def _normalization(name: str, part: nn.LayerNorm | nn.RMSNorm) -> Iterator[flatnet.Operation]:
    if len(part.normalized_shape) != 1:
        raise _refusal(name, part, "acts on more than one axis")
    epsilon = part.eps
    if epsilon is None:  # RMSNorm then takes the precision of its input, for which its gain stands here.
        if part.weight is None:
            raise _refusal(name, part, "has an epsilon that depends on its input. Give it eps")
        epsilon = torch.finfo(torch.promote_types(part.weight.dtype, torch.float32)).eps
    yield flatnet.Normalize("layer_norm" if isinstance(part, nn.LayerNorm) else "rms_norm", epsilon)
    if part.weight is not None:
        yield flatnet.Scale(as_array(part.weight))
    if isinstance(part, nn.LayerNorm) and part.bias is not None:
        yield flatnet.Shift(as_array(part.bias))


def _activation(name: str, part: nn.Module) -> flatnet.Activation:
    if getattr(part, "dim", None) not in (None, 1, -1):
        raise _refusal(name, part, "acts across the rows of a batch")
    if getattr(part, "threshold", _LEAST_THRESHOLD) < _LEAST_THRESHOLD:
        raise _refusal(name, part, f"has a threshold below {_LEAST_THRESHOLD}")
    for kind, (class_name, settings) in ACTIVATIONS.items():
        telling = settings.keys() - {"dim", "threshold"}
        if type(part) is module_class(class_name) and all(getattr(part, key) == settings[key] for key in telling):
            return flatnet.Activation(f"{kind}:{float(getattr(part, SLOPES[kind]))!r}" if kind in SLOPES else kind)
    raise _refusal(name, part, "is not one of flatnet's operations")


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
    return flatnet.UnsupportedError(f"flatnet cannot read this module: {name} ({type(part).__name__}) {reason}.")


def as_array(tensor: torch.Tensor) -> NDArray[Any]:
    """NumPy has no bfloat16 or float8, but float32 holds them exactly."""
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_narrow else tensor).numpy(force=True)
