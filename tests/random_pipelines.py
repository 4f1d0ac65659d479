"""Fit random pipelines on random tables, and save them with scikit-learn's own answers.

It needs no flatnet, so that any release of scikit-learn can run it: python random_pipelines.py FOLDER COUNT
"""

import json
import pickle
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import sklearn
from sklearn import preprocessing as steps
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, SelectPercentile, VarianceThreshold, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline, make_union

RELEASE = tuple(map(int, sklearn.__version__.split(".")[:2]))
WORDS = ["red", "dark blue", 'say "hi"', "a,b", "3+", "2", "Übel", "=1+1", "</p>"]
TRAINED, TESTED = 80, 24


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def one(self, *choices):
        return choices[self.random.integers(len(choices))]

    def maybe(self, *made):
        return list(made) if self.one(True, False) else []

    def cells(self, kind):
        count = TRAINED + TESTED
        if kind in ("amount", "measure"):
            cells = self.random.lognormal(2, 1, count) if kind == "amount" else self.random.normal(40, 15, count)
            cells[self.random.random(count) < 0.1] = 0 if kind == "measure" else 1
        elif kind == "switch":
            return self.random.random(count) < 0.4
        else:
            known = [1.0, 2.0, 5.0, 0.5, 30.0] if kind == "grade" else WORDS
            shares = self.random.dirichlet(np.ones(len(known)))
            cells = np.array(known, float if kind == "grade" else object)[
                self.random.choice(len(known), count, p=shares)
            ]
            cells[TRAINED:][self.random.random(TESTED) < 0.05] = 77.0 if kind == "grade" else "unseen"
        cells[self.random.random(count) < self.one(0, 0.15)] = np.nan
        cells[TRAINED:][self.random.random(TESTED) < 0.03] = np.nan
        return cells

    def scaler(self):
        return self.one(
            steps.StandardScaler(with_mean=self.one(True, False), with_std=self.one(True, True, False)),
            steps.MinMaxScaler((-1, 2), clip=self.one(True, False)),
            steps.RobustScaler(with_centering=self.one(True, False)),
            steps.MaxAbsScaler(),
        )

    def imputer(self, kind):
        strategies = ["most_frequent", "constant", *([] if kind == "word" else ["mean", "median"])]
        return SimpleImputer(
            strategy=self.one(*strategies),
            fill_value="none given" if kind == "word" else 3,
            add_indicator=kind not in ("word", "grade") and self.one(True, False),
            keep_empty_features=self.one(True, False),
        )

    def for_numbers(self, kind):
        logarithm = self.maybe(steps.FunctionTransformer(self.one(np.log, np.log1p))) if kind == "amount" else []
        marker = self.maybe(SimpleImputer(missing_values=0, add_indicator=True)) if kind == "measure" else []
        imputer = self.imputer(kind)
        if imputer.add_indicator or self.one(True, False):
            return [*logarithm, *self.maybe(self.scaler()), imputer, *self.maybe(self.scaler())]
        return [imputer, *logarithm, *marker, self.scaler(), *self.maybe(self.one(PCA(1), steps.Normalizer()))]

    def for_categories(self, kind):
        grouping = self.one({}, {}, {"min_frequency": 8}, {"max_categories": 3})
        policies = ["error", "ignore", "infrequent_if_exist", *(["warn"] if RELEASE >= (1, 6) else [])]
        one_hot = steps.OneHotEncoder(
            drop=self.one(None, None, "first", "if_binary"),
            handle_unknown=self.one(*policies),
            sparse_output=False,
            **grouping,
        )
        unknown = self.one({}, *({"handle_unknown": "use_encoded_value", "unknown_value": v} for v in (-1, np.nan)))
        ordinal = steps.OrdinalEncoder(
            encoded_missing_value=self.one(np.nan, -2), **unknown, **(grouping if RELEASE >= (1, 3) else {})
        )
        encoders = self.one([one_hot], [one_hot], [ordinal, SimpleImputer()], [ordinal, one_hot])
        return [*([] if kind == "switch" else self.maybe(self.imputer(kind))), *encoders, *self.maybe(self.scaler())]

    def pipeline(self, table, kinds):
        parts = []
        for number, (kind, names) in enumerate([*kinds.items(), *self.maybe(self.one(*kinds.items()))]):
            is_numbers = kind in ("amount", "measure") or (kind == "grade" and number == len(kinds))
            stages = self.for_numbers(kind) if is_numbers else self.for_categories(kind)
            chosen = self.one(names, pd.Index(names), [table.columns.get_loc(name) for name in names])
            parts.append((f"part{number}", make_pipeline(*stages), chosen))
        selector = self.one(SelectKBest(f_regression, k=2), SelectPercentile(f_regression, percentile=60))
        last = self.one(self.scaler(), selector, VarianceThreshold(), make_union(PCA(2), "passthrough"))
        return [ColumnTransformer(parts), *self.maybe(last)]

    def model(self):
        activation = self.one("relu", "tanh", "logistic", "identity")
        settings = {"hidden_layer_sizes": self.one((5,), (6, 4)), "activation": activation, "max_iter": 3}
        classes = self.one([], [False, True], [3, 10, 20], ["no", "yes"], ["oak", "red pine", "yew"])
        if classes:
            return MLPClassifier(**settings, random_state=0), np.resize(classes, TRAINED)
        model = MLPRegressor(**settings, random_state=0)
        scaled = TransformedTargetRegressor(model, transformer=steps.StandardScaler())
        return self.one(model, scaled, GridSearchCV(model, {"alpha": [0.1, 1]}, cv=2)), self.random.normal(
            9, 3, TRAINED
        )

    def save(self, model, path):
        if self.one(True, False):
            path.write_bytes(pickle.dumps(model, self.one(0, 1, 2, 3, 4, 5)))
        else:
            joblib.dump(model, path, compress=self.one(0, 0, 3, "gzip", "bz2", "xz", "lzma"))


def fitted(draw):
    kinds = draw.random.permutation(["amount", "measure", "word", "grade", "switch"])[: draw.one(2, 3, 4, 5)]
    kinds = {str(kind): [f"{kind} {number}" for number in range(draw.one(1, 2))] for kind in kinds}
    cells = {name: draw.cells(kind) for kind, names in kinds.items() for name in names}
    table = pd.DataFrame({"note": "left out", **dict(sorted(cells.items()))})
    model, target = draw.model()
    transformers = make_pipeline(*draw.pipeline(table, kinds))
    features = transformers.fit_transform(table[:TRAINED], np.arange(TRAINED) % 3)
    return make_pipeline(transformers, model.fit(features, target)), table[TRAINED:]


def answer(model, row):
    try:
        label = model.predict(row).tolist()[0]
        scores = model.predict_proba(row)[0].tolist() if hasattr(model, "predict_proba") else [label]
    except ValueError:
        return None
    return {"scores": scores, "label": label if len(scores) > 1 else None}


def make(seed, folder):
    """Write model.pkl, table.csv and answers.json, which has null for each row on which scikit-learn fails.

    An empty file called selects says that the last transformer drops features.
    """
    draw = Draw(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(20):
            try:
                model, table = fitted(draw)
                break
            except ValueError:  # scikit-learn itself cannot fit this one.
                continue
        answers = [answer(model, table[row : row + 1]) for row in range(TESTED)]
    folder.mkdir(parents=True)
    draw.save(model, folder / "model.pkl")
    table.to_csv(folder / "table.csv", index=False, encoding="utf-8")
    if hasattr(model[0][-1], "get_support"):
        (folder / "selects").touch()
    (folder / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    for seed in range(int(sys.argv[2])):
        make([*RELEASE, seed], Path(sys.argv[1], f"{sklearn.__version__}-{seed}"))
