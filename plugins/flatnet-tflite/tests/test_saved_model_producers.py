"""Folders that Keras 2, Keras 3 and TensorFlow saved, against the models that they were saved from."""

import gc
import shutil
import subprocess
from pathlib import Path

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras2

import flatnet
from flatnet_tflite.tensorflow_process import take_idle
from tests.helpers import cli, forward, process
from tests.keras_models import built, inputs_for, randomised, stack

pytestmark = pytest.mark.filterwarnings("ignore")

NAMED = ["--format", "savedmodel"]
both_versions = pytest.mark.parametrize("keras", [keras2, keras3], ids=["keras2", "keras3"])
KERNEL, OTHER = np.random.default_rng(0).normal(size=(2, 4, 3)).astype("float32")
ROWS = np.random.default_rng(1).normal(size=(7, 4)).astype("float32")


def save(model):
    if isinstance(model, keras2.Model):
        model.save("m")
    else:
        model.export("m", verbose=False)


def save_functions(shape=(None, 4), dtype="float32", **functions):
    """Each function takes the rows and a variable that holds `KERNEL`."""
    module = tf.Module()
    module.kernel = tf.Variable(KERNEL)

    def signature(function):
        return tf.function(lambda x: function(x, module.kernel), input_signature=[tf.TensorSpec(shape, dtype)])

    tf.saved_model.save(module, "m", signatures={name: signature(each) for name, each in functions.items()})


def checked(*options):
    assert "Ran original file" in cli("convert", "m", "m.json", *NAMED, *options).stderr
    return flatnet.load("m.json")


def refusal(*options):
    return cli("inspect", "m", *NAMED, *options, status=2).stderr


@both_versions
@pytest.mark.parametrize("name", ["activations", "preprocessing", "layer_norms", "image", "nested", "nerf", "densenet"])
def test_keras_models(name, keras):
    save(model := built(name, keras))
    rows, inputs = inputs_for(model)
    np.testing.assert_allclose(forward(checked(), rows), model.predict(inputs, verbose=0), rtol=1e-4, atol=2e-5)


def test_tensorflow_starts_once_for_a_conversion_and_ends_with_it(monkeypatch):
    started, popen = [], subprocess.Popen.__init__

    def record(self, command, **options):
        popen(self, command, **options)
        started.append(self)

    save_functions(only=lambda x, kernel: x @ kernel)
    take_idle()  # Which an earlier test may have left.
    monkeypatch.setattr(subprocess.Popen, "__init__", record)
    checked()
    gc.collect()
    assert [each.poll() is None for each in started if "tensorflow_worker" in str(each.args)] == [False]


def test_tensorflow_says_nothing_on_the_terminal():
    save(built("residual", keras3))
    done = process("convert", "m/saved_model.pb", "m.json", *NAMED)
    assert (done.stdout, [line.split()[0] for line in done.stderr.splitlines()]) == ("", ["Wrote", "Read", "Ran"])


@both_versions
def test_inputs_go_in_the_order_that_is_stated(keras):
    names = ["state", "action", "goal"]
    given = [keras.Input((2,), name=name) for name in names]
    save(model := randomised(keras.Model(given, keras.layers.Dense(2)(keras.layers.Concatenate()(given)))))
    assert "--input-names" in refusal()
    rows, inputs = inputs_for(model)
    network = checked("--input-names", ",".join(names))
    np.testing.assert_allclose(forward(network, rows), model.predict(inputs, verbose=0), atol=1e-5)


@pytest.mark.parametrize("shape", [(None, None), (1, 4), (5, 4)])
def test_a_plain_module_with_a_signature_that_is_open_or_fixed(shape):
    save_functions(shape, only=lambda x, kernel: {"x": tf.tanh((x - ROWS[0]) @ kernel)})
    np.testing.assert_allclose(forward(checked(), ROWS), np.tanh((ROWS - ROWS[0]) @ KERNEL), atol=1e-5)


def test_several_signatures():
    functions = {"act": lambda x, kernel: x @ kernel, "judge": lambda x, kernel: {"a": x @ kernel, "b": x @ OTHER}}
    save_functions(**functions)
    assert "signatures are act, judge. To choose one, give --graph-output act:" in refusal()
    np.testing.assert_allclose(forward(checked("--graph-output", "judge:b"), ROWS), ROWS @ OTHER, atol=1e-5)
    save_functions(serving_default=lambda x, _: x @ OTHER, **functions)
    reading = flatnet.read("m", format="savedmodel")
    np.testing.assert_allclose(forward(reading.network, ROWS), ROWS @ OTHER, atol=1e-5)
    assert "'serving_default', and not act, judge" in reading.notes[0]


def test_tensorflow_is_a_check_that_can_fail(monkeypatch):
    from flatnet_tflite import operators

    save_functions(only=lambda x, kernel: tf.tanh(x @ kernel))
    monkeypatch.setitem(operators._SAME, "TANH", "Softsign")
    assert "original file failed" in cli("convert", "m", "m.json", *NAMED, status=1).stderr


def test_labels_are_read_but_cannot_be_checked():
    save_functions(only=lambda x, kernel: tf.argmax(x @ kernel, 1))
    assert "gives labels" in cli("convert", "m", "m.json", *NAMED).stderr
    assert flatnet.prepare(flatnet.load("m.json")).predict(ROWS).tolist() == (ROWS @ KERNEL).argmax(1).tolist()


def in_dtype(dtype):
    return lambda x, kernel: tf.cast(tf.tanh(tf.cast(x, dtype) @ tf.cast(kernel, dtype)), tf.float32)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: save_functions(dtype="float64", only=in_dtype("float64")), "input 'x' is float64"),
        (lambda: save_functions(only=in_dtype("float64")), "converter to TFLite, which failed"),
        (lambda: save(stack(keras3, keras3.layers.Dense(6, "tanh", dtype="mixed_float16"))), "model.keras"),
        (lambda: save_functions(only=lambda x, kernel: tf.math.bessel_i0e(x @ kernel)), "no BesselI0e"),
        (lambda: save_functions(None, only=lambda x, kernel: x @ kernel), "any number of axes"),
        (lambda: save_functions(only=lambda x, kernel: (x - tf.reduce_mean(x, 0)) @ kernel), "not a chain"),
        (lambda: save_functions(only=lambda x, kernel: x @ kernel.assign_add(OTHER)), "not a chain"),
        (
            lambda: save_functions(only=lambda x, kernel: tf.quantization.fake_quant_with_min_max_args(x @ kernel)),
            "rounds its values to integers",
        ),
        (save_functions, "no signature"),
    ],
)
def test_refusals(make, message):
    make()
    assert message in refusal()


@pytest.mark.parametrize("part", ["saved_model.pb", "variables/variables.data-00000-of-00001", "variables"])
def test_a_part_that_is_cut_short_or_missing(part):
    save_functions(only=lambda x, kernel: x @ kernel)
    if (path := Path("m", part)).is_dir():
        shutil.rmtree(path)
    else:
        path.write_bytes(path.read_bytes()[:20])
    assert "missing or damaged" in refusal()
