"""scikit-learn's pipelines, taken directly and through skl2onnx, against their own predictions."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE, SelectFdr, SelectFpr, SelectFromModel, SelectFwe, SelectKBest
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)

import flatnet
from tests.helpers import cli

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning")

ROWS = np.random.default_rng(0).normal(50, 20, (60, 4))
FAR = 2 * ROWS - 50
COLUMNS = ["length / cm", "2nd", "c-x", "count"]
TABLE, FAR_TABLE = (pd.DataFrame(rows, columns=COLUMNS).astype({"count": "int64"}) for rows in (ROWS, FAR))
SPECIES = np.array(["oak", "red pine", "yew"])[np.arange(60) % 3]
TARGETS = {
    "binary": np.arange(60) % 2,
    "classes": np.arange(60) % 3,
    "labels": ROWS[:, :3] > 50,
    "value": ROWS[:, 0],
    "values": ROWS[:, :2],
}
SCALERS = [[], [StandardScaler()], [StandardScaler(with_mean=False), "passthrough"], [MinMaxScaler((-1, 2), clip=True)]]


def columns(*parts, **options):
    return ColumnTransformer([(f"part{number}", *part) for number, part in enumerate(parts)], **options)


# What skl2onnx exports too.
EXPORTABLE = {
    "scalers": [RobustScaler(), MaxAbsScaler()],
    "unit length": [Normalizer()],
    "pca": [StandardScaler(), PCA(2, whiten=True)],
    "remainder": [columns((StandardScaler(), [2, 0]), remainder="passthrough", transformer_weights={"part0": 2})],
    "dropped": [columns((make_pipeline(StandardScaler(), MinMaxScaler(clip=True)), [3, 1]), ("drop", [0]))],
    "pca beside a scaler": [columns((make_pipeline(StandardScaler(), PCA(2)), [0, 1, 2]), (RobustScaler(), [3, 0]))],
    "unit length of some": [columns((Normalizer(), [0, 2]), (MaxAbsScaler(), [1]), (MaxAbsScaler(), [3]))],
}
TRANSFORMERS = {
    **EXPORTABLE,
    "two unit lengths": [columns((Normalizer(), [0, 2]), (Normalizer(), [1, 3])), StandardScaler()],
    "slices and masks": [columns((PCA(1), slice(1, 3)), (RobustScaler(with_centering=False), [True, False] * 2))],
    "nothing chosen": [columns((OneHotEncoder(), []), (StandardScaler(), [-1]))],
    "nested": [StandardScaler(), columns((columns(("passthrough", [1])), [0, 3]), ("passthrough", [2])), PCA()],
    "selector": [StandardScaler(), SelectKBest(k=2), MinMaxScaler()],
    "union that starts with drop": [
        FeatureUnion([("a", "drop"), ("b", PCA(1)), ("c", RobustScaler())]),
        MaxAbsScaler(),
    ],
    "union that starts with a pipeline": [make_union(make_pipeline("passthrough", PCA(2)), StandardScaler())],
    "union": [StandardScaler(), make_union(PCA(1), FunctionTransformer())],
}


def classifier(*transformers):
    return clone(make_pipeline(*transformers, MLPClassifier((5,), max_iter=5, random_state=0)))


def regressor(**options):
    return MLPRegressor(hidden_layer_sizes=(5,), max_iter=5, random_state=0, **options)


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize(
    ("scalers", "activation"), list(zip(SCALERS, ["logistic", "relu", "tanh", "identity"], strict=True))
)
def test_it_matches_the_estimator(task, scalers, activation):
    is_regression = task.startswith("value")
    model = (MLPRegressor if is_regression else MLPClassifier)(
        hidden_layer_sizes=(5, 3), activation=activation, max_iter=5, random_state=0
    )
    model = (make_pipeline(*scalers, model) if scalers else model).fit(ROWS, TARGETS[task])
    wanted = (model.predict if is_regression else model.predict_proba)(FAR).reshape(60, -1)
    network = flatnet.from_sklearn(model)
    np.testing.assert_allclose(flatnet.prepare(network)(FAR), wanted, atol=1e-11)
    assert (network.is_plain, network.input_names) == (True, None)
    assert network.output_names == {"binary": ("0", "1"), "classes": ("0", "1", "2")}.get(task)


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_transformers_on_an_array_and_on_a_reordered_frame(name):
    model = classifier(*TRANSFORMERS[name]).fit(ROWS, SPECIES)
    np.testing.assert_allclose(flatnet.prepare(flatnet.from_sklearn(model))(FAR), model.predict_proba(FAR), atol=1e-11)
    run = flatnet.prepare(flatnet.from_sklearn(model.fit(TABLE, SPECIES)))
    np.testing.assert_allclose(run(FAR_TABLE.iloc[:, ::-1]), model.predict_proba(FAR_TABLE), atol=1e-11)
    assert run.predict(FAR_TABLE.iloc[:, ::-1]).tolist() == model.predict(FAR_TABLE).tolist()


@pytest.mark.parametrize(
    ("chosen", "used"),
    [
        (["count", "2nd"], ("2nd", "count")),
        (slice("2nd", "c-x"), ("2nd", "c-x")),
        (make_column_selector(dtype_include="number"), tuple(COLUMNS)),
    ],
)
def test_a_dropped_column_is_no_input_and_may_hold_text(chosen, used):
    table = TABLE.assign(id=SPECIES).iloc[:, [4, 0, 1, 2, 3]]
    model = classifier(columns((StandardScaler(), chosen))).fit(table, SPECIES)
    network = flatnet.from_sklearn(model)
    assert (network.input_names, network.sizes) == (used, (len(used), 5, 3))
    np.testing.assert_allclose(flatnet.prepare(network)(table), model.predict_proba(table), atol=1e-11)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_row_that_is_too_short_to_normalize_is_left_alone(dtype):
    model = classifier(Normalizer()).fit(ROWS.astype(dtype), SPECIES)
    lengths = np.finfo(dtype).eps * np.array([0, 0.1, 5, 9.9, 10.5, 500, 1e7])
    rows = (lengths[:, None] * [0.6, 0, -0.8, 0]).astype(dtype)
    flatnet.convert(flatnet.from_sklearn(model), "m.onnx")
    np.testing.assert_allclose(flatnet.prepare(flatnet.load("m.onnx"))(rows), model.predict_proba(rows), atol=1e-5)


@pytest.mark.parametrize("file", ["m.json", "m.onnx"])
@pytest.mark.parametrize(
    "target", [TARGETS["binary"], TARGETS["binary"] > 0, TARGETS["classes"] * 2.0, np.full(60, 7), TARGETS["labels"]]
)
def test_predict_gives_the_estimators_own_labels(target, file):
    model = classifier(StandardScaler()).fit(ROWS, target)
    flatnet.save(flatnet.from_sklearn(model), file)
    got, wanted = flatnet.prepare(flatnet.load(file)).predict(FAR), model.predict(FAR)
    assert (got.tolist(), got.dtype) == (wanted.tolist(), wanted.dtype)


def test_a_regressor_has_no_classes():
    model = make_pipeline(StandardScaler(), regressor()).fit(ROWS, TARGETS["values"])
    for network in (flatnet.from_sklearn(model), exported(model, ROWS)):
        with pytest.raises(flatnet.UnsupportedError, match="no classes"):
            flatnet.prepare(network).predict(FAR)


class Cautious(MLPClassifier):
    def predict(self, rows):
        return self.predict_proba(rows)[:, 1] > 0.9


class Logged(Pipeline):
    def transform(self, rows):
        return np.log(super().transform(rows))


class Patient(MLPClassifier):
    def fit(self, rows, target):
        return super().fit(np.r_[rows, rows], np.r_[target, target])


def test_a_subclass_may_train_in_its_own_way_but_not_predict():
    model = Patient(max_iter=5).fit(ROWS, SPECIES)
    assert flatnet.prepare(flatnet.from_sklearn(model)).predict(FAR).tolist() == model.predict(FAR).tolist()
    for model, method in [
        (Cautious(max_iter=5), "predict"),
        (classifier(Logged([("a", MaxAbsScaler())])), "transform"),
    ]:
        with pytest.raises(flatnet.UnsupportedError, match=f"its own {method}"):
            flatnet.from_sklearn(model.fit(np.abs(ROWS), TARGETS["binary"]))


def test_too_many_columns_beside_a_pca():
    rows = np.random.default_rng(0).normal(size=(6, 7010))
    model = classifier(columns((PCA(2), [0, 1, 2]), remainder=StandardScaler())).fit(rows, SPECIES[:6])
    with pytest.raises(flatnet.LimitError, match="7,000 columns"):
        flatnet.from_sklearn(model)


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(make_pipeline(StandardScaler(), regressor()), {"mlpregressor__alpha": [0.1, 10]}, cv=2),
        make_pipeline(StandardScaler(), GridSearchCV(regressor(), {"activation": ["tanh", "relu"]}, cv=2)),
        TransformedTargetRegressor(make_pipeline(StandardScaler(), regressor()), transformer=StandardScaler()),
        TransformedTargetRegressor(regressor(), transformer=make_pipeline(RobustScaler(), MinMaxScaler(clip=True))),
        make_pipeline(MaxAbsScaler(), TransformedTargetRegressor(regressor(), func=np.log1p, inverse_func=np.expm1)),
        TransformedTargetRegressor(regressor()),
        pytest.param("poisson", marks=pytest.mark.skipif("loss" not in MLPRegressor().get_params(), reason="too old")),
    ],
)
def test_searches_targets_and_the_poisson_loss(model):
    model = make_pipeline(StandardScaler(), regressor(loss=model)) if model == "poisson" else model
    model.fit(TABLE, np.abs(ROWS[:, 0]))
    run = flatnet.prepare(flatnet.from_sklearn(model))
    np.testing.assert_allclose(run(FAR_TABLE.iloc[:, ::-1])[:, 0], model.predict(FAR_TABLE), rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            make_pipeline(columns((KNNImputer(), [0]), (QuantileTransformer(n_quantiles=2), [1])), Ridge()),
            "KNNImputer, QuantileTransformer, Ridge",
        ),
        (classifier(PCA(2), FunctionTransformer(np.abs), FunctionTransformer(np.log1p)), "with np.absolute"),
        (classifier(Normalizer(), FunctionTransformer(np.log1p)), "computed from several columns"),
        (classifier(MaxAbsScaler(), OneHotEncoder()), "after arithmetic"),
        (classifier(Normalizer("l1")), "Normalizer with norm='l1'"),
        (TransformedTargetRegressor(regressor(), transformer=QuantileTransformer(n_quantiles=2)), "QuantileTr"),
        (GridSearchCV(regressor(), {"alpha": [1]}, cv=2, refit=False), "refit=True"),
        (Ridge(), "Ridge"),
    ],
)
def test_refusals_by_name(model, message):
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.from_sklearn(model.fit(TABLE, TARGETS["binary"]))


@pytest.mark.parametrize(("model", "message"), [(classifier(PCA()), "not fitted"), (None, "NoneType")])
def test_what_is_no_fitted_estimator(model, message):
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.from_sklearn(model)


def is_valid_onnx(path):
    """In float64, skl2onnx 1.21 joins a PCA's doubles with a scaler's floats, which no runtime loads."""
    model = onnx.load(path)
    joins = [node.input for node in model.graph.node if node.op_type == "Concat"]
    inferred = onnx.shape_inference.infer_shapes(model).graph
    types = {each.name: each.type.tensor_type.elem_type for each in (*inferred.input, *inferred.value_info)}
    return all(len({types[name] for name in names if name in types}) < 2 for names in joins)


def exported(model, rows, **options):
    Path("m.onnx").write_bytes(to_onnx(model, rows[:1], **options).SerializeToString())
    return flatnet.load("m.onnx")


@pytest.mark.parametrize("form", ["array", "float32", "float64"])
@pytest.mark.parametrize("name", EXPORTABLE)
def test_the_same_pipelines_through_skl2onnx(name, form):
    if form == "array":
        fitted, given = ROWS.astype("float32"), FAR.astype("float32")
    else:
        fitted, given = (table.astype(dict.fromkeys(COLUMNS[:3], form)) for table in (TABLE, FAR_TABLE))
    model = classifier(*EXPORTABLE[name]).fit(fitted, SPECIES)
    network = exported(model, fitted)
    got = flatnet.prepare(network)(given if form == "array" else given.iloc[:, ::-1])
    np.testing.assert_allclose(got, model.predict_proba(given), atol=2e-5)
    assert network.output_names == ("oak", "red pine", "yew")
    report = cli("verify", "m.onnx", "--backend", "numpy").stdout
    assert ("original file  passed" if is_valid_onnx("m.onnx") else "original file  skipped") in report


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("target", [np.arange(60) % 2 * 5, SPECIES])
def test_skl2onnx_keeps_columns_and_classes(target, zipmap):
    table = TABLE.assign(note=SPECIES)
    model = classifier(columns((StandardScaler(), COLUMNS))).fit(table, target)
    assert exported(model, table, options={"zipmap": zipmap}).input_names == tuple(COLUMNS)
    table.iloc[:, ::-1].to_csv("x.csv")
    assert cli("run", "m.onnx", "x.csv", "--predict").stdout.splitlines() == list(map(str, model.predict(table)))
    assert "original file  passed" in cli("verify", "m.onnx", "--inputs", "x.csv", "--backend", "numpy").stdout


def test_a_single_column_through_skl2onnx():
    model = classifier(StandardScaler())
    assert exported(model.fit(TABLE[["c-x"]], SPECIES), TABLE[["c-x"]]).input_names == ("c-x",)
    assert exported(model.fit(ROWS[:, :1], SPECIES), ROWS[:, :1]).input_names is None


def test_a_multi_label_classifier_through_skl2onnx():
    model = classifier(StandardScaler()).fit(ROWS, TARGETS["labels"])
    run = flatnet.prepare(exported(model, ROWS))
    np.testing.assert_allclose(run(FAR), model.predict_proba(FAR), atol=1e-6)
    assert run.predict(FAR).tolist() == model.predict(FAR).tolist()


RAW = pd.DataFrame(
    {
        "size": np.resize(np.float32([1, np.nan, 4, 2.5, 1]), 60),
        "kind": pd.Series(np.resize(["oak", "", "yew", "oak"], 60), dtype=object),
        "place": pd.Series(SPECIES, dtype=object),
        "rooms": np.arange(60) % 7,
    }
)


@pytest.mark.parametrize(
    "words",
    [
        make_pipeline(SimpleImputer(missing_values="", strategy="most_frequent"), OneHotEncoder(drop="first")),
        OneHotEncoder(handle_unknown="ignore"),
        OrdinalEncoder(),
        make_pipeline(OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), StandardScaler()),
    ],
)
@pytest.mark.parametrize("numbers", [(SimpleImputer(), StandardScaler()), (MinMaxScaler(clip=True), SimpleImputer())])
def test_imputers_and_encoders_through_skl2onnx(numbers, words):
    parts = (make_pipeline(*numbers), ["size"]), (words, ["place", "kind"]), (OneHotEncoder(), ["rooms"])
    model = classifier(columns(*parts)).fit(RAW, SPECIES)
    run = flatnet.prepare(exported(model, RAW), "numpy")
    np.testing.assert_allclose(run(RAW.iloc[:, ::-1]), model.predict_proba(RAW), atol=2e-6)
    assert run.predict(RAW).tolist() == model.predict(RAW).tolist()
    assert "original file  passed" in cli("verify", "m.onnx", "--backend", "numpy").stdout
    unseen = RAW.assign(place="desert")
    if "handle_unknown" in repr(words):
        np.testing.assert_allclose(run(unseen), model.predict_proba(unseen), atol=2e-6)
    else:
        with pytest.raises(flatnet.DataError, match="desert"):
            run(unseen)


def test_an_imputer_on_an_array_through_skl2onnx():
    rows = np.where(ROWS > 70, np.nan, ROWS).astype("float32")
    model = classifier(columns((SimpleImputer(), [3, 0]), (make_pipeline(SimpleImputer(), PCA(1)), [0, 2])))
    network = exported(model.fit(rows, SPECIES), rows)
    np.testing.assert_allclose(flatnet.prepare(network)(rows), model.predict_proba(rows), atol=2e-5)
    assert flatnet.verify("m.onnx", backends="numpy").results[-1].status == "passed"


@pytest.mark.parametrize("selector", [SelectFpr(), SelectFdr(), SelectFwe(), RFE(Ridge()), SelectFromModel(Ridge())])
def test_selectors_live_and_pickled(selector):
    model = classifier(selector).fit(ROWS, ROWS[:, 1] + ROWS[:, 3] > 100)
    np.testing.assert_allclose(flatnet.prepare(flatnet.from_sklearn(model))(FAR), model.predict_proba(FAR), atol=1e-11)
    Path("m.pkl").write_bytes(pickle.dumps(model))
    if isinstance(selector, SelectFromModel):
        assert "from_sklearn" in cli("inspect", "m.pkl", status=2).stderr
    else:
        assert flatnet.load("m.pkl") == flatnet.from_sklearn(model)


@pytest.mark.filterwarnings("ignore:Skipping features")
def test_a_column_that_was_empty_in_training_and_text_that_astype_made():
    table = RAW.assign(empty=np.nan, kind=RAW.kind.replace("", "nan"))
    model = classifier(columns((SimpleImputer(), ["empty", "size"]), (OneHotEncoder(), ["kind"]))).fit(table, SPECIES)
    got = flatnet.prepare(flatnet.from_sklearn(model))(table.assign(kind=RAW.kind.replace("", None)))
    np.testing.assert_allclose(got, model.predict_proba(table), atol=1e-7)


def test_a_producer_that_tells_none_from_nan_gets_neither():
    table = pd.DataFrame({"kind": pd.Series(["oak", "oak", None] * 20, dtype=object)})
    model = classifier(SimpleImputer(strategy="most_frequent"), OneHotEncoder()).fit(table, SPECIES)
    with pytest.raises(flatnet.DataError, match="row 3, column 'kind' is missing"):
        flatnet.prepare(flatnet.from_sklearn(model))(table)
