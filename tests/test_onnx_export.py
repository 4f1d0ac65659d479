import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings

import flatnet
from tests.helpers import (
    DTYPES,
    SPELLINGS,
    XOR_FILE,
    assert_same_bits,
    assert_within_rounding,
    cli,
    forward,
    general_networks,
    make,
    networks,
    process,
    rows_for,
    with_every_operation,
)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("activation", SPELLINGS)
@pytest.mark.parametrize("seed", range(3))
def test_a_plain_session_runs_every_activation_beside_every_step(dtype, activation, seed):
    network = make([3, 5, 4], activation, activation, dtype, steps=True)
    network = network.with_steps(network.input_steps, network.output_steps[seed:])
    flatnet.save(network, "net.onnx")
    onnx.checker.check_model("net.onnx", full_check=True)
    session = onnxruntime.InferenceSession("net.onnx")
    for rows in (rows_for(network, 1), rows_for(network, 7)):
        wanted, tolerance = forward(network, rows), 1e-5 if dtype == "float32" else 1e-13
        np.testing.assert_allclose(session.run(["output"], {"input": rows})[0], wanted, atol=tolerance, rtol=0)


def test_the_same_bytes_each_time_and_no_paths():
    said = process("convert", XOR_FILE, "a.onnx").stderr
    assert "float64 input" in said
    assert "--dtype float32" in said
    cli("convert", XOR_FILE, "b.onnx")
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes()
    assert os.sep.encode() not in Path("a.onnx").read_bytes()
    model = onnx.load("a.onnx")
    assert (model.ir_version, model.opset_import[0].version) == (7, 13)
    assert [tensor.name for tensor in model.graph.initializer] == [
        "layer1.weight",
        "layer1.bias",
        "layer2.weight",
        "layer2.bias",
    ]


@settings(max_examples=300)
@given(networks())
def test_export_then_import_is_the_same_network(network):
    flatnet.save(network, "net.onnx")
    assert_same_bits(flatnet.load("net.onnx"), network)


@settings(max_examples=400)
@given(general_networks())
def test_any_operations_run_in_a_plain_session_and_come_back_bit_for_bit(network):
    flatnet.save(network, "net.onnx")
    onnx.checker.check_model("net.onnx", full_check=True)
    rows = rows_for(network)
    assert_within_rounding(onnxruntime.InferenceSession("net.onnx").run(None, {"input": rows})[0], network, rows)
    assert_same_bits(flatnet.load("net.onnx"), network)


def test_float64_is_never_narrowed():
    flatnet.save(with_every_operation(3), "net.onnx")
    graph = onnx.load("net.onnx").graph
    assert {tensor.data_type for tensor in graph.initializer} == {onnx.TensorProto.DOUBLE}
    assert not any(node.op_type == "Cast" or any(each.f for each in node.attribute) for node in graph.node)


def test_convert_runs_what_it_wrote(monkeypatch):
    def with_tanh(model, *arguments, **keywords):
        contents = model if isinstance(model, bytes) else Path(model).read_bytes()
        return load(contents.replace(b"Relu", b"Tanh"), *arguments, **keywords)

    load = onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "InferenceSession", with_tanh)
    assert "was not written" in cli("convert", XOR_FILE, "net.onnx", status=1).stderr
    assert not list(Path().iterdir())


def test_past_two_gigabytes():
    network = flatnet.Network([16_400, 16_400], np.broadcast_to(0.0, 16_401 * 16_400))
    with pytest.raises(flatnet.LimitError, match="2 GB"):
        flatnet.save(network, "net.onnx")
