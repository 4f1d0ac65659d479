"""PyTorch for flatnet: the format and the backend ``torch``, `from_module` and `to_module`.

Importing torch takes seconds, so nothing here does until it is used.
"""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

import flatnet
from flatnet_torch import names

if TYPE_CHECKING:
    from torch import nn

__all__ = ["TorchBackend", "TorchFormat", "from_module", "to_module"]


def from_module(module: "nn.Module") -> flatnet.Network:
    """Read an `nn.Sequential` of the modules that flatnet has operations for, as it runs in eval mode."""
    from flatnet_torch import reading

    return reading.from_module(module)


def to_module(network: flatnet.Network) -> "nn.Sequential":
    """Build an `nn.Sequential` with its own copy of the parameters."""
    from flatnet_torch import modules

    return modules.to_module(network)


class TorchFormat(flatnet.Format):
    name = "torch"
    description = "A tensor, a state dict or a checkpoint; never a pickled module"
    suffixes = (".pt", ".pth", ".ckpt")

    def recognises(self, head: bytes) -> bool:
        return head.startswith(b"PK\x03\x04") and b"/data.pkl" in head[:400]

    def read(self, path: Path, output: str | None = None) -> flatnet.Arrays:
        from flatnet_torch import checkpoints

        return checkpoints.read(path)


class TorchBackend(flatnet.Backend):
    name = "torch"
    description = "PyTorch, on the module that to_module builds"
    activations = tuple(names.ACTIVATIONS)
    operations = names.OPERATIONS
    takes_steps = True

    def unavailable(self) -> str | None:
        return None if find_spec("torch") else "PyTorch is not installed"

    def prepare(self, network: flatnet.Network) -> Callable[[NDArray[Any]], NDArray[Any]]:
        from flatnet_torch import modules

        return modules.as_function(to_module(network))


@flatnet.hookimpl
def flatnet_backends() -> list[flatnet.Backend]:
    return [TorchBackend()]


@flatnet.hookimpl
def flatnet_formats() -> list[flatnet.Format]:
    return [TorchFormat()]
