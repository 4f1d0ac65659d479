"""Damage the graphs that the other tests build. FLATNET_FUZZ multiplies the number of examples."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler

import flatnet
from tests.fuzzing import is_foreseen
from tests.graphs import PATTERNS, Graph
from tests.helpers import write
from tests.raw_model import raw_model

EXAMPLES = 200 * int(os.environ.get("FLATNET_FUZZ", "1"))


def originals():
    for number, (options, build) in enumerate(PATTERNS.values()):
        graph = Graph(**options)
        output = build(graph)
        yield graph.model(output)
        if number % 8 == 0:
            yield graph.function_model(output)


MODELS = list(originals())
NODES = [node for model in MODELS for node in model.graph.node]
OPERATORS = sorted({node.op_type for node in NODES} | {"ArgMax", "If", "Unknown"})
ATTRIBUTES = sorted({attribute.name for node in NODES for attribute in node.attribute})

files = st.sampled_from([model.SerializeToString() for model in MODELS])
integers = st.integers(-4, 5) | st.sampled_from([10**9, -(2**63), 2**63 - 1])
floats = st.sampled_from([0.0, 1.0, -0.5, 3.0, float("inf"), float("nan")])
values = integers | floats | st.lists(integers, min_size=1, max_size=3) | st.sampled_from(["VALID", "SAME_UPPER"])
shapes = st.lists(st.sampled_from([4, 1, 2, 3, 0]), max_size=4)


def any_node(draw, model):
    return draw(st.sampled_from([*model.graph.node, *(node for each in model.functions for node in each.node)]))


def any_name(draw, model):
    made = [name for node in model.graph.node for name in node.output]
    return draw(st.sampled_from(["x", *made, *(each.name for each in model.graph.initializer), "", "missing"]))


def set_attribute(draw, model):
    node = any_node(draw, model)
    name = draw(st.sampled_from([each.name for each in node.attribute] * len(ATTRIBUTES) + ATTRIBUTES))
    kept = [each for each in node.attribute if each.name != name]
    del node.attribute[:]
    node.attribute.extend(kept + [helper.make_attribute(name, draw(values))] * draw(st.booleans()))


def set_operator(draw, model):
    any_node(draw, model).op_type = draw(st.sampled_from(OPERATORS))


def reorder_operands(draw, model):
    node = any_node(draw, model)
    node.input[:] = draw(st.permutations(list(node.input)))


def rewire(draw, model):
    names = getattr(any_node(draw, model), draw(st.sampled_from(["input", "output"])))
    place, edited = draw(st.integers(0, len(names))), list(names)
    edited[place : place + draw(st.integers(0, 1))] = [any_name(draw, model)] * draw(st.integers(0, 1))
    names[:] = edited


def set_output(draw, model):
    port = model.graph.output.add() if draw(st.booleans()) else model.graph.output[0]
    port.name = any_name(draw, model)


def set_input(draw, model):
    shape = draw(st.lists(st.sampled_from(["N", 4, 1, 2, 3, -1, 2**40]), max_size=4) | st.none())
    element = draw(st.sampled_from([model.graph.input[0].type.tensor_type.elem_type] * 4 + [0, 7, 11, 99]))
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", element, shape))


def set_constant(draw, model):
    tensor = draw(st.sampled_from(list(model.graph.initializer) or [onnx.TensorProto(data_type=7, int64_data=[0])]))
    array = numpy_helper.to_array(tensor).copy()
    if draw(st.booleans()):
        array = np.resize(array, draw(shapes))
    elif array.size:
        array.flat[draw(st.integers(0, array.size - 1))] = draw(integers if array.dtype.kind == "i" else floats)
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def set_opset(draw, model):
    model.opset_import[0].version = draw(st.integers(5, 25))


CHANGES = [set_attribute, set_operator, reorder_operands, rewire, set_output, set_input, set_constant, set_opset]


def outcome_of(contents):
    """Return "refused", or how the reading did against ONNX Runtime: "passed", or "skipped" if that cannot run it."""
    path = write("model.onnx", contents)
    try:
        flatnet.load(path, format="onnx")
    except flatnet.FlatnetError as error:
        assert is_foreseen(error)  # noqa: PT017
        return "refused"
    report = flatnet.verify(path, backends="numpy", format="onnx")
    assert report.ok, report
    status = report.results[-1].status
    assert status in ("passed", "skipped")
    return status


def assert_both_kinds_were_tried(outcomes):
    """Refusing every graph must not pass, and nor must damage that never matters."""
    assert outcomes["passed"] > outcomes.total() / 10, outcomes
    assert outcomes["refused"] > outcomes.total() / 10, outcomes


@pytest.mark.parametrize("has_encoder", [False, True])
@pytest.mark.study
def test_changed_graphs(has_encoder):
    outcomes, originals = Counter(), st.sampled_from(graphs_with_encoders()) if has_encoder else files

    @settings(max_examples=EXAMPLES if has_encoder else 2 * EXAMPLES)
    @given(originals, st.lists(st.sampled_from(CHANGES), min_size=1, max_size=3), st.data())
    def try_one(contents, changes, data):
        model = onnx.load_model_from_string(contents)
        for change in changes:
            change(data.draw, model)
        outcomes[outcome_of(model.SerializeToString())] += 1

    try_one()
    assert_both_kinds_were_tried(outcomes)


def test_changed_bytes():
    outcomes = Counter()

    @settings(max_examples=EXAMPLES)
    @given(files, st.randoms(use_true_random=True), st.integers(1, 3))
    def try_one(contents, random, count):
        damaged = bytearray(contents)
        for place in random.sample(range(len(damaged)), count):
            damaged[place] = random.choice([random.randrange(256), damaged[place] ^ (1 << random.randrange(8))])
        outcomes[outcome_of(bytes(damaged))] += 1

    try_one()
    assert_both_kinds_were_tried(outcomes)


def graphs_with_encoders():
    table = pd.DataFrame(
        {"a": np.float32([1, np.nan, 3, 4]), "b": pd.Series(["x", "", "y", "x"], dtype=object), "c": 2}
    )
    words = make_pipeline(SimpleImputer(missing_values="", strategy="most_frequent"), OneHotEncoder(drop="first"))
    numbers = make_pipeline(MinMaxScaler(clip=True), SimpleImputer(), StandardScaler())
    columns = make_column_transformer((numbers, ["a"]), (words, ["b"]), (OrdinalEncoder(), ["c"]))
    model = make_pipeline(columns, MLPRegressor(hidden_layer_sizes=2, solver="lbfgs", random_state=0))
    flatnet.save(raw_model("float32"), "own.onnx")
    return [Path("own.onnx").read_bytes(), to_onnx(model.fit(table, range(4)), table[:1]).SerializeToString()]
