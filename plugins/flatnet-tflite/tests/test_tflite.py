"""Files that are built here with LiteRT's schema: unusual ones, and bad ones. This needs no TensorFlow."""

import shutil
import subprocess
import sys
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
import scipy.sparse
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st

import flatnet
from tests.fuzzing import FACTOR, damaged, is_foreseen
from tests.helpers import cli, forward, make, process, rows_for, write

NET = make([3, 4, 2], "relu", dtype="float32")
FIRST, LAST = NET.layers
RELU = {"fusedActivationFunction": schema.ActivationFunctionType.RELU}


def filled(instance, **fields):
    vars(instance).update(fields)
    return instance


class Builder:
    def __init__(self, shape=(1, 3)):
        self.graph = filled(schema.SubGraphT(), tensors=[], operators=[])
        self.model = filled(schema.ModelT(), version=3, subgraphs=[self.graph], operatorCodes=[], buffers=[])
        self.graph.inputs = [self.tensor(shape)]

    def tensor(self, shape, values=None, scale=None):
        data = None if values is None else np.frombuffer(values.tobytes(), np.uint8)
        self.model.buffers.append(filled(schema.BufferT(), data=data))
        number, kind = len(self.graph.tensors), "FLOAT32" if values is None else values.dtype.name.upper()
        tensor = filled(schema.TensorT(), shape=list(shape), buffer=number, name=f"t{number}")
        tensor.type = getattr(schema.TensorType, kind)
        if scale is not None:
            tensor.quantization = filled(schema.QuantizationParametersT(), scale=scale, zeroPoint=[0] * len(scale))
        self.graph.tensors.append(tensor)
        return number

    def add(self, kind, shape, *operands, options=None, **fields):
        inputs = [each if isinstance(each, int) else self.tensor(each.shape, each) for each in operands]
        # As in older files, the newer field for the operator is left at 0.
        code = filled(schema.OperatorCodeT(), deprecatedBuiltinCode=getattr(schema.BuiltinOperator, kind), version=1)
        operator = filled(schema.OperatorT(), inputs=inputs, outputs=[self.tensor(shape)])
        operator.opcodeIndex = len(self.model.operatorCodes)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = filled(getattr(schema, f"{options}OptionsT")(), **fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return operator.outputs[0]

    def dense(self, x, layer, rows=1, weights=None, **fields):
        operands = x, layer.weights if weights is None else weights, layer.biases
        return self.add("FULLY_CONNECTED", (rows, len(layer.biases)), *operands, options="FullyConnected", **fields)

    def data(self, *outputs):
        self.graph.outputs = list(outputs)
        packer = flatbuffers.Builder()
        packer.Finish(self.model.Pack(packer), b"TFL3")
        return bytes(packer.Output())


def chain(shape=(1, 3), rows=1):
    model = Builder(shape)
    return model.data(model.dense(model.dense(0, FIRST, rows, **RELU), LAST, rows))


@pytest.mark.parametrize(("shape", "rows"), [((1, 3), 1), ((1, 1), 1), ((5, 3), 5), ((1, 3, 1), 1), ((3,), 1)])
def test_a_chain_is_read_and_run_in_litert(shape, rows):
    done = process("convert", write("model", chain(shape, rows)), "m.json")
    assert flatnet.load("m.json") == NET
    assert [line.split()[0] for line in done.stderr.splitlines()] == ["Wrote", "Read", "Ran"]


def test_litert_is_a_check_that_can_fail(monkeypatch):
    from flatnet_tflite import operators

    monkeypatch.setitem(operators._SAME, "RELU", "Tanh")
    assert "original file failed" in cli("convert", write("m.tflite", chain()), "m.json", status=1).stderr


def test_constant_arithmetic_and_beta():
    model, mean, scale = Builder(), np.float32([1, 2, 3]), np.float32([2, 4, 8])
    x = model.add("DIV", (1, 3), model.add("SUB", (1, 3), 0, mean), scale, options="Div", **RELU)
    write("m.tflite", model.data(model.add("SOFTMAX", (1, 4), model.dense(x, FIRST), options="Softmax", beta=0.5)))
    rows = 4 * rows_for(NET)
    wanted = np.exp(0.5 * (((rows - mean) / scale).clip(0) @ FIRST.weights.T + FIRST.biases))
    np.testing.assert_allclose(
        forward(flatnet.load("m.tflite"), rows), wanted / wanted.sum(1, keepdims=True), atol=1e-6
    )
    assert "original file  passed" in cli("verify", "m.tflite", "--backend", "numpy").stdout


def test_rows_on_which_the_files_softplus_overflows_are_left_out():
    model = Builder()
    exponentials = model.add("EXP", (1, 4), model.dense(0, FIRST))
    x = model.add("LOG", (1, 4), model.add("ADD", (1, 4), exponentials, np.float32([1])))
    said = cli("verify", write("m.tflite", model.data(model.dense(x, LAST))), "--backend", "numpy").stdout
    assert all(words in said for words in ("softplus then identity", "original file  passed", "were left out"))


def test_integer_weights_are_exact_only_if_they_are_widened_first():
    whole, scales = np.arange(-6, 6, dtype="int8").reshape(4, 3), [0.5, 0.25, 1, 2]
    for is_widened in (True, False):
        model = Builder()
        weights = model.tensor((4, 3), whole, scales)
        weights = model.add("DEQUANTIZE", (4, 3), weights) if is_widened else weights
        write("m.tflite", model.data(model.dense(0, FIRST, weights=weights)))
        said = cli("inspect", "m.tflite", status=0 if is_widened else 2).stderr
        assert ("--format tflite-dequantized" in said) != is_widened
        reading = flatnet.read("m.tflite", format="tflite-dequantized")
        assert reading.network.layers[0].weights.tolist() == (whole * np.c_[scales]).tolist()
        assert any("not equal" in note for note in reading.notes) != is_widened


def test_several_outputs_need_a_choice():
    model = Builder()
    hidden = model.dense(0, FIRST, **RELU)
    write("m.tflite", model.data(last := model.dense(hidden, LAST), hidden))
    assert "Choose one with --graph-output" in cli("inspect", "m.tflite", status=2).stderr
    assert "Ran original file" in cli("convert", "m.tflite", "m.json", "--graph-output", f"t{last}").stderr
    assert flatnet.load("m.json") == NET


def test_hard_swish():
    model, rows = Builder(), 4 * rows_for(NET)
    write("m.tflite", model.data(model.add("HARD_SWISH", (1, 4), model.dense(0, FIRST))))
    sums = rows @ FIRST.weights.T + FIRST.biases
    np.testing.assert_allclose(forward(flatnet.load("m.tflite"), rows), sums * (sums + 3).clip(0, 6) / 6, atol=1e-5)


def half_selu(depth=1.7578125, **fused):
    model, shape = Builder(), (1, 4)
    x = model.dense(0, FIRST)
    zero, one, gain, depth = (model.add("DEQUANTIZE", (), np.float16(each)) for each in (0, 1, 1.0507, depth))
    below = model.add("SUB", shape, model.add("EXP", shape, x), one, options="Sub", **fused)
    parts = model.add("MUL", shape, x, gain), model.add("MUL", shape, below, depth)
    return write("m.tflite", model.data(model.add("SELECT_V2", shape, model.add("GREATER", shape, x, zero), *parts)))


def test_selu_keeps_its_rounded_constants_and_nothing_else_passes_for_it():
    rows = rows_for(NET)
    sums = rows @ FIRST.weights.T + FIRST.biases
    wanted = np.where(sums > 0, 1.05078125 * sums, 1.7578125 * np.expm1(sums))
    np.testing.assert_allclose(forward(flatnet.load(half_selu()), rows), wanted, atol=1e-6)
    for change in ({"depth": 1.5}, RELU):
        assert "not a chain of dense layers" in cli("inspect", half_selu(**change), status=2).stderr


PRUNED = np.float32([[0, 0, 1, 2, 0, 3], [0, 0, 0, 0, 0, 0], [4, 0, 0, 0, 5, 6], [0, 7, 0, 0, 0, 0]])


def sparse_parts(block=1):
    """SciPy compresses the weights."""
    matrix = scipy.sparse.bsr_array(PRUNED, blocksize=(block, block))
    matrix.sort_indices()
    return {
        "shape": [4, 6],
        "values": matrix.data.ravel().tolist(),
        "starts": matrix.indptr.tolist(),
        "indices": matrix.indices.tolist(),
        "sizes": [4 // block, *([block, block] if block > 1 else [])],
        "order": [0, 1, 2, 3] if block > 1 else [0, 1],
        "blocked": [0, 1] if block > 1 else [],
    }


def sparse_model(block=1, index="Int32", dtype="float32", **changes):
    parts, model = sparse_parts(block) | changes, Builder((1, 6))
    levels = [filled(schema.DimensionMetadataT(), denseSize=size) for size in parts["sizes"]]
    levels.insert(1, sparse := filled(schema.DimensionMetadataT(), format=schema.DimensionType.SPARSE_CSR))
    for field, part in (("arraySegments", "starts"), ("arrayIndices", "indices")):
        setattr(sparse, field, filled(getattr(schema, f"{index}VectorT")(), values=parts[part]))
        setattr(sparse, f"{field}Type", getattr(schema.SparseIndexVector, f"{index}Vector"))
    stored = model.tensor(parts["shape"], np.array(parts["values"], dtype), [1.0] if dtype == "int8" else None)
    model.graph.tensors[stored].sparsity = filled(
        schema.SparsityParametersT(), traversalOrder=parts["order"], blockMap=parts["blocked"], dimMetadata=levels
    )
    weights = model.add("DENSIFY", (4, 6), stored)
    model.graph.tensors[weights].type = model.graph.tensors[stored].type
    model.graph.tensors[weights].quantization = model.graph.tensors[stored].quantization
    weights = weights if dtype == "float32" else model.add("DEQUANTIZE", (4, 6), weights)
    return model.data(model.dense(0, FIRST, weights=weights))


@pytest.mark.parametrize("block", [1, 2])
@pytest.mark.parametrize(("index", "dtype"), [("Uint8", "float32"), ("Uint16", "float16"), ("Int32", "int8")])
def test_sparse_weights(block, index, dtype):
    assert "Ran original file" in cli("convert", write("m.tflite", sparse_model(block, index, dtype)), "m.json").stderr
    assert flatnet.load("m.json").layers[0].weights.tolist() == PRUNED.tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"values": [1, 2]}, "2 values for 7 places"),
        ({"starts": [0, 3, 2, 6, 7]}, "segments do not divide"),
        ({"starts": [0, 3, 7]}, "segments do not divide"),
        ({"indices": [2, 3, 6, 0, 4, 5, 1]}, "out of range"),
        ({"indices": [2, 3, 5, -1, 4, 5, 1]}, "out of range"),
        ({"indices": [2, 2, 5, 0, 4, 5, 1]}, "out of order"),
        ({"sizes": [5]}, "wrong size"),
        ({"sizes": [4, 1]}, "levels do not match"),
        ({"order": [1, 0]}, "axes in an order"),
        ({"block": 2, "blocked": [1, 0]}, "axes in an order"),
        ({"block": 2, "sizes": [2, 2, 4]}, "blocks do not fill"),
        ({"shape": [4, 2**30]}, "limit"),
    ],
)
def test_sparse_weights_that_were_edited(changes, message):
    assert message in cli("inspect", write("m.tflite", sparse_model(**changes)), status=2).stderr


@settings(max_examples=300 * FACTOR)
@given(st.sampled_from([1, 2]), st.data())
def test_fuzzed_sparse_weights_are_refused_or_lose_no_value(block, data):
    parts = sparse_parts(block)
    for name in data.draw(st.lists(st.sampled_from(list(parts)), min_size=1, max_size=2)):
        start, length = data.draw(st.integers(0, len(parts[name]))), data.draw(st.integers(0, 2))
        numbers = st.integers(-1, 8) | st.sampled_from([2**31 - 1, -(2**31)])
        parts[name][start : start + length] = data.draw(st.lists(numbers, max_size=2))
    try:
        weights = flatnet.load(write("m.tflite", sparse_model(**parts))).layers[0].weights
    except flatnet.FlatnetError as error:
        assert is_foreseen(error)  # noqa: PT017
    else:
        assert sorted(weights[weights != 0]) == sorted(np.float32([each for each in parts["values"] if each]))


def test_refusals():
    model = Builder()
    write("m.tflite", model.data(model.add("FLOOR", (1, 4), model.dense(0, FIRST))))
    assert "FLOOR operator 't4' is not" in cli("inspect", "m.tflite", status=2).stderr
    assert "cut short" in cli("inspect", write("m.tflite", chain()[:200]), status=2).stderr
    assert "not a TFLite model" in cli("inspect", write("m.tflite", "1, 2, 3"), status=2).stderr
    assert "limit" in cli("inspect", write("m.tflite", chain((10**5, 10**5))), status=2).stderr


@settings(max_examples=300 * FACTOR)
@given(damaged([chain(), sparse_model(), sparse_model(block=2)]))
def test_a_fuzzed_file_is_read_or_refused_with_a_reason(data):
    try:
        assert flatnet.load(write("m.tflite", data), format="tflite").dtype == "float32"
    except flatnet.FlatnetError as error:
        assert is_foreseen(error)  # noqa: PT017


def test_it_imports_neither_onnx_nor_anything_for_other_files():
    flatnet.save(NET, "plain.json")
    program = "import sys, flatnet; flatnet.load(sys.argv[1]); print({'ai_edge_litert', 'onnx'} & sys.modules.keys())"
    assert process(program, "plain.json", python=["-c"]).stdout == "set()\n"
    assert process(program, write("m.tflite", chain()), python=["-c"]).stdout == "{'ai_edge_litert'}\n"


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_litert_opens_no_connection():
    command = [sys.executable, "-m", "flatnet", "convert", write("m.tflite", chain()), "m.json"]
    tracing = ["strace", "--follow-forks", "--trace=%network,openat", "--output=calls.txt"]
    assert b"Ran original file" in subprocess.run([*tracing, *command], check=True, capture_output=True).stderr
    calls = Path("calls.txt").read_text()
    assert ("ai_edge_litert" in calls, " socket(" in calls, " connect(" in calls) == (True, False, False)


def test_without_the_plugin_the_message_names_it(monkeypatch):
    monkeypatch.setenv("FLATNET_DISABLE_PLUGINS", "flatnet-tflite")
    assert "plugins/flatnet-tflite" in process("inspect", write("model", chain()), status=2).stderr
