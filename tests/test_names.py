"""Names on a network: how they are kept, and how a table's columns are matched to them."""

import json
import pickle
from collections import deque, namedtuple
from datetime import date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
from onnx import helper, numpy_helper

import flatnet
from tests.helpers import IRIS, cli, forward, make

BARE = make([3, 5, 2], "tanh")
NAMED = BARE.with_names(["age", "Body mass (kg)", "2nd dose"], ["no", "yes"])
SKIPPING = flatnet.Network.from_operations([flatnet.Residual(make([3, 3]).operations), *BARE.operations, "softmax"])
WANTED = forward(BARE, [[1, 2, 3], [4, 5, 6]])
AWKWARD = ['a,"b"', "\x1b[31m\n", "größe */ ??/"]


def names(network):
    return network.input_names, network.output_names


def run(text, *options, network=NAMED, file="x.csv", status=0):
    flatnet.save(network, "m.json")
    Path(file).write_text(text)
    done = cli("run", "m.json", file, "--no-round", *options, status=status)
    return done.stderr if status else np.loadtxt(done.stdout.splitlines(), delimiter=",", ndmin=2)


def test_with_names_changes_only_the_side_that_is_given():
    assert names(BARE) == (None, None)
    assert names(NAMED.with_names(outputs=np.array([3, 7]))) == (NAMED.input_names, ("3", "7"))
    assert names(NAMED.with_names('a, "b,c", d', None)) == (("a", "b,c", "d"), None)
    assert NAMED == BARE


@pytest.mark.parametrize("network", [BARE, SKIPPING])
def test_names_survive_every_copy_and_both_formats(network):
    named = network.with_names(AWKWARD, ["", "1"])
    copies = [named.astype("float32"), named.with_steps([flatnet.Shift(1)]), pickle.loads(pickle.dumps(named))]
    flatnet.save(named, "a.json")
    cli("convert", "a.json", "b.onnx")
    cli("convert", "b.onnx", "c.json")
    assert {names(each) for each in [*copies, *map(flatnet.load, ["a.json", "b.onnx", "c.json"])]} == {names(named)}
    assert json.loads(cli("inspect", "b.onnx", "--json").stdout)["input_names"] == AWKWARD
    assert r"'\x1b[31m\n', 'größe" in cli("inspect", "b.onnx").stdout


def test_only_a_file_with_names_needs_version_2():
    flatnet.save(BARE, "a.json")
    flatnet.save(NAMED, "b.json")
    assert [json.loads(Path(name).read_text())["version"] for name in ("a.json", "b.json")] == [1, 2]


def test_a_bare_vector_says_that_it_drops_them():
    flatnet.save(NAMED, "m.json")
    assert "names of the inputs and outputs are dropped" in cli("convert", "m.json", "m.npy").stderr
    assert "dropped" not in cli("convert", "m.json", "m.onnx").stderr
    with pytest.warns(UserWarning, match="dropped"):
        flatnet.save(NAMED, "m.txt")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("a,b", "3 inputs, but got 2 input names: 'a', 'b'"),
        (["a", "b", "a"], "twice: 'a'"),
        (["a", None, "c"], "must be text"),
        (["a", "\udc80", "c"], "must be text"),
        ({"a", "b", "c"}, "must be a list"),
        ("a\nb,c,d", "one line"),
    ],
)
def test_bad_names(given, message):
    with pytest.raises(flatnet.ModelError, match=message):
        BARE.with_names(given)


def test_options_rename_but_do_not_reorder():
    flatnet.save(NAMED, "m.json")
    assert names(flatnet.load("m.json", output_names="0,1")) == (NAMED.input_names, ("0", "1"))
    assert "order 'no', 'yes'" in cli("inspect", "m.json", "--output-names", "YES,no", status=2).stderr


@pytest.mark.parametrize("value", ["[", '"abc"', '["a"]', "[1, {}, 2]"])
def test_damaged_names_in_onnx(value):
    flatnet.save(NAMED, "m.onnx")
    model = onnx.load("m.onnx")
    model.metadata_props[0].value = value
    onnx.save(model, "m.onnx")
    with pytest.raises(flatnet.ModelError, match="name"):
        flatnet.load("m.onnx")


def two_inputs(first, second, element=onnx.TensorProto.FLOAT, before_cast="Identity"):
    nodes = [
        helper.make_node("Concat", [first, second], ["both"], axis=1),
        helper.make_node(before_cast, ["both"], ["same"]),
        helper.make_node("Cast", ["same"], ["x"], to=onnx.TensorProto.FLOAT),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    inputs = [helper.make_tensor_value_info(name, element, ["n", 1]) for name in (first, second)]
    output = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["n", 1])
    graph = helper.make_graph(nodes, "g", inputs, [output], [numpy_helper.from_array(np.ones((2, 1), "f4"), "w")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7), "m.onnx")
    return flatnet.load("m.onnx")


def test_onnx_inputs_are_names_unless_an_exporter_made_them_up():
    assert two_inputs("x0", "t").input_names == ("x0", "t")
    assert two_inputs("onnx::Concat_0", "onnx::Concat_1").input_names is None


def test_integer_inputs_must_be_cast_first():
    assert two_inputs("a", "b", onnx.TensorProto.INT32).dtype == "float32"
    with pytest.raises(flatnet.UnsupportedError, match="computes in whole numbers"):
        two_inputs("a", "b", onnx.TensorProto.INT32, "Neg")


@pytest.mark.parametrize(
    "text",
    [
        "2nd dose,age,Body mass (kg)\n3,1,2\n6,4,5\n",
        " 2ND DOSE ; note ; AGE ; body mass (KG)\n3;a, b;1,0;2\n6;;4;5\n",
        '_2nd_dose,id,age,Body_mass__kg_\n3,"Oak, red",1,2\n6,7,4,5\n',
        "Trial of 2021-03-04\n\n,2nd.dose,age,Body.mass..kg.,,x\n0,3,1,2,,\n1,6,4,5,,late\n",
        '"2nd dose" "age" "Body mass (kg)"\n"1" 3 1 2\n"2" 6 4 5\n',
        "# 2nd dose,age,Body mass (kg)\n3,1,2\n6,4,5\n",
        "id,2nd dose,age,Body mass (kg),note\n1,3,1,2,x,\n2,6,4,5,y,\n",
        "1,2,3\n4,5,6\n",
        "Measured in spring\n1,2,3\n4,5,6\n",
        ",0,1,2\n0,1,2,3\n1,4,5,6\n",
        '[{"2nd dose": 3, "age": 1, "Body mass (kg)": 2}, {"age": 4, "x": [], "Body mass (kg)": 5, "2nd dose": 6}]',
        '{"2nd dose": [3, 6], "who": ["a", "b"], "age": [1, 4], "Body mass (kg)": [2, 5]}',
    ],
)
def test_columns_go_by_name_where_there_are_names_and_else_by_position(text):
    np.testing.assert_allclose(run(text), WANTED)


@pytest.mark.parametrize(
    ("given", "header"),
    [
        (["a", "A", "b"], "b,a,A"),
        (["a b", "a_b", "c"], "c,a b,a_b"),
        (["Life_expectancy_", "_BMI_", "c"], "c,Life expectancy , BMI "),
        (["b", "id", "# of rooms"], "# of rooms,b,id"),
        (["2019", "2020", "2021"], "2021,2019,2020"),
        (["400", "450.5", "500"], "500.0,400.0,450.50"),
        (["t<0", "b", "c"], "c,t_0,b"),
        (["=a", "b", "c"], "c,'=a,b"),
        (["e\N{COMBINING ACUTE ACCENT}", "b", "index"], "index,É,b"),
    ],
)
def test_names_that_are_alike_or_look_like_something_else(given, header):
    np.testing.assert_allclose(run(f"{header}\n3,1,2\n6,4,5\n", network=BARE.with_names(given)), WANTED)


@pytest.mark.parametrize(
    ("given", "text", "message"),
    [
        ("a,b,c", "id,a,b\n7,1,2\n", "no column for 'c'.\nIt has: 'id', 'a', 'b'.\nThe network wants: 'a', 'b', 'c'."),
        ("a,b,c", "a,b,c,b\n1,2,3,4\n", "more than one column for 'b'"),
        ("a,b,cd", "a,b,CD,Cd\n1,2,3,4\n", "more than one column for 'cd'"),
        ("a b,a_b,c", "a-b,a_b,c\n1,2,3\n", "no column for 'a b'"),
        ("car_< 1 Year,b,c", "car_> 1 Year,b,c\n1,2,3\n", "no column for 'car_< 1 Year'"),
        ("Price ($),b,c", "Price (€),b,c\n1,2,3\n", "no column for 'Price ($)'"),
        ("rate,b,c", "rate %,b,c\n1,2,3\n", "no column for 'rate'"),
        ("a,b,c", "c;a;b\n3,1,2\n", "has the network's names, but not one cell for each column"),
        ("a x,b,c", "c a x b\n3 1 2\n", "has the network's names"),
        ("a,b,c", "# c a x\n3,1,2\n", "has the network's names"),
        ("a,b,c", "c,a,b,note\n0,3,1,2,\n1,6,4,5,\n", "could be 'c', or row names"),
        ("a,b,c", "  c a b my note\n0 3 1 2 x\n1 6 4 5 y\n", "could be 'c', or row names"),
        ("rate__,b,c", "rate,b,c\n1,2,3\n", "no column for 'rate__'"),
        ("400,450,500", "550,450,400\n1,2,3\n", "--header or --no-header"),
        ("1,2,3", "3,1,2\n4,5,6\n", "--header or --no-header"),
    ],
)
def test_a_table_that_does_not_fit_the_names(given, text, message):
    assert message in run(text, network=BARE.with_names(given), status=2)


@pytest.mark.parametrize("copies", [1, 20_000])
@pytest.mark.parametrize("file", ["x.csv", "x.json"])
def test_booleans_are_one_and_zero(file, copies):
    frame = pd.DataFrame({"c": [True, False] * copies, "a": 0.5, "b": [False, True] * copies})
    text = frame.to_csv() if file == "x.csv" else frame.to_json(orient="records")
    got = run(text, network=BARE.with_names("a,b,c"), file=file)
    np.testing.assert_allclose(got, np.tile(forward(BARE, [[0.5, 0, 1], [0.5, 1, 0]]), (copies, 1)))


def test_columns_overrides_the_names():
    np.testing.assert_allclose(run("age,p,q\n3,1,2\n6,4,5\n", "--columns", "p,q,age"), WANTED)


@pytest.mark.parametrize("note", ['"Oak, red"', ' "Oak, red"', " plain"])
def test_a_long_table_with_text_beside_its_numbers(note):
    flatnet.save(NAMED, "m.json")
    Path("x.csv").write_text("2nd dose,note,age,Body mass (kg)\n" + f"3,{note},1,2\n" * 30_000)
    cli("run", "m.json", "x.csv", "--keep", "note,age", "-o", "y.parquet")
    written = pd.read_parquet("y.parquet")
    assert (list(written), set(written.note)) == (["note", "age", "no", "yes"], {note.strip(' "')})
    np.testing.assert_allclose(written[["no", "yes"]], np.tile(WANTED[0], (30_000, 1)))


FRAME = {"2ND dose": [3, 6], "who": ["a", None], "age": [1.0, 4.0], "Body_mass__kg_": [2, 5]}


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_a_frame_is_matched_by_name(library):
    build = pa.table if library == "arrow" else pytest.importorskip(library).DataFrame
    prepared = flatnet.prepare(NAMED)
    np.testing.assert_allclose(prepared(build(FRAME)), WANTED)
    np.testing.assert_allclose(prepared(build(FRAME | {"age": [True, True]}))[0], WANTED[0])
    assert np.isnan(prepared(build(FRAME | {"age": [1, None]}))).tolist() == [[False] * 2, [True] * 2]
    assert flatnet.verify(NAMED, build(FRAME), build({"yes": WANTED[:, 1], "no": WANTED[:, 0]})).ok
    with pytest.raises(flatnet.DataError, match="'1' in row 1, column 'age'"):
        prepared(build(FRAME | {"age": ["1", "4"]}))
    with pytest.raises(flatnet.DataError, match="no column for 'Body mass"):
        prepared(build({"age": [1], "2nd dose": [2], "weight": [3]}))


Row = namedtuple("Row", "c note a b")
RECORDS = [{"c": 3, "note": "x", "a": 1, "b": 2}, {"b": 5, "a": 4, "note": None, "c": 6}]


@pytest.mark.parametrize(
    "batch",
    [
        RECORDS,
        [pd.Series(record) for record in RECORDS],
        [Row(**record) for record in RECORDS],
        deque(Row(**record) for record in RECORDS),
        list(pd.DataFrame(RECORDS).itertuples()),
        pd.DataFrame(RECORDS).to_dict("list"),
        pd.DataFrame(RECORDS).to_records(),
        list(pd.DataFrame(RECORDS).to_records()),
    ],
)
def test_rows_that_carry_names(batch):
    network = BARE.with_names("a,b,c")
    np.testing.assert_allclose(flatnet.prepare(network)(batch), WANTED)
    assert flatnet.verify(network, batch, WANTED, "numpy").ok
    if isinstance(batch, list):
        np.testing.assert_allclose(flatnet.prepare(network)(batch[1]), WANTED[1:])


def test_rows_with_names_for_a_network_without_follow_the_first_row():
    np.testing.assert_allclose(flatnet.prepare(BARE)([{"p": 1, "q": 2, "r": 3}, {"r": 6, "p": 4, "q": 5}]), WANTED)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ([RECORDS[0], {"a": 1, "b": 2, "d": 3}], "in row 2, has no column for 'c'"),
        ([[1, 2, 3], pd.Series(RECORDS[0])], "not in row 1"),
        ({"a": [1, 4], "b": [2, 5], "c": [3]}, "one value for each of 2 rows"),
        ({"a": pd.Series([1, 4]), "b": pd.Series([5, 2], [1, 0]), "c": [3, 6]}, "different indexes"),
        ([{"a": np.timedelta64(5, "ns"), "b": 1.0, "c": 1.0}], "where a number was expected"),
        (pd.Series([1, 2, 3]), "Write a single row"),
    ],
)
def test_rows_whose_names_do_not_fit(batch, message):
    with pytest.raises(flatnet.DataError, match=message):
        flatnet.prepare(BARE.with_names("a,b,c"))(batch)


@pytest.mark.parametrize("names", [None, "a,b,c"])
@pytest.mark.parametrize("cell", [date(2000, 1, 1), datetime(2000, 1, 1), timedelta(1), time(1)])
def test_a_date_in_polars_is_no_number(cell, names):
    frame = pytest.importorskip("polars").DataFrame({"a": [1.0], "b": [cell], "c": [2]})
    with pytest.raises(flatnet.DataError, match="number"):
        flatnet.prepare(BARE.with_names(names))(frame)


def test_polars_in_particular():
    frame, run = pytest.importorskip("polars").DataFrame(FRAME), flatnet.prepare(NAMED)
    np.testing.assert_allclose(run(frame.to_struct()), WANTED)
    with pytest.raises(flatnet.DataError, match="collect"):
        run(frame.lazy())


def test_pandas_in_particular():
    prepared = flatnet.prepare(NAMED)
    np.testing.assert_allclose(prepared(pd.DataFrame([[1, 2, 3], [4, 5, 6]])), WANTED)
    nullable = pd.DataFrame(FRAME | {"age": [1, None]}).convert_dtypes()
    np.testing.assert_allclose(prepared(nullable), [WANTED[0], [np.nan] * 2])
    with pytest.raises(flatnet.DataError, match="more than one column for 'age'"):
        prepared(pd.concat([pd.DataFrame(FRAME), pd.DataFrame({"age": [0, 0]})], axis=1))
    with pytest.raises(flatnet.DataError, match="column 'age'"):
        prepared(pd.DataFrame(FRAME | {"age": pd.to_datetime(["2020-01-01"] * 2)}))
    flatnet.save(NAMED, "m.json")
    pd.DataFrame(FRAME).to_parquet("x.parquet")
    cli("run", "m.json", "x.parquet", "-o", "y.npy")
    np.testing.assert_allclose(np.load("y.npy"), WANTED)


@pytest.mark.parametrize(
    ("outputs", "header", "order", "status"),
    [
        ("no,yes", "Yes,no", [1, 0], 0),
        ("no,yes", "yes,no", [0, 1], 1),
        ("no,yes", "p0,p1", [0, 1], 0),
        ("no,yes", "yes,maybe", [1, 0], 2),
        ("0,1", "1,0", [1, 0], 0),
        ("10,20", "20,10", [1, 0], 0),
        ("1,2", "0,1", [0, 1], 0),
    ],
)
def test_expected_outputs_go_by_name_too(outputs, header, order, status):
    flatnet.save(NAMED.with_names(outputs=outputs), "m.json")
    pd.DataFrame(FRAME).to_csv("x.csv")
    np.savetxt("y.csv", WANTED[:, order], delimiter=",", header=header, comments="")
    cli("verify", "m.json", "--inputs", "x.csv", "--expected", "y.csv", "--backend", "numpy", status=status)


def test_two_models_are_compared_by_name():
    first, last = BARE.layers
    layers = [(first.weights[:, [2, 0, 1]], first.biases, "tanh"), (last.weights[::-1], last.biases[::-1], "identity")]
    inputs = [NAMED.input_names[place] for place in (2, 0, 1)]
    flatnet.save(NAMED, "a.json")
    flatnet.save(flatnet.Network.from_layers(layers).with_names(inputs, ["yes", "no"]), "b.onnx")
    said = cli("verify", "a.json", "b.onnx").stdout
    assert ("identical" in said, "inputs in another order" in said) == (True, True)
    assert flatnet.verify(NAMED, other=NAMED.with_names(inputs)).verdict == "disagree"
    assert flatnet.verify(NAMED, other=NAMED.with_names(outputs="yes,no")).verdict == "disagree"
    with pytest.raises(flatnet.ModelError, match="neither by name nor by position"):
        flatnet.verify(NAMED, other=NAMED.with_names("b,age,c"))
    assert "by position" in str(flatnet.verify(NAMED, other=NAMED.with_names("a,b,c")))


def test_detect_matches_and_keeps_names():
    folder = Path(IRIS[0]).parent
    rows, scores = (
        pd.read_csv(folder / "iris_inputs.csv").values,
        np.loadtxt(folder / "iris_expected.csv", delimiter=","),
    )
    inputs = pd.DataFrame(rows, columns=list("abcd")).iloc[:, ::-1].assign(note="text")
    expected = pd.DataFrame(scores, columns=list("xyz")).iloc[:, ::-1]
    found = flatnet.detect(IRIS[0], inputs, expected, input_names="a,b,c,d", output_names="x,y,z").network
    inputs.to_csv("x.csv")
    expected.to_csv("y.csv")
    naming = ["--input-names", "a,b,c,d", "--output-names", "x,y,z"]
    cli("detect", IRIS[0], "--inputs", "x.csv", "--expected", "y.csv", *naming, "-o", "m.json")
    assert names(found) == names(flatnet.load("m.json")) == (tuple("abcd"), tuple("xyz"))


def test_a_plot_shows_names_as_text():
    flatnet.save(make([2, 3]).with_names(["$\\nosuch$", "b"], ["oak", "_elm", "yew"]), "m.json")
    Path("x.csv").write_text("b,note,$\\nosuch$\n1,x,2\n")
    cli("plot", "m.json", "--inputs", "x.csv", "-o", "m.svg")
    assert all(f"<!-- {name} -->" in Path("m.svg").read_text() for name in ("$\\nosuch$", "oak", "_elm"))
