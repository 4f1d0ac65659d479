"""The peers, each through its public Python call and with the settings that a careful user would choose."""

import os
import tempfile
from itertools import pairwise
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import jax
import numpy as np
import onnxruntime
import openvino
import torch

import flatnet

THREADS = len(os.sched_getaffinity(0))
torch.set_num_threads(THREADS)
torch.set_grad_enabled(False)
jax.config.update("jax_enable_x64", True)

NUMPY = {
    "identity": lambda z: z,
    "relu": lambda z: np.maximum(z, 0, out=z),
    "tanh": lambda z: np.tanh(z, out=z),
    "elu": lambda z: np.maximum(z, np.exp(np.minimum(z, 0)) - 1, out=z),
}
TORCH = {"identity": lambda z: z, "relu": torch.relu_, "tanh": torch.tanh_, "elu": torch.nn.functional.elu_}
JAX = {"identity": lambda z: z, "relu": jax.nn.relu, "tanh": jax.numpy.tanh, "elu": jax.nn.elu}


def with_numpy(network, batch):
    layers = [(each.weights.T.copy(), each.biases.copy(), NUMPY[each.activation]) for each in network.layers]

    def call():
        rows = batch
        for weights, biases, activate in layers:
            rows = rows @ weights
            rows += biases
            rows = activate(rows)
        return rows

    return call


def with_torch(network, batch):
    layers = [
        (torch.tensor(each.weights), torch.tensor(each.biases), TORCH[each.activation]) for each in network.layers
    ]
    tensor, linear = torch.from_numpy(batch), torch.nn.functional.linear

    def call():
        rows = tensor
        for weights, biases, activate in layers:
            rows = activate(linear(rows, weights, biases))
        return rows

    return call


def exported(network):
    with tempfile.TemporaryDirectory() as folder:
        flatnet.save(network, path := Path(folder, "net.onnx"))
        return path.read_bytes()


def with_onnxruntime(graph, batch):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session, feeds = onnxruntime.InferenceSession(graph, options), {"input": batch}
    return lambda: session.run(["output"], feeds)[0]


def with_openvino(graph, batch):
    core = openvino.Core()
    model = core.read_model(graph)
    model.reshape(list(batch.shape))
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": THREADS, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", settings | {"ENABLE_CPU_PINNING": False}).create_infer_request()
    return lambda: request.infer(batch, share_inputs=True, share_outputs=True)[0]


def for_network(network, batch):
    graph = exported(network)
    calls = {"NumPy": with_numpy(network, batch), "PyTorch": with_torch(network, batch)}
    calls["ONNX Runtime"] = with_onnxruntime(graph, batch)
    if network.dtype == "float32":
        calls["OpenVINO"] = with_openvino(graph, batch)
    return calls


def _split(params, sizes):
    start = 0
    for inputs, outputs in pairwise(sizes):
        middle = start + inputs * outputs
        yield (
            params[:, start:middle].reshape(-1, outputs, inputs).swapaxes(1, 2),
            params[:, None, middle : middle + outputs],
        )
        start = middle + outputs


def for_population(sizes, activations, batch, params):
    """Each peer starts from the flat parameters, already in its own kind of array."""

    def batched(functions, rows, flat):
        for (weights, biases), name in zip(_split(flat, sizes), activations, strict=True):
            rows = rows @ weights
            rows += biases
            rows = functions[name](rows)
        return rows

    def fused(rows, flat):
        for (weights, biases), name in zip(_split(flat, sizes), activations, strict=True):
            rows = TORCH[name](torch.baddbmm(biases, rows, weights))
        return rows

    tensors = torch.from_numpy(batch).expand(len(params), -1, -1), torch.from_numpy(params)
    compiled, arrays = jax.jit(lambda rows, flat: batched(JAX, rows, flat)), jax.device_put((batch, params))
    return {
        "NumPy": lambda: batched(NUMPY, batch, params),
        "PyTorch": lambda: fused(*tensors),
        "JAX": lambda: compiled(*arrays).block_until_ready(),
    }
