"""Parameter lists as people save and print them."""

import numpy as np
import pandas as pd
import pytest

import flatnet
from tests.helpers import make, write

SIZES = [3, 2, 1]
VALUES = [0.5, -1.25, 0.001, 2.0, -0.75, 3.5, 1.0, -2.0, 0.125, 10.5, -0.0625]
WORDS = list(map(str, VALUES))
COMMAS = [word.replace(".", ",") for word in WORDS]
JULIA = ["0.5f0", "-1.25f0", "1.0f-3", "2.0", "-7.5f-1", "3.5", "1.0f0", "-2.0", "0.125", "1.05f1", "-6.25f-2"]
SERIES = pd.Series(VALUES)


def wrapped(words, separator, count=4):
    return [separator.join(words[start : start + count]) for start in range(0, len(words), count)]


FORMS = {
    "one a line": "\n".join(WORDS) + "\n",
    "blank lines": "\n\n" + "\n\n".join(WORDS) + "\n \n",
    "one row": ",".join(WORDS),
    "trailing comma": ",".join(WORDS) + ",\n",
    "spaces": "  " + "   ".join(WORDS),
    "tabs": "\t".join(WORDS),
    "semicolons": ";".join(WORDS),
    "wrapped": ",\n".join(wrapped(WORDS, ", ")),
    "padded last row": "\n".join(wrapped(WORDS, ",")) + ",\n,,,\n",
    "decimal commas in a row": ";".join(COMMAS),
    "decimal commas, wrapped": "\r\n".join(wrapped(COMMAS, ";")),
    "decimal commas in a column": "\n".join(COMMAS),
    "decimal commas and tabs": "\t".join(COMMAS),
    "quoted decimal commas": ",".join(f'"{word}"' for word in COMMAS),
    "some quoted decimal commas": ",".join(f'"{word}"' for word in COMMAS).replace('"2,0"', "2"),
    "empty first column": "".join(f",{word}\n" for word in WORDS),
    "dated title": "Report,2024-01-05\n" + "\n".join(WORDS),
    "many comments": "# a remark\n" * 10_000 + SERIES.to_csv() + "# in all, 11\n",
    "printed series": str(SERIES.rename("w")),
    "Julia": "11-element Vector{Float64}:\n " + "\n ".join(WORDS),
    "Julia Float32, displayed": "11-element Vector{Float32}:\n " + "\n ".join(JULIA),
    "Julia Float32, printed": f"Float32[{', '.join(JULIA)}]",
    "Julia Float32, one a line": "\n".join(JULIA),
    "quoted": "\n".join(f'"{word}"' for word in WORDS),
    "title and header": "Weights of run 7, exported today\n\nweight\n" + "\n".join(WORDS),
    "pandas series": SERIES.to_csv(),
    "pandas named series": SERIES.rename("w").to_csv(),
    "pandas named index": SERIES.rename("w").to_csv(index_label="i"),
    "pandas without index": SERIES.to_csv(index=False),
    "pandas without header": SERIES.to_csv(header=False),
    "pandas row": SERIES.to_frame().T.to_csv(),
    "pandas row without index": SERIES.to_frame().T.to_csv(index=False),
    "pandas with tabs": SERIES.to_csv(sep="\t"),
    "pandas in Europe": SERIES.to_csv(sep=";", decimal=","),
    "R write.csv": '"","x"\n' + "".join(f'"{n}",{word}\n' for n, word in enumerate(WORDS, 1)),
    "R write.csv with names": '"","x"\n' + "".join(f'"b->h{n}",{word}\n' for n, word in enumerate(WORDS, 1)),
    "R write.csv2": '"";"x"\n' + "".join(f'"{n}";{word}\n' for n, word in enumerate(COMMAS, 1)),
    "R write.table": '"x"\n' + "".join(f'"{n}" {word}\n' for n, word in enumerate(WORDS, 1)),
    "R print": "".join(f"{f'[{4 * n + 1}]':>4} {line}\n" for n, line in enumerate(wrapped(WORDS, " "))),
    "R dput": f"w <- c({', '.join(WORDS)})",
    "list": str(VALUES),
    "assignment": f"params = {VALUES}",
    "printed array": str(np.array(VALUES)),
    "array repr": repr(np.array(VALUES, "float32")),
    "list of arrays": repr([np.array(VALUES[:6]).reshape(2, 3), np.array(VALUES[6:])]),
    "NumPy scalars": "[" + ", ".join(f"np.float32({word})" for word in WORDS) + "]",
    "tensor": "tensor([" + ",\n    ".join(wrapped(WORDS, ", ")) + "], device='cuda:0',\n  grad_fn=<CatBackward0>)",
    "parameter": f"Parameter containing:\ntensor({VALUES}, dtype=torch.float64, requires_grad=True)",
    "TensorFlow": f"tf.Tensor({np.array(VALUES)}, shape=(11,), dtype=float32)",
    "comments": "# 3 2 1\n" + "\n".join(f"{word} # number {n}" for n, word in enumerate(WORDS)),
    "Octave": "# Created by Octave 9\n# name: w\n# type: matrix\n# rows: 11\n# columns: 1\n "
    + "\n ".join(WORDS)
    + "\n\n\n",
    "BOM and CRLF": "\ufeff" + "\r\n".join(WORDS),
    "tuple": str(tuple(VALUES)),
    "index and CR": SERIES.to_csv(lineterminator="\r"),
    "CR": "\r".join(WORDS),
    "Unicode minus": " ".join(WORDS).replace("-", "\N{MINUS SIGN}"),
    "Fortran": "\n".join(f"{value:+.6E}".replace("E", "D") for value in VALUES),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["w.txt", "w.dat", "w.mat"])
def test_each_form_gives_the_same_numbers(form, name):
    assert flatnet.load(write(name, FORMS[form]), sizes=SIZES).params.tolist() == VALUES


def with_fifth(word, separator="\n"):
    return separator.join([*WORDS[:4], word, *WORDS[5:]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *(
            (with_fifth(word), f"Line 5 has '{word}'")
            for word in ("abc", "1_0", "1e999", "nan", "-inf", "NA", "#N/A", "1.2.3", "0x1F", "5%", "--1")
        ),
        *(
            (with_fifth(word), f"Line 5 has '{word}'")
            for word in ("1.0f", "1.0f-", "1.0f-2.0f", "3f800000", "12f3", "1.5f32x", "1.0F5")
        ),
        ("nan\n" + "\n".join(WORDS), "Line 1 has 'nan'"),
        (with_fifth("(0.75)"), r"Line 5 has '\(0.75\)'"),
        (SERIES.where(SERIES != 2).to_csv(), "Line 5 has a row label"),
        (SERIES.where(SERIES != 0.5).to_csv(), "Line 2 has a row label"),
        ((SERIES * np.nan).to_csv(), "Line 2 has a row label"),
        ((SERIES * np.nan).to_csv(sep="\t"), "Line 2 has a row label"),
        ((SERIES * np.nan).rename("w").to_csv(), "Line 2 has a row label"),
        ((SERIES * np.nan).rename("w").to_csv(index_label="i"), "Line 2 has a row label"),
        (with_fifth("", ","), "Line 1 has an empty cell"),
        (with_fifth("1,5", ";"), "decimal comma"),
        (str(np.zeros(2000)), r"cut short.*np\.savetxt"),
        (repr(np.zeros(2000)), "cut short"),
        ("\n".join(WORDS[1:]), "w.txt: It holds 10 numbers, but sizes 3,2,1 need 11"),
        ("\n".join([*WORDS, "1"]), "holds 12 numbers"),
        (SERIES[1:].to_csv(index=False), "holds 10 numbers(.|\n)*pandas's header"),
        ("", "empty"),
        ("w\n#DIV/0!\n" + "\n".join(WORDS), "Line 2 has '#DIV/0!'"),
        ("nan,nan,nan\n" + "\n".join(WORDS), "Line 1 has 'nan'"),
        (SERIES.to_csv().replace("3,2.0", "3"), "Line 5 has a row label"),
        ("".join(f"{n},5\n" for n in range(11)), "row number and a value, or a decimal comma"),
        ("just words\n", "'just'"),
        ("\n".join(WORDS).encode("utf-16"), "UTF-16"),
    ],
)
def test_what_is_not_understood_is_refused(text, message):
    with pytest.raises(flatnet.ModelError, match=message):
        flatnet.load(write("w.txt", text), sizes=SIZES)


@pytest.mark.parametrize("text", ["[[1,2],[3,4]]", "[1,2;3,4]", "c(1,2)\nc(3,4)", "a,b\n1,2\n3,4"])
def test_pairs_of_whole_numbers_are_no_decimal_commas(text):
    assert flatnet.load(write("w.txt", text), sizes="3,1").params.tolist() == [1, 2, 3, 4]


LARGE = make([300, 1000, 2])
LARGE_WORDS = list(map(repr, LARGE.params.tolist()))


@pytest.mark.parametrize(
    "spell",
    [
        "\n".join,
        ",".join,
        lambda words: f"[{', '.join(words)}]",
        lambda words: "[" + ", ".join(f"np.float64({word})" for word in words) + "]",
        lambda words: f",{','.join(map(str, range(len(words))))}\n0,{','.join(words)}\n",
        lambda words: '""' + ',"V"' * len(words) + f'\n"1",{",".join(words)}\n',
        lambda words: ";".join(words).replace(".", ","),
        lambda words: ",0\r\n" + "".join(f"{n},{word}\r\n" for n, word in enumerate(words)),
    ],
)
def test_files_of_many_pieces(spell):
    assert flatnet.load(write("w.txt", spell(LARGE_WORDS)), sizes=LARGE.sizes) == LARGE


def test_a_bad_token_far_down_has_its_line():
    with pytest.raises(flatnet.ModelError, match="Line 250001 has '1e'"):
        flatnet.load(
            write("w.txt", "\n".join([*LARGE_WORDS[:250_000], "1e", *LARGE_WORDS[250_001:]])), sizes=LARGE.sizes
        )
