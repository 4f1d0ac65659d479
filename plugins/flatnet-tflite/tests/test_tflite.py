"""Files that are built here with LiteRT's schema: unusual ones, and bad ones. This needs no TensorFlow."""

import shutil
import subprocess
import sys
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings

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
        data = None if values is None else np.frombuffer(np.ascontiguousarray(values).tobytes(), np.uint8)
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


def test_refusals():
    model = Builder()
    write("m.tflite", model.data(model.add("HARD_SWISH", (1, 4), model.dense(0, FIRST))))
    assert "HARD_SWISH operator 't4' is not" in cli("inspect", "m.tflite", status=2).stderr
    assert "cut short" in cli("inspect", write("m.tflite", chain()[:200]), status=2).stderr
    assert "not a TFLite model" in cli("inspect", write("m.tflite", "1, 2, 3"), status=2).stderr
    assert "limit" in cli("inspect", write("m.tflite", chain((10**5, 10**5))), status=2).stderr


@settings(max_examples=300 * FACTOR)
@given(damaged([chain()]))
def test_a_damaged_file_is_read_or_refused_with_a_reason(data):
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
