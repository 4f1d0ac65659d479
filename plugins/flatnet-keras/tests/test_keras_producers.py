"""Files that Keras 2, Keras 3 and TF.js themselves saved, against their own `predict`."""

import json
import shutil
import subprocess
from pathlib import Path

import h5py
import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf2onnx
import tf_keras as keras2

import flatnet
from tests.helpers import cli, forward
from tests.keras_models import MODELS, built, inputs_for, randomised, stack

pytestmark = pytest.mark.filterwarnings("ignore")

both_versions = pytest.mark.parametrize("keras", [keras2, keras3], ids=["keras2", "keras3"])


def assert_matches(network, model, output=None):
    rows, inputs = inputs_for(model)
    wanted = model.predict(inputs, verbose=0)
    wanted = wanted if output is None else wanted[output]
    np.testing.assert_allclose(forward(network, rows), wanted.reshape(len(rows), -1), rtol=1e-4, atol=2e-5)


@both_versions
@pytest.mark.parametrize("name", MODELS)
def test_whole_models(name, keras):
    model = built(name, keras)
    for file in ("m.keras", "m.h5"):
        model.save(file)
        assert_matches(flatnet.load(file), model)
    assert flatnet.load("m.keras") == flatnet.load("m.h5")


@both_versions
def test_a_chain_with_scaling_and_batch_normalization_stays_plain(keras):
    built("preprocessing", keras).save("m.keras")
    network = flatnet.load("m.keras")
    assert (network.is_plain, network.sizes, network.dtype) == (True, (4, 6, 5, 3), "float32")


def test_rms_normalization_which_only_keras_3_has():
    model = randomised(stack(keras3, keras3.layers.RMSNormalization(epsilon=0.1)))
    model.save("m.keras")
    assert_matches(flatnet.load("m.keras"), model)


@both_versions
def test_float64(keras):
    layers = [keras.layers.Dense(5, "elu", dtype="float64"), keras.layers.LeakyReLU(0.1, dtype="float64")]
    model = randomised(keras.Sequential([keras.Input((4,), dtype="float64"), *layers]))
    model.save("m.keras")
    rows = inputs_for(model)[0].astype("float64")
    np.testing.assert_allclose(forward(flatnet.load("m.keras"), rows), model.predict(rows, verbose=0), rtol=1e-7)


@both_versions
def test_operators_between_layers(keras):
    given = keras.Input((4,))
    hidden = keras.layers.Dense(4)(given)
    sine = keras.ops.sin(hidden * 3) if keras is keras3 else tf.sin(hidden * 3)
    functions = keras.ops if keras is keras3 else tf.nn
    hidden = functions.elu(functions.leaky_relu(given + sine - 1, 0.05))
    hidden = keras.layers.Dense(2, tf.nn.relu)(inputs=hidden) * np.float32([2, 3])
    model = randomised(keras.Model(given, functions.log_softmax(functions.softmax(hidden))))
    model.save("m.keras")
    assert_matches(flatnet.load("m.keras"), model)


@both_versions
def test_several_outputs_and_named_columns(keras):
    inputs = [keras.Input((1,), name=name) for name in ("dose", "age")]
    trunk = keras.layers.Dense(5, "tanh")(keras.layers.Concatenate()(inputs[::-1]))
    heads = [keras.layers.Dense(width, name=name)(trunk) for name, width in (("action", 2), ("value", 1))]
    model = randomised(keras.Model(inputs, heads))
    model.save("m.keras")
    assert "action, value. Choose one with --graph-output" in cli("inspect", "m.keras", status=2).stderr
    network = flatnet.load("m.keras", graph_output="value")
    assert_matches(network, model, 1)
    assert network.input_names == ("dose", "age")


@both_versions
@pytest.mark.parametrize("file", ["m.weights.h5", "m.h5"])
def test_weights_alone(file, keras):
    if (file, keras) == ("m.h5", keras3):
        pytest.skip("Keras 3 insists on the suffix")
    layers = [keras.layers.Dense(4, "tanh", name=f"z{20 - number}") for number in range(12)]
    model = randomised(keras.Sequential([keras.Input((4,)), *layers, keras.layers.Dropout(0.5), keras.layers.Dense(2)]))
    model.compile("adam", "mse")
    model.fit(np.ones((2, 4)), np.ones((2, 2)), verbose=0)
    model.save_weights(file)
    assert "does not guess" in cli("inspect", file, status=2).stderr
    assert_matches(flatnet.load(file, activation="tanh", output_activation="identity"), model)
    for other in ("residual", "preprocessing"):
        built(other, keras).save_weights(file)
        assert "Save the whole model" in cli("inspect", file, status=2).stderr


@both_versions
@pytest.mark.parametrize(("extra", "message"), [("gain", "model's own"), ("fc", "order"), ("scaling", "rescaling")])
def test_a_subclassed_models_weights_that_do_not_say_enough(extra, message, keras):
    class Own(keras.Model):
        def __init__(self):
            super().__init__()
            self.fc1, self.fc2 = keras.layers.Dense(4), keras.layers.Dense(4)
            self.gain = self.add_weight(shape=(4,), name="gain") if extra == "gain" else 1
            self.fc = {"fc": keras.layers.Dense(4), "scaling": keras.layers.Rescaling(2)}.get(extra, lambda x: x)

        def call(self, x):
            return self.fc(self.fc2(self.fc1(x))) * self.gain

    if (keras, extra) == (keras2, "fc"):
        pytest.skip("Keras 2 does not record the attributes' names")
    file = "m.h5" if (keras, extra) == (keras2, "scaling") else "m.weights.h5"
    (model := Own())(np.ones((1, 4)))
    model.save_weights(file)
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.load(file, activation="relu", output_activation="identity")


def hard_swish(x):
    return x * keras2.backend.hard_sigmoid(x)


def doubled(x):
    return x * 2


@both_versions
@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda layers: layers.Lambda(lambda x: x * 2), "Lambda layer .* never runs"),
        (lambda layers: layers.Dense(6, lambda x: x * 2), "Python lambda as its activation"),
        (lambda layers: layers.Dense(6, hard_swish), "custom activation 'hard_swish'"),
        (lambda layers: layers.UnitNormalization(axis=0), "axis=0"),
        (lambda layers: layers.ReLU(threshold=0.5), "threshold=0.5"),
        (lambda layers: layers.Dense(6, dtype="float16"), "float16"),
        (lambda layers: layers.Softmax(axis=0), "axis=0"),
        (lambda layers: layers.RepeatVector(2), "RepeatVector layer"),
        (lambda layers: layers.Dense(6, doubled), "activation 'doubled'"),
        (lambda layers: type("Dense", (layers.Dense,), {"__module__": "mine"})(6), "not a layer that flatnet reads"),
    ],
)
def test_refusals_by_name(layer, message, keras):
    stack(keras, layer(keras.layers)).save("m.keras")
    with pytest.raises(flatnet.UnsupportedError, match=message):
        flatnet.load("m.keras")


@both_versions
def test_dropout_that_stays_on_is_refused(keras):
    given = keras.Input((4,))
    keras.Model(given, keras.layers.Dropout(0.5)(keras.layers.Dense(3)(given), training=True)).save("m.h5")
    with pytest.raises(flatnet.UnsupportedError, match="training=True"):
        flatnet.load("m.h5")


@pytest.mark.parametrize("name", ["sequential", "hard", "functional"])
def test_tfjs(name):
    subprocess.run(["node", Path(__file__).with_name("save_tfjs.js"), name], check=True, capture_output=True)
    rows, wanted = json.loads(Path("results.json").read_text())
    np.testing.assert_allclose(forward(flatnet.load("model.json"), rows), wanted, rtol=1e-4, atol=2e-5)


@both_versions
@pytest.mark.parametrize("keys", [("size", "age", "rooms"), ("age", "rooms", "size")])
def test_a_dict_of_inputs_names_the_columns(keys, keras):
    inputs = {key: keras.Input((1,)) for key in keys}
    model = randomised(keras.Model(inputs, keras.layers.Dense(2)(keras.layers.Concatenate()(list(inputs.values())))))
    model.save("m.keras")
    rows = np.random.default_rng(0).normal(size=(5, 3)).astype("float32")
    columns = {key: rows[:, [place]] for place, key in enumerate(keys)}
    wanted, run = model.predict(columns, verbose=0), flatnet.prepare(flatnet.load("m.keras"))
    np.testing.assert_allclose(run(dict(reversed(columns.items()))), wanted, atol=1e-5)
    if keys != tuple(sorted(keys)):  # Keras itself takes a list in the order of the sorted keys.
        with pytest.raises(flatnet.DataError, match="does not record the order"):
            run(rows)
        run = flatnet.prepare(flatnet.load("m.keras", input_names=keys))
    np.testing.assert_allclose(run(rows), wanted, atol=1e-5)


@both_versions
@pytest.mark.parametrize(("dtype", "bad"), [("int32", 1.5), ("uint8", 256)])
def test_an_integer_input_takes_only_what_its_type_holds(dtype, bad, keras):
    layers = [keras.layers.Rescaling(0.1), keras.layers.Dense(3)]
    model = randomised(keras.Sequential([keras.Input((2,), dtype=dtype), *layers]))
    model.save("m.keras")
    run, rows = flatnet.prepare(flatnet.load("m.keras")), np.array([[3, 200], [0, 7]])
    np.testing.assert_allclose(run(rows), model.predict(rows, verbose=0), atol=1e-5)
    with pytest.raises(flatnet.DataError, match=f"{bad}.* takes {dtype}"):
        run([[0, bad]])


@both_versions
def test_casts_that_no_rule_on_the_rows_can_follow(keras):
    keras.Sequential([keras.Input((2,), dtype="float16"), keras.layers.Dense(3)]).save("m.keras")
    assert "float16" in cli("inspect", "m.keras", status=2).stderr
    inner = keras.Sequential([keras.Input((6,), dtype="int32"), keras.layers.Rescaling(0.5)])
    stack(keras, inner).save("m.keras")
    assert "within the model to int32" in cli("inspect", "m.keras", status=2).stderr


@pytest.mark.parametrize("function", [keras3.ops.softmax, keras3.ops.log_softmax])
def test_a_softmax_over_all_axes_mixes_rows(function):
    given = keras3.Input((4,))
    keras3.Model(given, function(keras3.layers.Dense(3)(given), axis=None)).save("m.keras")
    assert "mixes the rows" in cli("inspect", "m.keras", status=2).stderr


def test_an_epsilon_of_none_is_the_backends():
    layers = [keras3.layers.Rescaling(1e-4), keras3.layers.RMSNormalization(epsilon=None), keras3.layers.Dense(2)]
    model = randomised(keras3.Sequential([keras3.Input((4,)), *layers]))
    model.save("m.keras")
    assert_matches(flatnet.load("m.keras"), model)


STATED = ["--activation", "relu", "--output-activation", "identity"]


def test_one_shard_is_not_the_weights():
    model = keras3.Sequential([keras3.Input((200,)), *(keras3.layers.Dense(200) for _ in range(4))])
    model.save_weights("m.weights.json", max_shard_size=0.00035)
    shards = sorted(Path().glob("m_*.weights.h5"))
    assert len(shards) > 1
    for shard in [
        "m.weights.json",
        *shards,
        shutil.copy(shards[0], "renamed.weights.h5"),
        shutil.copy(shards[1], "other.weights.h5"),
    ]:
        assert "one shard" in cli("inspect", shard, *STATED, status=2).stderr
    model.save_weights("whole.weights.json", max_shard_size=1)
    assert "200,200,200,200,200" in cli("inspect", "whole_00000.weights.h5", *STATED).stdout


@pytest.mark.parametrize(("mode", "use_bias"), [("int8", False), ("int8", True), ("float8", True)])
def test_quantised_weights_alone(mode, use_bias):
    model = keras3.Sequential([keras3.Input((4,)), keras3.layers.Dense(3, use_bias=use_bias)])
    model.quantize(mode)
    model.save_weights("m.weights.h5")
    assert "quantised" in cli("inspect", "m.weights.h5", *STATED, status=2).stderr


def test_a_dense_layer_that_is_listed_twice():
    twice = keras3.layers.Dense(4)
    model = keras3.Sequential([keras3.Input((4,)), twice, twice, keras3.layers.Dense(2)])
    model.save("m.keras")
    model.save_weights("m.weights.h5")
    for arguments in (["m.keras"], ["m.weights.h5", *STATED]):
        assert "lists one layer twice" in cli("inspect", *arguments, status=2).stderr


def assert_both_files_match(model):
    for file in ("m.keras", "m.h5"):
        model.save(file)
        assert_matches(flatnet.load(file), model)


@pytest.mark.parametrize("is_nested", [False, True])
def test_lora_is_merged_whichever_file_holds_it(is_nested):
    dense = [keras3.layers.Dense(4, "tanh"), keras3.layers.Dense(4, "tanh", use_bias=False), keras3.layers.Dense(2)]
    model = keras3.Sequential([keras3.Input((4,)), *([keras3.Sequential(dense)] if is_nested else dense)])
    dense[0].enable_lora(4, lora_alpha=3)  # Every matrix is square, so that no shape shows a mix-up.
    dense[1].enable_lora(1)
    assert_both_files_match(randomised(model))
    model.save_weights("m.weights.h5")
    assert_matches(flatnet.load("m.weights.h5", activation="tanh", output_activation="identity"), model)


def test_functions_of_keras_ops_as_activations():
    names = "relu relu6 leaky_relu elu celu selu silu gelu softplus softsign hard_tanh hard_sigmoid hard_swish sin exp"
    for name in [*names.split(), "tanh", "sigmoid", "softmax", "log_softmax"]:
        model = randomised(stack(keras3, keras3.layers.Dense(6, getattr(keras3.ops, name))))
        model.save("m.keras")
        assert_matches(flatnet.load("m.keras"), model)


def test_hard_activations_between_layers():
    given = keras3.Input((4,))
    hidden = keras3.ops.hard_swish(keras3.layers.Dense(6)(given))
    model = randomised(keras3.Model(given, keras3.ops.hard_sigmoid(keras3.layers.Dense(3)(hidden))))
    model.save("m.keras")
    assert_matches(flatnet.load("m.keras"), model)


def test_keras_2s_hard_sigmoid_does_not_pass_for_that_of_keras_3():
    stack(keras3, keras3.layers.Dense(6, tf.keras.backend.hard_sigmoid)).save("m.keras")
    assert "custom activation 'hard_sigmoid'" in cli("inspect", "m.keras", status=2).stderr


@both_versions
def test_each_version_has_its_own_floor_under_a_length(keras):
    layers = [keras.layers.Rescaling(1e-8), keras.layers.UnitNormalization(), keras.layers.Dense(2)]
    assert_both_files_match(randomised(keras.Sequential([keras.Input((4,)), *layers])))


@pytest.mark.parametrize(
    ("keras", "fields"),
    [(keras3, {"renorm": True}), (keras2, {"renorm": True, "scale": False}), (keras2, {"virtual_batch_size": 2})],
)
def test_batch_normalization_that_differs_only_in_training(keras, fields):
    assert_both_files_match(randomised(stack(keras, keras.layers.BatchNormalization(**fields))))


def test_a_frozen_gain_is_saved_after_the_offset():
    model = randomised(stack(keras3, norm := keras3.layers.BatchNormalization()))
    norm.gamma.trainable = False
    assert_both_files_match(model)


@both_versions
@pytest.mark.parametrize("frozen", [(), (1,), (2, 3), (0, 1, 2, 3, 4)])
def test_nested_weights_whose_names_are_not_their_layers(frozen, keras):
    (adapted := keras.layers.Normalization()).adapt(np.random.default_rng(0).normal(1, 2, (50, 6)))
    layers = [adapted, keras.layers.Dense(6, "tanh"), keras.layers.BatchNormalization(), keras.layers.Dense(6, "elu")]
    layers.append(keras.Sequential([keras.layers.Dense(6, "tanh"), keras.layers.LayerNormalization()]))
    model = randomised(stack(keras, keras.Sequential(layers, name="inner")))
    for place in frozen:
        layers[place].trainable = False
    assert_both_files_match(model)
    with h5py.File("m.h5", "a") as file:
        group = file["model_weights/inner"]
        renamed = {old: f"old_{at}/{old.rpartition('/')[2]}" for at, old in enumerate(group.attrs["weight_names"])}
        for old, new in renamed.items():
            group.move(old, new)
        group.attrs["weight_names"] = list(renamed.values())
    assert_matches(flatnet.load("m.h5"), model)


@both_versions
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_is_read_in_float32_if_that_is_asked_for(policy, keras):
    def build(dtype):
        layers = [keras.layers.Dense(6, "tanh", dtype=dtype), keras.layers.BatchNormalization(dtype=dtype)]
        return randomised(stack(keras, *layers))

    mixed, rows = build(policy), inputs_for(build("float32"))[0]
    for file in ("m.keras", "m.h5"):
        mixed.save(file)
        assert all(words in cli("inspect", file, status=2).stderr for words in (policy, "--dtype float32"))
        network = flatnet.load(file, dtype="float32")
        assert_matches(network, build("float32"))
        np.testing.assert_allclose(forward(network, rows), mixed.predict(rows, verbose=0), atol=0.1)


@pytest.mark.parametrize("opset", [13, 15, 18])
@pytest.mark.parametrize("rows", [None, 1])
@pytest.mark.parametrize("epsilon", [1e-3, 1e-6])  # Keras 2 fuses the normalisation only from 1.001e-5 on.
def test_layer_normalization_through_tf2onnx(opset, rows, epsilon):
    model = randomised(stack(keras2, keras2.layers.LayerNormalization(epsilon=epsilon)))
    signature = [tf.TensorSpec([rows, *model.input_shape[1:]])]
    tf2onnx.convert.from_function(tf.function(lambda x: model(x)), signature, opset, output_path="m.onnx")
    assert_matches(flatnet.load("m.onnx"), model)
