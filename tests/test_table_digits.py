"""How many digits `flatnet run` gives."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import flatnet
from tests.helpers import BACKENDS, cli, forward, make, numbers, process, rows_for, write
from tests.test_tables import READERS, copier


def significant(value):
    """Four significant digits and at least four decimals, by Python's own spelling."""
    return round(value, 4) if abs(value) >= 0.1 else float(f"{value:.3e}")


def printed(network, rows, *options):
    flatnet.save(network, "net.json")
    np.save("in.npy", rows)
    return cli("run", "net.json", "in.npy", *options).stdout


def copied(values, *options):
    np.save("in.npy", np.array(values, float))
    return cli("run", copier(1), "in.npy", *options).stdout.split()


MIXED = make([3, 5, 2]).with_steps((), [flatnet.Scale([1, 1e-6])])


@pytest.mark.parametrize("out", READERS)
def test_text_keeps_small_outputs_and_binary_files_keep_everything(out):
    printed(MIXED, rows := rows_for(MIXED), "-o", out)
    got, exact = np.array(READERS[out](out)), forward(MIXED, rows)
    if out.endswith(("npy", "parquet")):
        assert np.allclose(got, exact, 1e-12, 0)
    else:
        assert got.tolist() == [[round(large, 4), significant(small)] for large, small in exact.tolist()]


@pytest.mark.parametrize("out", READERS)
@pytest.mark.parametrize("decimals", [4, 7])
def test_decimals_are_obeyed_exactly(out, decimals):
    printed(MIXED, rows := rows_for(MIXED), "-o", out, "--decimals", decimals)
    assert np.array_equal(READERS[out](out), forward(MIXED, rows).round(decimals))


def test_binary_files_have_the_networks_dtype():
    printed(MIXED.astype("float32"), rows_for(MIXED), "-o", "out.npy")
    assert np.load("out.npy").dtype == "float32"


def test_small_outputs_print_short_at_every_size():
    random = np.random.default_rng(0)
    values = random.uniform(-10, 10, 20_000) * 10.0 ** random.integers(-290, -3, 20_000)
    ties = [float(f"{digits}5e{power}") for digits in (1000, 1234, 9999) for power in range(-60, -6)]
    values = [*values.tolist(), *ties, 0.0, 0.0123456, 0.123456, 1234.56789, 1e300]
    words = copied(values)
    assert list(map(float, words)) == list(map(significant, values))
    assert max(len(Decimal(word).normalize().as_tuple().digits) for word in words[:-2]) == 4


def test_the_first_1024_rows_decide():
    small = [0.00123456] * 1023
    assert copied([*small, 0.01, 0.5])[0] == "0.0012"
    assert copied([*small, 0.0099, 0.5])[0] == "0.001235"
    assert copied([np.nan, np.inf, -0.0, 0.00123456]) == ["nan", "inf", "0.0", "0.001235"]


def test_the_text_is_the_same_however_the_rows_arrive():
    network = make([3, 5, 700]).with_steps((), [flatnet.Scale([1e-6, 1e-6, *[1] * 698])])  # Blocks of under 1,024 rows.
    rows = rows_for(network, 1600)
    rows[1000] *= 1e6
    wanted = printed(network, rows, "--threads", 1)
    assert numbers(wanted)[:, :2].tolist() == forward(network, rows)[:, :2].round(4).tolist()
    rows[[1000, 1024]] = rows[[1024, 1000]]
    wanted = printed(network, rows, "--threads", 1)
    assert numbers(wanted)[:, 0].tolist() == list(map(significant, forward(network, rows)[:, 0].tolist()))
    for text in (pd.DataFrame(rows).to_csv(), "\n".join(map(json.dumps, rows.tolist()))):
        assert cli("run", "net.json", "-", "--threads", 2, stdin=text).stdout == wanted
    assert process("run", "net.json", "-", "--threads", 2, input=text).stdout == wanted


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rounding_noise_prints_as_zero(backend, dtype):
    network = flatnet.Network.from_layers([([[0.1, 0.2, -0.3]], [0], "identity")]).astype(dtype)
    rows = np.repeat(np.arange(1, 200)[:, None] / 70, 3, axis=1)
    assert np.any(flatnet.prepare(network, backend)(rows))
    assert set(printed(network, rows, "--backend", backend).split()) == {"0.0"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_tiny_probabilities_are_no_noise(backend):
    network = flatnet.Network.from_layers([([[1.0]], [0], "sigmoid")])
    rows = np.linspace(-90, -6, 500)[:, None]
    got = numbers(printed(network, rows, "--backend", backend))
    assert got.ravel().tolist() == list(map(significant, forward(network, rows).ravel().tolist()))


def test_ties_in_small_outputs_fall_alike_on_every_backend():
    network = flatnet.Network([6, 8, 4], make([6, 8, 4]).params.round(1)).with_steps((), [flatnet.Scale(1e-6)])
    rows = rows_for(network, 600).round(2)
    exact, fast = (flatnet.prepare(network, name)(rows).ravel().tolist() for name in ("pure", "numpy"))
    assert list(map(significant, fast)) != list(map(significant, exact))
    for backend in BACKENDS:
        assert numbers(printed(network, rows, "--backend", backend)).ravel().tolist() == list(map(significant, exact))


ROUNDING_BACKEND = """
import flatnet

class Rounding(flatnet.Backend):
    name = "rounding"

    def network_forward(self, batch, sizes, params):
        return [[round(row[0], 4)] for row in batch]

@flatnet.hookimpl
def flatnet_backends():
    return [Rounding()]
"""


def test_a_backend_that_rounds_is_refused_where_digits_would_be_lost(install):
    install("flatnet-rounding", ROUNDING_BACKEND)
    command = ["run", copier(1), write("in.csv", "0.00001234\n"), "--backend", "rounding"]
    for options in ([], ["-o", "out.npy"]):
        assert "--decimals 4" in process(*command, *options, status=2).stderr
    assert not Path("out.npy").exists()
    process(*command, "-o", "out.npy", "--decimals", 4)
    assert np.load("out.npy").tolist() == [[0.0]]
    write("in.csv", "0.0\n0.005\n")
    assert process(*command).stdout == "0.0\n0.005\n"
