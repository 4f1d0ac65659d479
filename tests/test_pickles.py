"""Pickles and joblib files are read as data. Only files that these tests write are ever unpickled."""

import collections
import io
import pickle
import sys
import zlib
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import flatnet
from tests.fuzzing import FACTOR, damaged, is_foreseen
from tests.helpers import XOR, cli, process, write

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MATRIX = np.arange(24.0).reshape(2, 3, 4)
ARRAYS = [
    *(MATRIX, MATRIX.T, MATRIX.transpose(1, 0, 2), MATRIX[:, ::2], MATRIX.astype(">f4"), MATRIX > 5, np.zeros((0, 3))),
    *(np.array([-1, 2], "i2"), np.array(2.5), np.array(["a", "Übel"]), np.array([["a", None], [1, 2.5]], object).T),
]
PLAIN = {"a": [None, True, -5, 2**70, 0.5, "é\n", b"\xff", b"", (1, (2,), ())], 3: collections.OrderedDict(b={})}
TABLE = pd.DataFrame({"a": [1, np.nan, 3, 4.0], "b": list("xyxz"), "c": list("ppqq")})


def pipeline():
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer((numbers, ["a"]), (OneHotEncoder(drop="first"), ["b"]), (OrdinalEncoder(), [2]))
    model = MLPClassifier((2,), solver="lbfgs", max_iter=500, random_state=0)
    return make_pipeline(columns, model).fit(TABLE, ["no", "yes"] * 2)


def with_joblib(value, **options):
    file = io.BytesIO()
    joblib.dump(value, file, **options)
    return file.getvalue()


WRITERS = {
    **{f"protocol {n}": lambda value, n=n: pickle.dumps(value, n) for n in range(6)},
    **{str(c): lambda value, c=c: with_joblib(value, compress=c) for c in (0, 3, "gzip", "bz2", "xz", "lzma")},
    "joblib 2": lambda value: with_joblib(value, protocol=2),
    "lz4": lambda value: pa.compress(with_joblib(value), "lz4", asbytes=True),
}


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
def test_values_come_back_as_they_were(writer):
    others = [np.float32(0.5), np.str_("a"), np.bool_(True), pd.Index(["a", "é"]), np.zeros(2, "i4,f8"), {1, 2}]
    plain, arrays, (*scalars, index, structured, _), last = flatnet.read_pickle(writer([PLAIN, ARRAYS, others, "end"]))
    assert (plain, scalars, index.tolist(), last) == (PLAIN, [0.5, "a", True], ["a", "é"], "end")
    assert isinstance(structured, flatnet.Record)
    for got, wanted in zip(arrays, ARRAYS, strict=True):
        assert (got.tolist(), got.shape, got.dtype) == (wanted.tolist(), wanted.shape, wanted.dtype.newbyteorder("="))
    assert flatnet.load(write("flat.sav", writer(XOR[1])), sizes=XOR[0]).params.tolist() == XOR[1]


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize("writer", [pickle.dumps, with_joblib])
def test_no_code_runs_and_nothing_is_imported(writer):
    model = pipeline()
    model[-1].extra = [Trap(), np.array([Trap()], object)]
    assert flatnet.prepare(flatnet.load(write("m.pkl", writer(model)))).predict(TABLE).tolist() == ["no", "yes"] * 2
    model[-1].activation = Trap()
    cli("inspect", write("m.pkl", writer(model)), status=2)
    assert "<this.s>" in cli("inspect", write("m.pkl", b"\x80\x02cthis\ns\n)R."), status=2).stderr
    assert not Path("unpickled").exists()
    assert "this" not in sys.modules


def test_neither_scikit_learn_nor_pandas_is_needed():
    write("m.joblib", with_joblib(pipeline(), compress=3))
    TABLE.to_csv("x.csv")
    blocking = "import sys; sys.modules |= dict.fromkeys(['sklearn', 'joblib', 'pandas', 'scipy']); import flatnet"
    program = f"{blocking}; flatnet.run('m.joblib', 'x.csv', '-', predict=True)"
    assert process(program, python=("-c",)).stdout.split() == ["no", "yes"] * 2


DOUBLING = b"\x80\x02K\x01" + b"2\x86" * 90  # A pair of pairs of pairs.


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps(ARRAYS)[:-50], "cut short"),
        (with_joblib(MATRIX)[:-50], "cut short"),
        (with_joblib(ARRAYS, compress=3)[:-50], "cut short"),
        (b"\x80\x04\x8e" + (2**40).to_bytes(8, "little"), "cut short"),
        (b"\x80\x02]" + b"\x85" * 100_000 + b".", "100 levels"),
        (b"\x80\x02})" + b"\x85" * 100_000 + b"Ns.", "100 levels"),
        (b"\x80\x02]2a.", "holds itself"),
        (DOUBLING + b".", "shared references"),
        (b"\x80\x02}" + DOUBLING[2:] + b"Ns.", "shared references"),
        (zlib.compress(b"\x80\x02]" + bytes(2**27), 9), "bytes unpacked"),
        (b"\x80\x02]" + b"\x94" * 2_000_000 + b".", "2,000,000 pickle instructions"),
        (b"\x80\x02\x82\x01.", "EXT1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_pickles_are_refused(data, message):
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.load(write("m.pkl", data))


def test_a_small_file_that_claims_very_many_columns():
    model = pipeline()
    scaler = StandardScaler().fit([[0.0]])
    scaler.n_features_in_ = 10**9
    with pytest.raises(flatnet.LimitError, match="2,000,000 columns"):
        flatnet.load(write("m.pkl", pickle.dumps(make_pipeline(scaler, model[-1]))))


def test_a_parameter_from_a_later_release_is_refused_by_name():
    model = pipeline()
    model[-1].skip_connections = True
    data = pickle.dumps(model)
    assert flatnet.load(write("m.pkl", data)).sizes == (5, 2, 2)
    version = sys.modules["sklearn"].__version__.encode()
    with pytest.raises(flatnet.UnsupportedError, match=r"follow: MLPClassifier with skip_connections=True, from[^,]*$"):
        flatnet.load(write("m.pkl", data.replace(version, b"9" + version[1:])))


SAMPLES = [pickle.dumps(pipeline(), 4), with_joblib(pipeline()), pickle.dumps([PLAIN, ARRAYS], 2)]


def read_or_refused(data):
    try:
        flatnet.prepare(flatnet.load(write("m.pkl", data), format="pickle"), "numpy")(TABLE)
    except flatnet.FlatnetError as error:
        assert is_foreseen(error)  # noqa: PT017


@settings(max_examples=200 * FACTOR)
@given(damaged(SAMPLES))
def test_fuzz_the_bytes(data):
    read_or_refused(data)


def owners(estimator):
    yield estimator
    parts = getattr(estimator, "steps", None) or getattr(estimator, "transformers_", ())
    for _, part, *_ in parts:
        yield from owners(part)


@settings(max_examples=200 * FACTOR)
@given(st.data())
def test_fuzz_the_fields(data):
    model = pickle.loads(SAMPLES[0])
    every = list(owners(model))
    odd = [None, 0, -1, 10**30, np.nan, "", "drop", [], [[]], {}, np.zeros(0), np.zeros((2, 2)), np.array([np.inf])]
    values = [*odd, *(value for owner in every for value in vars(owner).values())]
    for _ in range(data.draw(st.integers(1, 2))):
        fields = vars(data.draw(st.sampled_from(every)))
        fields[data.draw(st.sampled_from(sorted(fields)))] = values[data.draw(st.integers(0, len(values) - 1))]
    read_or_refused(pickle.dumps(model))
