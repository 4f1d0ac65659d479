"""Kept cells of every type come out as they went in."""

import csv
import json
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.helpers import cli, process, write
from tests.test_tables import copier

TICKS = 1_700_000_000_123_456_789
NANOSECONDS, SPELLED = pa.timestamp("ns"), "2023-11-14 22:13:20.123456789"
ID = UUID("12345678-1234-5678-1234-567812345678")
# The type, a value, and that value in JSON.
CELLS = {
    "ns": (NANOSECONDS, TICKS, SPELLED),
    "before 1970": (NANOSECONDS, -1, "1969-12-31 23:59:59.999999999"),
    "zone": (pa.timestamp("ns", "Europe/Paris"), TICKS, "2023-11-14 23:13:20.123456789+01:00"),
    "offset": (pa.timestamp("us", "+05:30"), TICKS // 1000, "2023-11-15 03:43:20.123456+05:30"),
    "whole seconds": (pa.timestamp("ms", "UTC"), 1_700_000_000_000, "2023-11-14 22:13:20+00:00"),
    "date": (pa.date32(), date(9999, 12, 31), "9999-12-31"),
    "time": (pa.time64("ns"), 3_600_000_000_001, "01:00:00.000000001"),
    "time in ms": (pa.time32("ms"), 1500, "00:00:01.500000"),
    "duration": (pa.duration("ns"), -90_000_000_001, "-PT90.000000001S"),
    "long duration": (pa.duration("s"), 86400, "PT86400S"),
    "decimal": (pa.decimal128(38, 11), Decimal("1.0e-10"), "0.00000000010"),
    "long decimal": (pa.decimal128(38, 2), Decimal("1" * 36 + ".25"), "1" * 36 + ".25"),
    "float32": (pa.float32(), 0.1, 0.1),
    "float16": (pa.float16(), np.float16(0.1), 0.1),
    "float64": (pa.float64(), 0.1 + 0.2, 0.30000000000000004),
    "uint64": (pa.uint64(), 2**64 - 1, 2**64 - 1),
    "bool": (pa.bool_(), True, True),
    "null": (pa.null(), None, None),
    "binary": (pa.binary(), "né".encode(), "né"),
    "fixed binary": (pa.binary(2), b"ab", "ab"),
    "uuid": (pa.uuid(), ID.bytes, str(ID)),
    "dictionary": (pa.dictionary(pa.int32(), pa.binary()), b"ab", "ab"),
    "list": (pa.list_(pa.float32()), [0.1, None], [0.1, None]),
    "large list": (pa.large_list(pa.list_(NANOSECONDS)), [[], [TICKS]], [[], [SPELLED]]),
    "struct": (pa.struct({"at": NANOSECONDS, "x": pa.binary()}), {"at": TICKS, "x": b"a"}, {"at": SPELLED, "x": "a"}),
    "map": (pa.map_(pa.string(), pa.float32()), [("a", 0.1)], [{"key": "a", "value": 0.1}]),
}


def command(columns, **options):
    """Write the columns and an input to Parquet, and return the command that keeps them."""
    rows = len(next(iter(columns.values())))
    parquet.write_table(pa.table(columns | {"x": pa.array([1.0] * rows, pa.float64())}), "in.parquet", **options)
    return ["run", copier(1), "in.parquet", "--keep", ",".join(columns)]


def kept_in_json():
    return [row["kept"] for row in json.loads(Path("out.json").read_text())]


@pytest.mark.parametrize("name", CELLS)
def test_each_type_in_each_kind_of_output(name):
    kind, value, spelled = CELLS[name]
    run = command({"kept": pa.array([value, None, value], kind)}, row_group_size=2)
    for out in ("out.json", "out.csv", "out.parquet"):
        cli(*run, "-o", out)
    assert kept_in_json() == [spelled, None, spelled]
    text = json.dumps(spelled) if isinstance(spelled, list | dict) else "" if spelled is None else str(spelled)
    assert [row["kept"] for row in csv.DictReader(Path("out.csv").read_text("utf-8").splitlines())] == [text, "", text]
    given, got = (parquet.read_table(file)["kept"] for file in ("in.parquet", "out.parquet"))
    assert (got.type, got.to_pylist()) == (given.type, given.to_pylist())


def test_pandas_is_not_needed():
    run = command({name: pa.array([value], kind) for name, (kind, value, _) in CELLS.items()})
    write("pandas.py", "raise ImportError")  # `python -m` looks in the working folder first.
    process(*run, "-o", "out.jsonl")
    wanted = {name: spelled for name, (_, _, spelled) in CELLS.items()}
    assert json.loads(Path("out.jsonl").read_text()) == wanted | {"output_1": 1.0}


def test_lists_of_one_length_over_several_blocks():
    values = np.arange(140_000 * 2).reshape(-1, 2)
    cli(*command({"kept": pa.FixedSizeListArray.from_arrays(values.ravel(), 2)}), "-o", "out.json")
    assert kept_in_json() == values.tolist()


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        (pa.binary(), b"\xff", "not UTF-8"),
        (pa.timestamp("ms"), 2**60, "outside the years"),
        (pa.date32(), 2**30, "outside the years"),
        (pa.timestamp("ms", "Mars/Olympus"), 0, "Mars/Olympus"),
    ],
)
def test_what_text_cannot_hold_goes_to_parquet(kind, value, message):
    run = command({"kept": pa.array([value], kind)})
    said = cli(*run, status=2).stderr
    assert all(word in said for word in ("'kept'", message, "Parquet"))
    cli(*run, "-o", "out.parquet")
    assert parquet.read_table("out.parquet")["kept"] == parquet.read_table("in.parquet")["kept"]


def test_a_period_does_not_turn_into_its_number():
    frame = pd.DataFrame({"kept": pd.period_range("2024-01", periods=2, freq="M"), "x": 1.0})
    frame.to_parquet("in.parquet")
    run = ["run", copier(1), "in.parquet", "--keep", "kept"]
    for runner in (cli, process):  # Only this process has registered the type.
        assert "pandas.period" in runner(*run, status=2).stderr
        runner(*run, "-o", "out.parquet")
        assert pd.read_parquet("out.parquet").kept.tolist() == frame.kept.tolist()


@pytest.mark.parametrize(
    ("column", "spelled"),
    [(pa.array([datetime(9999, 12, 31)]), "9999-12-31 00:00:00"), (pa.array([TICKS], NANOSECONDS), SPELLED)],
)
def test_sparks_timestamps(column, spelled):
    cli(*command({"kept": column}, use_deprecated_int96_timestamps=True, store_schema=False), "-o", "out.json")
    assert kept_in_json() == [spelled]


def test_an_empty_table_keeps_its_types():
    cli(*command({"kept": pa.array([], NANOSECONDS)}), "-o", "out.parquet")
    assert parquet.read_schema("out.parquet").field("kept").type == NANOSECONDS


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f2", "<f8"])
def test_floats_from_npy(dtype):
    np.save("in.npy", np.array([[0.1, 1]], dtype))
    run = ["run", copier(1), "in.npy", "--keep", "1"]
    assert cli(*run).stdout == "0.1,1.0\n"
    cli(*run, "-o", "out.parquet")
    kept = pd.read_parquet("out.parquet").column_1
    assert (kept.dtype, kept[0]) == (dtype[1:], np.array(0.1, dtype))


def test_nested_json_stays_json_in_csv():
    write("in.json", '[{"kept": {"a": [true, null]}, "x": 1}]')
    rows = csv.DictReader(cli("run", copier(1), "in.json", "--keep", "kept").stdout.splitlines())
    assert json.loads(next(rows)["kept"]) == {"a": [True, None]}
