"""Scaling that is given beside a model: by its names where it has any, and never narrowed to ruin."""

import json

import numpy as np
import pandas as pd
import pytest

import flatnet
from tests.helpers import cli, forward, make, numbers, write

BARE = make([3, 5, 2], "tanh")
NAMED = BARE.with_names(["net income", "age", "dose"], ["low", "high"])
MEANS = pd.Series({"dose": 0.5, "net income": 3.0, "age": 40.0})
SHIFT = flatnet.Shift([-3, -40, -0.5])


@pytest.mark.parametrize(
    "text",
    [
        MEANS.to_csv(),
        MEANS.to_csv(header=False),
        MEANS.to_csv(sep=";", decimal=",", lineterminator="\r\n"),
        MEANS.rename("mean").rename_axis("feature").to_csv(sep="\t"),
        MEANS.rename_axis("feature").to_csv(),
        "Means of 2021\n\n" + MEANS.to_csv().upper() + "target,7\n\n",
        MEANS.to_frame().T.to_csv(),
        MEANS.to_frame().T.to_csv(index=False),
        MEANS.to_json(),
        MEANS.to_json(orient="split"),
        "dose,note,age,net income\n0.5,checked,40,3\n",
        json.dumps([MEANS.to_dict()]),
        json.dumps({"mean": MEANS.to_dict()}),
        str(MEANS),
        '"","x"\n"dose",0.5\n"net income",3\n"age",40\n',
    ],
)
def test_a_file_that_names_its_columns(text):
    flatnet.save(NAMED, "m.json")
    assert flatnet.load("m.json", input_mean=write("mean.txt", text)).input_steps == (SHIFT,)


@pytest.mark.parametrize("given", [MEANS, MEANS.to_dict(), MEANS.to_frame(), MEANS.to_frame().T])
def test_numbers_in_python_that_name_their_columns(given):
    assert flatnet.inspect(NAMED, input_mean=given).network.input_steps == (SHIFT,)


def test_a_series_in_a_step():
    assert NAMED.with_steps([flatnet.Shift(-MEANS)]).input_steps == (SHIFT,)


def test_names_may_be_numbers_below_pandass_header():
    write("mean.csv", MEANS.set_axis([2021, 2019, 2020]).to_csv())
    assert flatnet.inspect(BARE.with_names([2019, 2020, 2021]), input_mean="mean.csv").network.input_steps == (SHIFT,)


@pytest.mark.parametrize("text", [",0\n0,3.0\n1,40.0\n2,0.5\n", "Means of inputs\n3\n40\n0.5\n", "[1] 3 40\n[3] 0.5\n"])
def test_a_file_with_no_names_goes_by_position(text):
    assert flatnet.inspect(NAMED, input_mean=write("mean.txt", text)).network.input_steps == (SHIFT,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MEANS.rename({"age": "years"}).to_csv(), "no column for 'age'"),
        (MEANS[["age"]].to_csv(), "no column for 'net income', 'dose'"),
        (MEANS.replace(40, np.nan).to_csv(), "no finite number for 'age'"),
        ("# dose, net income, age\n0.5\n3\n40\n", "has the network's names"),
    ],
)
def test_names_that_do_not_fit(text, message):
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.inspect(NAMED, input_mean=write("mean.csv", text))


def test_a_column_that_is_no_input_may_be_constant():
    deviations = {"id": 0, "dose": 1, "age": 2, "net income": 4}
    assert flatnet.inspect(NAMED, input_std=deviations).network.input_steps == (flatnet.Scale([0.25, 0.5, 1]),)


def test_outputs_go_by_name_too_and_the_original_file_gets_the_same_scaling():
    flatnet.save(NAMED, "m.onnx")
    done = flatnet.convert("m.onnx", "m.json", input_mean=MEANS, output_std={"high": 10, "low": 2})
    assert done.network.output_steps == (flatnet.Scale([2, 10]),)
    assert [result.status for result in done.results] == ["passed"]


def test_a_network_with_no_names_takes_those_of_its_scaling():
    network = flatnet.inspect(BARE, input_mean=MEANS, input_std={"age": 2, "dose": 1, "net income": 4}).network
    got = flatnet.prepare(network)({"age": 42, "net income": 11, "dose": 0})
    np.testing.assert_allclose(got, forward(BARE, [[-0.5, 2, 1]]))


TIMED = make([2, 6, 1]).with_steps([flatnet.Shift([-1.7e9, 0]), flatnet.Scale([1 / 60, 1])])


@pytest.mark.parametrize(
    "command", ["run m.json x.csv", "verify m.json", "inspect m.json", "plot m.json -o m.png", "convert m.json m.onnx"]
)
def test_every_command_refuses_to_narrow_a_timestamp(command):
    flatnet.save(TIMED, "m.json")
    write("x.csv", "1700000010,0\n1700000055,1\n")
    done = cli(*command.split(), "--dtype", "float32", status=1)
    assert ("In float32" in done.stderr, done.stdout) == (True, "")
    with pytest.raises(flatnet.ConversionError, match="In float32"):
        flatnet.load("m.json", dtype="float32")


def test_run_judges_narrowing_on_its_own_rows():
    """Nothing in this network shows that its two inputs are large and nearly equal."""
    flatnet.save(flatnet.Network([2, 1], [1, -1, 0]), "m.json")
    assert numbers(cli("run", "m.json", "-", "--dtype", "float32", stdin="3,1\n5,1\n").stdout).tolist() == [[2], [4]]
    cli("run", "m.json", "-", "--dtype", "float32", stdin="1700000003,1700000001\n1700000005,1700000001\n", status=1)
