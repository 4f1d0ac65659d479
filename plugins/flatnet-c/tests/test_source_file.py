"""The .c file, compiled on its own and linked."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest

import flatnet
from tests import raw_model, whole_models
from tests.helpers import assert_within_rounding, cli, make, rows_for, with_every_operation, write

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC"]


def linked(network, compiler=("cc", "-std=c99", "-Wmissing-prototypes")):
    assert flatnet.convert(network, "net.c").ok
    subprocess.run([*compiler, *STRICT, "net.c", "-o", "net.so", "-lm"], check=True)
    return ctypes.CDLL(str(Path("net.so").resolve()))


@pytest.mark.parametrize("compiler", [("cc", "-std=c99", "-Wmissing-prototypes"), ("c++", "-x", "c++")])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_one_row_and_a_batch(dtype, compiler):
    network = with_every_operation(5, dtype)
    library, rows = linked(network, compiler), rows_for(network).astype(dtype)
    outputs, first = np.empty_like(rows), np.empty(5, dtype)
    library.net_forward_batch(rows.ctypes, outputs.ctypes, ctypes.c_long(len(rows)))
    library.net_forward(rows.ctypes, first.ctypes)
    assert_within_rounding(outputs, network, rows)
    assert first.tolist() == outputs[0].tolist()


def test_raw_rows():
    library, outputs = linked(raw_model.raw_model()), np.empty((len(raw_model.ROWS), 3))
    library.net_category.restype = ctypes.c_double

    def number(column, cell):
        is_text = isinstance(cell, str)
        return (
            library.net_category(ctypes.c_long(column), cell.encode()) if is_text else np.nan if cell is None else cell
        )

    rows = np.array([[number(*cell) for cell in enumerate(row)] for row in raw_model.ROWS])
    library.net_forward_batch(rows.ctypes, outputs.ctypes, ctypes.c_long(len(rows)))
    np.testing.assert_allclose(outputs, raw_model.scores())
    assert (number(4, "0.1"), number(4, "one")) == (0.1, np.inf)
    rows[1, 6], rows[2, 4] = np.float32(-9.9), np.float32(0.1)
    library.net_forward_batch(rows.ctypes, outputs.ctypes, ctypes.c_long(len(rows)))
    np.testing.assert_allclose(outputs, raw_model.scores(), atol=1e-7)


@pytest.mark.parametrize("name", whole_models.DECISIONS)
def test_each_decision(name):
    network, wanted = whole_models.deciding(name, "float32")
    library, found = linked(network), np.empty((4, np.size(wanted[0])), ctypes.c_long)
    for row, prediction in zip(np.float32([*whole_models.ROWS, [np.nan] * 4]), found, strict=True):
        library.net_predict(row.ctypes, prediction.ctypes)
    assert set(found[-1]) == {-1}
    if network.decision.labels:
        library.net_label.restype = ctypes.c_char_p
        labels = [library.net_label(ctypes.c_long(number)) for number in found.ravel()]
        assert labels == [*(str(label).encode() for label in wanted), None]
    else:
        assert found[:-1].ravel().tolist() == np.ravel(wanted).tolist()


@pytest.mark.parametrize(
    ("old", "new"), [("outputs += NET_OUTPUTS", "outputs += 1"), ("> scores[best]", "< scores[best]"), ('"a",', '"z",')]
)
def test_verify_finds_an_edit_to_the_batch_or_the_decision(old, new):
    flatnet.save(make([3, 5, 3]).with_names("a,b,c"), "m.json")
    cli("convert", "m.json", "net.c")
    cli("verify", "m.json", "net.c")
    assert old in Path("net.c").read_text()
    write("net.c", Path("net.c").read_text().replace(old, new))
    cli("verify", "m.json", "net.c", status=1)
