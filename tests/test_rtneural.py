"""RTNeural's JSON."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flatnet
from tests.fuzzing import FACTOR, assert_read_or_refused, changed_json
from tests.helpers import cli, forward, write

FIRST, SECOND, BIASES, SLOPES, ROWS = (
    np.random.default_rng(0).normal(size=shape) for shape in [(2, 2), (2, 1), 2, (1, 2), (6, 2)]
)


def document(**changes):
    layers = [
        {"type": "unknown", "activation": "", "shape": [[None, 2]], "weights": []},
        {"type": "dense", "activation": "tanh", "shape": [None, 2], "weights": [FIRST.tolist(), BIASES.tolist()]},
        {"type": "prelu", "activation": "", "shape": [None, 2], "weights": [SLOPES.tolist()]},
        {"type": "time-distributed-dense", "activation": "", "shape": [None, None, 1], "weights": [SECOND.tolist()]},
        {"type": "activation", "activation": "sigmoid", "shape": [None, 1], "weights": []} | changes,
    ]
    return {"layers": layers, "in_shape": [None, None, 2]}


def test_kernels_are_inputs_by_outputs():
    hidden = np.tanh(ROWS @ FIRST + BIASES)
    wanted = 1 / (1 + np.exp(-np.where(hidden < 0, hidden * SLOPES, hidden) @ SECOND))
    np.testing.assert_allclose(forward(flatnet.load(write("m.json", json.dumps(document()))), ROWS), wanted)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (document(type="lstm"), "layer 5 is 'lstm'"),
        (document(type="unknown", activation=""), "layer 5 is 'unknown'"),
        (document(activation=""), "its name was not saved"),
        (document(activation="swish"), "has the activation 'swish'"),
        (document(type="dense", weights=[[[1, 2]], [0, 0]]), "a kernel of inputs x outputs was expected"),
        (document() | {"in_skip": 1}, "'in_skip'"),
        (document() | {"in_shape": [None, 3]}, "3 inputs, but its first layer takes 2"),
    ],
)
def test_refusals(contents, message):
    assert message in cli("inspect", write("m.json", json.dumps(contents)), status=2).stderr


@settings(max_examples=150 * FACTOR)
@given(st.data())
def test_fuzz(data):
    changed = changed_json(data, document(), ["dense", "type", "weights", "activation", "shape", "prelu", "relu"])
    assert_read_or_refused(write("m.json", json.dumps(changed)))
