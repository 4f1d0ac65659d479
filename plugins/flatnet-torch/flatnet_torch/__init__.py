"""PyTorch for flatnet: the formats of its files, the backend ``torch``, `from_module` and `to_module`.

Importing torch takes seconds, so nothing here does until it is used.
"""

import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

import flatnet
from flatnet_torch import names

if TYPE_CHECKING:
    import torch
    from torch import nn

__all__ = ["ProgramFormat", "Sb3Format", "TorchBackend", "TorchFormat", "from_module", "to_module"]

# A signature that named these types themselves could not be shown without importing torch.
type Module = nn.Module
type Sequential = nn.Sequential
type Example = torch.Tensor | tuple[torch.Tensor, ...]


def from_module(module: Module, example: Example | None = None, *, graph_output: str | None = None) -> flatnet.Network:
    """Read any module whose forward is an MLP, as it runs in eval mode. The module is left unchanged.

    ``example`` is a batch, or a tuple with one for each argument. It is needed unless forward takes one batch of rows.
    ``graph_output`` chooses among several results: a dict's key, or ``output_0`` and so on for a tuple.
    """
    from flatnet_torch import reading

    return reading.read_module(module, example, graph_output).network


def to_module(network: flatnet.Network) -> Sequential:
    """Build an `nn.Sequential` with its own copy of the parameters."""
    from flatnet_torch import modules

    return modules.to_module(network)


class TorchFormat(flatnet.Format):
    name = "torch"
    description = "A tensor, a state dict, a checkpoint or a pickled module, read as data"
    suffixes = (".pt", ".pth", ".ckpt", ".pt2")

    def recognises(self, head: bytes) -> bool:
        """PyTorch pads each entry of its archives with a field called FB."""
        return re.match(rb"PK\x03\x04.{26,400}(/data\.pkl|FB.\0ZZ)", head, re.DOTALL) is not None

    def read(self, path: Path, output: str | None = None) -> flatnet.Arrays | flatnet.Network:
        from flatnet_torch import archives

        archives.refuse_program(path)
        from flatnet_torch import checkpoints

        return checkpoints.read(path.read_bytes())


class Sb3Format(flatnet.Format):
    name = "sb3"
    description = "The deterministic policy in a Stable-Baselines3 .zip"

    def recognises(self, head: bytes) -> bool:
        """Its first entry has a name of four letters: data."""
        return re.match(rb"PK\x03\x04.{22}\x04\0..data", head, re.DOTALL) is not None

    def read(self, path: Path, output: str | None = None) -> flatnet.Reading:
        from flatnet_torch import sb3

        return sb3.read(path)


class ProgramFormat(flatnet.Format):
    """It claims no suffix and no contents, so that a program is loaded only when the user names the format."""

    has_outputs = True

    def __init__(self, name: str, description: str) -> None:
        self.name, self.description = name, f"{description}; it is run, so only for files that you trust"

    def read(self, path: Path, output: str | None = None) -> flatnet.Reading:
        from flatnet_torch import archives

        archives.require_program(path, self.name)
        from flatnet_torch import programs

        read = programs.read_torchscript if self.name == "torchscript" else programs.read_exported
        return read(path, output)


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
    programs = [ProgramFormat("torchscript", "A TorchScript program"), ProgramFormat("torch-export", "A .pt2 program")]
    return [TorchFormat(), Sb3Format(), *programs]
