"""TorchScript and torch.export files. They are programs, and loading one can run any code."""

import warnings
from pathlib import Path

import torch
from torch.export.passes import move_to_device_pass

# PyTorch 2.16 has no public way left to load TorchScript. That is why the plugin admits no later release untried.
from torch.jit._serialization import load as load_torchscript

import flatnet
from flatnet_torch.exporting import one_line
from flatnet_torch.reading import read_own_module


def read_torchscript(path: Path, output: str | None) -> flatnet.Reading:
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            module = load_torchscript(file, map_location="cpu")  # type: ignore[no-untyped-call]
    except Exception as error:
        raise flatnet.ModelError(f"It is not a readable TorchScript file, or is cut short. {one_line(error)}") from None
    return read_own_module(module.eval(), None, output)


def read_exported(path: Path, output: str | None) -> flatnet.Reading:
    """Such a program stays in the mode that it was exported in, and records the inputs that it was exported for."""
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            program = move_to_device_pass(torch.export.load(file), "cpu")
            module = program.module()
    except Exception as error:
        raise flatnet.ModelError(f"It is not a readable .pt2 file, or is cut short. {one_line(error)}") from None
    arguments, keywords = program.example_inputs or (None, None)
    if keywords:
        raise flatnet.UnsupportedError("It takes keyword arguments. Export it with positional ones.")
    return read_own_module(module, arguments, output)
