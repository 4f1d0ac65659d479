"""Files from TensorFlow's converter, against the Keras models that they were made from."""

from pathlib import Path

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras2

import flatnet
from tests.helpers import cli, forward
from tests.keras_models import MODELS, built, inputs_for, randomised, stack

pytestmark = pytest.mark.filterwarnings("ignore")


def convert(model, types=None, **settings):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    vars(converter).update(settings)
    converter.target_spec.supported_types = types or []
    Path("m.tflite").write_bytes(converter.convert())


def assert_checked():
    assert "Ran original file" in cli("convert", "m.tflite", "m.json").stderr


@pytest.mark.parametrize("keras", [keras2, keras3], ids=["keras2", "keras3"])
@pytest.mark.parametrize("name", MODELS)
def test_float32(name, keras):
    convert(model := built(name, keras))
    rows, inputs = inputs_for(model)
    reading = flatnet.read("m.tflite")
    if len(reading.inputs) > 1:  # The converter may put the inputs in another order.
        by_name = {port.name: each for port, each in zip(model.inputs, inputs, strict=True)}
        rows = np.hstack([by_name[name] for name in reading.inputs])
    wanted = model.predict(inputs, verbose=0).reshape(len(rows), -1)
    np.testing.assert_allclose(forward(reading.network, rows), wanted, rtol=1e-4, atol=2e-5)
    assert_checked()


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


@pytest.mark.parametrize("name", ["preprocessing", "layer_norms", "activation_layers"])
def test_float16_weights(name):
    convert(model := built(name, keras3), [tf.float16], optimizations=[tf.lite.Optimize.DEFAULT])
    rows, _ = inputs_for(model)
    np.testing.assert_allclose(forward(flatnet.load("m.tflite"), rows), model.predict(rows, verbose=0), atol=0.05)
    assert_checked()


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
