import json

import numpy as np
import pytest

import flatnet
import flatnet.testing
from benchmarks.faults import FAULTS, Faulty
from benchmarks.honest import Sequential
from benchmarks.verification_study import study
from tests.helpers import (
    BACKENDS,
    IRIS,
    IRIS_ROWS,
    TRUTH_TABLE,
    XOR,
    XOR_FILE,
    XOR_INPUTS,
    cli,
    forward,
    make,
    rows_for,
    write,
)

ONLY_NUMPY = ["--backend", "numpy"]


class Altered(flatnet.Backend):
    """NumPy, with the network changed on the way in, or the batch and the outputs on the way through."""

    name = "altered"
    activations = frozenset(flatnet.ACTIVATIONS)

    def __init__(self, network=lambda network: network, call=lambda run, batch: run(batch)):
        self.network, self.call = network, call

    def prepare(self, network):
        run = flatnet.prepare(self.network(network), "numpy")
        return lambda batch: self.call(run, batch)


def nudged(network, layer, place=(0, 0)):
    layers = [[each.weights.copy(), each.biases, each.activation] for each in network.layers]
    if layer < len(layers):
        layers[layer][0][place] *= 1.01
    return flatnet.Network.from_layers(layers, network.input_steps, network.output_steps)


def last_result(network, backend, **options):
    return flatnet.verify(network, backends=[backend], **options).results[-1]


@pytest.mark.study
def test_a_slice_of_the_study():
    found = study(range(32))
    assert (found.false_alarms, found.missed) == ([], [])
    assert all(found.planted[fault] >= 3 for fault in FAULTS)


def test_the_command_shows_a_row_for_each_backend():
    said = cli("verify", XOR_FILE).stdout
    assert all(f"\n{name} " in said for name in BACKENDS)
    assert "100% of hidden neurons" in said
    assert "layout and activations are unchecked" in said


def test_the_producers_outputs_tell_a_wrong_layout():
    said = cli("verify", *IRIS, *IRIS_ROWS, *ONLY_NUMPY).stdout
    assert "same top class in 30 of 30" in said
    assert "unchecked" not in said
    wrong = [word if word != "sklearn-packed" else "keras" for word in IRIS]
    assert "expected failed" in cli("verify", *wrong, *IRIS_ROWS, *ONLY_NUMPY, status=1).stdout


@pytest.mark.parametrize(
    "text", ["0\n1\n1\n0\n", "0,1,1,0\n", "0\n0.0\n1.0\n1.0\n0.0\n", "y\n0\n1\n1\n0\n", "[0, 1, 1, 0]"]
)
def test_expected_outputs_as_people_write_them(text):
    cli("verify", XOR_FILE, "--inputs", XOR_INPUTS, "--expected", write("y.txt", text), *ONLY_NUMPY)


def test_few_decimals_are_allowed_for_but_never_fewer_than_four():
    network = make([3, 5, 2])
    rows = rows_for(network, 40)
    exact = forward(network, rows)

    def agrees(expected, **options):
        return flatnet.verify(network, rows, expected, ["numpy"], **options).ok

    assert agrees(exact.round(4))
    assert agrees([[float(f"{value:.6g}") for value in row] for row in exact])
    assert agrees(flatnet.prepare(network.astype("float32"), Sequential())(rows))
    assert not agrees(exact.round(3))
    assert agrees(exact.round(3), atol=1e-3)
    assert not agrees(exact + 4e-5)
    assert not flatnet.verify(flatnet.Network(XOR[0], [*XOR[1][:-1], 0.3]), TRUTH_TABLE, [0, 1, 1, 0], ["numpy"]).ok


def test_what_float32_could_lose_does_not_excuse_a_wrong_reading():
    steps = [flatnet.Shift([-1.7e9, 0])]
    right, wrong = (make([2, 6, 1], seed=seed).with_steps(steps) for seed in (0, 1))
    rows = rows_for(right) + np.array([1.7e9, 0])
    verdicts = [flatnet.verify(each, rows, forward(right, rows), ["numpy"]).ok for each in (right, wrong)]
    assert verdicts == [True, False]


def test_a_fixed_tolerance_replaces_the_derived_one():
    network, off = make([3, 4, 2]), Altered(call=lambda run, batch: run(batch) + 1e-3)
    assert [last_result(network, off, **options).status for options in ({}, {"atol": 2e-3}, {"atol": 5e-4})] == [
        "failed",
        "passed",
        "failed",
    ]
    rows = rows_for(network)
    assert last_result(network, Altered(call=lambda run, batch: run(batch) * 1.001), rtol=2e-3).status == "passed"
    beside_expected = flatnet.verify(network, rows, forward(network, rows), [off], atol=1)
    assert [result.status for result in beside_expected.results] == ["passed", "failed", "passed"]
    assert "pass means little" in str(flatnet.verify(network, backends=["numpy"], atol=100))
    assert not flatnet.verify(network, backends=["numpy"]).notes


def test_nan_must_meet_nan():
    network, rows = flatnet.Network(*XOR), [[np.nan, 0], [1, 0]]
    assert flatnet.verify(network, rows, backends=BACKENDS).ok
    assert (
        last_result(network, Altered(call=lambda run, batch: np.nan_to_num(run(batch))), inputs=rows).status == "failed"
    )
    assert last_result(network, Altered(call=lambda run, batch: run(batch) * np.nan), atol=1e9).status == "failed"


@pytest.mark.parametrize("layer", range(3))
def test_a_fault_is_traced_to_its_layer_and_its_row_reproduces_it(layer):
    network = make([4, 6, 5, 3], "tanh")
    by_content = Faulty("one weight off by 1%", network.layers[layer].weights)
    for backend in (by_content, Altered(lambda each: nudged(each, layer))):
        result = last_result(network, backend)
        assert (result.status, result.layer) == ("failed", layer + 1)
        assert last_result(network, backend, inputs=[result.worst.input]).worst.got == pytest.approx(result.worst.got)


@pytest.mark.parametrize(
    ("fault", "layer"), [("ReLU missing", 1), ("ReLU also on the output", 3), ("float32 claimed as float64", None)]
)
def test_a_layer_is_named_only_on_evidence(fault, layer):
    result = last_result(make([4, 6, 5, 3]), Faulty(fault))
    assert (result.status, result.layer) == ("failed", layer)


def test_an_offset_on_the_output_is_not_blamed_on_the_first_layer():
    assert last_result(make([4, 6, 5, 3]), Altered(call=lambda run, batch: run(batch) + 0.1)).layer is None


def test_a_dead_neuron_hides_nothing():
    network = flatnet.Network([1, 2, 1], [1, 1, 0, -1e12, 1, 1, 0])
    assert flatnet.verify(network, [[-1], [1]], backends=["numpy"]).coverage == 0.5
    result = last_result(network, Faulty("one weight off by 1%", network.layers[1].weights, 1), inputs=[[-1], [1]])
    assert (result.status, result.layer) == ("failed", 2)
    assert not flatnet.verify(network, [[-1], [1]], other=nudged(network, 1, (0, 1))).ok


def test_probes_cover_the_range_that_the_steps_imply():
    network = make([3, 20, 2]).with_steps([flatnet.Clip(1e6, 1e6 + 4), flatnet.Shift(-1e6 - 2)])
    assert flatnet.verify(network, backends=["numpy"]).coverage > 0.9


@pytest.mark.parametrize(
    "call", [lambda run, batch: 1 / 0, lambda run, batch: run(batch).ravel(), lambda run, batch: None]
)
def test_an_error_belongs_to_its_backend(call):
    report = flatnet.verify(flatnet.Network(*XOR), backends=[Altered(call=call), "numpy"])
    assert [result.status for result in report.results] == ["passed", "errored", "passed"]
    assert not report.ok


def test_one_result_is_no_verdict():
    assert "No verdict" in cli("verify", XOR_FILE, "--backend", "pure", status=2).stdout
    only_float32 = Altered()
    only_float32.dtypes = ["float32"]
    assert flatnet.verify(flatnet.Network(*XOR), backends=[only_float32]).verdict == "inconclusive"


def test_the_reference_takes_a_share_of_a_large_network():
    pure, numpy = flatnet.verify(make([400, 300, 10]), backends=["numpy"]).results
    assert 3 <= pure.rows < numpy.rows == 257


def test_json_is_stable():
    wrong = write("y.csv", "0\n1\nnan\n0\n")
    report = json.loads(
        cli("verify", XOR_FILE, "--inputs", XOR_INPUTS, "--expected", wrong, *ONLY_NUMPY, "--json", status=1).stdout
    )
    assert list(report) == ["schema", "ok", "verdict", "network", "rows", "probed", "coverage", "results", "notes"]
    result = report["results"][-1]
    assert list(result) == ["name", "kind", "status", "rows", "worst", "layer", "same_class", "reason"]
    del result["worst"]["allowed"]
    assert result["worst"] == {
        "row": 3,
        "output": 1,
        "got": "nan",
        "reference": 1,
        "error": "inf",
        "input": [1, 0],
        "layer_alone": None,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expected": [0]}, "inputs too"),
        ({"inputs": []}, "no rows"),
        ({"inputs": TRUTH_TABLE, "expected": [0]}, "4 rows"),
        ({"atol": -1}, "atol="),
    ],
)
def test_nothing_to_compare(options, message):
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.verify(flatnet.Network(*XOR), **options)


@pytest.mark.parametrize("backend", [*BACKENDS, Faulty(None), Sequential()])
def test_honest_backends_pass_the_kit(backend):
    flatnet.testing.assert_conforms(backend)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_kit_rejects_each_planted_fault(fault):
    with pytest.raises(AssertionError, match="faulty failed"):
        flatnet.testing.assert_conforms(Faulty(fault))


def _mutating(run, batch):
    outputs = run(batch)
    batch[:] = 0
    return outputs


def _skipping_zero_weights(run, batch):
    return run(batch if run.network.layers[0].weights.any() else np.nan_to_num(batch))


def _reusing(run, batch, buffers={}):  # noqa: B006
    outputs = run(batch)
    buffer = buffers.setdefault((outputs.shape, outputs.dtype), outputs)
    buffer[:] = outputs
    return buffer


@pytest.mark.parametrize(
    ("call", "check"),
    [
        (lambda run, batch: np.nan_to_num(run(batch)), "NaN stays in its row"),
        (_skipping_zero_weights, "NaN stays in its row"),
        (_mutating, "inputs untouched"),
        (_reusing, "outputs unshared"),
    ],
)
def test_the_kit_rejects_bad_manners(call, check):
    outcomes = flatnet.testing.check_backend(Altered(call=call)).outcomes
    assert f"float64: {check}" in [outcome.check for outcome in outcomes if outcome.status == "failed"]
