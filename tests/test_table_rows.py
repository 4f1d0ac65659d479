"""No row is taken for a comment, and no header for a row."""

import csv
import io
import json
import re
from pathlib import Path

import pytest

import flatnet
from tests.helpers import XOR_FILE, cli, numbers
from tests.test_tables import run

# A row with an awkward id, that id, and an ordinary row of the same table.
AWKWARD = [
    ('"# 1, Main St",3,4', "# 1, Main St", "k,1,2"),
    ('"# 7",3,4', "# 7", "k,1,2"),
    ('"#",3,4', "#", "k,1,2"),
    ('"## x", 3, 4', "## x", "k, 1, 2"),
    ('"# 1\n# 2",3,4', "# 1\n# 2", "k,1,2"),
    ('"# 7" 3 4', "# 7", "k 1 2"),
    ("#,3,4", "#", "k,1,2"),
    ("# 7, 3, 4", "# 7", "k, 1, 2"),
    ("# 1, Main St;3;4", "# 1, Main St", "k;1;2"),
    ("# 1, Main St\t3\t4", "# 1, Main St", "k\t1\t2"),
    ("# 3 4", "#", "k 1 2"),
]


@pytest.mark.parametrize(("line", "label", "ordinary"), AWKWARD)
@pytest.mark.parametrize(("above", "below"), [(0, 2), (1, 1), (2, 0), (0, 25_000), (25_000, 1)])
@pytest.mark.parametrize("has_header", [True, False])
def test_an_id_that_starts_like_a_comment(line, label, ordinary, above, below, has_header):
    header = [ordinary.replace("k", "id").replace("1", "a").replace("2", "b")] if has_header else []
    text = "\n".join([*header, *[ordinary] * above, line, *[ordinary] * below])
    got = list(csv.reader(io.StringIO(run(text, "--keep", "1", width=2))))[len(header) :]
    assert got == [["k", "1.0", "2.0"]] * above + [[label, "3.0", "4.0"]] + [["k", "1.0", "2.0"]] * below


@pytest.mark.parametrize("line", [line for line, _, _ in AWKWARD if line.endswith((",3,4", ", 3, 4"))])
def test_such_a_row_may_be_the_only_one(line):
    assert run(f"id,a,b\n{line}\n", "--columns", "a,b", width=2) == "3.0,4.0\n"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ('id,a,b\nk,1,2\n"# 7",,\n', ["--keep", "id"], "row 3, column 2 (a) is empty"),
        ("id,a,b\nk,1,2\n# 7,,\n", ["--keep", "id"], "row 3, column 2 (a) is empty"),
        ('id,a,b\nk,1,2\n"# 7",1\n', ["--keep", "id"], "row 3 has 2 cells"),
        ('1,2\n"# 7",1\n', [], "row 2, column 1 holds '# 7'"),
        ('1,2\n3,4\n# a,"b\n5,6\n# c"\n7,8\n', [], "row 3"),
        ("# 7, 3, 4\n", ["--keep", "1"], "no rows of numbers"),
        ("1,2\n3,4\na,b\n5,6\n", ["--columns", "a,b"], "no header with the column 'a'"),
    ],
)
def test_a_row_that_cannot_be_read_is_not_passed_over(text, options, message):
    assert message in run(text, *options, width=2, status=2)


def test_comments_among_rows_with_ids_stay_comments():
    text = "# made on May 5, 6, 2024\nann,1,2\n# bob,3\n#\n# units,m,s\n# see pages 4, 5, 6\ncy,5,6\n"
    assert run(text, "--keep", "1", width=2) == "ann,1.0,2.0\ncy,5.0,6.0\n"


DECIMALS = "0.5,1.0,2.5\n1.5,0.25,3.0\n2.0,2.0,0.75\n"
WHOLE = "5,1,2\n1,0,3\n2,2,0\n"


@pytest.mark.parametrize("top", ["", "Results\n", "# made by Ann, Bob, Cy\n"])
@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ('"2019","2020","2021"', DECIMALS),
        ('"7","0.5","3"', WHOLE),
        ("2019,2020,2021", WHOLE),
        ("2021,2020,2019", "15000,900,2500\n"),
        ("1990,2005,2010", DECIMALS),
        ("1,2,3", DECIMALS),
        ("10,20,30", DECIMALS),
        ("400.5,402.25,404.1", DECIMALS),
    ],
)
def test_a_first_row_of_numbers_that_is_unlike_the_rest_must_be_settled(top, header, rows):
    text = f"{top}{header}\n{rows}"
    assert "--header or --no-header" in run(text, status=2)
    assert numbers(run(text, "--header")).tolist() == numbers(rows).tolist()
    assert numbers(run(text, "--no-header")).tolist() == numbers(header.replace('"', "") + "\n" + rows).tolist()


@pytest.mark.parametrize("header", ['"","7","3"', "country,2019,2020", "id,7,3", ",7,3", "index,7,3"])
def test_so_must_one_that_starts_with_a_label(header):
    text = f"{header}\n0,0.5,1\n1,2,3\n"
    assert "--header or --no-header" in run(text, "--columns", "2-3", width=2, status=2)
    assert run(text, "--columns", "2-3", "--header", width=2) == "0.5,1.0\n2.0,3.0\n"


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n4,5,6\n7,8,9\n10,11,12\n",
        "1,2,3\n0.5,1.5,2.5\n",
        "0,0,0\n" + DECIMALS,
        "1,0,1\n" + DECIMALS,
        "1.0,2.0,3.0\n" + DECIMALS,
        "2019,2020,2021\n2001,2002,2003\n",
        "2019,1,0.5\n" + DECIMALS,
        "1900,2000,1850\n1200,3000,700\n",
        '"1","2","3"\n"4","5","6"\n',
    ],
)
def test_ordinary_rows_of_numbers_need_no_option(text):
    assert numbers(run(text)).tolist() == numbers(text.replace('"', "")).tolist()


def test_quotes_that_a_decimal_comma_needs_are_no_sign_of_a_header():
    assert run('"1,5","2,5"\n1,2\n', width=2) == "1.5,2.5\n1.0,2.0\n"


def many_json_lines(spell, odd=None):
    """Enough for them to be parsed whole, with one odd line far down."""
    lines = [spell(number, number % 2, number % 3 / 2) for number in range(30_000)]
    if odd is not None:
        lines[20_000] = odd
    Path("in.jsonl").write_text("\n".join(lines) + "\n")


def as_object(number, a, b):
    return json.dumps({"b": b, "id": f"é{number}", "a": a} if number else {"id": "é0", "a": a, "b": b})


def as_list(number, a, b):
    return json.dumps([number, a, b])


@pytest.mark.parametrize(("spell", "kept", "prefix"), [(as_object, "id", "é"), (as_list, "1", "")])
def test_long_json_lines(spell, kept, prefix):
    many_json_lines(spell)
    flatnet.save(flatnet.Network([2, 1], [10, 1, 0]), "net.json")
    rows = cli("run", "net.json", "in.jsonl", "--keep", kept).stdout.splitlines()[-30_000:]
    assert rows == [f"{prefix}{number},{10 * (number % 2) + number % 3 / 2}" for number in range(30_000)]


@pytest.mark.parametrize(
    ("spell", "odd", "message"),
    [
        (as_object, '{"id": "x", "a": 1}', "row 20001, .* is empty"),
        (as_object, '{"id": "x", "a": 1, "b": "2"}', "row 20001, .* holds '2'"),
        (as_object, '{"id": "x", "a": 1, "b": 1e999}', "row 20001 holds a number too large"),
        (as_object, '{"id": "x", "a": 1, "b": 2, "b": 3}', "the field 'b' twice"),
        (as_object, '{"id": "x", "a": 1, "b": 2, "c": 3}', "row 20001 is .* were expected"),
        (as_object, '{"id": "x", "a": 1, "b": 2} {"id": "x", "a": 1, "b": 2}', "line 20001"),
        (as_object, '{"id": "x", "a": 1, "b": 2} {"id": "x", "a": 1, "b": 2}\n', "line 20001"),
        (as_list, "[1, 2]", "row 20001 has 2 values"),
        (as_list, "[1, 2, null]", "row 20001, .* is empty"),
        (as_list, '[1, 2, "3"]', "row 20001, .* holds '3'"),
    ],
)
def test_a_fault_far_down_json_lines(spell, odd, message):
    many_json_lines(spell, odd)
    kept = "id" if spell is as_object else "1"
    assert re.search(message, cli("run", XOR_FILE, "in.jsonl", "--keep", kept, status=2).stderr)


@pytest.mark.parametrize("copies", [1, 30_000])
def test_rows_of_bare_separators_are_counted(copies):
    Path("x.csv").write_text("a title,\n,\na,b\n,\n" + "0,1\n1,1\n" * copies + ",\n\n0,0\n,\n")
    done = cli("run", XOR_FILE, "x.csv")
    assert (len(done.stdout.split()), "Passed over 3 rows" in done.stderr) == (2 * copies + 1, True)
    assert cli("run", XOR_FILE, "-", stdin="1,0\n\n1,1\n").stderr == ""
