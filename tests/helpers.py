"""What the tests share. `forward` is an answer that owes nothing to flatnet's arithmetic."""

import io
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
from hypothesis import strategies as st
from scipy import special
from typer.testing import CliRunner

import flatnet
from flatnet.cli import app

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
XOR_FILE, XOR_INPUTS = FIXTURES / "xor.json", FIXTURES / "xor_inputs.csv"
XOR = [2, 2, 1], [1, 1, 1, 1, 0, -1, 1, -2, 0]
TRUTH_TABLE = [[0, 0], [0, 1], [1, 0], [1, 1]]
IRIS = [FIXTURES / "iris_params.txt", "--sizes", "4,8,3", "--layout", "sklearn-packed"]
IRIS += ["--activation", "relu", "--output-activation", "softmax"]
IRIS_ROWS = ["--inputs", FIXTURES / "iris_inputs.csv", "--expected", FIXTURES / "iris_expected.csv"]
BACKENDS = ["pure", "numpy", "onnx"]
DTYPES = ["float32", "float64"]
LAYOUTS = ["native", "keras", "sklearn-packed", "matlab", "flax", "r-nnet", "genann", "fann"]
SPELLINGS = [*flatnet.ACTIVATIONS, "leaky_relu:0.2", "elu:1.67"]

FUNCTIONS = {
    "identity": lambda z, slope: z,
    "relu": lambda z, slope: np.maximum(z, 0),
    "leaky_relu": lambda z, slope: np.where(z > 0, z, slope * z),
    "elu": lambda z, slope: np.where(z > 0, z, slope * special.expm1(z)),
    "silu": lambda z, slope: z * special.expit(z),
    "sigmoid": lambda z, slope: special.expit(z),
    "tanh": lambda z, slope: np.tanh(z),
    "softmax": lambda z, slope: special.softmax(z, axis=1),
    "log_softmax": lambda z, slope: special.log_softmax(z, axis=1),
}


def _stepped(rows, steps):
    for step in steps:
        if isinstance(step, flatnet.Clip):
            rows = np.minimum(np.maximum(rows, step.low), step.high)
        else:
            rows = rows + step.values if isinstance(step, flatnet.Shift) else rows * step.values
    return rows


@np.errstate(all="ignore")
def forward(network, rows):
    rows = _stepped(np.asarray(rows, float), network.input_steps)
    for layer in network.layers:
        sums = np.einsum("ri,oi->ro", rows, layer.weights.astype(float)) + layer.biases
        rows = FUNCTIONS[layer.activation.name](sums, layer.activation.slope)
    return _stepped(rows, network.output_steps)


def make(sizes, hidden="relu", last="identity", dtype="float64", seed=0, steps=False):
    random = np.random.default_rng(seed)
    names = [*([hidden] * (len(sizes) - 2) if isinstance(hidden, str) else hidden), last]
    layers = [
        (random.normal(0, (2 / n) ** 0.5, (out, n)), random.normal(0, 0.3, out), name)
        for (n, out), name in zip(pairwise(sizes), names, strict=True)
    ]

    def some_steps(width):
        low = np.where(random.random(width) < 0.3, -np.inf, random.normal(-1, 0.3, width))
        choices = [
            flatnet.Shift(random.normal(size=width)),
            flatnet.Scale(random.normal(size=width)),
            flatnet.Clip(low, 1.5),
        ]
        return [choices[place] for place in random.permutation(3)] if steps else []

    return flatnet.Network.from_layers(layers, some_steps(sizes[0]), some_steps(sizes[-1])).astype(dtype)


def rows_for(network, count=9, seed=1):
    return np.random.default_rng(seed).normal(0, 1.5, (count, network.sizes[0])).astype(network.dtype)


@st.composite
def networks(draw, steps=None, most_layers=4):
    sizes = draw(st.lists(st.integers(1, 6), min_size=2, max_size=most_layers + 1))
    *hidden, last = (draw(st.sampled_from([*SPELLINGS, "elu:0.123456789012"])) for _ in sizes[1:])
    dtype, seed = draw(st.sampled_from(DTYPES)), draw(st.integers(0, 999))
    return make(sizes, hidden, last, dtype, seed, draw(st.booleans()) if steps is None else steps)


def assert_same_bits(got, wanted):
    assert got == wanted
    assert got.params.tobytes() == wanted.params.tobytes()


def cli(*args, status=0, stdin=None):
    """Run the command in this process."""
    result = CliRunner().invoke(app, list(map(str, args)), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def process(*args, status=0, python=("-m", "flatnet"), **options):
    """Run the command, or with ``python=("-c",)`` a program, in a process of its own."""
    done = subprocess.run(
        [sys.executable, *python, *map(str, args)], capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def numbers(text):
    return np.loadtxt(io.StringIO(text), delimiter=",", ndmin=2)


def write(name, contents):
    path = Path(name)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path
