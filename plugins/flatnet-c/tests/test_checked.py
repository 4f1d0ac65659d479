"""What `convert` and `verify` do with a header, and the header with 8-bit weights."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import flatnet
import flatnet_c
from tests.helpers import cli, forward, general_networks, make, rows_for

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")

NET = make([5, 24, 24, 3], "tanh", "softmax", "float32", steps=True)
FORMATS = pytest.mark.parametrize("format", ["c", "c-int8"])


def convert(network, format, *options, status=0):
    flatnet.save(network, "m.json")
    return cli("convert", "m.json", "net.h", "--to", format, *options, status=status).stderr


def outputs(rows):
    return flatnet_c.CFormat().execute(Path("net.h")).forward(np.asarray(rows))


def edit(old, new):
    text = Path("net.h").read_text()
    assert old in text
    Path("net.h").write_text(text.replace(old, new))


@FORMATS
def test_convert_runs_the_header_and_verify_checks_it_later(format):
    assert "Ran net.h on 257 probes" in convert(NET, format)
    assert ("is lossy" in cli("verify", "m.json", "net.h").stdout) == (format == "c-int8")
    cli("verify", "net.h", "m.json")
    flatnet.save(make([5, 24, 24, 3], "tanh", "softmax", "float32", steps=True, seed=9), "other.json")
    cli("verify", "other.json", "net.h", status=1)
    edit("net_tanh_of_24_1(buffer1,", "(void)(buffer1,")
    cli("verify", "m.json", "net.h", status=1)


@FORMATS
def test_a_header_that_is_written_wrongly_is_not_kept(format, monkeypatch):
    monkeypatch.setitem(flatnet_c.statements._PRIMITIVES, "add", "{0} - {1}")
    assert "net.h was not written" in convert(NET, format, status=1)
    assert not Path("net.h").exists()


def test_weights_in_the_wrong_place_are_not_put_down_to_rounding(monkeypatch):
    words = flatnet_c.int8._Rounded.words

    def with_one_word_changed(self):
        changed = words(self)
        changed[0, 0, 0] ^= 0x4000
        return changed

    monkeypatch.setattr(flatnet_c.int8._Rounded, "words", with_one_word_changed)
    convert(NET, "c-int8", status=1)


@FORMATS
def test_without_a_compiler_the_header_is_unchecked(format, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "net.h is unchecked: no C compiler was found" in convert(NET, format)
    assert "no C compiler" in cli("verify", "m.json", "net.h", status=2).stdout


def test_a_cross_compiler_in_cc_leaves_it_unchecked_too(monkeypatch):
    monkeypatch.setenv("CC", "cc -c")  # What it writes cannot be run either.
    assert "net.h is unchecked: cc does not build programs that run here" in convert(NET, "c")


def script(name, body):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(f"#!/bin/sh\n{body}\n")
    Path(name).chmod(0o755)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("bin/mine", "bin/mine"),
        ("bin/mine", "env ./bin/mine -O1"),
        ("my tools/cc", "my tools/cc"),
        ("my tools/cc", "my\\ tools/cc -O1"),
        ("bin/tools\\cc", "bin/tools\\cc -O1"),
    ],
)
def test_ways_to_name_the_compiler(name, given, monkeypatch):
    script(name, 'exec cc "$@"')
    monkeypatch.setenv("CC", given)
    assert "Ran net.h" in convert(make([2, 2]), "c")


def test_a_compiler_that_cannot_write_its_files_is_an_error_and_not_blamed(monkeypatch):
    script("bin/cramped", 'ulimit -f 1; exec cc "$@"')
    monkeypatch.setenv("CC", "bin/cramped")
    said = convert(NET, "c", status=2)
    assert ("temporary files cannot be written" in said, "CC" in said, Path("net.h").exists()) == (True, False, False)


def test_headers_whose_names_differ_only_in_case_do_not_compile_together():
    flatnet.save(make([2, 3]), "net.h")
    Path("other.h").write_text(flatnet_c.header(make([4, 1]), "Net"))
    Path("main.c").write_text('#include "net.h"\n#include "other.h"\n')
    done = subprocess.run(["cc", "-fsyntax-only", "main.c"], capture_output=True, text=True)
    assert (done.returncode, "only in letter case" in done.stderr) == (1, True)


def test_a_float64_header_reads_whole_weights_from_an_avrs_flash(monkeypatch):
    """The host stands in for an AVR whose double has 64 bits. avr-libc's pgm_read_float reads four bytes."""
    Path("avr").mkdir()
    Path("avr/pgmspace.h").write_text(
        "#include <string.h>\n#define PROGMEM\n#define memcpy_P memcpy\n"
        "#define pgm_read_float(address) (*(const float *)(const void *)(address))\n"
    )
    monkeypatch.setenv("CC", "cc -D__AVR__ -DNET_PORTABLE -I. -fno-strict-aliasing")
    assert "Ran net.h" in convert(NET.astype("float64"), "c")


@pytest.mark.parametrize(("old", "new"), [("sum0 += ", "sum0 -= "), ("sums[k] += net_load", "sums[k] -= net_load")])
def test_both_the_plain_and_the_vector_code_are_checked(old, new):
    convert(NET, "c")
    edit("/* A multilayer", "/* A licence. */\n" * 30 + "/* A multilayer")
    cli("verify", "m.json", "net.h")
    edit(old, new)
    cli("verify", "m.json", "net.h", status=1)


def test_headers_that_cannot_be_run():
    convert(NET, "c")
    flatnet.save(make([4, 3]), "narrow.json")
    assert "takes 5 inputs" in cli("verify", "narrow.json", "net.h", status=2).stdout
    edit("long i = 0;", "long i = 0; __builtin_trap();")
    assert "ended with the status" in cli("verify", "m.json", "net.h", status=2).stdout
    Path("net.h").write_text("int other;")
    assert "not a header that flatnet wrote" in cli("verify", "m.json", "net.h", status=2).stderr


def test_float64_is_told_about_float32():
    assert "--dtype float32" in convert(NET.astype("float64"), "c")
    assert "--dtype" not in convert(NET, "c") + convert(NET.astype("float64"), "c-int8")


@FORMATS
def test_the_self_test_can_fail(format):
    def status():
        Path("main.c").write_text(
            '#define NET_SELF_TEST\n#include "net.h"\nint main(void) { return !!net_self_test(); }\n'
        )
        subprocess.run(["cc", "-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "main.c", "-lm"], check=True)
        return subprocess.run("./a.out").returncode

    convert(NET, format)
    assert status() == 0
    edit("net_tanh_of_24_1(buffer1,", "if (0) net_tanh_of_24_1(buffer1,")
    assert status() == 1


def test_int8_reports_what_it_loses():
    np.save("x.npy", rows := rows_for(NET, 200))
    said = convert(NET, "c-int8", "--inputs", "x.npy")
    got, wanted = outputs(rows), forward(NET, rows)
    error = np.sqrt(np.mean(np.square(got - wanted)))
    assert f"on 200 rows: the root-mean-square error is {error:.2g}," in said
    assert f"same in {(got.argmax(1) == wanted.argmax(1)).sum()} of 200" in said
    assert 0 < error < 0.02 * wanted.std()


def cancelling():
    """Its output is a small difference of large sums, which 8-bit weights cannot hold."""
    random = np.random.default_rng(0)
    weights = random.normal(size=(8, 4))
    first = np.r_[weights, weights + 0.01 * random.normal(size=(8, 4))], np.zeros(16), "identity"
    return flatnet.Network.from_layers([first, ([[1] * 8 + [-1] * 8], [0], "identity")])


@pytest.mark.parametrize("compiler", ["cc", "no-such-compiler"])
def test_a_header_that_loses_too_much_is_written_only_if_that_is_accepted(compiler, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    said = convert(cancelling(), "c-int8", status=1)
    assert ("more than 2%" in said, Path("net.h").exists()) == (True, False)
    enough = float(re.search(r"--atol (\S+)\.\n", said)[1])
    convert(cancelling(), "c-int8", "--atol", enough / 2, status=1)
    convert(cancelling(), "c-int8", "--atol", enough)


def test_a_large_output_does_not_hide_that_a_small_one_is_ruined():
    first, last = cancelling().layers
    network = flatnet.Network.from_layers([first, (np.r_[last.weights, 100 * np.eye(1, 16)], [0, 0], "identity")])
    assert "output 1 is off by" in convert(network, "c-int8", status=1)


def test_verify_states_the_loss_and_holds_it_to_the_same_limit():
    convert(NET, "c-int8")
    assert "of the outputs' standard deviation" in cli("verify", "m.json", "net.h").stdout
    convert(cancelling(), "c-int8", "--atol", "1")
    assert "its loss failed" in cli("verify", "m.json", "net.h", status=1).stdout
    cli("verify", "m.json", "net.h", "--atol", "1")


def test_int8_is_held_to_the_guard_on_narrowing():
    network = make([2, 6, 1]).with_steps([flatnet.Shift([-1.7e9, 0]), flatnet.Scale([1 / 60, 1])])
    assert "In float32" in convert(network, "c-int8", status=1)


def test_a_header_says_which_decision_it_drops():
    network = make([3, 1], last="sigmoid").with_decision(flatnet.Decision("threshold", ["no", "yes"], 0.9))
    assert "The prediction is 'yes' if the last score is above 0.9" in convert(network, "c")


def test_int8_takes_about_a_quarter_of_the_flash():
    network = make([17, 256, 256, 6], dtype="float32")
    texts = flatnet_c.header(network, "net"), flatnet_c.int8_header(network, "net")
    in_float, in_int8 = (int(re.search(r"Flash: (\d+)", text)[1]) for text in texts)
    assert 0.25 < in_int8 / in_float < 0.28


@pytest.mark.parametrize("width", [3, 256, 257, 5000])
def test_int8_sums_cannot_overflow(width, monkeypatch):
    monkeypatch.setenv("CC", "cc -fsanitize=undefined -fno-sanitize-recover")
    signs = np.array([[1], [1], [-1], [1], [1], [-1], [-1], [-1]])
    network = flatnet.Network.from_layers([(signs * np.ones(width), np.zeros(8), "identity")])
    flatnet.save(network, "net.h", format="c-int8")
    rows = np.array([[1], [-1], [0], [1e30], [1e-25]]) * np.ones(width)
    np.testing.assert_allclose(outputs(rows), forward(network, rows), rtol=1e-5)
    assert np.isnan(outputs([[np.inf] * width, [np.nan] + [1] * (width - 1)])).all()


def test_int8_keeps_inputs_in_very_different_units():
    units, (first, last) = np.array([1e-3, 1, 1e5]), make([3, 16, 2]).layers
    network = flatnet.Network.from_layers([(first.weights / units, first.biases, "relu"), last])
    flatnet.save(network, "net.h", format="c-int8")
    wanted = forward(network, rows := units * rows_for(network, 100))
    assert np.sqrt(np.mean(np.square(outputs(rows) - wanted))) < 0.02 * wanted.std()


@settings(max_examples=25)
@given(general_networks())
def test_int8_takes_any_operations(network):
    assert "Ran net.h" in convert(network, "c-int8", "--atol", "1e30")  # Whatever the rounding loses.
