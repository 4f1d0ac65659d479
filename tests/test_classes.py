"""Predicted classes: how they are chosen and written, and how a producer's labels are checked against them."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet

import flatnet
from tests.helpers import XOR_FILE, cli

# Its scores are its inputs.
NUMBERED = flatnet.Network.from_layers([(np.eye(3), np.zeros(3), "softmax")])
NAMED = NUMBERED.with_names(outputs=["oak", "red, pine", "7"])
BINARY = flatnet.Network.from_layers([([[1, 0, 0]], [0], "sigmoid")])
ROWS = np.array([[-1, 0, 3], [2, 0, 1], [np.nan, 0, 0], [0, 1, 0.5]])
TEXT = ["7", "oak", None, "red, pine"]


def saved(network, rows=ROWS):
    flatnet.save(network, "m.json")
    pd.DataFrame(rows, columns=list("abc")).rename_axis("id").to_csv("x.csv", na_rep="nan")
    return "m.json", "x.csv", "--columns", "a,b,c"


def test_predict_gives_names_or_numbers_and_no_class_for_nan():
    assert flatnet.prepare(NAMED).predict(ROWS).tolist() == TEXT
    assert flatnet.prepare(NUMBERED).predict(ROWS).tolist() == [2, 0, None, 1]
    assert flatnet.prepare(NUMBERED).predict(ROWS[:2]).dtype.kind == "i"
    assert flatnet.prepare(NAMED).predict([]).tolist() == []


def test_a_single_sigmoid_is_cut_at_one_half():
    assert flatnet.prepare(BINARY).predict([*ROWS, [1e-9, 0, 0]]).tolist() == [0, 1, None, 0, 1]


def test_what_has_no_classes():
    assert "no classes" in cli("run", XOR_FILE, "x.csv", "--predict", status=2).stderr
    assert "no decimals" in cli("run", *saved(NAMED), "--predict", "--decimals", "2", status=2).stderr
    with pytest.raises(flatnet.UnsupportedError, match="no classes"):
        flatnet.prepare(BINARY.with_steps((), [flatnet.Scale(100)])).predict(ROWS)


def test_scores_that_print_alike_still_decide():
    assert cli("run", *saved(NUMBERED, [[0, 1e-9, 0]]), "--predict").stdout == "1\n"


def test_csv_has_a_line_for_each_row_and_a_header_only_with_kept_columns():
    assert cli("run", *saved(NAMED), "--predict").stdout == '7\noak\n""\n"red, pine"\n'
    assert cli("run", *saved(NAMED), "--predict", "--keep", "id").stdout.splitlines()[:2] == ["id,prediction", "0,7"]
    assert cli("run", *saved(NAMED), "--keep", "id").stdout.startswith('id,oak,"red, pine",7\n')


def test_a_label_stays_text_in_csv():
    network = NUMBERED.with_names(outputs=["=1+1", 'a\n"b"', "-1"])
    done = cli("run", *saved(network), "--predict")
    assert list(csv.reader(done.stdout.splitlines(keepends=True))) == [["-1"], ["'=1+1"], [""], ['a\n"b"']]
    assert "formulas" in done.stderr


@pytest.mark.parametrize("count", [4, 0])
@pytest.mark.parametrize(("network", "wanted"), [(NAMED, TEXT), (NUMBERED, [2, 0, None, 1])])
def test_classes_in_every_kind_of_output(network, wanted, count):
    def written(name, *options):
        cli("run", *saved(network, ROWS[:count]), "--predict", "-o", name, *options)
        return Path(name)

    assert json.loads(written("y.json").read_text()) == wanted[:count]
    lines = written("y.jsonl", "--keep", "id").read_text().splitlines()
    assert [json.loads(line)["prediction"] for line in lines] == wanted[:count]
    assert parquet.read_table(written("y.parquet")).to_pydict() == {"prediction": wanted[:count]}
    in_numpy = ["7", "oak", "", "red, pine"] if network is NAMED else [2, 0, np.nan, 1]
    np.testing.assert_array_equal(np.load(written("y.npy")).tolist(), in_numpy[:count])


def verified(network, labels, status, rows=ROWS):
    model, inputs, *options = saved(network, rows)
    done = cli("verify", model, "--inputs", inputs, "--expected", labels, "--backend", "numpy", *options, status=status)
    return done.stderr if status == 2 else done.stdout


@pytest.mark.parametrize("network", [NAMED, NUMBERED, BINARY, NUMBERED.with_names(outputs=["=a", "# b", "C"])])
@pytest.mark.parametrize("name", ["y.csv", "y.tsv", "y.json", "y.jsonl", "y.npy", "y.parquet"])
def test_verify_takes_the_labels_that_run_writes(name, network):
    if (network, name) == (BINARY, "y.npy"):  # Its 0.0 and 1.0 are taken for probabilities.
        np.save(name, [0, 1])
        assert "same class in 2 of 2" in verified(network, name, 0, ROWS[:2])
        return
    for keep in [[]] if name == "y.npy" else [[], ["--keep", "id,a"]]:
        cli("run", *saved(network), "--predict", "-o", name, *keep)
        assert "same class in 4 of 4" in verified(network, name, 0)
    verified(network, name, 1, ROWS[::-1])


@pytest.mark.parametrize(
    ("network", "text"),
    [
        (NAMED, "7\nOAK\nred, pine\n"),
        (NAMED, '\ufeffTrees, by kind\r\n\r\nspecies\r\n7\r\n oak \r\n"red, pine"\r\n\r\n'),
        (NAMED, "id;species\n1;7\n2;oak\n3;red, pine\n"),
        (NAMED, ',0\n0,7\n1,oak\n2,"red, pine"\n'),
        (NAMED, '"x"\n"1"\t"7"\n"2"\t"oak"\n"3"\t"red, pine"\n'),
        (NAMED, '{"species": [7, "oak", "red, pine"]}'),
        (NAMED, 'oak,prediction\n1,7\n2,oak\n3,"red, pine"\n'),
        (NAMED, "Trees, by kind\nclass name\n7\noak\nred, pine\n"),
        (NUMBERED, "TreeId,kind\n1,2\n2,0\n3,1\n"),
        (NUMBERED, "# label\n2.000e+00\n0.000e+00\n1.000e+00\n"),
        (NUMBERED, "0\n2\n0\n1\n"),
        (NUMBERED, ";2;\n;0;\n;1;\n"),
        (BINARY, "False\nTRUE\nfalse\n"),
    ],
)
def test_labels_as_people_save_them(network, text):
    Path("y.csv").write_text(text)
    assert "same class in 3 of 3" in verified(network, "y.csv", 0, ROWS[[0, 1, 3]])


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("7\n7\n", 1, "same class in 1 of 2; row 2 has '7', but the network gives 'oak'"),
        ("7\nelm\n", 2, "'elm' as label 2, but the classes are 'oak', 'red, pine', '7'"),
        ("elm\noak\n", 2, "'elm' as label 1"),
        ("7\noak\noak\n", 2, "2 rows, but the expected outputs have 3"),
        ("0.25\n0.75\n", 2, "1 column, but should have 3"),
    ],
)
def test_labels_that_do_not_fit(text, status, message):
    Path("y.csv").write_text(text)
    assert message in verified(NAMED, "y.csv", status, ROWS[:2])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_scores_beside_labels_are_what_is_checked(kind):
    table = pd.DataFrame({**dict.fromkeys(NAMED.output_names, 0.3), "prediction": TEXT[:2]})
    getattr(table, f"to_{kind}")(f"y.{kind}")
    assert "the reference is" in verified(NAMED, f"y.{kind}", 1, ROWS[:2])


def test_another_class_passes_only_in_a_tie():
    assert "1 tie" in str(flatnet.verify(NUMBERED, [[1, 1 + 1e-9, 0]], [0]))
    assert not flatnet.verify(NUMBERED, [[1, 1.001, 0]], [0]).ok
    assert flatnet.verify(NUMBERED, [[1, 1.001, 0]], [0], atol=1e-3).ok
    assert flatnet.verify(BINARY, [[0, 0, 0]], [1]).ok
    assert not flatnet.verify(NUMBERED, [[np.nan, 0, 0]], [0]).ok
    assert not flatnet.verify(NUMBERED, [[0, 0, 0]], [None]).ok


def test_labels_in_python():
    assert flatnet.verify(NAMED, ROWS, pd.Series(TEXT)).ok
    assert flatnet.verify(NAMED, ROWS, pd.DataFrame({"a": ROWS[:, 0], "prediction": TEXT})).ok
    assert flatnet.verify(BINARY, ROWS[:2], np.array([False, True])).ok
    assert not flatnet.verify(BINARY, ROWS[:2], [0.0, 1.0]).ok  # These are probabilities.


@pytest.mark.parametrize("delimiter", [" ", "  ", "|", ";", "\t"])
@pytest.mark.parametrize("header", ["", "a b c"])
def test_scores_are_not_taken_for_labels(delimiter, header):
    rows = ROWS[[0, 1, 3]]
    np.savetxt("y.txt", flatnet.prepare(NAMED)(rows), delimiter=delimiter, header=header)
    assert "same top class in 3 of 3" in verified(NAMED, "y.txt", 0, rows)
