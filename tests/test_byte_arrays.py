"""A model that is kept as an array of bytes in C."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings

import flatnet
from tests.fuzzing import FACTOR, assert_read_or_refused, damaged
from tests.helpers import cli, make, write

NETWORK = make([2, 3, 1])


@pytest.fixture
def data():
    flatnet.save(NETWORK, "net.json")
    return Path("net.json").read_bytes()


def cells(data, spelling="0x{:02x}"):
    return ",\n  ".join(", ".join(map(spelling.format, data[at : at + 12])) for at in range(0, len(data), 12))


@pytest.mark.parametrize("spelling", ["0x{:02x}", "0X{:X}u", "{}", "0{:o}", "{} /* 7, }} */"])
@pytest.mark.parametrize(
    "source",
    [
        '#if 0\nchar model[] = {123, 34};\n#else\nchar model[] __attribute__((section(".a"))) = {CELLS};\n#endif\n',
        "unsigned char model[] = {\n  CELLS\n};\nunsigned int model_len = LENGTH;\n",
        "const int model_len = LENGTH;\r\nalignas(8) const uint8_t model[LENGTH] = {CELLS,};\r\n",
        "// char model[] = {1, 2}; \\\n char old[] = {3};\nchar model[] __attribute__((aligned(4))) =\n{ CELLS };",
        '#define model_len LENGTH\nconst char *url = "a://b /*";\nuint8_t rows[] = {1, 2};\nchar model[] = {CELLS};',
    ],
)
def test_the_bytes_are_those_that_a_compiler_sees(source, spelling, data):
    write("model.h", source.replace("CELLS", cells(data, spelling)).replace("LENGTH", str(len(data))))
    assert flatnet.load("model.h") == NETWORK
    if spelling == "0{:o}":
        includes = "".join(f"#include {name}\n" for name in ("<stdio.h>", "<stdint.h>", "<stdalign.h>", '"model.h"'))
        write("dump.c", includes + "int main(void) { fwrite(model, 1, sizeof model, stdout); }")
        subprocess.run(["cc", "-w", "dump.c", "-o", "dump"], check=True)
        assert subprocess.run(["./dump"], capture_output=True).stdout == data


@pytest.mark.parametrize("source", ["uint8_t m alignas(8) []{CELLS};", "std::array<unsigned char, N> m = {{CELLS}};"])
def test_as_cpp_spells_it(source, data):
    assert flatnet.load(write("model.hpp", source.replace("CELLS", cells(data)))) == NETWORK


def test_any_name_and_a_named_format(data):
    write("model.txt", f"unsigned char m[] = {{{cells(data)}}};")
    assert flatnet.load("model.txt") == NETWORK
    write("weights.cc", f"unsigned char w[] = {{{cells(NETWORK.params.tobytes())}}};")
    assert flatnet.load("weights.cc", format="raw", sizes=[2, 3, 1]) == NETWORK
    assert "also an input" in cli("convert", "model.txt", "model.txt", status=2).stderr


def test_an_array_of_many_pieces():
    network = make([200, 100, 1])
    flatnet.save(network, "net.onnx")
    assert flatnet.load(write("m.h", f"char m[] = {{{cells(Path('net.onnx').read_bytes())}}};")) == network


def test_several_models_need_a_choice(data):
    write("two.h", f"char first[] = {{{cells(data.replace(b'relu', b'tanh'))}}};\nchar second[] = {{{cells(data)}}};")
    assert "Choose one, as in two.h#first" in cli("inspect", "two.h", status=2).stderr
    assert flatnet.load("two.h#second") == NETWORK


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("char m[] = {CELLS", "m on line 1 never ends"),
        ("char m[] = {CELLS};\nint m_len = 9999;", "gives its length as 9,999"),
        ("char m[9999] = {CELLS};", "gives its length as 9,999"),
        ("char m[] = {FLAT,\n\n 256};", "Line 3 has '256'"),
        ("char m[] = {FLAT,\n#if A\n1,\n#endif\n};", "Line 2 has '#if A"),
        ("char m[] = {FLAT,, 1};", "Line 1 has ''"),
        ("#if A\nchar m[] = {CELLS};\n#else\nchar m[] = {CELLS};\n#endif", "defines one array twice"),
        ('#if 0\nchar m[] = {CELLS};\n#endif\nconst char m[] = "{";', "has no array such as"),
        ("const float weights[] = {0.5, 1};", "has no array such as"),
        ("extern const unsigned char m[];", "only declares"),
    ],
)
def test_faults(source, message, data):
    write("model.h", source.replace("CELLS", cells(data)).replace("FLAT", cells(data).replace("\n", "")))
    said = cli("inspect", "model.h", status=2).stderr
    assert message in said
    assert "model.h" in said


@settings(max_examples=100 * FACTOR)
@given(damaged([f"/* 1 */ char m[] = {{{cells(b'{"sizes": [1, 1], "params": [2, 3]}')}}}; // 2\nint m_len = 35;"]))
def test_fuzz(source):
    write("model.cc", source)
    assert_read_or_refused("model.cc")
