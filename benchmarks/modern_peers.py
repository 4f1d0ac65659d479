"""The peers on networks with normalisation, residual blocks and the newer activations.

ONNX Runtime and OpenVINO each get two graphs, flatnet's and PyTorch's with its fused operators, and the faster counts.
"""

import io
import warnings
from contextlib import suppress

import torch
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel
from torch.nn import functional

from benchmarks import peers
from benchmarks.honest import Honest

ACTIVATIONS = {
    **{
        name: getattr(functional, name)
        for name in ("relu", "relu6", "selu", "silu", "gelu", "mish", "softplus", "softsign")
    },
    **{name: getattr(torch, name) for name in ("tanh", "sigmoid", "sin", "exp")},
    "identity": lambda z: z,
    "gelu_tanh": lambda z: functional.gelu(z, approximate="tanh"),
    "hard_swish": functional.hardswish,
    "softmax": lambda z: functional.softmax(z, -1),
    "log_softmax": lambda z: functional.log_softmax(z, -1),
}
_TAKEN_ALONG = {"layer_norm": ("scale", "shift"), "rms_norm": ("scale",)}


def _in_torch(operations, for_export):
    """Each normalisation takes its gain and offset along, as PyTorch's own modules do."""
    functions, waiting = [], list(operations)
    while waiting:
        operation = waiting.pop(0)
        arrays = (
            (operation.weights, operation.biases) if operation.kind == "dense" else getattr(operation, "operands", ())
        )
        constants = [torch.tensor(each) for each in arrays]
        for kind in _TAKEN_ALONG.get(operation.kind, ()):
            if not waiting or waiting[0].kind != kind:
                break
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
        case "shift":
            return lambda x: x + constants[0]
        case "scale":
            return lambda x: x * constants[0]
        case "clip":
            return lambda x: torch.clamp(x, *constants)
        case "l2_norm":
            return lambda x: functional.normalize(x, dim=-1, eps=operation.epsilon)
        case "activation" if operation.name in ("leaky_relu", "elu"):
            return lambda x: getattr(functional, operation.name)(x, operation.slope)
        case "activation":
            return ACTIVATIONS[operation]
        case "prelu":
            return lambda x: functional.prelu(x, *constants)
        case "layer_norm":
            return lambda x: functional.layer_norm(x, [int(x.shape[-1])], *constants, eps=operation.epsilon)
        case "rms_norm" if for_export:
            return lambda x: x / (x.pow(2).mean(-1, keepdim=True) + operation.epsilon).sqrt() * (constants or [1])[0]
        case "rms_norm":
            return lambda x: functional.rms_norm(x, [int(x.shape[-1])], *constants, eps=operation.epsilon)
        case "residual":
            body, shortcut = (_in_torch(each, for_export) for each in (operation.body, operation.shortcut))
            return lambda x: body(x).add_(shortcut(x))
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
