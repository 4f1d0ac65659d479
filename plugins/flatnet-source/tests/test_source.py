"""The modules, as their users call them: from Node.js, and from Python without flatnet."""

import ast
import gzip
import json
import math
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pytest
from hypothesis import given, settings

import flatnet
import flatnet_source
from tests import raw_model, whole_models
from tests.helpers import (
    assert_within_rounding,
    cli,
    forward,
    general_networks,
    make,
    rows_for,
    with_every_operation,
    write,
)

both = pytest.mark.parametrize("path", ["net.mjs", "net.py"])
NET = make([3, 9, 2], "tanh", "softmax", "float32", steps=True).with_names(["a", "b", "c"])


class Refused(Exception):
    pass


def call(path, function, rows):
    """Call a module on each row, or on the batch, and return plain lists."""
    if path.endswith(".py"):
        try:
            return runpy.run_path(path)[function](rows).tolist()
        except ValueError as error:
            raise Refused(error) from None
    script = f"""import {{ {function} }} from "./{path}";
    const rows = JSON.parse({json.dumps(json.dumps(rows).replace("NaN", '"nan"'))}, (_, x) => x === "nan" ? NaN : x);
    const exact = (_, x) => typeof x === "bigint" ? JSON.rawJSON(String(x)) : Number.isNaN(x) ? "nan" : x;
    try {{ console.log(JSON.stringify(rows.map((row) => {function}(row)), exact)); }}
    catch (error) {{ console.error(error.message); process.exitCode = 3; }}"""
    done = subprocess.run(["node", write("call.mjs", script)], capture_output=True, text=True)
    if done.returncode == 3:
        raise Refused(done.stderr)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.replace('"nan"', "NaN"))


def saved(network, path):
    flatnet.save(network, path)
    return path


def assert_passes_ruff(path):
    done = subprocess.run([sys.executable, "-m", "ruff", "check", "--isolated", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@both
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_operation_and_activation(path, dtype):
    network = with_every_operation(5, dtype)
    rows = rows_for(network).astype(dtype)
    assert_within_rounding(np.array(call(saved(network, path), "forward", rows.tolist()), dtype), network, rows)
    assert flatnet.convert(network, path).ok
    assert set(flatnet_source.PythonFormat.activations) == set(flatnet.ACTIVATIONS)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("sizes", [[70, 29, 1], [5, 33, 61, 32, 7], [3, 15, 14, 200, 9]])
def test_wide_layers_with_and_without_webassembly(sizes, dtype):
    network = make(sizes, dtype=dtype, steps=True)
    rows = np.vstack([rows_for(network), np.zeros(sizes[0])]).astype(dtype)
    assert flatnet.convert(network, "net.mjs").ok
    text = Path("net.mjs").read_text()
    for old, new in (("plainDense];", "null];"), ("new WebAssembly.Module", "new Forbidden")):
        assert old in text
        write("net.mjs", text.replace(old, new))
        assert_within_rounding(np.array(call("net.mjs", "forward", rows.tolist()), dtype), network, rows)


@both
@settings(max_examples=25)
@given(general_networks())
def test_any_network_agrees_with_the_reference(path, network):
    assert flatnet.convert(network, path).ok


@both
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_part_of_an_encoder(path, dtype):
    assert flatnet.convert(raw_model.raw_model(dtype), path).ok
    for rows in (raw_model.ROWS, [dict(reversed(record.items())) | {"id": 1} for record in raw_model.RECORDS]):
        np.testing.assert_allclose(call(path, "forward", rows), raw_model.scores(), atol=1e-6)
    spelled_otherwise = raw_model.with_cell(1, 2), raw_model.with_cell(4, float(np.float32(0.1)))
    for rows, same in zip(spelled_otherwise, (raw_model.with_cell(1, "2"), raw_model.ROWS), strict=True):
        np.testing.assert_allclose(call(path, "forward", rows), raw_model.scores(same), atol=1e-6)


@both
@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        (1, "4+", r"""size['"] holds ['"]4\+['"], which is none of its categories: .*3\+"""),
        (1, None, "size.* cannot fill a gap"),
        (1, "constructor", "size.* none of its categories"),
        (1, ["2"], "size.* where text belongs"),
        (2, -1, "output.* holds -1, which is out of range"),
        (2, "7", """output.* holds ['"]7['"], where a number belongs"""),
        (3, None, r"weight \(kg\).* cannot fill a gap"),
    ],
)
def test_a_cell_that_the_model_refuses(path, column, cell, message):
    with pytest.raises(Refused, match=message):
        call(saved(raw_model.raw_model(), path), "forward", raw_model.with_cell(column, cell))


@both
@pytest.mark.parametrize(
    ("network", "row", "message"),
    [
        (NET, [1, 2], "has 2 values.* 3"),
        (NET, [1, 2, 3, 4], "has 4 values.* 3"),
        (NET, {"a": 1, "c": 3}, """has no column ['"]b"""),
        (NET, {"a": 1, "b": "two", "c": 3}, """olumn ['"]b['"] holds ['"]two['"], where a number belongs"""),
        (NET, [1, None, 3], "where a number belongs"),
        (NET, 1.5, "must be an array|single row"),
        (NET.with_names(None), {"a": 1, "b": 2, "c": 3}, "must be an array|have no names"),
        (NET.with_names(None), [1, [2], 3], "olumn 2 holds"),
        (NET.with_input_rules(flatnet.InputRules(True)), [1, 2, 3], "INPUT_NAMES|by name"),
        (NET.with_input_rules(flatnet.InputRules(False, (None, "uint8", None))), [0.5, 1.5, 3], "b.* from 0 to 255"),
    ],
)
def test_a_row_that_does_not_fit(path, network, row, message):
    assert flatnet.convert(network, path).ok
    with pytest.raises(Refused, match=message):
        call(path, "forward", [row])


@both
@pytest.mark.parametrize("name", whole_models.DECISIONS)
def test_each_decision(path, name):
    network, wanted = whole_models.deciding(name)
    assert flatnet.convert(network, path).ok
    *found, for_nan = call(path, "predict", [*whole_models.ROWS, [math.nan] * 4])
    assert found == wanted
    assert {isinstance(each, bool) for each in found} == {name == "booleans"}
    assert set(np.ravel(for_nan)) == {None}


@both
def test_a_regressor_predicts_its_scores(path):
    network = make([2, 3, 1])
    np.testing.assert_allclose(call(saved(network, path), "predict", [[1, True]]), forward(network, np.ones((1, 2))))


@both
def test_names_and_categories_stay_text(path):
    names = whole_models.HOSTILE
    columns = [flatnet.Column((flatnet.Code(at, (1, 2, 3, 4, None, None)),), names) for at in range(4)]
    network = make([4, 4]).with_encoder(flatnet.Encoder(columns, 4)).with_names(names, names)
    assert flatnet.convert(network, path).ok
    found = call(path, "forward", [dict(zip(names, names, strict=True))])
    np.testing.assert_allclose(found, forward(make([4, 4]), np.array([[1.0, 2, 3, 4]])))
    with pytest.raises(Refused, match=r"has no column .__proto__"):
        call(path, "forward", [dict.fromkeys(set(names) - {"__proto__"}, names[0])])
    assert path.endswith(".py") or "</" not in Path(path).read_text()


def test_python_takes_any_table_by_name():
    module = runpy.run_path(saved(raw_model.raw_model(), "net.py"))
    frame = pd.DataFrame(raw_model.RECORDS).iloc[:, ::-1]
    for batch in (
        frame,
        frame.convert_dtypes(),
        polars.DataFrame(raw_model.RECORDS, strict=False),
        frame.to_dict("list"),
    ):
        np.testing.assert_allclose(module["forward"](batch), raw_model.scores())
    for record in (raw_model.RECORDS[0], frame.iloc[0]):
        np.testing.assert_allclose(module["forward"](record), raw_model.scores()[:1])
    assert module["forward"]([]).shape == module["forward"](frame[:0]).shape == (0, 3)
    with pytest.raises(ValueError, match="where a number belongs"):
        module["forward"](frame.assign(dose=pd.Timestamp("2020-01-01")))


def test_python_goes_by_name_wherever_there_are_names():
    run, frame = runpy.run_path(saved(NET, "net.py"))["forward"], pd.DataFrame(rows_for(NET, 2), columns=list("abc"))
    wanted, backwards = forward(NET, frame.to_numpy()), frame.iloc[:, ::-1]
    for batch in (list(backwards.to_records()), backwards.itertuples(), pd.DataFrame(frame.to_numpy())):
        np.testing.assert_allclose(run(batch), wanted, atol=1e-6)
    np.testing.assert_allclose(run({**frame.iloc[0], "tags": ["x", ["y"]]}), wanted[:1], atol=1e-6)
    for batch, message in [
        ({"a": [1, 2], "b": [1, 2], "c": "NY"}, "'c' must have 2 cells"),
        ({"a": frame.a, "b": frame.b[::-1], "c": frame.c}, "'b' has another index"),
        (np.ma.masked_equal([[1, 2, -9.0]], -9), "masked"),
        (frame[["a", "b", "c", "b"]], "'b' twice"),
        ([[1, 10**400, 3]], "out of range"),
        (None, "not rows or a table"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(batch)


def test_javascript_takes_maps_and_getters_and_keeps_its_lists():
    script = """import { forward, INPUT_NAMES } from "./net.mjs";
    class Row { a = 1; b = 2; get c() { return 3; } }
    try { INPUT_NAMES.reverse(); } catch {}
    console.log(JSON.stringify([new Row(), new Map([["c", 3], ["b", 2], ["a", 1]]), [1, 2, 3]].map(forward)));"""
    saved(NET, "net.mjs")
    found = json.loads(subprocess.check_output(["node", write("call.mjs", script)]))
    np.testing.assert_allclose(found, forward(NET, np.array([[1.0, 2, 3]] * 3)), atol=1e-6)


@pytest.mark.parametrize("path", ["net.mjs", "net.py", "net.c"])
@pytest.mark.parametrize(
    ("values", "categories", "message"),
    [
        ((1, 2, 0, None), "ab", "takes an unknown category"),
        ((1, 2, None, 0), "ab", "takes a gap"),
        ((1, 2, None, None), "ax", "failed"),
    ],
)
def test_verify_finds_a_file_that_takes_other_rows(path, values, categories, message):
    def model(values, categories):
        return make([1, 2]).with_encoder(
            flatnet.Encoder([flatnet.Column([flatnet.Code(0, values)], list(categories))], 1)
        )

    flatnet.save(model((1, 2, None, None), "ab"), "m.json")
    assert message in cli("verify", "m.json", saved(model(values, categories), path), status=1).stdout


def test_python_runs_long_batches_and_leaves_them_alone():
    module, rows = runpy.run_path(saved(NET, "net.py")), rows_for(NET, 40_000).astype("float32")
    rows.flags.writeable = False
    assert module["forward"](rows).dtype == "float32"
    np.testing.assert_allclose(module["forward"](rows), forward(NET, rows), atol=1e-5)


@pytest.mark.parametrize("name", ["text", "groups", "multi_label", "booleans", "encoder", "operations"])
def test_python_imports_only_numpy_and_passes_ruff(name):
    others = {"encoder": raw_model.raw_model(), "operations": with_every_operation(3)}
    saved(others[name] if name in others else whole_models.deciding(name)[0], "net.py")
    imports = [node for node in ast.walk(ast.parse(Path("net.py").read_text())) if "Import" in type(node).__name__]
    assert list(map(ast.unparse, imports)) == ["import numpy as np"]
    assert_passes_ruff("net.py")


def test_javascript_is_small_and_has_no_imports():
    network = make([100, 64, 10], "gelu", "softmax", "float32")
    text = Path(saved(network, "net.mjs")).read_text()
    code = re.sub(r"text = atob\(`[^`]*`\)", "", text)
    assert len(gzip.compress(code.encode())) < 3000
    assert len(text) - len(code) < 1.5 * network.params.nbytes
    assert not re.search(r"^import|require\(", code, re.MULTILINE)


@both
def test_the_same_model_gives_the_same_bytes(path):
    flatnet.save(raw_model.raw_model(), "m.json")
    cli("convert", "m.json", f"other_{path}")
    assert Path(saved(raw_model.raw_model(), path)).read_bytes() == Path(f"other_{path}").read_bytes()


@both
@pytest.mark.parametrize(
    ("old", "new"),
    [(r"\.exp\(", ".expm1("), (r'"a", "b"', '"b", "a"'), (r"indexOf\(top\)|argmax\(axis=1\)", None)],
)
def test_verify_finds_an_edit_to_the_scores_the_names_or_the_decision(path, old, new):
    flatnet.save(NET, "m.json")
    assert f"Ran {path} on" in cli("convert", "m.json", path).stderr
    cli("verify", "m.json", path)
    new = new or ("indexOf(top) ^ 1" if path.endswith("js") else "argmin(axis=1)")
    text, count = re.subn(old, new, Path(path).read_text())
    assert count
    write(path, text)
    cli("verify", "m.json", path, status=1)


@both
def test_a_module_that_is_written_wrongly_is_not_kept(path, monkeypatch):
    from flatnet_source.module import ModuleEmitter

    weights = ModuleEmitter.weights
    monkeypatch.setattr(ModuleEmitter, "weights", lambda self: weights(self)[4:] + bytes(4))
    with pytest.raises(flatnet.ConversionError):
        flatnet.convert(NET, path)
    assert not Path(path).exists()


def test_without_node_the_file_is_unchecked(monkeypatch):
    monkeypatch.setenv("PATH", "")
    conversion = flatnet.convert(NET, "net.mjs")
    assert not conversion.ok
    assert "net.mjs is unchecked: Node.js was not found" in str(conversion)


def test_other_python_files_are_text_and_never_run():
    write("weights.py", "weights = [1, 1, 1, 1, 0, -1, 1, -2, 0]")
    assert flatnet.load("weights.py", sizes=[2, 2, 1]).params.sum() == 2
    flatnet.save(NET, "m.json")
    cli("verify", "m.json", write("other.py", "open('ran', 'w')"), status=2)
    assert not Path("ran").exists()
