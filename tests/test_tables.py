"""Batches in and out of `flatnet run`, through a network that copies its inputs."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import flatnet
from tests.helpers import cli, forward, make, numbers, process, write

ROWS = [[0.5, -1.25, 3.0], [2.0, 0.001, -4.5], [7.0, 8.5, 9.0]]
FRAME = pd.DataFrame(ROWS, columns=["a", "b", "c"])
PLAIN = FRAME.to_csv(index=False, header=False)
NAMED = FRAME.to_csv(index=False)


def copier(width=3):
    flatnet.save(flatnet.Network.from_layers([(np.eye(width), np.zeros(width), "identity")]), "copy.json")
    return "copy.json"


def run(contents, *args, name="in.csv", width=3, status=0):
    result = cli("run", copier(width), write(name, contents), "--no-round", "--backend", "numpy", *args, status=status)
    return result.stderr if status else result.stdout


def is_read_as(contents, rows):
    """`detect` without sizes is the one call that reads a table with no width to go by."""
    reading = {"layout": "native", "bias": False, "activation": "identity", "output_activation": "identity"}
    return flatnet.detect(np.eye(len(rows[0])).ravel(), write("batch", contents), rows, atol=0, **reading).ok


def binary(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


FORMS = {
    "plain": PLAIN,
    "no final newline": PLAIN.strip(),
    "header": NAMED,
    "header like missing values": "Na,Inf,x\n" + PLAIN,
    "commented header": "# a,b,c\n" + PLAIN,
    "comments": "# made on 2024-01-05\n" + PLAIN + "# the end\n",
    "index": FRAME.to_csv(),
    "numbered header and index": pd.DataFrame(ROWS).to_csv(),
    "index saved twice": FRAME.reset_index(names="Unnamed: 0").to_csv(index=False),
    "title": "Measurements\n" + NAMED,
    "title without header": "Measurements of run 3\n\n" + PLAIN,
    "spreadsheet title": "Report,,\nExported,2024-01-05,\n,,\n" + NAMED,
    "blank rows": "\n" + NAMED.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": NAMED.replace("\n", ",\n"),
    "some trailing separators": PLAIN.replace("\n", ",,\n", 1),
    "empty first column": "".join(f",{line}\n" for line in PLAIN.splitlines()),
    "spaces after commas": NAMED.replace(",", ", "),
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "tabs": FRAME.to_csv(sep="\t"),
    "pipes": NAMED.replace(",", "|"),
    "spaces": PLAIN.replace(",", " "),
    "aligned": FRAME.to_string(index=False),
    "semicolons": NAMED.replace(",", ";"),
    "decimal commas": FRAME.to_csv(sep=";", decimal=","),
    "decimal commas without header": FRAME.to_csv(sep=";", decimal=",", header=False, index=False),
    "decimal commas and tabs": FRAME.to_csv(sep="\t", decimal=",", index=False),
    "quoted decimal commas": FRAME.to_csv(decimal=",", index=False),
    "Excel's sep line": "sep=;\n" + NAMED.replace(",", ";"),
    "R write.csv": '"","a","b","c"\n' + "".join(f'"{n}",{line}\n' for n, line in enumerate(PLAIN.split(), 1)),
    "R write.table": '"a" "b" "c"\n'
    + "".join(f'"{n}",{line}\n' for n, line in enumerate(PLAIN.split(), 1)).replace(",", " "),
    "BOM and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "CR": NAMED.replace("\n", "\r"),
    "Unicode minus": NAMED.replace("-", "\N{MINUS SIGN}"),
    "many comments": "# a remark\n" * 300 + PLAIN,
    "comment below the header": FRAME.to_csv().replace("\n", "\n# made on May 5, at 6, 2024\n", 1),
    "date above the header": "2024-01-05\n" + NAMED,
    "title with a comma": "Results, final\n" + PLAIN,
    "title with a year above decimal commas": "Report, 2024\n" + FRAME.to_csv(sep=";", decimal=",", index=False),
    "printed with numbered columns": pd.DataFrame(ROWS).to_string(),
    "two indexes": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "empty column between": "".join(line.replace(",", ",,", 1) + "\n" for line in NAMED.split()),
    "R write.table of some rows": '"a" "b" "c"\n'
    + "".join(f'"{7 * n}",{line}\n' for n, line in enumerate(PLAIN.split(), 1)).replace(",", " "),
    "R write.csv with a row of spaces": '"","a","b","c"\n'
    + "".join(f'"{n}",{line}\n \n' for n, line in enumerate(PLAIN.split(), 1)),
    "MATLAB save -ascii": "".join("".join(f"{value:16.7e}" for value in row) + "\n" for row in ROWS),
    "JSON by index": FRAME.to_json(orient="index"),
    "JSON split": FRAME.to_json(orient="split"),
    "JSON": json.dumps(ROWS, indent=2),
    "JSON in an object": json.dumps({"inputs": ROWS}),
    "JSON records": FRAME.to_json(orient="records"),
    "JSON from pandas": FRAME.to_json(),
    "JSON columns": json.dumps(FRAME.to_dict("list")),
    "JSON Lines": "".join(f"{row}\n\n" for row in ROWS),
    "JSON Lines of records": FRAME.to_json(orient="records", lines=True).replace(
        '"a":2.0,"b":0.001', '"b":0.001,"a":2.0'
    ),
    "npy": binary(lambda file: np.save(file, ROWS)),
    "npy by column, big-endian": binary(lambda file: np.save(file, np.array(ROWS, ">f8", order="F"))),
    "Parquet": binary(FRAME.set_axis([7, 3, 5]).to_parquet),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_rows(form):
    assert numbers(run(FORMS[form], name="batch")).tolist() == ROWS
    assert numbers(cli("run", copier(), "-", stdin=FORMS[form]).stdout).tolist() == ROWS


@pytest.mark.parametrize(
    "text", ["0,5\n-1,25\n3\n", "x\n0,5\n-1,25\n3,0\n", "Title\n\nx\n0.5\n\n-1.25\n3\n", "[0.5, -1.25, 3]"]
)
def test_one_column(text):
    assert numbers(run(text, width=1)).ravel().tolist() == [0.5, -1.25, 3]


def test_one_column_of_decimal_commas_that_look_like_an_index():
    assert run("x\t\n0,5\t\n1,25\t\n", width=1) == run("x\n0,5\n1,25\n", "--columns", "x", width=1) == "0.5\n1.25\n"


def test_a_first_row_that_could_be_either_must_be_settled():
    text = pd.DataFrame(ROWS).to_csv(index=False)
    assert "--header or --no-header" in run(text, status=2)
    assert numbers(run(text, "--header")).tolist() == ROWS
    assert numbers(run(text, "--no-header")).tolist() == [[0, 1, 2], *ROWS]
    assert "row 1, column 1 holds 'a'" in run(NAMED, "--no-header", status=2)
    assert numbers(run("0,1,2\n")).tolist() == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n4,,6\n", "row 3, column 2 (b) is empty"),
        ("1,2,3\n4,5,\n", "row 2, column 3 is empty"),
        ("1,2,\n", "row 1, column 3 is empty"),
        (",2,3\n4,5,6\n", "row 1, column 1 is empty"),
        ("1,2,3\n4,5\n", "row 2 has 2 cells, but should have 3"),
        ("4,5\n1,2,3\n1,2,3\n", "row 1 has 2 cells"),
        ("1,2,3\n4,5,6,7\n", "row 2 has 4 cells"),
        ("1,2\n3,4\n", "has 2 columns, but should have 3"),
        ("1,2,3,4\n5,6,7,8\n", "--columns"),
        (",a,b\n0,1,2\n1,3,4\n", "has 2 columns"),
        ("1,2,3\n#N/A,5,6\n", "row 2, column 1 holds '#N/A'"),
        ("NA,NA,NA\n1,2,3\n", "row 1, column 1 holds 'NA'"),
        ("a,b,c\none,two,three\n4,5,6\n", "row 2, column 1 (a) holds 'one'"),
        ("1,two,3\n4,5,6\n", "row 1, column 2 holds 'two'"),
        ("1,2,3\na,b,c\n4,5,6\n", "row 2, column 1 holds 'a'"),
        ("1,2,3\n1_0,5,6\n", "'1_0'"),
        ("1,2,3\n1e999,5,6\n", "too large"),
        ("1,5;2.5;3\n", "decimal comma"),
        ("1,234\t2\t3\n", "decimals or thousands"),
        ("hello\n", "1 column"),
        ("a,b,c\nx,y,z\n", "row 2, column 1 (a) holds 'x'"),
        ("1.5kg,2.5kg,3.5kg\n1,2,3\n", "holds '1.5kg'"),
        ('"a,b,c\n1,2,3\n4,5,6\n', "quote left open"),
        ('"a" "b"\n"1" 0.5 1\n"2" 2 3\n', "has 2 columns"),
        (",0,1,2\n,4,5,6\n", "--header or --no-header"),
        ("1,2,3\n####,5,6\n", "holds '####'"),
        ("[[1, 2, 3], [4, null, 6]]", "row 2, column 2 is empty"),
        ("[[1, 2, 3], [4, 5]]", "row 2 has 2 values"),
        ('[[1, 2, "3"]]', "holds '3'"),
        ('{"a": 1, "b": 2, "c": 3}\n{"a": 1, "c": 3}\n', "row 2, column 2 (b) is empty"),
        (binary(FRAME.where(FRAME != 2).to_parquet), "row 2, column 1 (a) is empty"),
        (binary(FRAME.astype(str).to_parquet), "numbers were expected"),
        (FORMS["npy"][:-8], "cut short"),
        (NAMED.encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_no_row_or_column_is_dropped_shifted_or_invented(text, message):
    assert message in run(text, status=2)


def test_a_missing_value_in_a_single_column_is_no_blank_row():
    assert "row 3, column 1 (x) is empty" in run(
        pd.DataFrame({"x": [1, None, 2]}).to_csv(index=False), width=1, status=2
    )


@pytest.mark.parametrize("text", ["", "\n\n", "a,b,c\n", "[]"])
def test_an_empty_batch_gives_an_empty_result(text):
    assert run(text) == ""


def test_nan_passes_through():
    assert run("nan,1,2\n3,4,5\n") == "nan,nan,nan\n3.0,4.0,5.0\n"


PEOPLE = pd.DataFrame({"id": ["007", "#2", 'a, "b"\nc'], "c": FRAME.c, "label": "x", "b": FRAME.b, "a": FRAME.a})


@pytest.mark.parametrize(
    "contents",
    [PEOPLE.to_csv(index=False), PEOPLE.to_json(orient="records"), binary(PEOPLE.to_parquet)],
    ids=["csv", "json", "parquet"],
)
@pytest.mark.parametrize("out", ["out.csv", "out.jsonl", "out.parquet"])
def test_columns_and_keep(contents, out):
    run(contents, "--columns", "A,b,2", "--keep", "id", "-o", out, name="people")
    read = {"csv": pd.read_csv, "jsonl": lambda name: pd.read_json(name, lines=True), "parquet": pd.read_parquet}
    table = read[out[4:]](out)
    assert (table.id.tolist(), table.iloc[:, 1:].to_numpy().tolist()) == (PEOPLE.id.tolist(), ROWS)


def test_keeping_an_id_leaves_the_rest_as_inputs():
    assert run("007,1,2,3\nab,4,5,6\n", "--keep", "1") == "007,1.0,2.0,3.0\nab,4.0,5.0,6.0\n"
    assert "Did you mean label" in run(PEOPLE.to_csv(index=False), "--keep", "lable", status=2)


@pytest.mark.parametrize("header", ["", "id,a,b,c\n"])
def test_a_first_row_with_an_id_and_no_numbers_is_no_header(header):
    assert run(header + "ann,nan,nan,nan\nbob,1,2,3\n", "--keep", "1").endswith("ann,nan,nan,nan\nbob,1.0,2.0,3.0\n")
    assert "is empty" in run(header + "ann,,,\nbob,1,2,3\n", "--keep", "1", status=2)


def test_a_row_of_words_below_the_header_is_no_second_header():
    assert "row 2, column 2 (x) holds 'unknown'" in run("id,x\nann,unknown\nbob,1\n", "--keep", "1", width=1, status=2)


@pytest.mark.parametrize("label", ["a|b", "a;b", "# 7", "Flat 1 2 3 4"])
def test_text_in_other_columns_changes_nothing(label):
    text = "".join(f"{label},x,{line}\n" for line in PLAIN.split())
    assert numbers(run(text, "--columns", "3-5")).tolist() == ROWS


@pytest.mark.parametrize("rows", [1, 20_000])
def test_a_stray_quote_swallows_no_rows(rows):
    text = "1,2,3,x\n" * rows + '1,2,3,"a\n4,5,6,"b\n7,8,9,c\n'
    assert f"row {rows + 1}: " in run(text, "--columns", "1-3", status=2)


def test_a_header_in_a_comment_costs_no_row():
    assert numbers(run("# a,b,c\n" + PLAIN, "--header")).tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("0,0\n0,1\n1,0\n", [[0, 0], [0, 1], [1, 0]]),
        ("x\n0,5\n1,25\n", [[0.5], [1.25]]),
        ("0,5\n1,05\n", [[0.5], [1.05]]),
        ("0,4878\n0,25\n", [[0.4878], [0.25]]),
        (",1,2\n,5,6\n", [[1, 2], [5, 6]]),
        ("Results, final\n1,2,3\n2,3,4\n", [[1, 2, 3], [2, 3, 4]]),
    ],
)
def test_where_the_width_is_not_known(text, rows):
    assert is_read_as(text, rows)


def test_the_outputs_of_one_row_may_be_a_flat_list():
    assert flatnet.detect([1, 3], [[0.25]], write("out.json", "[0.25, 0.75]"), bias=False).network.sizes == (1, 2)


def test_kept_text_stays_text():
    kept = run("id,a,b,c\n=1+1,1,2,3\n@SUM(A1),1,2,3\n-5,1,2,3\n@home,1,2,3\n", "--keep", "id")
    assert [line.split(",")[0] for line in kept.split()] == ["id", "'=1+1", "'@SUM(A1)", "-5", "@home"]


READERS = {
    "out.csv": lambda name: np.loadtxt(name, delimiter=","),
    "out.tsv": np.loadtxt,
    "out.json": lambda name: json.loads(Path(name).read_text()),
    "out.jsonl": lambda name: list(map(json.loads, Path(name).read_text().split())),
    "out.npy": np.load,
    "out.parquet": pd.read_parquet,
}
LONG = pd.DataFrame(np.random.default_rng(0).normal(size=(90_000, 3)), columns=["a", "b", "c"])
LONG_TEXT = LONG.to_csv(index=False)


@pytest.mark.parametrize("out", READERS)
def test_many_blocks_come_out_in_order(out):
    run(LONG_TEXT, "-o", out)
    assert np.array_equal(READERS[out](out), LONG)


@pytest.mark.parametrize(
    "contents",
    [
        lambda: LONG.to_csv(sep=";", decimal=","),
        lambda: LONG_TEXT.replace("\n", ",\r\n"),
        lambda: LONG_TEXT.replace("\n", "\r"),
        lambda: LONG_TEXT.replace("1\n", "1\n,,\n\n"),
        lambda: LONG_TEXT.replace(",", " , "),
        lambda: LONG_TEXT.replace(",", "   ").replace("\n", "\n "),
        lambda: binary(lambda file: np.save(file, np.asfortranarray(LONG))),
        lambda: binary(lambda file: LONG.to_parquet(file, row_group_size=7000)),
    ],
)
def test_long_files_in_other_forms(contents):
    run(contents(), "-o", "out.npy")
    assert np.array_equal(np.load("out.npy"), LONG)


def test_kept_cells_with_line_ends_survive_block_boundaries():
    table = LONG.assign(note=[f'{row:06}\n"x",y' for row in range(len(LONG))])
    run(table.to_csv(index=False), "--keep", "note", "-o", "out.parquet")
    assert pd.read_parquet("out.parquet").note.tolist() == table.note.tolist()


@pytest.mark.parametrize("row", ["1,oops,3", "1,,3", "1,2", "1,1e999,3"])
def test_a_bad_row_far_down_has_its_number_and_spoils_nothing(row):
    lines = LONG_TEXT.splitlines()
    lines[80_000] = row
    write("out.csv", "precious")
    assert "row 80001" in run("\n".join(lines), "-o", "out.csv", status=2)
    assert Path("out.csv").read_text() == "precious"
    assert sorted(path.name for path in Path().iterdir()) == ["copy.json", "in.csv", "out.csv"]


def test_a_long_pipe():
    assert np.array_equal(numbers(process("run", copier(), "-", "--no-round", input=LONG_TEXT).stdout), LONG)


@pytest.mark.parametrize("name", ["rows.csv.gz", "ROWS.CSV.GZ", "rows.jsonl.gz"])
def test_a_gzipped_batch(name):
    network = make([2, 3, 1]).with_names(["a", "b"])
    flatnet.save(network, "net.json")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(9000, 2)).round(5), columns=["b", "a"])
    table.to_json(name, orient="records", lines=True) if "json" in name else table.to_csv(name, compression="gzip")
    wanted = forward(network, table[["a", "b"]].to_numpy())
    np.testing.assert_allclose(numbers(cli("run", "net.json", name).stdout), wanted, atol=1e-4)
    pd.DataFrame({"y": wanted[:, 0]}).to_csv("y.csv.gz", index=False)
    cli("verify", "net.json", "--inputs", name, "--expected", "y.csv.gz", "--backend", "numpy")
    write(name, Path(name).read_bytes()[:-20])
    assert "damaged gzip file, or is cut short" in cli("run", "net.json", name, "-o", "out.csv", status=2).stderr
    assert not Path("out.csv").exists()
