"""Transformers, names and categories that a project keeps beside its model, against the project's own code."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    LabelEncoder,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
)

import flatnet
from tests.helpers import cli, forward, make, numbers, write

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:Beside the model")

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "age": RANDOM.normal(40, 9, 30),
        "plan": np.resize(["year", "month"], 30),
        "region": np.resize(["west", "a,b", "north"], 30),
        "rooms": np.resize([1, 2, 4, 4], 30),
    }
)
NUMBERS = TABLE[["age", "rooms"]]
PLAN, REGION = LabelEncoder().fit(TABLE.plan), OneHotEncoder(sparse_output=False).fit(TABLE[["region"]])
ENCODED = TABLE.drop(columns="region").assign(plan=PLAN.transform(TABLE.plan))
ENCODED[REGION.get_feature_names_out()] = REGION.transform(TABLE[["region"]])
SCALER, NETWORK = StandardScaler().fit(ENCODED), make([6, 4, 2], "tanh")
WANTED = forward(NETWORK, SCALER.transform(ENCODED))


def saved(name, value):
    return write(name, pickle.dumps(value)).name


@pytest.fixture(autouse=True)
def _saved_model(_in_a_scratch_folder):
    flatnet.save(NETWORK, "m.json")
    TABLE.iloc[:, ::-1].to_csv("x.csv")


def scores(model="m.json", table=TABLE, **options):
    return flatnet.prepare(flatnet.read(model, **options).network, "numpy")(table)


@pytest.mark.parametrize("model", ["m.json", "m.onnx"])
def test_files_in_the_order_they_run_and_then_one_file_with_no_option(model):
    flatnet.save(NETWORK, model)
    files = [f"plan={saved('a=b.pkl', PLAN)}", saved("region#1.pkl", REGION), saved("scaler.pkl", SCALER)]
    options = [word for file in files for word in ("--preprocess", file)]
    said = cli("convert", model, "whole.onnx", *options).stderr
    assert ("Ran original file" in said, "Beside" in said) == (model == "m.onnx", False)
    for arguments in ([model, *options], ["whole.onnx"]):
        np.testing.assert_allclose(numbers(cli("run", *arguments, "x.csv", "--no-round").stdout), WANTED, atol=1e-13)
    assert "is also an input" in cli("convert", model, "scaler.pkl", "--to", "json", *options, status=2).stderr


def test_no_file_records_the_order_of_the_raw_columns_so_a_batch_must_name_them():
    network = flatnet.load("m.json", preprocess=[{"plan": PLAN}, REGION, SCALER])
    assert network.input_names == ("age", "plan", "rooms", "region")
    with pytest.raises(flatnet.DataError, match="does not name its columns"):
        flatnet.prepare(network)(TABLE.to_numpy())
    flatnet.save(network, "whole.json")
    np.testing.assert_allclose(scores("whole.json", TABLE.to_numpy(), input_names=list(TABLE)), WANTED, atol=1e-13)


NAMELESS = StandardScaler().fit(ENCODED.to_numpy())
BY_COLUMN = {"plan": PLAN, "target": LabelEncoder().fit(["no", "yes"])}


@pytest.mark.parametrize(
    "options",
    [
        {"preprocess": [BY_COLUMN, REGION, SCALER]},
        {"preprocess": [{"plan": {"month": 0, "year": 1}}, REGION, SCALER]},
        {"preprocess": [REGION, BY_COLUMN, NAMELESS], "input_names": ENCODED.columns},
        {"preprocess": [REGION, BY_COLUMN, SimpleImputer().fit(ENCODED), NAMELESS]},
        {"preprocess": SCALER, "categories": {"plan": ["month", "year"], "region": 'west,"a,b",north'}},
        {
            "categories": ["plan=month, year", 'region=north,west,"a,b"'],
            "input_names": ENCODED.columns,
            "input_mean": SCALER.mean_,
            "input_std": SCALER.scale_,
        },
    ],
)
def test_ways_to_say_the_same(options):
    np.testing.assert_allclose(scores(**options), WANTED, atol=1e-13)


def test_a_scaler_of_some_columns_leaves_the_others_alone():
    scaler, scaled = MinMaxScaler().fit(NUMBERS), ENCODED.copy()
    scaled[list(NUMBERS)] = scaler.transform(NUMBERS)
    got = scores(preprocess=[scaler, BY_COLUMN, REGION], input_names=scaled.columns[::-1])
    np.testing.assert_allclose(got, forward(NETWORK, scaled.to_numpy()[:, ::-1]), atol=1e-13)


@pytest.mark.parametrize("as_table", [lambda frame: frame, pd.DataFrame.to_numpy])
@pytest.mark.parametrize("last", [PCA(2), SelectKBest(k=2), make_pipeline(Normalizer(), PCA(2))])
def test_a_whole_pipeline_before_a_file_with_a_runtime(as_table, last):
    columns = make_column_transformer((OneHotEncoder(), [2, 3]), (StandardScaler(), [0]), sparse_threshold=0)
    steps, network = make_pipeline(columns, last).fit(as_table(TABLE), TABLE.plan), make([2, 3], dtype="float32")
    flatnet.save(network, "m.onnx")
    wanted = forward(network, steps.transform(as_table(TABLE)))
    report = flatnet.verify("m.onnx", as_table(TABLE), wanted, "numpy", preprocess=saved("steps.pkl", steps))
    assert [result.status for result in report.results] == ["passed"] * 4


def test_preprocessing_before_a_pipeline_that_has_its_own_encoder():
    table = TABLE.assign(plan=PLAN.transform(TABLE.plan))
    columns = make_column_transformer((OneHotEncoder(), ["plan", "region"]), remainder=SimpleImputer())
    model = make_pipeline(columns, MLPRegressor(hidden_layer_sizes=3, max_iter=2)).fit(table, TABLE.age)
    np.testing.assert_allclose(scores(saved("m.pkl", model), preprocess={"plan": PLAN})[:, 0], model.predict(table))


@pytest.mark.parametrize(
    "save",
    [
        lambda names: saved("names.pkl", list(names)),
        lambda names: saved("names.pkl", {"features": names}) + "#features",
        lambda names: write("names.json", json.dumps(list(names))),
        lambda names: write("names.txt", "\r\n".join(names) + "\r\n"),
        lambda names: write("names.csv", ",".join(names)),
    ],
)
def test_get_dummies_with_its_columns_in_a_file(save):
    dummies = pd.get_dummies(TABLE[["age", "plan", "rooms"]].assign(old=TABLE.age > 40), columns=["rooms", "plan"])
    dummies = dummies.drop(columns="rooms_1")
    TABLE.assign(old=TABLE.age > 40).to_csv("x.csv")
    options = ["--input-names", save(dummies.columns), "--categories", "rooms=1,2,4", "--categories", "plan=year,month"]
    printed = cli("run", "m.json", "x.csv", "--no-round", *options).stdout
    np.testing.assert_allclose(numbers(printed), forward(NETWORK, dummies.to_numpy(float)), atol=1e-13)
    network = flatnet.load("m.json", input_names=options[1], categories=options[3])
    assert network.encoder.columns[2].categories == (1, 2, 4)


def test_a_targets_scaler_is_undone():
    scaler = MinMaxScaler(clip=True).fit(NUMBERS)
    network = flatnet.load("m.json", postprocess=saved("y.pkl", scaler))
    wanted = scaler.inverse_transform(forward(NETWORK, ENCODED.to_numpy()))
    np.testing.assert_allclose(flatnet.prepare(network)(ENCODED), wanted)
    assert (network.output_names, network.decision.kind) == (("age", "rooms"), "none")


def test_a_label_encoder_names_the_classes():
    labels = LabelEncoder().fit(["ash", "oak", "yew"])
    model = MLPClassifier(3, max_iter=2, random_state=0).fit(ENCODED - 20, np.resize([0, 2], 30))  # It saw no oak.
    got = flatnet.prepare(flatnet.load(saved("m.pkl", model), postprocess=labels)).predict(ENCODED)
    assert got.tolist() == labels.inverse_transform(model.predict(ENCODED)).tolist()
    flatnet.save(flatnet.Network([1, 1], [1, 0], ["sigmoid"]), "one.json")
    assert flatnet.prepare(flatnet.load("one.json", postprocess=PLAN)).predict([[-1], [1]]).tolist() == [
        "month",
        "year",
    ]


def test_a_dict_that_holds_the_model_and_its_scaler():
    model = MLPRegressor(hidden_layer_sizes=3, max_iter=2).fit(SCALER.transform(ENCODED), TABLE.age)
    saved("all.pkl", {"model": model, "x": SCALER, "y": MinMaxScaler().fit(NUMBERS[["age"]]), "accuracy": 0.9})
    for source, options, message in [
        ("all.pkl", {}, "as all.pkl#model"),
        ("all.pkl#modl", {}, "Did you mean model"),
        ("all.pkl#x", {}, "but no model"),
        ("all.pkl#model", {}, "scaler all.pkl#x.*preprocess="),
        ("all.pkl#model", {"preprocess": SimpleImputer().fit(ENCODED)}, "scaler all.pkl#x"),
        ("all.pkl#model", {"preprocess": "all.pkl#x"}, "scaler all.pkl#y.*postprocess="),
        ("all.pkl#model", {"preprocess": "all.pkl", "output_mean": 0}, "FILE#KEY"),
    ]:
        with pytest.raises(flatnet.UsageError, match=message):
            flatnet.load(source, **options)
    got = scores("all.pkl#model", ENCODED, preprocess="all.pkl#x", output_mean=0)
    np.testing.assert_allclose(got[:, 0], model.predict(SCALER.transform(ENCODED)))
    assert flatnet.load(saved("one.pkl", {"model": model, "accuracy": 0.9})).sizes == (6, 3, 1)


@pytest.mark.parametrize(
    ("dump", "keys"),
    [
        (lambda *parts: pickle.dumps(parts), "0 1 2"),
        (lambda *parts: b"".join(map(pickle.dumps, parts)), "0 1 2"),
        (lambda model, *others: pickle.dumps({"net": model, "steps": others}), "net steps#0 steps#1"),
    ],
)
def test_a_tuple_several_dumps_and_a_nested_dict(dump, keys):
    model = MLPRegressor(hidden_layer_sizes=3, max_iter=2).fit(SCALER.transform(ENCODED), TABLE.age)
    write("all.pkl", dump(model, SCALER, REGION))
    first, scaler, region = (f"all.pkl#{key}" for key in keys.split())
    with pytest.raises(flatnet.UsageError, match=f"Give the model as {first}"):
        flatnet.load("all.pkl")
    assert f"not used: {region}." in flatnet.read(first, preprocess=scaler).notes[0]
    options = {"preprocess": [{"plan": PLAN}, region, scaler]}
    assert flatnet.read(first, **options).notes == ()
    np.testing.assert_allclose(scores(first, **options)[:, 0], model.predict(SCALER.transform(ENCODED)))


def test_transformers_that_were_fitted_on_values_are_given_their_columns():
    values = TABLE.assign(plan=PLAN.transform(TABLE.plan)).to_numpy()
    columns = make_column_transformer((OneHotEncoder(), [2]), remainder="passthrough").fit(values)
    features = columns.transform(values).astype(float)
    scaler = StandardScaler().fit(features)
    steps = [{"plan": PLAN}, f"{','.join(TABLE)}={saved('columns.pkl', columns)}", scaler]
    np.testing.assert_allclose(scores(preprocess=steps), forward(NETWORK, scaler.transform(features)), atol=1e-13)


def test_a_far_out_mean_widens_a_float32_network():
    flatnet.save(make([1, 1], dtype="float32"), "m.json")
    times = StandardScaler().fit([[1.7e9], [1.7e9 + 60]])
    assert [flatnet.load("m.json", **{side: times}).dtype for side in ("preprocess", "postprocess")] == ["float64"] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preprocess": PLAN}, "COLUMN=FILE"),
        ({"preprocess": [REGION, PLAN]}, "COLUMN=FILE"),
        ({"preprocess": [REGION, NAMELESS]}, "does not name any.*input_names="),
        ({"preprocess": REGION}, "does not name them.*input_names="),
        ({"preprocess": [{"Plan": PLAN}, SCALER]}, "Nothing takes the 'Plan'"),
        ({"preprocess": [{"Plan": PLAN, "rooms": {1: 0}}, SCALER]}, "Nothing takes the 'Plan'"),
        ({"preprocess": StandardScaler().fit(NUMBERS), "input_names": "years,rooms,a,b,c,d"}, "takes the 'age'"),
        ({"preprocess": [REGION, StandardScaler().fit(np.eye(3))], "input_names": ENCODED.columns}, "COLUMN,COLUMN"),
        ({"preprocess": StandardScaler().fit(np.eye(2)), "input_names": ENCODED.columns}, "COLUMN,COLUMN"),
        ({"preprocess": [SCALER, SCALER]}, "twice"),
        ({"preprocess": [SCALER, {"plan": PLAN}]}, "in order"),
        ({"preprocess": SCALER, "categories": "region=west,nrth"}, "'region_north'. Is 'nrth' misspelt"),
        ({"input_names": "colums.pkl"}, "Cannot read colums.pkl"),
        ({"preprocess": [SCALER, REGION]}, "name is taken"),
        ({"preprocess": {"age": SCALER}}, "not a transformer of one column"),
        ({"preprocess": StandardScaler()}, "not fitted"),
        ({"preprocess": "m.json"}, "takes a pickle"),
        ({"preprocess": [KNNImputer().fit(ENCODED), PowerTransformer().fit(ENCODED)]}, "KNNImputer, PowerTransformer"),
        ({"categories": "plan=a,b"}, "input_names="),
        ({"categories": "plam=a,b", "preprocess": SCALER}, "no input has that name"),
        ({"categories": "plan=a,a"}, "once"),
        ({"categories": "plan"}, "COLUMN=a,b,c"),
        ({"postprocess": SCALER}, "6 targets"),
        ({"postprocess": REGION}, "3 classes"),
    ],
)
def test_what_is_not_settled_names_the_option_that_would(options, message):
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.load("m.json", **options)


def test_a_scaler_beside_the_model_that_was_not_given_is_named():
    saved("Scaler_X.joblib", NAMELESS)
    ENCODED.to_csv("x.csv", index=False)
    assert "not used: Scaler_X.joblib" in cli("run", "m.json", "x.csv").stderr
    with pytest.warns(UserWarning, match="Scaler_X.joblib"):
        flatnet.load("m.json")
    cli("convert", "m.json", "whole.json", "--preprocess", Path("Scaler_X.joblib").resolve())
    assert cli("run", "whole.json", "x.csv").stderr == ""
    saved("y_scaler.pkl", NAMELESS)
    flatnet.save(make([6, 1]).with_steps([flatnet.Scale(2)]), "whole.json")
    assert "not used: y_scaler.pkl." in cli("run", "whole.json", "x.csv").stderr
