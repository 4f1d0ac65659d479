import json
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper
from skl2onnx import to_onnx
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import flatnet
from tests.graphs import PATTERNS, Graph, assert_imports_right, column, computed_flatten, extent, norm, runtime
from tests.helpers import cli, forward, write


@pytest.mark.parametrize("pattern", PATTERNS)
def test_each_pattern_against_the_runtime(pattern):
    options, build = PATTERNS[pattern]
    graph = Graph(**options)
    if graph.opset > onnx.defs.onnx_opset_version():
        pytest.skip(f"needs opset {graph.opset}")
    assert_imports_right(graph, path := graph.save(build(graph)))
    assert "original file  passed" in cli("verify", path, "--backend", "numpy").stdout


@pytest.mark.parametrize("shape", [[4, "N"], [4, 4]])
def test_a_batch_along_the_last_axis(shape):
    graph = Graph(shape)
    path, data = graph.save(graph.Softmax(graph.MatMul(graph.w(3, 4), graph.x), axis=0)), graph.w(4, 4)
    np.testing.assert_allclose(
        forward(flatnet.load(path), data.T), runtime(path).run(None, {"x": data})[0].T, atol=1e-6
    )
    cli("verify", path, "--backend", "pure")


@pytest.mark.parametrize(
    "build",
    [
        lambda g: g.dense(g.Reshape(g.x, [1, 4])),
        lambda g: g.dense(g.Reshape(g.x, [1, -1])),
        lambda g: g.Squeeze(g.dense(g.x), [0]),
    ],
)
def test_a_dynamic_batch_that_works_for_one_row_only(build):
    graph = Graph()
    assert "original file  passed" in cli("verify", graph.save(build(graph)), "--backend", "pure").stdout


def test_float64_steps_are_not_narrowed_to_float32_layers():
    graph, offset = Graph(dtype="float64"), 1e6 + 0.03
    centred = graph.Cast(graph.Sub(graph.x, offset), to=TensorProto.FLOAT)
    path, rows = graph.save(graph.MatMul(centred, graph.w(4, 4).astype("float32"))), graph.w(3, 4) + offset
    np.testing.assert_allclose(forward(flatnet.load(path), rows), runtime(path).run(None, {"x": rows})[0], atol=1e-5)


def test_functions_are_spelled_out():
    graph = Graph()
    model = graph.function_model(graph.dense(graph.Relu(graph.dense(graph.x))))
    assert_imports_right(graph, path := str(write("model.onnx", model.SerializeToString())))
    assert "original file  passed" in cli("verify", path, "--backend", "pure").stdout
    model.functions[0].node.append(helper.make_node("Outer", ["x"], ["y"], domain="local"))
    assert "calls itself" in cli("inspect", write(path, model.SerializeToString()), status=2).stderr


def test_small_files_that_stand_for_enormous_work():
    graph = Graph()
    model = graph.model(graph.f40(graph.dense(graph.x), domain="local"))
    for level in range(1, 41):
        calls = [helper.make_node(f"f{level - 1}", [a], [b], domain="local") for a, b in ("ab", "bc")]
        model.functions.append(helper.make_function("local", f"f{level}", ["a"], ["c"], calls, model.opset_import))
    with pytest.raises(flatnet.LimitError, match="functions inlined"):
        flatnet.load(write("model.onnx", model.SerializeToString()))

    graph = Graph([1_000_000, 1])
    with pytest.raises(flatnet.LimitError, match="whole batch"):
        flatnet.load(graph.save(graph.dense(graph.x, 1, 100_000)))

    graph = Graph()
    outputs = [graph.x]
    for _ in range(20_000):
        outputs.append(graph.Flatten(outputs[-1]))
    with pytest.raises(flatnet.LimitError, match="while following"):
        flatnet.load(graph.save(*outputs))


@pytest.mark.parametrize("activated", [True, False])
def test_constants_that_cancel_when_folded_raise_no_false_alarm(activated):
    graph = Graph()
    large = 3000 + graph.w(4)
    value = graph.Sub(graph.Gemm(graph.x, graph.w(4, 4), large), large)
    value = graph.Tanh(value) if activated else graph.Sub(graph.Add(graph.Tanh(value), large), large)
    cli("verify", graph.save(graph.dense(value)), "--backend", "pure")


def test_steps_at_the_ends_stay_steps():
    graph = Graph()
    network = flatnet.load(graph.save(graph.Mul(graph.dense(graph.Sub(graph.x, 1e6)), 2.0)))
    assert (network.input_steps, network.output_steps) == ((flatnet.Shift([-1e6] * 4),), (flatnet.Scale([2] * 4),))


def test_opset_6_is_read_though_the_runtime_cannot_load_it():
    graph = Graph(opset=6)
    weights, biases, rows = graph.w(4, 4), graph.w(4), graph.w(3, 4)
    model = graph.model(
        graph.Dropout(graph.Add(graph.MatMul(graph.x, weights), biases, broadcast=1, axis=1), is_test=1)
    )
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims) for each in graph.constants
    )
    path = write("old.onnx", model.SerializeToString())
    np.testing.assert_allclose(forward(flatnet.load(path), rows), rows @ weights + biases, atol=1e-6)
    assert json.loads(cli("verify", path, "--json").stdout)["results"][-1]["status"] == "skipped"
    assert "Skipped original file" in cli("convert", path, "net.json").stderr


@pytest.mark.parametrize(
    ("classes", "zipmap", "outputs"),
    [(2, True, 0), (3, True, 0), (2, False, 0), (4, False, 0), (0, None, 1), (0, None, 3)],
)
@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler])
def test_scikit_learn_exports(classes, zipmap, outputs, scaler):
    random = np.random.default_rng(0)
    rows = random.normal(3, 2, (40, 4)).astype("float32")
    targets = (
        np.array(list("wxyz"))[np.arange(40) % classes] if classes else random.normal(size=(40, outputs)).squeeze()
    )
    with warnings.catch_warnings(action="ignore"):
        model = make_pipeline(
            scaler(),
            (MLPClassifier if classes else MLPRegressor)(hidden_layer_sizes=(4, 4), max_iter=20, random_state=0),
        )
        exported = to_onnx(model.fit(rows, targets), rows[:1], options={"zipmap": zipmap} if classes else None)
    path = write("model.onnx", exported.SerializeToString())
    wanted = model.predict_proba(rows) if classes else model.predict(rows).reshape(40, -1)
    np.testing.assert_allclose(forward(flatnet.load(path), rows), wanted, atol=1e-5)
    cli("verify", path, "--backend", "pure")


@pytest.mark.parametrize("batch", ["N", 1])
def test_several_inputs_lie_side_by_side_in_the_graphs_order(batch):
    graph = Graph([batch, 2, 2])
    goal, speed = graph.input("goal", [batch, 3]), graph.input("speed", [batch])
    parts = graph.Div(graph.Sub(goal, graph.w(3)), 2.0), graph.Unsqueeze(speed, [1]), graph.Flatten(graph.x)
    path = graph.save(graph.dense(graph.Concat(*parts, axis=1), 8))
    network, row = flatnet.load(path), graph.w(1, 8)
    feeds = {"x": row[:, :4].reshape(1, 2, 2), "goal": row[:, 4:7], "speed": row[:, 7]}
    np.testing.assert_allclose(forward(network, row), runtime(path).run(None, feeds)[0], atol=1e-5)
    assert (network.is_plain, len(network.input_steps)) == (True, 2)
    said = cli("verify", path, "--backend", "pure").stdout
    assert "original file  passed" in said
    assert "inputs 'x' (4), 'goal' (3), 'speed' (1)" in said


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("two activations", "tanh dense relu softmax"),
        ("steps in between", "dense relu dense"),
        ("ReLU6", "dense relu6 dense"),
        ("heads joined", "dense tanh dense clip scale"),
        ("GELU as TensorFlow writes it", "dense gelu"),
        ("LayerNorm spelled out", "dense layer_norm scale"),
    ],
)
def test_import_gives_the_fewest_operations(name, kinds):
    options, build = PATTERNS[name]
    graph = Graph(**options)
    operations = flatnet.load(graph.save(build(graph))).operations
    assert [each if each.kind == "activation" else each.kind for each in operations] == kinds.split()


@pytest.mark.parametrize("shape", [["N", 2, 2], ["N", 2, 3], ["N", 3, 1, 2]])
def test_a_scaler_on_more_than_two_axes(shape):
    graph, width = Graph(shape), int(np.prod(shape[1:]))
    offset, scale = graph.w(2, shape[1]).tolist()
    scaled = graph.Scaler(graph.x, offset=offset, scale=scale, domain="ai.onnx.ml")
    assert_imports_right(graph, graph.save(graph.dense(graph.Flatten(scaled), width)))


@pytest.mark.parametrize("opset", [10, 13, 19, 21])
@pytest.mark.parametrize("kind", ["int8", "uint8", "rounded on the way"])
def test_weights_stored_as_integers(opset, kind):
    graph, shape = Graph(["N", 32], opset=opset), () if opset < 13 else (8,)
    scale, zero = np.asarray(abs(graph.w(*shape)) / 99), np.full(shape, 3, "uint8" if kind == "uint8" else "int8")
    stored = graph.random.integers(0, 99, (32, 8)).astype(zero.dtype)
    if kind == "rounded on the way":
        stored = graph.QuantizeLinear(graph.w(32, 8), scale, zero)
    assert_imports_right(graph, path := graph.save(graph.MatMul(graph.x, graph.DequantizeLinear(stored, scale, zero))))
    assert "original file  passed" in cli("verify", path, "--backend", "pure").stdout


@pytest.mark.parametrize(("given", "slope"), [({}, 0.5), ({"alpha": 0.25}, 0.25)])
@pytest.mark.parametrize("called", ["Inner", "Outer"])
def test_a_functions_default_attribute(given, slope, called):
    graph = Graph()
    model = graph.model(getattr(graph, called)(graph.dense(graph.x), domain="local", **given))
    model.opset_import.add(domain="local", version=1)
    for name, operator, domain in (("Inner", "LeakyRelu", ""), ("Outer", "Inner", "local")):
        node = onnx.helper.make_node(operator, ["a"], ["b"], domain=domain)
        node.attribute.add(name="alpha", ref_attr_name="alpha", type=onnx.AttributeProto.FLOAT)
        default = [onnx.helper.make_attribute("alpha", 0.5)]
        function = onnx.helper.make_function("local", name, ["a"], ["b"], [node], model.opset_import, [], default)
        model.functions.append(function)
    assert flatnet.load(write("a.onnx", model.SerializeToString())).activations == (f"leaky_relu:{slope}",)
    if called == "Outer" and not given:
        del model.functions[1].attribute_proto[:]
        model.functions[1].attribute.append("alpha")
        assert "may be missing" in cli("inspect", write("a.onnx", model.SerializeToString()), status=2).stderr


@pytest.mark.parametrize("shape", [["N", 4], [2, 4], [4], [4, 1], ["N", 2, 2], ["N", "F"]])
def test_a_file_that_is_no_chain_is_still_compared(shape):
    graph = Graph(shape)
    result = graph.dense(graph.Reshape(graph.x, [-1, 4]))
    cli("convert", graph.save(result), "net.json")
    version = graph.Identity(3.0)
    cli("verify", "net.json", graph.save(version, graph.Neg(graph.Neg(result))))
    cli("verify", "net.json", graph.save(version, graph.Neg(result)), status=1)


def test_a_file_that_is_no_chain_and_has_another_width():
    graph, wider = Graph(), Graph(["N", 5])
    cli("convert", graph.save(graph.dense(graph.x)), "net.json")
    said = cli("verify", "net.json", wider.save(wider.Abs(wider.dense(wider.x, 5))), status=2).output
    assert "has the shape [any, 5], which rows of 4 do not fit" in said


REFUSALS = {
    "Conv node 'n0' is a real convolution": ({"shape": ["N", 1, 3, 3]}, lambda g: g.Conv(g.x, g.w(2, 1, 2, 2))),
    "Conv node 'n0' is a real": ({"shape": ["N", 1, 3, 3]}, lambda g: g.Conv(g.x, g.w(2, 1, 3, 3), pads=[1] * 4)),
    "Conv node 'n0' has biases": ({"shape": ["N", 1, 3]}, lambda g: g.Conv(g.x, g.w(2, 1, 3), g.w())),
    "Mul node 'n3' combines two paths": ({}, lambda g: g.Mul(g.dense(g.x), g.Sigmoid(g.dense(g.x)))),
    "shared among the positions of a sequence": (
        {"shape": ("N", 2, 4)},
        lambda g: g.dense(g.Flatten(g.Relu(g.MatMul(g.x, g.w(4, 3)))), 6),
    ),
    "Erf node 'n1' is not part of": ({}, lambda g: g.dense(g.Erf(g.dense(g.x)))),
    "Erf node 'n2' is not part of": ({}, lambda g: g.Mul(z := g.dense(g.x), g.Add(g.Erf(g.Mul(z, 0.7071)), 1.0))),
    "Mul node 'n3' combines": ({}, lambda g: g.Mul(z := g.dense(g.x), g.Sigmoid(g.Mul(z, 1.702)))),
    "cuts softplus off at 5": ({}, lambda g: g.Where(g.Greater(z := g.dense(g.x), 5.0), z, g.Softplus(z))),
    "Add node 'n2' mixes the rows": ({"shape": [4, 4]}, lambda g: g.Add(z := g.dense(g.x), g.Transpose(z))),
    "LayerNormalization node 'n1' mixes the rows": (
        {"opset": 17, "shape": [2, 4]},
        lambda g: g.LayerNormalization(g.dense(g.x), g.w(2, 4), axis=0),
    ),
    "ReduceL2 node 'n1' is not part": ({}, lambda g: g.Div(z := g.dense(g.x), g.ReduceL2(z, axes=[0]))),
    "RandomNormal node 'n1'": ({}, lambda g: g.Add(g.dense(g.x), g.RandomNormal(shape=[4]))),
    "custom.Relu node 'n1'": ({}, lambda g: g.Relu(g.dense(g.x), domain="custom")),
    "Relu node 'n1' has the attribute cap": ({}, lambda g: g.Relu(g.dense(g.x), cap=6.0)),
    "Softmax node 'n1' mixes the rows": ({}, lambda g: g.Softmax(g.dense(g.x), axis=0)),
    "Softmax node 'n1' mixes": ({"opset": 11}, lambda g: g.Softmax(g.dense(g.x), axis=0)),
    "Softmax node 'n2' acts on parts": ({}, lambda g: g.Softmax(g.Reshape(g.dense(g.x), [-1, 2, 2]))),
    "Cast node 'n1' casts to INT64": ({}, lambda g: g.Cast(g.dense(g.x), to=TensorProto.INT64)),
    "Cast node 'n1' casts to FLOAT16": ({}, lambda g: g.Cast(g.dense(g.x), to=TensorProto.FLOAT16)),
    "Dropout node 'n1' is in training": ({}, lambda g: g.Dropout(g.dense(g.x), 0.5, np.array(True))),
    "BatchNormalization node 'n1' is in training": ({"opset": 15}, lambda g: norm(g, g.dense(g.x), training_mode=1)),
    "Div node 'n1' divides by": ({}, lambda g: g.Div(1.0, g.dense(g.x))),
    "Div node 'n1' divides by zero": ({}, lambda g: g.Div(g.dense(g.x), 0.0)),
    "Div node 'n4' computes with the size of the batch": (
        {},
        lambda g: g.Div(g.dense(g.x), g.Cast(g.Gather(g.Shape(g.x), 0), to=1)),
    ),
    "Add node 'n1' applies different constants": ({"shape": [2, 4]}, lambda g: g.Add(g.dense(g.x), g.w(2, 4))),
    "Concat node 'n1' mixes": ({"shape": [1, 4]}, lambda g: g.Concat(g.dense(g.x), g.w(1, 4), axis=1)),
    "Slice node 'n1'": ({}, lambda g: g.Slice(g.dense(g.x), [0], [1], [0])),
    "Slice node 'n1' ": ({}, lambda g: g.Slice(g.dense(g.x), [0], [64], [0])),
    "Slice node 'n3' keeps only": ({}, lambda g: g.Slice(g.dense(g.x), [0], extent(g, g.x, 0), [1])),
    "Gather node 'n1' picks rows": ({}, lambda g: g.Gather(g.dense(g.x), [0, 1, 2])),
    "Gather node 'n3' computes with the size": ({}, lambda g: g.Gather(g.dense(g.x), extent(g, g.x, 0), axis=1)),
    "Mul node 'n6' computes with the size": (
        {},
        lambda g: g.Mul(g.dense(g.x), g.Expand(g.Cast(extent(g, g.x, 0), to=1), g.Shape(g.x))),
    ),
    "Split node 'n1' has 2 outputs": ({"opset": 18}, lambda g: g.Split(g.dense(g.x), num_outputs=10**9, outputs=2)[0]),
    "Expand node 'n1' repeats": ({}, lambda g: g.Expand(g.dense(g.x, 4, 1), [1, 4])),
    "Swish node 'n1' has alpha 2": ({"opset": 24}, lambda g: g.Swish(g.dense(g.x), alpha=2.0)),
    "Sub node 'n2' subtracts": ({}, lambda g: g.Sub(z := g.dense(g.x), g.ReduceLogSumExp(z, axes=[1], keepdims=0))),
    "Gemm node 'n0' has the attribute transB with the wrong": ({}, lambda g: g.Gemm(g.x, g.w(4, 4), transB="0")),
    "Sqrt node 'n0' has the attribute twice": ({}, lambda g: g.MatMul(g.x, g.Sqrt(abs(g.w(4, 4)), twice=1))),
    "MatMul node 'n0' has 1 input, the wrong": ({}, lambda g: g.MatMul(g.x)),
    "MatMul node 'n0' has weights of shape (2, 4, 4)": ({}, lambda g: g.MatMul(g.x, g.w(2, 4, 4))),
    "does not hold real numbers": ({}, lambda g: g.MatMul(g.x, g.w(4, 4) * 1j)),
    "no dense layer": ({}, lambda g: g.Relu(g.x)),
    "is FLOAT16": ({"dtype": "float16"}, lambda g: g.dense(g.x)),
    "cycle": ({}, lambda g: g.Relu(g.dense("relu1_0"))),
    "nothing defines": ({}, lambda g: g.dense("missing")),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_the_operator_and_node(message):
    options, build = REFUSALS[message]
    graph = Graph(**options)
    assert message in cli("convert", graph.save(build(graph)), "net.json", status=2).stderr
    assert not Path("net.json").exists()


def test_damaged_files():
    graph = Graph()
    whole = graph.model(graph.dense(graph.x)).SerializeToString()
    assert "is empty" in cli("inspect", write("a.onnx", b""), status=2).stderr
    for length in range(1, len(whole)):
        try:
            network = flatnet.load(write("a.onnx", whole[:length]))
        except flatnet.ModelError:
            continue
        assert network == flatnet.load(write("a.onnx", whole))
        assert length > len(whole) - 20


def test_external_data():
    graph = Graph()
    Path("folder").mkdir()
    onnx.save(
        graph.model(graph.dense(graph.x)),
        path := "folder/m.onnx",
        save_as_external_data=True,
        location="w",
        size_threshold=0,
    )
    assert_imports_right(graph, path)
    cli("verify", path, "--backend", "pure")
    Path("folder/w").rename("w")
    assert "'w' is missing" in cli("inspect", path, status=2).stderr
    Path("folder/w").symlink_to("../w")
    assert "outside the model's folder" in cli("inspect", path, status=2).stderr
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../w"
    assert "outside the model's folder" in cli("inspect", write(path, model.SerializeToString()), status=2).stderr


# Each takes a [rows, 4] tensor, and the one before it, to another.
CHAIN_MOVES = [
    lambda g, x, _: g.dense(x),
    lambda g, x, _: g.MatMul(x, g.w(4, 4)),
    lambda g, x, _: column(g, g.Add(g.MatMul(g.w(4, 4), column(g, x)), g.w(4, 1))),
    lambda g, x, _: g.Flatten(g.Conv(g.Reshape(x, [-1, 2, 2]), g.w(4, 2, 2))),
    *(
        lambda g, x, _, name=name: getattr(g, name)(x)
        for name in ("Relu", "Tanh", "Sigmoid", "Elu", "LeakyRelu", "Softmax")
    ),
    lambda g, x, _: g.Mul(x, g.Sigmoid(x)),
    lambda g, x, _: g.Sub(g.w(4), x),
    lambda g, x, _: g.Mul(x, g.w(1, 4)),
    lambda g, x, _: norm(g, x),
    lambda g, x, _: computed_flatten(g, g.Transpose(g.Reshape(x, [0, 2, 2]), perm=[0, 2, 1])),
    lambda g, x, _: g.Gather(x, g.random.permutation(4), axis=1),
    lambda g, x, _: g.dense(g.Split(x, axis=1, outputs=2)[1], 2),
]
RISKY_MOVES = [
    lambda g, x, before: g.Add(x, before),
    lambda g, x, before: g.Mul(x, g.Sigmoid(before)),
    lambda g, x, _: g.Clip(x, -0.5, 0.5),
    lambda g, x, _: g.Softmax(x, axis=0),
    lambda g, x, _: g.Reshape(column(g, x), [-1, 4]),
    lambda g, x, _: g.Reshape(g.Softmax(g.Reshape(x, [-1, 2])), [-1, 4]),
    lambda g, x, _: g.Reshape(g.MatMul(g.Reshape(x, [-1, 2, 2]), g.w(2, 2)), [-1, 4]),
    lambda g, x, _: g.Gather(x, [0, 0, 1, 2], axis=1),
    lambda g, x, _: g.Slice(x, [-1], [-999], [0], [-1]),
    lambda g, x, _: g.Abs(x),
]


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(CHAIN_MOVES * 2 + RISKY_MOVES), max_size=7), st.integers(0, 7), st.sampled_from(["N", 1])
)
def test_random_graphs_are_imported_right_or_refused(moves, place, rows):
    graph = Graph([rows, 4])
    before = x = graph.x
    for move in [*moves[:place], CHAIN_MOVES[0], *moves[place:]]:
        before, x = x, move(graph, x, before)
    try:
        assert_imports_right(graph, graph.save(x))
    except flatnet.UnsupportedError as refusal:
        assert " node 'n" in str(refusal)  # noqa: PT017
        assert set(moves) & set(RISKY_MOVES)
