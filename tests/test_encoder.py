"""A network with an encoder takes raw rows everywhere, and JSON and ONNX keep it."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flatnet
from flatnet import Code, Column, Number, OneHot
from tests.fuzzing import FACTOR, changed_json, is_foreseen
from tests.helpers import DTYPES, cli, make, numbers, write
from tests.raw_model import COLOURS, NAMES, RECORDS, REFUSED, ROWS, encoded, raw_model, scores, with_cell

MODEL = raw_model()
BATCHES = {
    "dicts": lambda frame: frame.to_dict("records"),
    "many dicts": lambda frame: frame.to_dict("records"),
    "lists": lambda frame: frame[list(NAMES)].to_numpy().tolist(),
    "array": lambda frame: frame[list(NAMES)].to_numpy(),
    "columns": lambda frame: frame.to_dict("list"),
    "pandas": lambda frame: frame,
    "many objects": lambda frame: frame.astype({"colour": object, "size": object}),
    "categorical": lambda frame: frame.astype({"colour": "category", "rooms": "category"}),
    "nullable": lambda frame: frame.convert_dtypes(),
    "polars": pl.from_pandas,
    "polars categorical": lambda frame: pl.from_pandas(frame).cast({"colour": pl.Categorical}),
    "arrow": lambda frame: pa.concat_tables([pa.table(frame[:2]), pa.table(frame[2:])]),
}
FILES = {
    "x.csv": lambda frame: frame.to_csv("x.csv"),
    "x.tsv": lambda frame: frame.to_csv("x.tsv", sep="\t", index=False, na_rep="null"),
    "x.txt": lambda frame: frame.to_csv("x.txt", sep=";", decimal=",", index=False, lineterminator="\r\n"),
    "x.json": lambda frame: frame.to_json("x.json", orient="records", double_precision=15),
    "x.jsonl": lambda frame: frame.to_json("x.jsonl", orient="records", lines=True, double_precision=15),
    "x.parquet": lambda frame: frame.astype({"size": "category"}).to_parquet("x.parquet"),
}


def frame_of(rows):
    return pd.DataFrame(rows, columns=NAMES).assign(note="a, b", spare="anything").iloc[:, ::-1]


@pytest.fixture(autouse=True)
def _saved_model(_in_a_scratch_folder):
    flatnet.save(MODEL, "m.json")


@pytest.mark.parametrize("form", BATCHES)
def test_a_prepared_call_takes_any_batch(form):
    run, rows = flatnet.prepare(MODEL, "numpy"), ROWS * (400 if "many" in form else 1)
    np.testing.assert_allclose(run(BATCHES[form](frame_of(rows))), scores(rows), atol=1e-14)
    for column, cell, message in REFUSED:
        with pytest.raises(flatnet.DataError, match=f"row 3, column '{NAMES[column][:6]}.*' {message}"):
            run(BATCHES[form](frame_of(with_cell(column, cell))))


def test_a_long_file_of_json_lines():
    """Such a file is parsed in whole pieces, by a library that gives null for a field that is left out."""
    rows = [row for row in ROWS if row[0] != COLOURS[1]] * 1000

    def run(last, status=0):
        records = [*(dict(zip(NAMES, row, strict=True)) for row in rows), last]
        write("x.jsonl", "".join(json.dumps(each | {"day": "2020-01-02"}) + "\n" for each in records))
        return cli("run", "m.json", "x.jsonl", "-o", "y.npy", status=status).stderr

    run(RECORDS[0])
    np.testing.assert_allclose(np.load("y.npy"), scores([*rows, ROWS[0]]), atol=1e-14)
    without = {name: cell for name, cell in RECORDS[0].items() if name != "output"}
    assert "row 5001 has no field 'output'" in run(without, 2)
    assert "row 5001, column 2 (size) holds '4+'" in run(RECORDS[0] | {"size": "4+"}, 2)
    assert "where a number was expected" in run(RECORDS[0] | {"dose": "2"}, 2)


@pytest.mark.parametrize("dtype", DTYPES)
def test_one_row_is_a_dict_or_a_series(dtype):
    run = pickle.loads(pickle.dumps(flatnet.prepare(raw_model(dtype), "numpy")))
    for record, wanted in zip(RECORDS, scores(), strict=True):
        np.testing.assert_allclose(np.r_[run(record), run(pd.Series(record))], [wanted] * 2, atol=1e-6)
    assert (run([]).shape, run(frame_of(ROWS)[:0]).shape, run(RECORDS).dtype) == ((0, 3), (0, 3), dtype)
    assert run(RECORDS[0] | {"size": 2.0, "rooms": True, "colour": ""}).tolist() == run(RECORDS[0]).tolist()
    assert run(RECORDS[2] | {"rooms": np.float32(0.1)}) == pytest.approx(run(RECORDS[2]))
    for change, message in [
        ({"dose": "3"}, "number was expected"),
        ({"dose": np.inf}, "large"),
        ({"size": {}}, "text"),
        ({"colour": b"red"}, "text"),
    ]:
        with pytest.raises(flatnet.DataError, match=message):
            run(RECORDS[0] | change)


def test_one_hot_inputs_are_written_out_a_block_at_a_time():
    column = Column((OneHot((*range(3000), None, None)),), tuple(map(str, range(3000))))
    network = make([3000, 1]).with_encoder(flatnet.Encoder((column,), 3000)).with_names(["code"])
    codes = np.arange(3000)[::-3]
    wanted = network.layers[0].weights[0, codes] + network.layers[0].biases
    np.testing.assert_allclose(flatnet.prepare(network, "numpy")({"code": codes.astype(str)})[:, 0], wanted)
    flatnet.run(network, write("x.csv", "code\n" + "".join(f'"{code}"\n' for code in codes)), "y.npy")
    np.testing.assert_allclose(np.load("y.npy")[:, 0], wanted)


@pytest.mark.parametrize("repeats", [1, 1500])
@pytest.mark.parametrize("name", FILES)
def test_run_takes_any_table(name, repeats):
    FILES[name](frame_of(ROWS * repeats))
    flatnet.run("m.json", name, "y.npy", backend="numpy")
    np.testing.assert_allclose(np.load("y.npy"), np.tile(scores(), (repeats, 1)), atol=1e-14)
    for column, cell, message in REFUSED[:: 1 if repeats == 1 else 4]:
        FILES[name](frame_of(ROWS * repeats + with_cell(column, cell)))
        row = 6 * repeats + 3 + (name[2:] in ("csv", "tsv", "txt"))
        with pytest.raises(
            flatnet.DataError, match=rf"{name}, row {row}, column \d+ \({NAMES[column][:6]}.*\) {message}"
        ):
            flatnet.run("m.json", name, "bad.csv", backend="numpy")
        assert not Path("bad.csv").exists()


def test_categories_as_people_type_them():
    def run(*lines, status=0):
        return cli("run", "m.json", "-", "--no-round", stdin="\n".join(lines), status=status)

    header = ",".join(NAMES)
    typed = run("Export of May, 2 rows", "", header.upper(), " red , 2.0 ,0.5,3,1,,1.5", ",,,,,,", "N/A,2,3,2,1,x,-1")
    np.testing.assert_allclose(numbers(typed.stdout), scores()[[0, 5]], atol=1e-14)
    assert "Passed over 1 row" in typed.stderr
    np.testing.assert_allclose(numbers(run("red,2,0.5,3,1,0,1.5").stdout), scores()[:1], atol=1e-14)
    for word in ("Red", "red.", "\N{FULLWIDTH LATIN SMALL LETTER R}ed"):
        assert "not take for its category 'red'" in run(header, f"{word},2,0.5,3,1,0,1.5", status=2).stderr


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_table_of_nothing_but_untidy_text(delimiter):
    columns = [Column((Code(at, (1, 2, 3, None, 0)),), ("a b", " a b", "# c")) for at in range(2)]
    network = flatnet.Network([2, 1], [1, 10, 0]).with_encoder(flatnet.Encoder(columns, 2)).with_names(["p", "q r"])
    flatnet.run(network, write("x.csv", "q r,p\na b, a b\n# c,a b\n a b,\n".replace(",", delimiter)), "y.npy")
    assert np.load("y.npy").ravel().tolist() == [12, 31, 20]


def test_nothing_tells_a_header_from_a_row_of_nameless_text():
    network = flatnet.Network([1, 1], [1, 0]).with_encoder(flatnet.Encoder([Column((Code(0, (1, 2, 0)),), ("a",))], 1))
    with pytest.raises(flatnet.DataError, match="header=False"):
        flatnet.run(network, write("x.csv", "b\na\n"), "y.npy")
    flatnet.run(network, "x.csv", "y.npy", header=False)
    assert np.load("y.npy").tolist() == [[2], [1]]


def test_a_json_field_that_is_left_out_may_be_misspelt():
    second = {name.upper(): cell for name, cell in RECORDS[1].items()}
    flatnet.run("m.json", write("x.json", json.dumps([RECORDS[0], second])), "y.npy")
    np.testing.assert_allclose(np.load("y.npy"), scores()[:2], atol=1e-14)
    with pytest.raises(flatnet.DataError, match="row 2 has no field 'colour'"):
        flatnet.run("m.json", write("x.json", Path("x.json").read_text().replace("COLOUR", "color")), "y.npy")


def test_inspect_and_trace():
    FILES["x.csv"](frame_of(ROWS))
    shown = " ".join(cli("inspect", "m.json", "--inputs", "x.csv").stdout.split())
    assert "'size' 2 code of '2', '3+', 'NA' error error 'output' 4 number, fill 7, log1p 2.07944" in shown
    assert flatnet.inspect(MODEL, RECORDS).rows == pytest.approx(np.array([encoded(*row) for row in ROWS], float))
    np.testing.assert_allclose(flatnet.trace(MODEL, RECORDS)[-1], scores(), atol=1e-14)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("names", [NAMES, None, ("", *NAMES[1:])])
def test_onnx_has_an_input_for_each_column(dtype, names):
    network = raw_model(dtype).with_names(names)
    assert flatnet.convert(network, "m.onnx").ok
    onnx.checker.check_model("m.onnx", full_check=True)
    session = onnxruntime.InferenceSession("m.onnx")
    assert names != NAMES or tuple(port.name for port in session.get_inputs()) == NAMES

    def run(rows):
        texts = [np.array([[cell or ""] for cell in cells], object) for cells in list(zip(*rows, strict=True))[:2]]
        values = np.array([row[2:] for row in rows], dtype).T[:, :, None].copy()
        return session.run(
            None, dict(zip((port.name for port in session.get_inputs()), [*texts, *values], strict=True))
        )

    np.testing.assert_allclose(run(ROWS)[0], scores(), atol=1e-6 if dtype == "float32" else 1e-14)
    for column, cell, _ in REFUSED[:2]:
        with pytest.raises(Exception, match="unknown_category_or_missing_value"):
            run(with_cell(column, cell))
    again = flatnet.load("m.onnx")
    assert (again.input_names, again.operations) == (names, network.operations)
    np.testing.assert_allclose(flatnet.prepare(again, "numpy")(ROWS), scores(), atol=1e-6)
    assert flatnet.verify(network, other="m.onnx").ok


def test_json_keeps_it_in_version_3():
    assert json.loads(Path("m.json").read_text())["version"] == 3
    assert flatnet.load("m.json") == MODEL != MODEL.with_encoder(None)


def test_what_cannot_hold_an_encoder_refuses():
    with pytest.raises(flatnet.UnsupportedError, match="encoder"):
        flatnet.save(MODEL.with_steps(), "m.npy")
    column = Column((Code(0, (1, 2, 0, 0)),), (2**24, 2**24 + 1))
    with pytest.raises(flatnet.UnsupportedError, match="float32 cannot hold"):
        flatnet.save(make([1, 1], dtype="float32").with_encoder(flatnet.Encoder((column,), 1)), "m.onnx")


def with_column(place, column):
    columns = [*MODEL.encoder.columns[:place], column, *MODEL.encoder.columns[place + 1 :]]
    return MODEL.with_encoder(replace(MODEL.encoder, columns=columns)).with_names(NAMES)


def with_another_colour(case):
    inputs = list(MODEL.encoder.columns[0].parts[0].inputs)
    inputs[case] = 11
    return with_column(0, Column((OneHot(inputs),), COLOURS))


@pytest.mark.parametrize(
    "other",
    [
        *map(with_another_colour, range(6)),
        with_column(1, Column((Code(1, (0, 1, 2.5, 0, None)),), ("2", "3+", "NA"))),
        with_column(2, Column((Number(3, (("fill", 7.01), ("log1p",))), Number(4, (("is_missing",),))))),
        with_column(6, Column((Number(9), Number(10, (("equals", -9.9),))))),
        MODEL.with_steps([flatnet.Scale(0.3), flatnet.Clip(-1e6, 1e6)]),
    ],
)
def test_the_probes_reach_every_category_and_every_gap(other):
    assert flatnet.verify(MODEL, other=other).verdict == flatnet.verify(other, other=MODEL).verdict == "disagree"


def test_verify_on_raw_rows_and_against_reordered_columns():
    assert flatnet.verify(MODEL, frame_of(ROWS), scores(), "numpy").ok
    report = flatnet.verify(MODEL, RECORDS, scores() + (np.arange(6) == 1)[:, None], "numpy")
    assert '"dark, ""blue""","3+",nan,-5.0' in str(report)
    backwards = MODEL.with_encoder(replace(MODEL.encoder, columns=MODEL.encoder.columns[::-1])).with_names(NAMES[::-1])
    assert flatnet.verify(MODEL, other=backwards).results[-1].reason == "identical"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Column((Number(0),), ("a",)), "cannot give a number"),
        (lambda: Column((Code(0, (1, 2)),), ("a",)), "needs 3 entries"),
        (lambda: Column((), ("a", "a")), "twice"),
        (lambda: Number(0, (("sqrt",),)), "the rules are"),
        (lambda: flatnet.Encoder((Column((Number(0), Number(0))),), 1), "twice"),
        (lambda: flatnet.Encoder((Column((Number(1),)),), 1), "there are 1 input"),
        (lambda: make([2, 1]).with_encoder(MODEL.encoder), "width 2"),
    ],
)
def test_an_encoder_is_always_valid(build, message):
    with pytest.raises(flatnet.ModelError, match=message):
        build()


@settings(max_examples=100 * FACTOR)
@given(data=st.data())
def test_fuzz_the_encoder_in_json(data):
    flatnet.save(MODEL, "m.json")
    document = json.loads(Path("m.json").read_text())
    words = ["parts", "categories", "kind", "code", "number", "input", "rules", "fill", "log", "red"]
    write("x.json", json.dumps(document | {"encoder": changed_json(data, document["encoder"], words)}))
    try:
        flatnet.prepare(flatnet.load("x.json"), "numpy")(RECORDS)
    except flatnet.FlatnetError as error:
        assert is_foreseen(error)  # noqa: PT017
