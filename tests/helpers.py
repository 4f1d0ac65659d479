"""What the tests share. `forward` is an answer that owes nothing to flatnet's arithmetic."""

import io
import subprocess
import sys
from functools import reduce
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
OTHER_KINDS = ["shift", "scale", "clip", "prelu", "layer_norm", "rms_norm", "l2_norm"]
SMALL_WIDTHS = st.integers(1, 6)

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
    "gelu": lambda z, slope: z * special.ndtr(z),
    "gelu_tanh": lambda z, slope: z / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (z + 0.044715 * z**3))),
    "selu": lambda z, slope: 1.0507009873554805 * np.where(z > 0, z, 1.6732632423543772 * special.expm1(z)),
    "softplus": lambda z, slope: np.logaddexp(z, 0),
    "softsign": lambda z, slope: z / (1 + np.abs(z)),
    "mish": lambda z, slope: z * np.tanh(np.logaddexp(z, 0)),
    "hard_swish": lambda z, slope: z * np.interp(z, [-3, 3], [0, 1]),
    "relu6": lambda z, slope: z.clip(0, 6),
    "sin": lambda z, slope: np.sin(z),
    "exp": lambda z, slope: np.exp(z),
}


def _operated(rows, operation):
    match operation:
        case flatnet.Dense(weights=weights, biases=biases):
            return np.einsum("ri,oi->ro", rows, weights.astype(rows.dtype)) + biases
        case flatnet.Activation(name=name, slope=slope):
            return FUNCTIONS[name](rows, slope)
        case flatnet.Shift(values=values):
            return rows + values
        case flatnet.Scale(values=values):
            return rows * values
        case flatnet.Clip(low=low, high=high):
            return np.minimum(np.maximum(rows, low), high)
        case flatnet.PRelu(slopes=slopes):
            return np.where(rows > 0, rows, slopes * rows)
        case flatnet.Normalize(kind="layer_norm", epsilon=epsilon):
            return (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + epsilon)
        case flatnet.Normalize(kind="rms_norm", epsilon=epsilon):
            return rows / np.sqrt((rows**2).mean(1, keepdims=True) + epsilon)
        case flatnet.Normalize(kind="l2_norm", epsilon=epsilon):
            return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(epsilon)
        case flatnet.Residual(body=body, shortcut=shortcut):
            return reduce(_operated, body, rows) + reduce(_operated, shortcut, rows)
    raise AssertionError(operation)


@np.errstate(all="ignore")
def forward(network, rows):
    return reduce(_operated, network.operations, np.asarray(rows, float))


def assert_within_rounding(got, network, rows):
    """Allow for how much the network amplifies rounding, going by what nudging every value along the way does."""
    wanted, random, unit = forward(network, rows), np.random.default_rng(0), np.finfo(network.dtype).eps

    overflows = np.zeros(len(rows), bool)

    def nudged(values, operation):
        size = np.abs(values).max(axis=1, keepdims=True)
        if isinstance(operation, flatnet.Normalize):  # The dtype must hold the sum of squares.
            overflows[np.square(values).sum(axis=1) > np.finfo(network.dtype).max] = True
        values = values + unit * (size + 0.01) * random.normal(size=values.shape)
        if isinstance(operation, flatnet.Residual):
            return reduce(nudged, operation.body, values) + reduce(nudged, operation.shortcut, values)
        return _operated(values, operation)

    with np.errstate(all="ignore"):
        moved = [np.abs(reduce(nudged, network.operations, rows.astype(float)) - wanted) for _ in range(4)]
        allowed = 300 * (np.max(moved, axis=(0, 2)) + unit * (1 + np.abs(wanted).max(axis=1)))
        judged = (np.abs(wanted).max(axis=1) + allowed < 1e15) & ~overflows
        assert (got.dtype, got.shape) == (network.dtype, wanted.shape)
        assert (np.abs(got - wanted).max(axis=1) <= allowed)[judged].all()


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


def dense(random, inputs, outputs):
    return flatnet.Dense(random.normal(0, inputs**-0.5, (outputs, inputs)), random.normal(0, 0.3, outputs))


def _same_width(kind, random, width):
    match kind:
        case "shift":
            return flatnet.Shift(random.normal(size=width))
        case "scale":
            return flatnet.Scale(random.normal(size=width))
        case "prelu":
            return flatnet.PRelu(random.normal(size=width))
        case "clip":
            return flatnet.Clip(*random.choice([[0, 6], [0, np.inf], [-0.7, 1.5], [-np.inf, 1]]))
        case "layer_norm" | "rms_norm" | "l2_norm":
            return flatnet.Normalize(kind, random.choice([1e-5, 0.1, 1, 1e-3]))
    return kind


def with_every_operation(width, dtype="float64"):
    random = np.random.default_rng(0)
    blocks = [
        flatnet.Residual([_same_width(kind, random, width), flatnet.Scale(0.2), dense(random, width, width)])
        for kind in [*(name for name in SPELLINGS if name != "exp"), *OTHER_KINDS]
    ]
    last = flatnet.Residual([flatnet.Residual(["tanh"]), "softsign", "exp"], [dense(random, width, width)])
    return flatnet.Network.from_operations([*blocks, last, flatnet.Clip(-9, 9)]).astype(dtype)


@st.composite
def general_networks(draw, widths=SMALL_WIDTHS):
    """Any operations in any order, which only rarely make a plain network."""
    random = np.random.default_rng(draw(st.integers(0, 999)))
    kinds = st.sampled_from(["dense", "residual"]) | st.sampled_from(OTHER_KINDS) | st.sampled_from(SPELLINGS)

    def sequence(width, depth):
        operations = []
        for kind in draw(st.lists(kinds, max_size=4 - depth)):
            if kind == "dense":
                operations.append(dense(random, width, outputs := draw(widths)))
                width = outputs
            elif kind == "residual" and depth < 3:
                (body, given), (shortcut, width) = (sequence(width, depth + 1) for _ in range(2))
                if given != width or not set(body) - {"identity"}:
                    body.append(dense(random, given, width))
                operations.append(flatnet.Residual(body, shortcut))
            elif kind != "residual":
                operations.append(_same_width(kind, random, width))
        return operations, width

    (before, inputs), outputs = sequence(draw(widths), 0), draw(widths)
    operations = [*before, dense(random, inputs, outputs), *sequence(outputs, 0)[0]]
    return flatnet.Network.from_operations(operations).astype(draw(st.sampled_from(DTYPES)))


def assert_same_bits(got, wanted):
    def contents(network):
        arrays = (vars(stage.operation).get("operands") or () for stage in network.stages)
        layers = (stage.operation for stage in network.stages if isinstance(stage.operation, flatnet.Dense))
        return [array.tobytes() for each in [*arrays, *((x.weights, x.biases) for x in layers)] for array in each]

    assert got == wanted
    assert contents(got) == contents(wanted)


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
