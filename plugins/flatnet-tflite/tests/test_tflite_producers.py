"""Files from TensorFlow's converter, against the Keras models that they were made from."""

from itertools import permutations
from pathlib import Path

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras2

import flatnet
from flatnet_tflite.model import Model
from tests.helpers import cli, forward, numbers
from tests.keras_models import MODELS, built, inputs_for, randomised, stack

pytestmark = pytest.mark.filterwarnings("ignore")


def convert(model, types=None, **settings):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    vars(converter).update(settings)
    converter.target_spec.supported_types = types or []
    Path("m.tflite").write_bytes(converter.convert())


def assert_checked(*options):
    assert "Ran original file" in cli("convert", "m.tflite", "m.json", *options).stderr


@pytest.mark.parametrize("keras", [keras2, keras3], ids=["keras2", "keras3"])
@pytest.mark.parametrize("name", MODELS)
def test_float32(name, keras):
    convert(model := built(name, keras))
    rows, inputs = inputs_for(model)
    order = []
    if len(model.inputs) > 1:
        assert "--input-names" in cli("inspect", "m.tflite", status=2).stderr
        order = ["--input-names", ",".join(port.name for port in model.inputs)]
    assert_checked(*order)
    wanted = model.predict(inputs, verbose=0).reshape(len(rows), -1)
    np.testing.assert_allclose(forward(flatnet.load("m.json"), rows), wanted, rtol=1e-4, atol=2e-5)


def test_named_inputs_go_by_name_or_in_the_order_that_is_stated():
    names = ["temp", "humidity", "wind"]
    given = [keras3.Input((1,), name=name) for name in names]
    convert(model := randomised(keras3.Model(given, keras3.layers.Dense(2)(keras3.layers.Concatenate()(given)))))
    rows, inputs = inputs_for(model)
    wanted = model.predict(inputs, verbose=0)
    np.savetxt("bare.csv", rows, delimiter=",")
    np.savetxt("named.csv", rows, delimiter=",", header=",".join(names), comments="")
    assert "does not record the order" in cli("run", "m.tflite", "bare.csv", status=2).stderr
    for arguments in (["named.csv"], ["bare.csv", "--input-names", ",".join(names)]):
        np.testing.assert_allclose(numbers(cli("run", "m.tflite", *arguments).stdout), wanted, atol=1e-4)
    for order in permutations(names):
        assert_checked("--input-names", ",".join(order))


@pytest.mark.parametrize(
    "mix",
    [
        lambda x: x - tf.reduce_mean(x, axis=0, keepdims=True),
        lambda x: x / tf.reduce_sum(x * x) ** 0.5,
        lambda x: tf.reshape(tf.nn.softmax(tf.reshape(x, [1, -1])), [-1, 6]),
        lambda x: tf.transpose(tf.nn.softmax(tf.transpose(x))),
    ],
)
def test_a_model_that_mixes_the_rows_of_a_batch_of_any_size(mix):
    convert(stack(keras3, keras3.layers.Lambda(mix, output_shape=(6,))))
    assert "not a chain of dense layers" in cli("inspect", "m.tflite", status=2).stderr


def test_what_only_keras_3_has():
    model = randomised(stack(keras3, keras3.layers.RMSNormalization(), keras3.layers.UnitNormalization()))
    convert(model)
    rows, _ = inputs_for(model)
    np.testing.assert_allclose(forward(flatnet.load("m.tflite"), rows), model.predict(rows, verbose=0), atol=2e-5)


def test_slices_and_labels():
    given = keras3.Input((4,))
    mean, _ = keras3.ops.split(keras3.layers.Dense(6)(given[:, 1:]), 2, axis=1)
    model = randomised(
        keras3.Model(given, keras3.layers.Lambda(lambda x: tf.argmax(x, 1))(keras3.ops.clip(mean, -30, 30)))
    )
    convert(model)
    rows, _ = inputs_for(model)
    assert flatnet.prepare(flatnet.load("m.tflite")).predict(rows).tolist() == model.predict(rows, verbose=0).tolist()
    assert_checked()


@pytest.mark.parametrize(
    "name", ["preprocessing", "layer_norms", "activation_layers", "activations", "hard_activations"]
)
def test_float16_weights(name):
    convert(model := built(name, keras3), [tf.float16], optimizations=[tf.lite.Optimize.DEFAULT])
    rows, _ = inputs_for(model)
    np.testing.assert_allclose(forward(flatnet.load("m.tflite"), rows), model.predict(rows, verbose=0), atol=0.05)
    assert_checked()


@pytest.mark.parametrize("types", [[], [tf.float16]])
@pytest.mark.parametrize("block", [1, 4])
def test_sparse_weights(block, types):
    layers = [keras3.layers.Dense(300, "relu"), keras3.layers.Dense(32, "tanh"), keras3.layers.Dense(3)]
    model, random = randomised(keras3.Sequential([keras3.Input((16,)), *layers])), np.random.default_rng(0)
    for layer in layers[:2]:
        inputs, outputs = layer.kernel.shape
        layer.kernel.assign(layer.kernel * np.repeat(random.random((inputs // block, outputs)) < 0.1, block, axis=0))
    model.set_weights(
        [each.astype("float16") for each in model.get_weights()]
    )  # So that every file holds them exactly.
    convert(
        model, types, optimizations=[tf.lite.Optimize.EXPERIMENTAL_SPARSITY, *[tf.lite.Optimize.DEFAULT] * len(types)]
    )
    file = Model(Path("m.tflite").read_bytes())
    assert sum(file.is_sparse(tensor) for each in file.operators for tensor in each.inputs if tensor >= 0) == 2
    said = cli("convert", "m.tflite", "m.json").stderr
    assert ("cannot take its sparse weights" if block > 1 and types else "Ran original file") in said
    for ours, theirs in zip(flatnet.load("m.json").layers, layers, strict=True):
        assert ours.weights.T.tolist() == theirs.kernel.numpy().tolist()


@pytest.mark.parametrize("kind", ["weights", "inside", "ends too"])
def test_integers_are_refused_unless_near_is_asked_for(kind):
    model = randomised(stack(keras3, keras3.layers.Dense(200, "relu"), keras3.layers.Dense(8, "relu")))
    rows, _ = inputs_for(model)
    settings = {"optimizations": [tf.lite.Optimize.DEFAULT]}
    if kind != "weights":
        settings["representative_dataset"] = lambda: ([row[None]] for row in rows)
    if kind == "ends too":
        settings |= {"inference_input_type": tf.uint8, "inference_output_type": tf.int8}
    convert(model, **settings)
    assert "give --format tflite-dequantized" in cli("convert", "m.tflite", "m.json", status=2).stderr
    assert "not equal" in cli("convert", "m.tflite", "m.json", "--format", "tflite-dequantized").stderr
    wanted = model.predict(rows, verbose=0)
    assert np.abs(forward(flatnet.load("m.json"), rows) - wanted).max() < 0.02 * np.ptp(wanted)


def test_a_convolution_is_refused_by_name():
    layers = [keras3.layers.Conv2D(2, 2), keras3.layers.Flatten(), keras3.layers.Dense(2)]
    convert(keras3.Sequential([keras3.Input((4, 4, 1)), *layers]))
    assert "CONV_2D operator" in cli("inspect", "m.tflite", status=2).stderr
