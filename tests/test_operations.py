"""Networks as sequences of operations: building, running, storing and showing them, and what old plugins are given."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.image import imread

import flatnet
from benchmarks.faults import Faulty
from flatnet import Clip, Dense, Network, Normalize, PRelu, Residual, Scale, Shift
from tests.helpers import (
    BACKENDS,
    DTYPES,
    assert_same_bits,
    assert_within_rounding,
    cli,
    dense,
    forward,
    general_networks,
    make,
    networks,
    process,
    rows_for,
    with_every_operation,
    write,
)

RANDOM = np.random.default_rng(0)
FIRST, INNER, LAST = dense(RANDOM, 2, 5), dense(RANDOM, 5, 5), dense(RANDOM, 5, 3)
BLOCK = Residual([Normalize("layer_norm", 1e-5), INNER, "gelu"])
NET = Network.from_operations([Shift(1), FIRST, BLOCK, PRelu(0.2), LAST, Scale(2)])


def test_a_worked_example():
    operations = [Residual([Dense([[2, 0], [0, 2]], [0, 1]), "relu6"]), Normalize("l2_norm", 0)]
    assert flatnet.prepare(Network.from_operations(operations), "pure")([[1, 1]]).tolist() == [[0.6, 0.8]]


@given(networks())
def test_a_plain_network_is_its_operations(network):
    again = Network.from_operations(network.operations)
    assert again.params.tobytes() == network.params.tobytes()
    assert (again.activations, again.input_steps) == (network.activations, network.input_steps)


@pytest.mark.parametrize("member", [lambda: NET.layers, lambda: NET.activations, lambda: NET.params, NET.to_flat])
def test_no_older_code_can_compute_part_of_it(member):
    with pytest.raises(flatnet.UnsupportedError, match="not a plain chain"):
        member()


def test_it_is_immutable_and_owns_its_numbers():
    weights = np.ones((2, 2))
    network = Network.from_operations(["tanh", Dense(weights)])
    weights[:] = 0
    assert network.operations[1].weights.all()
    with pytest.raises(ValueError, match="WRITEABLE"):
        network.operations[1].weights.setflags(write=True)
    with pytest.raises(AttributeError):
        network.operations = ()
    assert (NET.sizes, NET.astype("float32").dtype) == ((2, 5, 5, 3), "float32")
    assert {pickle.loads(pickle.dumps(NET)), NET.with_steps([Shift(1)], [Scale(2)])} == {NET} != {NET.with_steps()}


@pytest.mark.parametrize(
    ("alias", "name"), [("Swish", "silu"), ("tansig", "tanh"), ("logsig", "sigmoid"), ("purelin", "identity")]
)
def test_aliases(alias, name):
    assert flatnet.Activation(alias) == name


def nested(depth, times=1):
    return [INNER] if depth == 0 else [Residual(nested(depth - 1, times))] * times


@pytest.mark.parametrize(
    ("operations", "message"),
    [
        (lambda: ["relu"], "at least one dense layer"),
        (lambda: [FIRST, FIRST], "Layer 2 takes 2 inputs, but the one before gives 5"),
        (lambda: [FIRST, Residual([LAST])], "adds 3 values from its body to 5"),
        (lambda: [FIRST, Residual([])], "at least one operation"),
        (lambda: [FIRST, PRelu([1, 2]), LAST], "one for each of 5"),
        (lambda: [FIRST, Normalize("layer_norm", -1)], "epsilon"),
        (lambda: [FIRST, Normalize("batch_norm", 1)], "Unknown normalization"),
        (lambda: ["tanh", Dense([[np.nan]])], "finite"),
        (lambda: [FIRST, 3], "must be a Dense"),
        (lambda: nested(17), "limit of 16"),
        (lambda: nested(16, times=9), "limit of 10,000"),
    ],
)
def test_bad_operations(operations, message):
    with pytest.raises(flatnet.FlatnetError, match=message):
        Network.from_operations(operations())


@settings(max_examples=200)
@given(general_networks(), st.sampled_from(BACKENDS))
def test_every_backend_runs_any_operations(network, backend):
    rows = rows_for(network)
    assert_within_rounding(flatnet.prepare(network, backend)(rows), network, rows)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", flatnet.ACTIVATIONS)
def test_each_activation_to_the_precision_of_its_dtype(name, backend, dtype):
    rows = np.r_[np.linspace(-30, 30, 4001), np.geomspace(1e-9, 1, 99)].astype(dtype)[:, None]
    network, unit = Network([1, 1], np.array([1, 0], dtype), [name]), np.finfo(dtype).eps
    got = flatnet.prepare(network, backend)(rows)
    wanted = forward(network, rows)
    size = np.abs(rows) if (name, backend) == ("silu", "onnx") else 0  # Its sigmoid has an absolute error.
    assert (np.abs(got - wanted) <= 8 * unit * (1 + np.abs(wanted)) + unit * size).all()


@pytest.mark.parametrize("middle", [Residual(["relu"]), Clip(-1, 1), PRelu(0.25), Normalize("l2_norm", 1024)])
def test_every_backend_rounds_ties_alike(middle):
    first, last = (Dense(layer.weights.round(2), layer.biases.round(2)) for layer in (FIRST, LAST))
    gain = Scale(1024 if isinstance(middle, Normalize) else 1)
    flatnet.save(Network.from_operations([first, middle, gain, last]), "net.json")
    np.savetxt("rows.csv", np.random.default_rng(0).normal(size=(600, 2)).round(1), "%.1f", ",")
    assert len({cli("run", "net.json", "rows.csv", "--backend", name).stdout for name in BACKENDS}) == 1


@given(general_networks())
def test_the_file_round_trips(network):
    flatnet.save(network, "net.json")
    assert_same_bits(flatnet.load("net.json"), network)


@pytest.mark.parametrize(
    ("network", "version"), [(make([2, 3, 1], "elu:0.5", steps=True), 1), (make([2, 3, 1], "gelu"), 2), (NET, 2)]
)
def test_the_file_has_the_oldest_version_that_can_hold_it(network, version):
    flatnet.save(network, "net.json")
    assert json.loads(Path("net.json").read_text())["version"] == version


LAYER = {"kind": "dense", "weights": [[1, 2], [3, 4], [5, 6]], "biases": [0, 0, 0]}


def deep(levels):
    return [LAYER] if levels == 0 else [{"kind": "residual", "body": deep(levels - 1)}]


@pytest.mark.parametrize(
    ("operations", "message"),
    [
        ([LAYER, {"kind": "activation", "name": "tanh"}, {"kind": "prelu", "slopes": 1}, LAYER], "Layer 2 takes 2"),
        (deep(1), "adds 3 values from its body to 2"),
        (deep(17), "limit of 16 residual blocks"),
        ([LAYER, {"kind": "rms_norm", "epsilon": -1e-5}], r"operations\[1\]: The epsilon"),
        ([LAYER, {"kind": "rms_norm", "epsilon": "small"}], "The epsilon"),
        ([LAYER, {"kind": "rms_norm"}], "whose fields are epsilon, but it has none"),
        ([LAYER | {"activation": "relu"}], "but it has 'activation'"),
        ([{"kind": "residual", "body": [LAYER | {"weights": [[1, 2], [3]]}]}], r"operations\[0\]\.body\[0\]"),
        ([LAYER | {"biases": [0, True, 0]}], "true or false"),
        ([LAYER, {"kind": "activation", "name": "gleu"}], "Did you mean"),
        ([LAYER, "relu"], "needs a kind"),
        ([], "at least one dense layer"),
        (LAYER, "must be a list"),
    ],
)
def test_a_malformed_file(operations, message):
    path = write("net.json", json.dumps({"format": "flatnet", "version": 2, "operations": operations}))
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.load(path)


def test_commands():
    flatnet.save(NET, "net.json")
    said = cli("inspect", "net.json").stdout
    assert all(words in said for words in ("63 parameters", "residual", "  layer_norm with epsilon 1e-05", "  gelu"))
    facts = json.loads(cli("inspect", "net.json", "--json").stdout)
    assert [each["kind"] for each in facts["operations"][2]["body"]] == ["layer_norm", "dense", "activation"]
    cli("plot", "net.json", "-o", "net.png")
    assert len(np.unique(imread("net.png").reshape(-1, 4), axis=0)) > 20
    cli("convert", "net.json", "net.onnx", "--dtype", "float32", "--input-mean", "3")
    cli("verify", "net.json", "net.onnx", "--input-mean", "3")
    assert "no flat list can hold it" in cli("convert", "net.json", "net.npy", status=2).stderr
    assert "contradicts" in cli("inspect", "net.json", "--activation", "relu", status=2).stderr


@pytest.mark.parametrize("dtype", DTYPES)
def test_verify_takes_every_operation(dtype):
    assert flatnet.verify(with_every_operation(7, dtype), backends=BACKENDS).ok


@pytest.mark.parametrize(
    ("fault", "layer"),
    [("wrong epsilon", 1), ("variance over n - 1", 1), ("tanh GELU in place of exact", 2), ("missing shortcut", 2)],
)
def test_a_fault_is_located(fault, layer):
    result = flatnet.verify(NET.astype("float32"), backends=[Faulty(fault)]).results[-1]
    assert (result.status, result.layer) == ("failed", layer)


def test_a_far_clip_inside_a_block_is_hunted_down():
    first, second = (
        Network.from_operations([FIRST, Residual([INNER, Clip(high=top)]), LAST]) for top in (1e20, np.inf)
    )
    assert flatnet.verify(first, other=second).verdict == flatnet.verify(second, other=first).verdict == "disagree"


OLD_PLUGIN = """
    import numpy as np, flatnet
    class Old(flatnet.Backend):
        name, activations = "old", ("identity", "tanh")
        def prepare(self, network):
            def forward(batch):
                for layer in network.layers:
                    batch = batch @ layer.weights.T + layer.biases
                    batch = np.tanh(batch) if layer.activation == "tanh" else batch
                return batch
            return forward
    class Summary(flatnet.Format):
        name, suffixes = "summary", (".summary",)
        def write(self, network, path): path.write_text(str(network.sizes))
    @flatnet.hookimpl
    def flatnet_backends(): return [Old()]
    @flatnet.hookimpl
    def flatnet_formats(): return [Summary()]
"""


@pytest.mark.parametrize(
    ("network", "missing"),
    [
        (make([2, 3, 1], "tanh", steps=True), None),
        (make([2, 3, 1], "gelu"), "gelu"),
        (NET, "layer_norm"),
        (Network.from_operations(["tanh", FIRST]), "outside a plain chain"),
    ],
)
def test_a_plugin_is_given_only_what_it_declared(install, network, missing):
    install("flatnet-old", OLD_PLUGIN)
    flatnet.save(network, "net.json")
    report = process("verify", "net.json", "--backend", "numpy", "--backend", "old", "--json").stdout
    result = json.loads(report)["results"][-1]
    written = process("convert", "net.json", "a.summary", status=2 if missing else 0)
    assert result["status"] == ("skipped" if missing else "passed")
    assert missing is None or (missing in result["reason"] and missing in written.stderr)


@pytest.mark.parametrize("line", ['name, activations = "old", ', 'name, suffixes = "summary", '])
def test_a_plugin_that_declares_every_activation_is_not_loaded(install, line):
    declaration = next(each for each in OLD_PLUGIN.splitlines() if line in each)
    install("flatnet-old", OLD_PLUGIN.replace(declaration, f"{declaration}; activations = flatnet.ACTIVATIONS"))
    flatnet.save(make([2, 3, 1], "tanh"), "net.json")
    assert "flatnet.ACTIVATIONS" in process("verify", "net.json", "--backend", "old", status=2).stderr


def test_a_backend_object_that_declares_every_activation_is_refused():
    class Boastful(flatnet.Backend):
        name, activations = "boastful", flatnet.ACTIVATIONS

        def prepare(self, network):
            return lambda batch: batch

    with pytest.raises(flatnet.PluginError, match="List by name"):
        flatnet.prepare(make([2, 3, 2], "gelu"), Boastful())


def test_a_target_is_offered_only_the_formulas_that_it_can_compute():
    basics = ["constant", "add", "sub", "mul", "div", "neg", "abs", "min", "max", "where_negative"]
    assert set(flatnet.spellable(basics)) == {
        "identity",
        "relu",
        "leaky_relu",
        "softsign",
        "relu6",
        "hard_swish",
        "sin",
    }
    assert set(flatnet.spellable([*basics, "power_of_two"])) == set(flatnet.ACTIVATIONS) - {"softmax", "log_softmax"}
