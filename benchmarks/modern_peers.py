"""The peers on networks with normalisation, residual blocks and the newer activations.

ONNX Runtime and OpenVINO each get two graphs, flatnet's and PyTorch's with its fused operators, and the faster counts.
"""

import io
import warnings
from contextlib import suppress

import numpy as np
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel
from torch.nn import functional

import flatnet
from benchmarks import peers
from benchmarks.honest import Honest

ACTIVATIONS = {
    "gelu": functional.gelu,
    "gelu_tanh": lambda z: functional.gelu(z, approximate="tanh"),
    "mish": functional.mish,
    "softplus": functional.softplus,
    "sin": torch.sin,
}


def _in_torch(operations, for_export):
    """Each normalisation takes its gain and offset along, as PyTorch's own modules do."""
    functions, waiting = [], list(operations)
    while waiting:
        operation = waiting.pop(0)
        constants = [torch.tensor(each) for each in vars(operation).values() if isinstance(each, np.ndarray)]
        while isinstance(operation, flatnet.Normalize) and isinstance(waiting[0], flatnet.Step):
            constants.append(torch.tensor(waiting.pop(0).values))
        functions.append(_function(operation, constants, for_export))

    def run(rows):
        for function in functions:
            rows = function(rows)
        return rows

    return run


def _function(operation, constants, for_export):
    match operation.kind:
        case "dense":
            return lambda x: functional.linear(x, *constants)
        case "activation":
            return ACTIVATIONS[operation]
        case "prelu":
            slopes = torch.tensor(operation.slopes)
            return lambda x: functional.prelu(x, slopes)
        case "layer_norm":
            shape = tuple(constants[0].shape)
            return lambda x: functional.layer_norm(x, shape, *constants, operation.epsilon)
        case "rms_norm" if for_export:
            return lambda x: x / (x.pow(2).mean(-1, keepdim=True) + operation.epsilon).sqrt() * constants[0]
        case "rms_norm":
            shape = tuple(constants[0].shape)
            return lambda x: functional.rms_norm(x, shape, *constants, operation.epsilon)
        case "residual":
            body = _in_torch(operation.body, for_export)
            return lambda x: body(x).add_(x)
    raise ValueError(operation.kind)


def _activations(operations):
    for operation in operations:
        if operation.kind == "residual":
            yield from _activations(operation.body)
        elif operation.kind == "activation":
            yield operation


def _exported_by_torch(network, batch):
    module, file = torch.nn.Module(), io.BytesIO()
    module.forward = _in_torch(network.operations, for_export=True)
    with warnings.catch_warnings(action="ignore"):
        names = {"input_names": ["input"], "output_names": ["output"]}
        torch.onnx.export(module, (torch.from_numpy(batch),), file, dynamo=False, opset_version=20, **names)
    return file.getvalue()


def for_network(network, batch):
    in_numpy, in_torch, tensor = Honest(), _in_torch(network.operations, False), torch.from_numpy(batch)
    calls = {"NumPy": lambda: in_numpy.whole(batch, network), "PyTorch": lambda: in_torch(tensor)}
    for label, graph in (("", peers.exported(network)), (", fused", _exported_by_torch(network, batch))):
        with suppress(NoKernel):  # Several fused operators have no float64 kernel.
            calls[f"ONNX Runtime{label}"] = peers.with_onnxruntime(graph, batch)
        if network.dtype == "float32":
            calls[f"OpenVINO{label}"] = peers.with_openvino(graph, batch)
    if network.dtype == "float64" and "gelu_tanh" in _activations(network.operations):
        calls.pop("ONNX Runtime, fused", None)  # It is right to 1e-8 only, so it does not do float64 work.
    return calls
