"""A pickled pipeline on raw rows, against scikit-learn and against skl2onnx with ONNX Runtime.

Usage: python -m benchmarks.raw_tables [JOB...]
"""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import flatnet
from benchmarks.job_tools import FLATNET, peak, python, report, run_jobs
from benchmarks.timing import race, race_processes

SHAPES = [  # Numeric columns, the categories of each text column, and the hidden layers.
    (7, (3, 5, 8, 16, 30), (64, 32)),
    (9, (2, 4, 12), (100,)),
    (4, (2, 2, 3, 3, 4, 6, 7, 9), (24, 12)),
]
SCIKIT_LEARN = """
import pickle, polars
model = pickle.load(open("model.pkl", "rb"))
table = polars.read_csv("in.csv")
scores = model.predict_proba(table.with_columns(polars.col(polars.String).fill_null("")).to_pandas())
polars.DataFrame(scores).write_csv("sklearn.csv", include_header=False, float_precision=4)
"""
RUNTIME = """
import onnxruntime, polars
session = onnxruntime.InferenceSession("model.onnx")
table = polars.read_csv("in.csv")
table = table.with_columns(polars.col(polars.String).fill_null(""), polars.col(polars.Float64).cast(polars.Float32))
scores = session.run(["probabilities"], {name: table[name].to_numpy()[:, None] for name in table.columns})[0]
polars.DataFrame(scores).write_csv("runtime.csv", include_header=False, float_precision=4)
"""


def table_of(shape, count):
    """One cell in twenty is missing."""
    numeric, categories, _ = shape
    random = np.random.default_rng(count)
    numbers = {f"n{at}": random.normal(50, 20, count).round(3) for at in range(numeric)}
    words = [np.array([f"kind {number}" for number in range(each)], object) for each in categories]
    table = pd.DataFrame(numbers | {f"t{at}": random.choice(each, count) for at, each in enumerate(words)})
    table = table.mask(random.random(table.shape) < 0.05)
    return table.fillna(dict.fromkeys(table.columns[numeric:], ""))  # skl2onnx needs a text for a missing one.


def saved_pipeline(shape):
    table = table_of(shape, 2000)
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = make_pipeline(
        SimpleImputer(missing_values="", strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    columns = make_column_transformer((numbers, table.columns[: shape[0]]), (words, table.columns[shape[0] :]))
    model = make_pipeline(columns, MLPClassifier(shape[2], max_iter=20, random_state=0))
    narrow = table.astype(dict.fromkeys(table.columns[: shape[0]], "float32"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.fit(table, (table.n0 > 50) ^ (table.t0 == "kind 1"))
        exported = to_onnx(model, narrow[:1], options={"zipmap": False})
    Path("model.onnx").write_bytes(exported.SerializeToString())
    Path("model.pkl").write_bytes(pickle.dumps(model))
    return model


def report_against_fastest(shape, job, times):
    ours, peers = times.pop(""), sorted(times.items(), key=lambda peer: peer[1])
    title = f"{shape[0]} numeric and {len(shape[1])} text columns, hidden {','.join(map(str, shape[2]))}"
    report(f"{title}: {job}", {"": ours, peers[0][0]: peers[0][1]})


def in_memory():
    import onnxruntime

    for shape in SHAPES:
        model, table = saved_pipeline(shape), table_of(shape, 200_000)
        ours, session = flatnet.prepare(flatnet.load("model.pkl")), onnxruntime.InferenceSession("model.onnx")
        types = {name: np.float32 if name.startswith("n") else object for name in table.columns}

        def on_record(record, session=session, types=types):
            return session.run(["probabilities"], {name: np.array([[record[name]]], types[name]) for name in types})[0]

        def on_frame(frame, session=session, types=types):
            return session.run(["probabilities"], {name: frame[name].to_numpy(types[name])[:, None] for name in types})[
                0
            ]

        table.to_csv("table.csv", index=False)
        texts = {name: kind for name, kind in types.items() if kind is object}
        objects = pd.read_csv("table.csv", dtype=texts).fillna(dict.fromkeys(texts, ""))  # As pandas 2 reads it.
        for job, batch, runtime, as_frame in [
            ("one dict", table.iloc[7].to_dict(), on_record, lambda record: pd.DataFrame([record])),
            ("a DataFrame of 200,000 rows", table, on_frame, lambda frame: frame),
            ("the same with text as objects", objects, on_frame, lambda frame: frame),
        ]:
            calls = {
                "": lambda ours=ours, batch=batch: ours(batch),
                "skl2onnx and ONNX Runtime": lambda runtime=runtime, batch=batch: runtime(batch),
                "scikit-learn": lambda model=model, as_frame=as_frame, batch=batch: model.predict_proba(
                    as_frame(batch)
                ),
            }
            first, *others = (call() for call in calls.values())
            assert all(np.abs(first - other).max() < 1e-5 for other in others)
            report_against_fastest(shape, job, race(calls))


def files():
    command = [FLATNET, "run", "model.pkl", "in.csv", "-o", "ours.csv"]
    for shape in SHAPES:
        saved_pipeline(shape)
        polars.from_pandas(table_of(shape, 1_000_000).replace("", None)).write_csv("in.csv")
        peers = {"polars and scikit-learn": python(SCIKIT_LEARN), "polars and ONNX Runtime": python(RUNTIME)}
        times = race_processes({"": command, **peers}, 3)
        ours, *others = (polars.read_csv(f"{name}.csv", has_header=False) for name in ("ours", "sklearn", "runtime"))
        assert all(np.abs(ours.to_numpy() - other.to_numpy()).max() < 1.1e-4 for other in others)
        report_against_fastest(shape, f"`flatnet run`, CSV of 1,000,000 rows (peak {peak(command)})", times)


if __name__ == "__main__":
    run_jobs([in_memory, files])
