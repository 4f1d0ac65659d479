"""Build ONNX graphs by hand, and ask ONNX Runtime what they compute."""

from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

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

    def function_model(self, output):
        """The same graph as one call of a function, whose body is one call of another."""
        model, names = self.model(output), ["x", *(each.name for each in self.constants)]
        model.opset_import.add(domain="local", version=1)
        for name in ("Inner", "Outer"):
            body = helper.make_function("local", name, names, [output], model.graph.node, model.opset_import)
            model.functions.append(body)
            del model.graph.node[:]
            model.graph.node.append(helper.make_node(name, names, [output], domain="local"))
        return model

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


def norm(g, x, width=4, **attributes):
    return g.BatchNormalization(x, g.w(width), g.w(width), g.w(width), abs(g.w(width)) + 0.1, **attributes)


def computed_flatten(g, x):
    return g.Reshape(x, g.Concat(g.Unsqueeze(g.Gather(g.Shape(x), 0), [0]), [-1], axis=0))


def constant(g, array):
    return g.Constant(value=numpy_helper.from_array(array))


def mean(g, x, axes=(-1,)):
    return g.ReduceMean(x, axes=list(axes))


def layer_norm(g, x, axes=(-1,)):
    centred = g.Sub(x, mean(g, x, axes))
    return g.Div(centred, g.Sqrt(g.Add(mean(g, g.Pow(centred, 2.0), axes), 0.01)))


def fused_layer_norm(g, x):
    """Each row is a channel of one image, whose statistics the graph hands to a BatchNormalization."""
    image, axes = g.Reshape(x, [1, -1, 4, 1]), [0, 2, 3]
    centre = mean(g, image, axes)
    variance = g.Div(g.ReduceSumSquare(g.Sub(image, centre), axes=axes, keepdims=0), 4.0)
    ones, zeros = (g.Expand(value, extent(g, x, 0)) for value in (1.0, 0.0))
    return g.Reshape(g.BatchNormalization(image, ones, zeros, g.Squeeze(centre, axes), variance), g.Shape(x))


def heads(g, x, *finishes):
    return g.Concat(*(finish(g.dense(x, 4, 2)) for finish in finishes), axis=1)


def column(g, x):
    return g.Transpose(x, perm=[1, 0])


def like_a_distribution(g, mean):
    spread = g.Mul(g.ConstantOfShape(g.Shape(mean), value=numpy_helper.from_array(np.ones(1, g.dtype))), g.Exp(g.w(4)))
    return g.Expand(mean, g.Shape(g.Add(g.Add(g.ConstantOfShape(g.Shape(mean)), mean), spread)))


def extent(g, x, axis):
    return g.Gather(g.Shape(x), [axis])


# name: (the graph's options, how to build it)
PATTERNS = {
    "HardSigmoid": ({}, lambda g: g.dense(g.HardSigmoid(g.dense(g.x), alpha=0.3, beta=0.4))),
    "HardSwish": ({"opset": 14}, lambda g: g.dense(g.HardSwish(g.dense(g.x)))),
    "x * HardSigmoid": ({}, lambda g: g.Mul(z := g.dense(g.x), g.HardSigmoid(z, alpha=1 / 6))),
    "x * relu6(x + 3) / 6": ({}, lambda g: g.Div(g.Mul(z := g.dense(g.x), g.Clip(g.Add(z, 3.0), 0.0, 6.0)), 6.0)),
    "concatenated skip": ({}, lambda g: g.dense(g.Concat(g.Relu(g.dense(g.x)), g.x, axis=1), 8)),
    "concatenated skip with BatchNorm": (
        {},
        lambda g: g.dense(g.Relu(norm(g, g.Concat(g.x, g.Tanh(g.dense(g.x)), axis=1), 8)), 8),
    ),
    "unlike heads": ({}, lambda g: g.Concat(g.Tanh(g.dense(g.x)), g.dense(g.x), axis=1)),
    "LayerNorm as tf2onnx has it": ({}, lambda g: g.dense(fused_layer_norm(g, g.dense(g.x)))),
    "Gemm": ({}, lambda g: g.Gemm(g.x, g.w(4, 4), g.w(1, 4), alpha=0.5, beta=-2.0)),
    "Gemm without bias": ({}, lambda g: g.Gemm(g.x, g.w(4, 4), transB=1)),
    "Gemm with a scalar bias": ({}, lambda g: g.Gemm(g.x, g.w(4, 4), g.w())),
    "Gemm transA": ({}, lambda g: g.Gemm(column(g, g.x), g.w(4, 4), g.w(4), transA=1)),
    "Gemm with weights first": (
        {},
        lambda g: column(g, g.Gemm(g.w(4, 4), g.x, g.w(4, 1), transA=1, transB=1, alpha=2.0)),
    ),
    "MatMul": ({}, lambda g: g.Add(g.w(4), g.MatMul(g.Relu(g.MatMul(g.x, g.w(4, 4))), g.w(4, 4)))),
    "MatMul on the left, rank 1": ({"shape": [4]}, lambda g: g.Add(g.MatMul(g.w(4, 4), g.x), g.w(4))),
    "MatMul on a column": ({"shape": [4, 1]}, lambda g: g.Add(g.MatMul(g.w(4, 4), g.x), g.w(4, 1))),
    "MatMul with a vector": ({}, lambda g: g.MatMul(g.Tanh(g.dense(g.x)), g.w(4))),
    "MatMul on sequences": ({"shape": ["N", "T", 4]}, lambda g: g.Softmax(g.MatMul(g.x, g.w(4, 4)))),
    "Conv": (
        {"shape": ["N", 2, 2, 3]},
        lambda g: g.Conv(g.Relu(g.Conv(g.x, g.w(4, 2, 2, 3), g.w(4))), g.w(4, 4, 1, 1)),
    ),
    "dense layers in a row": ({}, lambda g: g.Relu(g.dense(g.dense(g.x)))),
    "slopes": ({}, lambda g: g.Elu(g.dense(g.LeakyRelu(g.dense(g.LeakyRelu(g.dense(g.x), alpha=0.3)))), alpha=0.6)),
    "two activations": ({}, lambda g: g.Softmax(g.Relu(g.dense(g.Tanh(g.x))))),
    "SiLU": ({}, lambda g: g.Mul(g.Sigmoid(z := g.dense(g.x)), z)),
    "old Softmax flattens": ({"opset": 11}, lambda g: g.Softmax(g.Reshape(g.dense(g.x), [-1, 2, 2]))),
    "Softmax along a middle axis": ({}, lambda g: g.LogSoftmax(g.Reshape(g.dense(g.x), [0, 4, 1]), axis=1)),
    "steps at both ends": ({}, lambda g: g.Sub(g.w(4), g.Mul(g.w(), g.dense(g.Div(g.Sub(g.x, g.w(1, 4)), g.w(4)))))),
    "steps in between": (
        {},
        lambda g: g.dense(g.Add(g.Mul(g.Relu(g.Div(g.Sub(g.dense(g.x), g.w(4)), 3.0)), g.w(4)), 1.0)),
    ),
    "Scaler": ({}, lambda g: g.dense(g.Scaler(g.x, offset=[1.0, 2, 3, 4], scale=[0.5, 1, 2, 3], domain="ai.onnx.ml"))),
    "BatchNormalization": (
        {"opset": 9},
        lambda g: norm(g, g.dense(norm(g, g.Relu(norm(g, g.dense(norm(g, g.x)), epsilon=0.1))))),
    ),
    "BatchNormalization by channel": ({"shape": ["N", 2, 2]}, lambda g: g.dense(g.Flatten(norm(g, g.x, 2)))),
    "Clip by attributes": ({"opset": 9}, lambda g: g.Clip(g.dense(g.Clip(g.x, min=-0.3)), min=-0.5, max=0.5)),
    "Clip by inputs": ({}, lambda g: g.Clip(g.Tanh(g.dense(g.Clip(g.x, -0.3, 0.4))), "", 0.2)),
    "Clip as ReLU": ({}, lambda g: g.dense(g.Clip(g.dense(g.x), 0.0))),
    "computed Reshape": ({"shape": ["N", 2, 2]}, lambda g: g.dense(computed_flatten(g, g.x))),
    "Reshape for one row": ({"shape": [1, 2, 2]}, lambda g: g.dense(g.Reshape(g.x, [1, 4]))),
    "Squeeze by attribute": (
        {"shape": ["N", 1, 4], "opset": 11},
        lambda g: g.Unsqueeze(g.dense(g.Squeeze(g.x, axes=[1])), axes=[-1]),
    ),
    "plumbing": ({}, lambda g: g.Identity(g.Dropout(g.dense(g.Concat(g.Flatten(g.x), axis=1)), 0.5, np.array(False)))),
    "Cast": ({"dtype": "float64"}, lambda g: g.MatMul(g.Cast(g.x, to=TensorProto.FLOAT), g.w(4, 4).astype("float32"))),
    "folded constants": (
        {},
        lambda g: g.MatMul(g.Div(g.x, g.Sqrt(g.Add(abs(g.w(4)), 1.0))), g.Transpose(constant(g, g.w(4, 4)))),
    ),
    "float16 weights": ({}, lambda g: g.MatMul(g.x, g.Cast(g.w(4, 4).astype("float16"), to=TensorProto.FLOAT))),
    "fixed batch": ({"shape": [4, 4]}, lambda g: g.Softmax(g.dense(g.x))),
    "dynamic width": ({"shape": ["N", "F"]}, lambda g: g.dense(g.x, 4, 3)),
    "unused input": ({}, lambda g: g.input("state", ["N", 1]) and g.dense(g.x)),
    "Transpose of features": (
        {"shape": ["N", 2, 2]},
        lambda g: g.dense(g.Flatten(g.Mul(g.Transpose(g.x, perm=[0, 2, 1]), g.w(2, 2)))),
    ),
    "Transpose of outputs": (
        {},
        lambda g: g.Transpose(g.Reshape(g.Add(g.Softmax(g.dense(g.x)), g.w(4)), [-1, 2, 2]), perm=[0, 2, 1]),
    ),
    "Split": ({}, lambda g: g.Tanh(g.Split(g.dense(g.x), [1, 3], axis=-1, outputs=2)[1])),
    "uneven Split": ({"opset": 18}, lambda g: g.Split(g.dense(g.x, 4, 5), axis=1, num_outputs=2, outputs=2)[0]),
    "Slice": ({}, lambda g: g.Softmax(g.Slice(g.dense(g.x), [-1], [-99], [1], [-2]))),
    "old Slice": ({"opset": 9}, lambda g: g.Slice(g.dense(g.x), starts=[1], ends=[3], axes=[1])),
    "Slice of the input": ({}, lambda g: g.dense(g.Sub(g.Slice(g.x, [1], [3], [1]), g.w(2)), 2)),
    "Slice after Softmax": ({}, lambda g: g.Slice(g.Softmax(g.dense(g.x)), [1], [2], [1])),
    "Slice of sequences": ({"shape": ["N", "T", 4]}, lambda g: g.Slice(g.MatMul(g.x, g.w(4, 16)), [1], [10**9], [2])),
    "Slice that spells out a fixed batch": ({"shape": [2, 4]}, lambda g: g.Slice(g.dense(g.x), [0, 1], [2, 3])),
    "Slice that spells out a dynamic batch": (
        {},
        lambda g: g.Slice(g.dense(g.x), [0, 1], g.Concat(extent(g, g.x, 0), [3], axis=0)),
    ),
    "chunk": ({}, lambda g: g.Slice(z := g.dense(g.x), [0], g.Div(extent(g, z, 1), [2]), [1])),
    "scale from the width": ({}, lambda g: g.Div(g.dense(g.x), g.Sqrt(g.Cast(extent(g, g.x, 1), to=1)))),
    "mean of a Normal": ({}, lambda g: like_a_distribution(g, g.dense(g.x))),
    "logits of a Categorical": ({}, lambda g: g.Softmax(g.Sub(z := g.dense(g.x), g.ReduceLogSumExp(z, axes=[-1])))),
    "logits of a Categorical, opset 18": ({"opset": 18}, lambda g: g.Sub(z := g.dense(g.x), g.ReduceLogSumExp(z, [1]))),
    "TensorFlow's swish": ({}, lambda g: g.Mul(g.Identity(z := g.dense(g.x)), g.Sigmoid(g.Mul(1.0, z)))),
    "Swish": ({"opset": 24}, lambda g: g.Swish(g.dense(g.x))),
    "Max as ReLU, before other steps": ({}, lambda g: g.Softmax(g.dense(norm(g, g.Max(norm(g, g.dense(g.x)), 0.0))))),
    "Max as ReLU, before an activation": ({}, lambda g: g.Tanh(g.Mul(g.Max(g.dense(g.x), 0.0), g.w(4)))),
    "constants cast like the input": ({"opset": 18}, lambda g: g.dense(g.Max(g.x, g.CastLike(np.array(-1), g.x)))),
    "weight normalisation": (
        {},
        lambda g: g.MatMul(g.x, g.Div(v := constant(g, g.w(4, 4)), g.ReduceL2(v, axes=[1]))),
    ),
    "constant clipped by attributes": ({"opset": 9}, lambda g: g.MatMul(g.x, g.Clip(g.w(4, 4), min=-0.2, max=0.2))),
    "Squeeze of every single axis": ({"shape": ["N", 1, 4]}, lambda g: g.dense(g.Squeeze(g.x))),
    "Scaler on float64": (
        {"dtype": "float64"},
        lambda g: g.Scaler(g.dense(g.x), offset=[0.1], scale=[0.3], domain="ai.onnx.ml"),
    ),
    "float64 ReLU and Clip": ({"dtype": "float64"}, lambda g: g.Clip(g.Relu(g.dense(g.x)), -1.0, 0.5)),
    "clip between layers": ({}, lambda g: g.dense(g.Clip(g.dense(g.x), -0.5, 0.7))),
    "ReLU6": ({}, lambda g: g.dense(g.Clip(g.Mul(g.dense(g.x), 5.0), 0.0, 6.0))),
    "activations with an operator": (
        {"opset": 20},
        lambda g: g.Exp(g.Sin(g.Softsign(g.Mish(g.Softplus(g.Selu(g.Gelu(g.Celu(g.dense(g.x), alpha=2.0)))))))),
    ),
    "Selu with other constants": ({}, lambda g: g.Selu(g.dense(g.x), alpha=1.5, gamma=1.2)),
    "PRelu": ({}, lambda g: g.PRelu(g.dense(g.PRelu(g.dense(g.x), g.w(4))), g.w(1))),
    "GELU as TensorFlow writes it": (
        {},
        lambda g: g.Mul(z := g.dense(g.x), g.Add(g.Mul(g.Erf(g.Mul(z, 0.5**0.5)), 0.5), 0.5)),
    ),
    "GELU with its half folded away": ({}, lambda g: g.Mul(z := g.dense(g.x), g.Add(g.Erf(g.Div(z, 2**0.5)), 1.0))),
    "LayerNormalization": ({"opset": 17}, lambda g: g.dense(g.LayerNormalization(g.dense(g.x), g.w(4), g.w(4)))),
    "LayerNormalization over two axes": (
        {"opset": 17, "shape": ["N", 2, 2]},
        lambda g: g.dense(g.Flatten(g.LayerNormalization(g.x, g.w(2, 2), axis=1, epsilon=0.1))),
    ),
    "LayerNorm spelled out": ({}, lambda g: g.Mul(layer_norm(g, g.dense(g.x)), g.w(4))),
    "LayerNorm spelled out on columns": ({}, lambda g: column(g, layer_norm(g, column(g, g.dense(g.x)), [0]))),
    "LayerNorm of some features": ({}, lambda g: g.dense(layer_norm(g, g.Slice(g.x, [1], [4], [1])), 3)),
    "LpNormalization": ({}, lambda g: g.LpNormalization(g.dense(g.x))),
    "residual": ({}, lambda g: g.Relu(g.Add(g.dense(g.Tanh(g.dense(g.x))), g.x))),
    "residual with a projection": ({}, lambda g: g.Sub(g.dense(g.x, 4, 2), g.dense(g.Relu(g.dense(g.x)), 4, 2))),
    "scaled residual": ({}, lambda g: g.Add(g.Mul(z := g.dense(g.x), 0.5), g.Mul(g.Sin(g.dense(z)), g.w(4)))),
    "skips that overlap": (
        {},
        lambda g: g.Add(g.dense(g.Add(g.Relu(inner := g.dense(z := g.dense(g.x))), z)), g.Tanh(inner)),
    ),
    "a value added to itself": ({}, lambda g: g.Add(z := g.dense(g.x), z)),
    "residual on some features": ({}, lambda g: g.Add(z := g.Slice(g.dense(g.x), [1], [3], [1]), g.dense(z, 2, 2))),
    "dueling heads": (
        {},
        lambda g: g.Add(g.dense(h := g.Relu(g.dense(g.x)), 4, 1), g.Sub(a := g.dense(h), mean(g, a))),
    ),
    "heads joined": ({}, lambda g: heads(g, g.Tanh(g.dense(g.x)), lambda z: g.Clip(z, -0.3, 0.4), g.Neg, g.Identity)),
    "heads joined after one activation": ({}, lambda g: g.dense(heads(g, g.x, g.Relu, g.Relu))),
    "deep heads joined": ({}, lambda g: heads(g, g.x, *[lambda z: g.dense(g.Relu(z), 2, 3)] * 2)),
    "halves swapped": ({}, lambda g: g.dense(g.Concat(*g.Split(g.dense(g.x), axis=1, outputs=2)[::-1], axis=1))),
    "a gate that only supplies a shape": (
        {},
        lambda g: g.Expand(z := g.dense(g.x), g.Shape(g.Mul(g.Cos(z), g.Sigmoid(g.dense(g.x))))),
    ),
    "binary classifier": ({}, lambda g: g.Concat(g.Sub(1.0, p := g.Sigmoid(g.dense(g.x, 4, 1))), p, axis=1)),
}
