"""Headers on an emulated Cortex-M4 and AVR. `nox -s devices` runs these, and says what they need."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import flatnet
from benchmarks.devices import on_avr, on_cortex_m4
from tests.helpers import SPELLINGS, assert_within_rounding, forward, make, rows_for, with_every_operation
from tests.raw_model import ROWS, raw_model, scores

DEVICES = pytest.mark.parametrize("device", [on_cortex_m4, on_avr])
SMALL = (8, 20, 20, 3)  # 663 parameters.


def stated(what):
    return [int(number) for number in re.findall(r"\d+", re.search(f"{what}: .*", Path("net.h").read_text())[0])]


def assert_figures_are_true(run):
    (flash,) = stated("Flash")
    assert flash - 32 <= run.tables <= flash  # A compiler may work a table of a few numbers into the code.
    assert run.stack <= sum(stated("Stack"))
    # No table is in RAM. The AVR's test program has a row there, and on the M4, logf and sqrtf bring in errno.
    assert run.static_ram <= 104


@DEVICES
@pytest.mark.parametrize("activation", [*SPELLINGS, "softmax", "log_softmax"])
@pytest.mark.parametrize(("sizes", "count"), [([8, 32, 10, 5], 673), ([17, 32, 3], 675)])
def test_float_with_any_activation(device, activation, sizes, count):
    network = make(sizes, activation, "identity", "float32", steps=True)
    assert network.param_count == count
    rows = np.r_[rows_for(network, 3), [[np.nan] * sizes[0]]].astype("float32")
    flatnet.save(network, "net.h")
    run = device(rows)
    assert_within_rounding(run.outputs, network, rows)
    assert_figures_are_true(run)


@DEVICES
@pytest.mark.parametrize("format", ["c", "c-int8"])
def test_every_operation_and_the_self_test(device, format):
    network = flatnet.Network.from_operations([*with_every_operation(5).operations, *make([5, 2]).operations])
    network, rows = network.astype("float32"), rows_for(network, 8)
    flatnet.save(network, "net.h", format=format)
    plain, testing = device(rows), device(rows, "-DNET_SELF_TEST")
    np.testing.assert_allclose(plain.outputs, forward(network, rows), atol=1e-4 if format == "c" else 0.1)
    assert_figures_are_true(plain)
    assert (testing.wrong, testing.flash > plain.flash) == (0, True)
    Path("net.h").write_text(Path("net.h").read_text().replace("[i] + buffer", "[i] - buffer"))
    assert device(rows, "-DNET_SELF_TEST").wrong > 0


@DEVICES
def test_raw_columns(device):
    flatnet.save(raw_model("float32"), "net.h")
    indexes = [[0, 0], [1, 1], [2, 2], [3, 0], [-1, 1], [np.nan, 0]]
    run = device(np.c_[indexes, np.array([row[2:] for row in ROWS], float)].astype("float32"), "-DNET_SELF_TEST")
    np.testing.assert_allclose(run.outputs, scores(), atol=1e-5)
    assert run.wrong == 0


@DEVICES
def test_int8(device):
    network = make(SMALL, "tanh", dtype="float32", steps=True)
    rows = np.r_[rows_for(network, 20), [[np.nan] * 8]]
    flatnet.save(network, "net.h", format="c-int8")
    run, wanted = device(rows), forward(network, rows)
    np.testing.assert_allclose(run.outputs, wanted, atol=0.05 * np.nanstd(wanted))
    assert_figures_are_true(run)


@pytest.mark.parametrize("sizes", [(1, 1), (3, 5, 2), (17, 64, 6), (700, 9, 3)])
def test_dsp_instructions_give_the_portable_results(sizes):
    network = make(sizes, dtype="float32")
    flatnet.save(network, "net.h", format="c-int8")
    rows = rows_for(network, 5)
    fast, portable = on_cortex_m4(rows), on_cortex_m4(rows, "-DNET_PORTABLE")
    assert np.array_equal(fast.outputs, portable.outputs)
    assert fast.instructions < portable.instructions or sizes == (1, 1)


@pytest.mark.parametrize("format", ["c", "c-int8"])
@pytest.mark.parametrize("level", ["-Og", "-O2", "-O3"])
def test_the_stack_on_an_avr_at_other_levels(level, format):
    network = make([8, 15, 15, 15, 2], "gelu", dtype="float32")
    flatnet.save(network, "net.h", format=format)
    assert_figures_are_true(on_avr(rows_for(network, 1), level))


@pytest.mark.parametrize(
    ("network", "advice"), [(make(SMALL), "--dtype float32"), (make([80] * 4, dtype="float32"), "first 64 KB")]
)
def test_what_an_avr_would_get_wrong_does_not_compile(network, advice):
    flatnet.save(network, "net.h")
    command = ["avr-gcc", "-mmcu=atmega2560", "-fsyntax-only", "-x", "c", "net.h"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, advice in done.stderr) == (1, True)
