"""Build ONNX graphs by hand, and ask ONNX Runtime what they compute."""

from pathlib import Path

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import flatnet


class Graph:
    """``graph.Relu(x)`` adds a node and returns its output. Arrays and lists among the inputs become initializers."""

    def __init__(self, shape=("N", 4), opset=13, dtype="float32", seed=0):
        self.opset, self.dtype, self.random = opset, np.dtype(dtype), np.random.default_rng(seed)
        self.nodes, self.constants, self.inputs, self.shape = [], [], [], shape
        self.x = self.input("x", shape)

    def input(self, name, shape):
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(self.dtype), shape))
        return name

    def w(self, *shape):
        return np.asarray(self.random.normal(0, 0.7, shape), self.dtype)

    def __getattr__(self, operator):
        def add(*operands, outputs=1, **attributes):
            names = [f"{operator.lower()}{len(self.nodes)}_{number}" for number in range(outputs)]
            self.nodes.append(
                helper.make_node(operator, list(map(self._name, operands)), names, f"n{len(self.nodes)}", **attributes)
            )
            return names[0] if outputs == 1 else names

        return add

    def _name(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand, self.dtype if isinstance(operand, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def dense(self, x, inputs=4, outputs=4):
        return self.Gemm(x, self.w(outputs, inputs), self.w(outputs), transB=1)

    def model(self, *outputs):
        graph = helper.make_graph(
            self.nodes, "g", self.inputs, map(helper.make_empty_tensor_value_info, outputs), self.constants
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("ai.onnx.ml", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def save(self, *outputs):
        Path("model.onnx").write_bytes(self.model(*outputs).SerializeToString())
        return "model.onnx"


def runtime(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path, options)


def assert_imports_right(graph, path, output=0, **options):
    """Fill the graph's input with several rows at once, so that any mixing of them shows."""
    network = flatnet.load(path, **options)
    data = graph.w(*(5 if extent == "N" else 4 if isinstance(extent, str) else extent for extent in graph.shape))
    session = runtime(path)
    feeds = {port.name: np.zeros([5, 1], graph.dtype) for port in session.get_inputs()} | {"x": data}
    rows = data.reshape(-1, network.sizes[0])
    wanted = session.run(None, feeds)[output].reshape(len(rows), -1)
    np.testing.assert_allclose(flatnet.prepare(network, "numpy")(rows), wanted, rtol=2e-4, atol=2e-4)
    return network
