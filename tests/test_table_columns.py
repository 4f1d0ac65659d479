"""An id or an index never stands in for an input that is missing."""

import numpy as np
import pytest

from tests.helpers import cli, numbers, write
from tests.test_tables import FRAME, ROWS, binary, copier, run

KINDS = {
    "csv": lambda frame: frame.to_csv(index=False),
    "json": lambda frame: frame.to_json(orient="records"),
    "json lines": lambda frame: frame.to_json(orient="records", lines=True),
    "parquet": lambda frame: binary(frame.to_parquet),
    "npy": lambda frame: binary(lambda file: np.save(file, frame.to_numpy())),
}
NAMED_KINDS = [kind for kind in KINDS if kind != "npy"]
ADVICE = "an input only if --columns names it"


@pytest.mark.parametrize("kind", KINDS)
def test_a_kept_column_is_an_input_only_if_named(kind):
    said = run(KINDS[kind](FRAME), "--keep", "1", status=2)
    assert ADVICE in said
    assert "leaves out column 1" in said
    last_row = run(KINDS[kind](FRAME), "--keep", "1", "--columns", "1-3").split()[-1]
    assert last_row == "7.0,7.0,8.5,9.0"


@pytest.mark.parametrize("kind", NAMED_KINDS)
@pytest.mark.parametrize("title", ["index", "Index", "Unnamed: 0", "level_0", "__index_level_0__", "rowname", "...1"])
def test_an_index_is_an_input_only_if_named(kind, title):
    for replaced in "ac":
        contents = KINDS[kind](FRAME.rename(columns={replaced: title}))
        assert ADVICE in run(contents, status=2)
        assert numbers(run(contents, "--columns", "1-3")).tolist() == ROWS
    assert numbers(run(KINDS[kind](FRAME.reset_index(names=title)))).tolist() == ROWS


@pytest.mark.parametrize("kind", NAMED_KINDS)
def test_an_id_that_is_not_kept_is_no_input_either(kind):
    contents = KINDS[kind](FRAME.rename(columns={"a": "ID"}))
    assert ADVICE in run(contents, status=2)
    assert numbers(run(contents, "--columns", "ID,b,c")).tolist() == ROWS


@pytest.mark.parametrize(
    "contents",
    [
        FRAME[["a", "b"]].to_csv(),
        FRAME[["a", "b"]].to_csv(index_label=False),
        FRAME[["a", "b"]].to_string(),
        "a b\n1 0.5 1\n2 2 3\n",
        binary(FRAME.set_index("a").to_parquet),
    ],
    ids=["pandas", "pandas for R", "printed", "R without quotes", "Parquet"],
)
def test_an_index_without_a_telling_name(contents):
    assert ADVICE in run(contents, status=2)


def test_an_index_and_a_whole_number_are_no_decimal_comma():
    text = "0,5\n1,7\n2,25\n"
    assert "--columns 2" in run(text, width=1, status=2)
    assert run(text, "--columns", "2", width=1) == "5.0\n7.0\n25.0\n"
    assert run("x\n" + text, width=1) == "0.5\n1.7\n2.25\n"


def test_an_expected_output_may_be_called_index():
    inputs, expected = write("in.csv", "0.5\n2\n"), write("out.csv", "index\n0.5\n2\n")
    cli("verify", copier(1), "--inputs", inputs, "--expected", expected, "--backend", "numpy")
