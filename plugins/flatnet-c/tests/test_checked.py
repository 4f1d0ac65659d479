"""What `convert` and `verify` do with a header."""

import shutil
import subprocess
from pathlib import Path

import pytest

import flatnet
import flatnet_c
from tests.helpers import cli, make

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")

NET = make([5, 24, 24, 3], "tanh", "softmax", "float32", steps=True)
FORMATS = pytest.mark.parametrize("format", ["c", "c-int16"])


def convert(network, format, *options, status=0):
    flatnet.save(network, "m.json")
    return cli("convert", "m.json", "net.h", "--to", format, *options, status=status).stderr


def edit(old, new):
    text = Path("net.h").read_text()
    assert old in text
    Path("net.h").write_text(text.replace(old, new))


def without_its_tanh(format):
    call = "net_tanh_of_24_1(buffer1," if format == "c" else "exponent0 = net_tanh("
    edit(call, f"if (0) {call}")


@FORMATS
def test_convert_runs_the_header_and_verify_checks_it_later(format):
    assert "Ran net.h on 257 probes" in convert(NET, format)
    assert ("is lossy" in cli("verify", "m.json", "net.h").stdout) == (format == "c-int16")
    cli("verify", "net.h", "m.json")
    flatnet.save(make([5, 24, 24, 3], "tanh", "softmax", "float32", steps=True, seed=9), "other.json")
    cli("verify", "other.json", "net.h", status=1)
    without_its_tanh(format)
    cli("verify", "m.json", "net.h", status=1)


@FORMATS
def test_a_header_that_is_written_wrongly_is_not_kept(format, monkeypatch):
    monkeypatch.setitem(flatnet_c.statements._PRIMITIVES, "add", "{0} - {1}")
    assert "net.h was not written" in convert(NET, format, status=1)
    assert not Path("net.h").exists()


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
    assert "--dtype" not in convert(NET, "c") + convert(NET.astype("float64"), "c-int16")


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
    without_its_tanh(format)
    assert status() == 1


def test_a_header_says_which_decision_it_drops():
    network = make([3, 1], last="sigmoid").with_decision(flatnet.Decision("threshold", ["no", "yes"], 0.9))
    assert "The prediction is 'yes' if the last score is above 0.9" in convert(network, "c")
