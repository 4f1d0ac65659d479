"""Headers on an emulated Cortex-M4, Cortex-M0+ and AVR. `nox -s devices` runs these, and says what they need."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import flatnet
import flatnet_c
from benchmarks.devices import M0, on_avr, on_cortex_m0, on_cortex_m4
from tests.helpers import SPELLINGS, assert_within_rounding, forward, make, rows_for, with_every_operation
from tests.raw_model import ROWS, raw_model, scores

DEVICES = pytest.mark.parametrize("device", [on_cortex_m4, on_cortex_m0, on_avr])
INTEGERS = pytest.mark.parametrize("format", ["c-int16", "c-int8"])
SMALL = (8, 20, 20, 3)  # 663 parameters.


def write(network, format):
    """With so wide a budget, every layer of c-int8 keeps 8 bits."""
    flatnet.convert(network, "net.h", to=format, inputs=rows_for(network, 100), atol=1e9)


def on_the_host(rows):
    return flatnet_c.CFormat().execute(Path("net.h")).forward(rows)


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
@pytest.mark.parametrize("format", ["c", "c-int16", "c-int8"])
def test_every_operation_and_the_self_test(device, format):
    network = flatnet.Network.from_operations([*with_every_operation(5).operations, *make([5, 2]).operations])
    network, rows = network.astype("float32"), rows_for(network, 8)
    write(network, format)
    plain, testing = device(rows), device(rows, "-DNET_SELF_TEST")
    np.testing.assert_allclose(plain.outputs, forward(network, rows), atol=1e-4 if format == "c" else 0.1)
    assert_figures_are_true(plain)
    assert (testing.wrong, testing.flash > plain.flash) == (0, True)
    Path("net.h").write_text(
        Path("net.h").read_text().replace("[i] + buffer", "[i] - buffer").replace(") + net_shifted", ") - net_shifted")
    )
    assert device(rows, "-DNET_SELF_TEST").wrong > 0


@DEVICES
def test_raw_columns(device):
    flatnet.save(raw_model("float32"), "net.h")
    indexes = [[0, 0], [1, 1], [2, 2], [3, 0], [-1, 1], [np.nan, 0]]
    run = device(np.c_[indexes, np.array([row[2:] for row in ROWS], float)].astype("float32"), "-DNET_SELF_TEST")
    np.testing.assert_allclose(run.outputs, scores(), atol=1e-5)
    assert run.wrong == 0


@DEVICES
@INTEGERS
@pytest.mark.parametrize(
    "network",
    [
        *(make(SMALL, name, "sigmoid", steps=True) for name in ("relu", "relu6", "leaky_relu", "tanh")),
        *(make(sizes) for sizes in [(1, 1), (3, 5, 2), (13, 64, 6)]),
        flatnet.Network.from_operations([*with_every_operation(5).operations, *make([5, 2]).operations]),
    ],
    ids=str,
)
def test_integers_give_the_hosts_bits(device, format, network):
    write(network, format)
    scales = np.array([1, 1, 1, 1, 0, 1e-40, 1e-9, 1e9, np.nan, np.inf])
    rows = scales[:, None] * rows_for(network, len(scales))
    run, wanted = device(rows, "-ffp-contract=off"), on_the_host(rows)
    np.testing.assert_array_equal(run.outputs, wanted)
    assert np.isfinite(wanted[:-2]).all()
    assert_figures_are_true(run)


@INTEGERS
@pytest.mark.parametrize("device", [on_cortex_m4, on_cortex_m0])
@pytest.mark.parametrize("level", ["-O0", "-Og", "-Os", "-O3", "-fno-omit-frame-pointer"])
def test_assembly_gives_the_portable_results(device, format, level):
    write(network := make([700, 50, 3], dtype="float32"), format)
    rows = rows_for(network, 2)
    fast, portable = device(rows, level), device(rows, level, "-DNET_PORTABLE")
    assert np.array_equal(fast.outputs, portable.outputs)
    assert np.array_equal(fast.outputs, on_the_host(rows))
    assert fast.instructions < portable.instructions


@INTEGERS
def test_integers_link_no_floating_point_arithmetic(format):
    write(make(SMALL, "tanh", "sigmoid"), format)
    Path("main.c").write_text('#include "net.h"\nvoid run(const float *x, float *y) { net_forward(x, y); }\n')
    subprocess.run([*M0, "-c", "main.c"], check=True)
    needed = subprocess.check_output(["arm-none-eabi-nm", "--undefined-only", "main.o"], text=True)
    assert re.findall(r"__aeabi_\w*f\w*", needed) == ["__aeabi_i2f"]


@INTEGERS
def test_a_table_too_large_for_one_array_compiles_for_an_avr(format):
    write(make([200, 200 if format == "c-int8" else 100, 2]), format)
    assert stated("Flash")[0] > 40_000
    Path("main.c").write_text('#include "net.h"\nvoid run(const float *x, float *y) { net_forward(x, y); }\n')
    subprocess.run(["avr-gcc", "-mmcu=atmega2560", "-Os", "-Wall", "-Werror", "-c", "main.c"], check=True)


@pytest.mark.parametrize("format", ["c", "c-int16", "c-int8"])
@pytest.mark.parametrize("level", ["-Og", "-O2", "-O3"])
def test_the_stack_on_an_avr_at_other_levels(level, format):
    network = make([8, 15, 15, 15, 2], "gelu", dtype="float32")
    write(network, format)
    assert_figures_are_true(on_avr(rows_for(network, 1), level))


@pytest.mark.parametrize(
    ("network", "advice"), [(make(SMALL), "--dtype float32"), (make([80] * 4, dtype="float32"), "first 64 KB")]
)
def test_what_an_avr_would_get_wrong_does_not_compile(network, advice):
    flatnet.save(network, "net.h")
    command = ["avr-gcc", "-mmcu=atmega2560", "-fsyntax-only", "-x", "c", "net.h"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, advice in done.stderr) == (1, True)
