import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import flatnet
import flatnet.testing
from tests.helpers import (
    DTYPES,
    SPELLINGS,
    XOR,
    XOR_FILE,
    assert_within_rounding,
    cli,
    forward,
    general_networks,
    make,
    numbers,
    rows_for,
    with_every_operation,
)
from tests.raw_model import REFUSED, ROWS, raw_model, scores, with_cell

pytestmark = pytest.mark.skipif(not (shutil.which("cc") and shutil.which("c++")), reason="needs cc and c++")

STRICT = ["-O2", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Wdouble-promotion", "-Wshadow", "-Wconversion"]


def test_conforms():
    flatnet.testing.assert_conforms("c")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "compiler",
    [
        ["cc", "-std=c99"],
        ["c++", "-x", "c++"],
        ["cc", "-march=native"],
        ["cc", "-ffast-math"],
        ["cc", "-ffast-math", "-DFIRST_PORTABLE", "-DTHIRD_PORTABLE"],
        pytest.param(
            ["clang", "-ffast-math"], marks=pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
        ),
    ],
)
def test_several_headers_in_one_strict_program(dtype, compiler):
    networks = {
        "first": make([3, *[19] * (len(SPELLINGS) - 1), 32, 2], SPELLINGS, "softmax", dtype, steps=True),
        "second": make([3, 2], dtype=dtype),
        "third": flatnet.Network.from_operations(
            [*with_every_operation(3).operations, *make([3, 2]).operations]
        ).astype(dtype),
    }
    for name, network in networks.items():
        flatnet.save(network, f"{name}.h")
    flatnet.save(networks["third"], "unused.h", format="c-int16")
    row, kind = rows_for(networks["first"], 1), "float" if dtype == "float32" else "double"
    literals = ", ".join(f"({kind}){value!r}" for value in row[0].tolist())
    calls = "".join(f'{name}_forward(x, y); printf("%.17g,%.17g\\n", (double)y[0], (double)y[1]);' for name in networks)
    includes = "".join(f'#include "{name}.h"\n' for name in (*networks, "unused", "first"))
    main = f"int main(void) {{ const {kind} x[FIRST_INPUTS] = {{{literals}}}; {kind} y[SECOND_OUTPUTS]; {calls} }}\n"
    Path("main.c").write_text(f"#include <stdio.h>\n{includes}{main}")
    subprocess.run([*compiler, *STRICT, "main.c", "-lm"], check=True)
    printed = numbers(subprocess.run("./a.out", capture_output=True, text=True, check=True).stdout)
    wanted = [forward(network, row)[0] for network in networks.values()]
    np.testing.assert_allclose(printed, wanted, atol=1e-5 if dtype == "float32" else 1e-13, rtol=0)


@settings(max_examples=60)
@given(general_networks())
def test_any_operations(network):
    rows = rows_for(network)
    assert_within_rounding(flatnet.prepare(network, "c")(rows), network, rows)


@pytest.mark.parametrize("dtype", DTYPES)
def test_weights_keep_every_bit(dtype):
    bits = np.random.default_rng(0).integers(0, 256, 4000 * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    weights = np.r_[bits[np.isfinite(bits)], np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max]
    network = flatnet.Network.from_layers([(weights[:, None], np.zeros_like(weights), "identity")])
    assert np.array_equal(flatnet.prepare(network, "c")([[1]])[0], weights)


@pytest.mark.parametrize("flags", ["", "-march=native", "-DNET_PORTABLE", "-fsanitize=address,undefined"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_wide_and_odd_layers_read_only_their_own_memory(dtype, flags, monkeypatch):
    monkeypatch.setenv("CC", f"cc -fno-sanitize-recover {flags}")
    flatnet.save(make([9, 33, 131, 97, 17, 5, 1, 35], dtype=dtype), "m.json")
    assert "Ran net.h" in cli("convert", "m.json", "net.h").stderr


def test_the_header_states_its_needs_and_has_no_others():
    cli("convert", XOR_FILE, "xor.h", "--dtype", "float32")
    text = Path("xor.h").read_text()
    assert "Flash: 36 bytes" in text
    assert "Stack: 8 bytes" in text
    assert re.findall("#include <(.*)>", text) == ["float.h", "math.h", "stdint.h", "avr/pgmspace.h"]
    assert re.findall(r"static (?!const|inline)", text) == []


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("my net-v2", "my_net_v2"),
        ("2x", "net_2x"),
        ('*$a"\n#x', "a_x"),
        ("é", "u00e9"),
        ("__", "net"),
        ("int8", "int8"),
        ("flt", "flt"),
    ],
)
def test_file_names_become_safe_prefixes(name, prefix):
    flatnet.save(flatnet.Network(*XOR), f"{name}.h")
    text = Path(f"{name}.h").read_text() + f"void use(double *x) {{ {prefix}_forward(x, x + 2); }}\n"
    text += "const float limits[] = {INT8_MAX, FLT_MIN};\n"
    subprocess.run(["cc", "-std=c99", *STRICT, "-fsyntax-only", "-x", "c", "-"], input=text, text=True, check=True)


def status_in_verify(network):
    result = flatnet.verify(network, [[0] * network.sizes[0]], backends=["c"]).results[-1]
    return result.status, result.reason


def test_without_a_compiler_it_is_skipped(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert status_in_verify(flatnet.Network(*XOR)) == (
        "skipped",
        "no C compiler was found; install one, or name it in CC",
    )
    monkeypatch.setenv("CC", "false")
    assert status_in_verify(flatnet.Network(*XOR))[0] == "errored"


def test_it_will_not_overflow_the_stack():
    status, reason = status_in_verify(make([1, 100_000, 1]))
    assert (status, "stack" in reason) == ("skipped", True)


def test_names_stay_text():
    names = ['a"b\\', "*/ ??/\n#error", "gr\N{LATIN SMALL LETTER O WITH DIAERESIS}1 $T %s"]
    flatnet.save(flatnet.Network([3, 1], [1, 2, 3, 4]).with_names(names, ["y"]), "net.h")
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "net.h"\n'
        "int main(void) { const char *const names[] = NET_INPUT_NAMES, *const outputs[] = NET_OUTPUT_NAMES;\n"
        'return printf("%s|%s|%s|%s", names[0], names[1], names[2], outputs[0]) < 0; }\n'
    )
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "-pedantic", "main.c", "-o", "main"], check=True)
    assert subprocess.run(["./main"], capture_output=True, check=True).stdout.decode() == "|".join([*names, "y"])


def test_the_backend_checks_how_the_compiler_read_each_literal(monkeypatch):
    monkeypatch.setenv("CC", "gcc -fsingle-precision-constant")
    with pytest.raises(flatnet.PluginError, match="other numbers from the table net_layer1"):
        flatnet.prepare(make([3, 2]), "c")


@pytest.mark.parametrize("dtype", DTYPES)
def test_networks_that_share_compiled_code_keep_their_own_tables(dtype):
    networks = [make([5, 19, 3], "tanh", dtype=dtype, steps=True, seed=seed) for seed in range(3)]
    runs = [flatnet.prepare(network, flatnet.get_backend("c").for_probes()) for network in networks]
    for network, run in zip(networks, runs, strict=True):
        rows = rows_for(network)
        assert np.array_equal(run(rows), flatnet.prepare(network, "c")(rows))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-x", "c++"]])
def test_a_header_takes_raw_columns(dtype, compiler):
    assert flatnet.convert(raw_model(dtype), "raw.h").ok
    kind = "float" if dtype == "float32" else "double"

    def cell(column, value):
        if column < 2:
            text = "NULL" if value is None else json.dumps(value, ensure_ascii=False).replace("?", "\\?")
            return f"raw_category({column}, {text})"
        return f"({kind}){'NAN' if value is None else value}"

    rows = [*ROWS, *(with_cell(column, value)[2] for column, value, _ in REFUSED)]
    calls = "".join(
        f"{{ {kind} x[RAW_INPUTS] = {{{', '.join(cell(*each) for each in enumerate(row))}}}; raw_forward(x, y); "
        'printf("%.17g,%.17g,%.17g\\n", (double)y[0], (double)y[1], (double)y[2]); }'
        for row in rows
    )
    main = f"int main(void) {{ {kind} y[RAW_OUTPUTS]; {calls} return (int)raw_self_test(); }}"
    Path("main.c").write_text(f'#include <stdio.h>\n#include "raw.h"\n{main}\n')
    subprocess.run([*compiler, *STRICT, "-DRAW_SELF_TEST", "main.c", "-lm"], check=True)
    printed = numbers(subprocess.run("./a.out", capture_output=True, text=True, check=True).stdout)
    wanted = np.r_[scores(), np.full((len(REFUSED), 3), np.nan)]
    np.testing.assert_allclose(printed, wanted, atol=1e-6 if dtype == "float32" else 1e-13)
    assert "-ffast-math" in subprocess.run([*compiler, "-ffast-math", "main.c"], capture_output=True, text=True).stderr


def test_verify_runs_the_headers_own_lookup():
    flatnet.convert(raw_model("float32"), "raw.h", to="c-int16", atol=1)
    assert flatnet.verify(raw_model("float32"), other="raw.h", atol=1).ok
    flatnet.save(raw_model(), "raw.h")
    assert flatnet.verify(raw_model(), other="raw.h").ok
    Path("raw.h").write_text(Path("raw.h").read_text().replace('"red"', '"rod"'))
    assert flatnet.verify(raw_model(), other="raw.h").verdict == "disagree"
