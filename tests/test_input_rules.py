"""Models whose inputs have no recorded order, or take only whole numbers."""

import numpy as np
import pandas as pd
import pytest

import flatnet
from tests.helpers import cli, forward, make, numbers, write

NAMED = make([3, 5, 2], "tanh", steps=True).with_names("wind,temp,rain")
UNORDERED = NAMED.with_input_rules(flatnet.InputRules(needs_names=True))
WHOLE = NAMED.with_input_rules(flatnet.InputRules(integer_types=(None, "int8", "bool")))
WANTED = forward(NAMED, [[0.5, -2, 1]])


@pytest.mark.parametrize("file", ["m.json", "m.onnx"])
def test_without_an_order_a_batch_needs_names_or_the_order_stated(file):
    flatnet.save(UNORDERED, file)
    bare, named = write("bare.csv", "-2,1,0.5\n"), write("named.csv", "temp,rain,wind\n-2,1,0.5\n")
    order = ["--input-names", "temp,rain,wind"]
    for arguments in (["run", file, bare], ["verify", file, "--inputs", bare]):
        assert "does not record the order" in cli(*arguments, status=2).stderr
    assert "List those names" in cli("run", file, bare, "--input-names", "a,b,c", status=2).stderr
    cli("convert", file, "ordered.json", *order)
    for arguments in ([file, named], [file, bare, *order], [file, bare, "--columns", "3,1,2"], ["ordered.json", bare]):
        np.testing.assert_allclose(numbers(cli("run", *arguments).stdout), WANTED, atol=1e-4)


def test_without_an_order_in_python():
    run = flatnet.prepare(UNORDERED)
    np.testing.assert_allclose(run({"temp": -2, "rain": 1, "wind": 0.5}), WANTED)
    for batch in (np.ones((1, 3)), [[1, 1, 1]], pd.DataFrame([[1, 1, 1]])):
        with pytest.raises(flatnet.DataError, match="input_names="):
            run(batch)


@pytest.mark.parametrize("file", ["m.json", "m.onnx"])
@pytest.mark.parametrize(
    ("row", "fault"), [("0.5,1.5,1", "1.5 for input 'temp'"), ("0,128,0", "int8"), ("0,0,2", "bool")]
)
def test_a_value_that_the_producer_would_change_is_refused(row, fault, file):
    flatnet.convert(WHOLE, file)
    np.testing.assert_allclose(numbers(cli("run", file, "-", stdin="0.5,-2,1\n").stdout), WANTED, atol=1e-4)
    assert fault in cli("run", file, "-", stdin=row, status=2).stderr
    assert fault in cli("inspect", file, "--inputs", "-", stdin=row, status=2).stderr
    with pytest.raises(flatnet.DataError, match=fault):
        flatnet.prepare(flatnet.load(file))(numbers(row))


def test_probes_and_nan_are_not_held_to_the_rules():
    assert flatnet.verify(WHOLE, backends="numpy").ok
    assert np.isnan(flatnet.prepare(WHOLE)([[0, np.nan, 0]])).all()
