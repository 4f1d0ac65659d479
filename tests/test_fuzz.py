"""Damaged files give a result or a clear refusal, and generated files give their known numbers.

Set FLATNET_FUZZ to a whole number to try that many times as many examples.
"""

import csv
import io
import json
import re
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from typer.testing import CliRunner

import flatnet
from flatnet.cli import app
from tests import test_operations, test_tables, test_text_lists
from tests.fuzzing import FACTOR, changed_json, damaged, is_foreseen
from tests.helpers import make, with_every_operation, write
from tests.test_containers import STATED
from tests.test_described_files import NNET, fann
from tests.test_named_tensors import state_dict
from tests.test_tables import binary, is_read_as

NET = make(test_text_lists.SIZES)
TENSORS = {name: array.copy() for name, array in state_dict(NET, [0, 2]).items()}
DESCRIBED = {"sizes": NET.sizes, "activations": ["tanh", "identity"], "params": NET.params.round(2).tolist()}
DESCRIBED |= {"version": 1, "input_steps": [{"kind": "clip", "low": [0, None, 1], "high": 2}]}
MAT_TEXT = b"MATLAB 5.0 MAT-file".ljust(116)  # In place of the time of writing, so that every run has the same bytes.


def saved_as_json(network):
    """With few digits, so that more of the damage falls on the structure."""
    with tempfile.TemporaryDirectory() as folder:
        flatnet.save(network, path := Path(folder, "net.json"))
        return re.sub(r"(\.\d\d)\d+", r"\1", path.read_text())


MODELS = {
    "w.txt": list(test_text_lists.FORMS.values()),
    "w.json": [json.dumps(DESCRIBED), json.dumps({name: array.round(2).tolist() for name, array in TENSORS.items()})],
    "operations.json": [saved_as_json(network) for network in (test_operations.NET, with_every_operation(1))],
    "octave.mat": [test_text_lists.FORMS["Octave"], "# name: w\n# type: matrix\n# ndims: 2\n 1 11\n" + " 1\n" * 11],
    "w.mat": [
        MAT_TEXT + binary(partial(scipy.io.savemat, mdict=contents, do_compression=packed))[116:]
        for packed in (False, True)
        for contents in ({"w": NET.params}, {"net": {"w": NET.params, "note": "hello"}})
    ],
    "w.npy": [binary(lambda file: np.save(file, NET.params))],
    "w.npz": [binary(partial(save, **TENSORS)) for save in (np.savez, np.savez_compressed)],
    "w.safetensors": [safetensors.numpy.save(TENSORS)],
    "w.bin": [NET.params.tobytes(), NET.params.astype("float32").tobytes()],
    "w.nnet": [NNET],
    "w.net": [fann(), fann(last=0)],
    "w.ann": ["2 1 3 1" + " 0.5" * 13],
}
BATCHES = {
    kind: [contents for form, contents in test_tables.FORMS.items() if form.startswith(kind)]
    for kind in ("JSON", "npy", "Parquet")
}
BATCHES["CSV"] = [contents for form, contents in test_tables.FORMS.items() if not form.startswith(tuple(BATCHES))]


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=30 * FACTOR)
@given(data=st.data())
def test_a_damaged_model_is_read_or_refused_with_a_reason(name, data):
    options = {} if name.endswith(("net", "ann", "operations.json")) else {"sizes": NET.sizes}
    options |= STATED if name.endswith(("npz", "safetensors")) else {}
    try:
        flatnet.load(write(name, data.draw(damaged(MODELS[name]))), **options)
    except flatnet.FlatnetError as error:
        assert is_foreseen(error)  # noqa: PT017


def test_a_reader_that_crashes_does_not_pass_for_one_that_refuses(monkeypatch):
    monkeypatch.setattr(np, "frombuffer", None)
    monkeypatch.setattr(np, "fromfile", None)
    with pytest.raises(flatnet.FlatnetError) as crash:
        flatnet.load(write("w.bin", MODELS["w.bin"][0]), sizes=NET.sizes)
    assert not is_foreseen(crash.value)


@settings(max_examples=400 * FACTOR)
@given(st.data())
def test_valid_json_with_changed_operations_is_refused_or_runs(data):
    words = ["dense", "residual", "clip", "relu", "l2_norm", "kind", "body", "low"]
    document = changed_json(data, json.loads(MODELS["operations.json"][0]), words)
    try:
        network = flatnet.load(write("net.json", json.dumps(document)))
    except flatnet.FlatnetError as error:
        assert is_foreseen(error)  # noqa: PT017
    else:
        assert flatnet.verify(network, backends=["numpy"]).verdict == "agree"


def read(contents, arrow, width, **options):
    """Return the rows and the kept cells, with pyarrow taking even the smallest table if so asked."""
    copier = flatnet.Network.from_layers([(np.eye(width), np.zeros(width), "identity")])
    with mock.patch("flatnet.tables.pieces._ARROW_PAYS", 0 if arrow else 2**30):
        flatnet.run(copier, write("batch", contents), "out.parquet", backend="numpy", on_note=print, **options)
    rows = [list(row.values()) for row in parquet.read_table("out.parquet").to_pylist()]
    return [row[-width:] for row in rows], [cell for row in rows for cell in row[:-width]]


REQUESTS = [{"width": 3, "header": header} for header in (None, True, False)]
REQUESTS += [{"width": 2, "keep": "1"}, {"width": 1, "columns": "2"}, {"width": 1, "columns": "b", "keep": "a"}]


@pytest.mark.parametrize("kind", BATCHES)
@settings(max_examples=60 * FACTOR)
@given(data=st.data())
def test_a_damaged_batch_is_read_or_refused_alike_at_any_size(kind, data):
    contents, request, outcomes = data.draw(damaged(BATCHES[kind])), data.draw(st.sampled_from(REQUESTS)), {}
    for arrow in (False, True):
        with suppress(flatnet.FlatnetError):
            outcomes[arrow] = repr(read(contents, arrow, **request))
    assert outcomes.get(False) == outcomes.get(True)
    with suppress(flatnet.FlatnetError):  # With no width to go by.
        is_read_as(contents, test_tables.ROWS)


# None has three decimals, which after a comma could be thousands, and none is 0, which could be a header.
VALUES = st.integers(-99999, 99999).filter(bool).map(lambda number: number / 100) | st.sampled_from([1e-7, -2.5e20])
LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r", "\n\n"])
TITLES = st.sampled_from(["", "", "Results\n", "# made on May 5, 2024\n", "Results of run 3\n\n"])
IDS = st.sampled_from(["ann", "x7", "007", "#7", "# 7", "a|b", "a;b", "Room 12", "Lee, Ann", "2024-01-05", '5" nail'])


@settings(max_examples=150 * FACTOR)
@given(st.data(), st.sampled_from(",;\t|"), st.sampled_from(".,"), st.integers(1, 4), TITLES, LINE_ENDS)
def test_a_generated_table_gives_its_rows(data, delimiter, point, width, title, line_end):
    rows = data.draw(st.lists(st.lists(VALUES, min_size=width, max_size=width), min_size=1, max_size=5))
    has_header, has_index, has_ids, trailing, arrow = (data.draw(st.booleans()) for _ in range(5))
    ids = [data.draw(IDS) for _ in rows] if has_ids else []
    lines = [[*ids[at : at + 1], *(str(value).replace(".", point) for value in row)] for at, row in enumerate(rows)]
    if has_header:
        lines.insert(0, ["id"] * has_ids + [f"x{column}" for column in range(width)])
        lines = [[at - 1 if at else ""] * has_index + line for at, line in enumerate(lines)]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(line + [""] * trailing for line in lines)
    contents = (title + text.getvalue().replace("\r\n", "\n")).replace("\n", line_end)
    keep = ["id" if has_header else "1"] if has_ids else None
    assert read(contents, arrow, width, keep=keep) == (rows, ids)
    if has_header and not has_ids:
        assert is_read_as(contents, rows)


@settings(max_examples=150 * FACTOR)
@given(st.data(), st.lists(VALUES, min_size=2, max_size=12), st.integers(1, 12), TITLES, LINE_ENDS)
def test_a_generated_list_gives_its_numbers(data, values, per_line, title, line_end):
    separator = data.draw(st.sampled_from([",", ", ", ";", "; ", "\t", " ", "   "]))
    point = "." if "," in separator else data.draw(st.sampled_from(".,"))
    spelling = data.draw(st.sampled_from(["{}", "{:.17e}", "{:+}", '"{}"']))
    words = [spelling.format(value).replace(".", point) for value in values]
    text = title + "\n".join(test_text_lists.wrapped(words, separator, per_line))
    with mock.patch("flatnet.formats.numbers._ARROW_PAYS", data.draw(st.sampled_from([1, 2**30]))):
        try:
            network = flatnet.load(write("w.txt", text.replace("\n", line_end)), sizes=[len(values) - 1, 1])
        except flatnet.ModelError as error:
            if "row number" in str(error) or "row labels" in str(error):  # Values may count 1, 2, 3 by chance.
                return
            raise
    assert network.params.tolist() == values


LABELS = [
    'id,prediction\n1,oak\n2,"red, pine"\n3,7\n',
    "species\noak\n7\n7\n",
    '["oak", 7, null]',
    '{"prediction": "oak"}\n{"prediction": 7}\n{"prediction": 7}\n',
    binary(lambda file: np.save(file, ["oak", "7", "7"])),
]


@settings(max_examples=100 * FACTOR)
@given(damaged(LABELS), damaged(["c;note;a;b\n1;x;2;3\n4;y;5;6\n7;z;8;9\n"]), st.booleans())
def test_damaged_labels_and_named_batches_get_a_verdict_or_a_reason(labels, batch, is_batch_whole):
    flatnet.save(make([3, 3]).with_names("a,b,c", ["oak", "red, pine", "7"]), "m.json")
    inputs = write("x.csv", "1,2,3\n4,5,6\n7,8,9\n" if is_batch_whole else batch)
    arguments = ["verify", "m.json", "--inputs", inputs, "--expected", write("y", labels), "--backend", "pure"]
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.stderr.startswith("Error") if done.exit_code == 2 else "expected" in done.stdout
