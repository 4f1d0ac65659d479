"""From a module to a network, by way of PyTorch's tracing exporter and flatnet's ONNX import."""

import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from torch import nn

import flatnet
from flatnet_torch.rules import OPSET, own_rules


class NamedOutputs(nn.Module):
    """A module whose result is taken apart into tensors with names."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.training = module, False

    def named(self, *inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        return dict(_tensors(self.module(*inputs), "output"))

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.named(*inputs).values())


def _tensors(result: object, name: str) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(result, torch.Tensor):
        yield name, result
    elif isinstance(result, Mapping):
        for key, part in result.items():
            yield from _tensors(part, str(key) if name == "output" else f"{name}_{key}")
    elif isinstance(result, list | tuple):
        for number, part in enumerate(result):
            yield from _tensors(part, f"{name}_{number}")
    elif result is not None:
        raise flatnet.UnsupportedError(f"The module returns a {type(result).__name__}, where tensors were expected.")


def exported(
    module: NamedOutputs, example: tuple[torch.Tensor, ...], outputs: list[str], graph_output: str | None
) -> flatnet.Reading:
    # The exporter compiles a scripted module's own graph, and cannot trace into one from outside.
    subject = module.module if isinstance(module.module, torch.jit.ScriptModule) else module
    inputs = [f"input_{number}" for number in range(len(example))]
    with tempfile.TemporaryDirectory(prefix="flatnet-torch-") as folder:
        path = Path(folder, "module.onnx")
        try:
            with warnings.catch_warnings(action="ignore"), own_rules():
                torch.onnx.export(
                    subject,
                    example,
                    path,
                    dynamo=False,
                    opset_version=OPSET,
                    input_names=inputs,
                    output_names=outputs,
                    training=torch.onnx.TrainingMode.PRESERVE,
                    do_constant_folding=False,
                )
        except Exception as error:
            raise flatnet.UnsupportedError(f"PyTorch cannot export the module. {one_line(error)}") from error
        try:
            return flatnet.read(path, graph_output=graph_output)
        except flatnet.FlatnetError as error:
            error.file = "The module"  # The temporary file means nothing to the user.
            raise


def one_line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()):.300}"
