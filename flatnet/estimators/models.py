"""Follow a fitted estimator from its input columns to its outputs."""

from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline

from flatnet.chains.chain import Chain, Product
from flatnet.chains.folding import as_operations, tidied
from flatnet.core.activations import Activation
from flatnet.core.arrays import as_floats
from flatnet.core.errors import ModelError, UnsupportedError
from flatnet.core.network import Network
from flatnet.estimators.transformers import column_parts, require_fitted, stages_of, transformed, untransformed


def read_estimator(estimator: Any) -> Network:
    before, model, after = _taken_apart(estimator)
    if not isinstance(model, MLPClassifier | MLPRegressor):
        raise UnsupportedError(f"Expected an MLPClassifier or an MLPRegressor, but found {type(model).__name__}.")
    require_fitted(model, "coefs_")
    first = next((stage for stage in before if hasattr(stage, "n_features_in_")), model)
    chain, names = _start(first) if hasattr(first, "n_features_in_") else (Chain(len(model.coefs_[0])), None)
    for transformer in before:
        chain = transformed(chain, transformer)
    chain = _through_model(chain, model)
    for transformer in after:
        chain = untransformed(chain, transformer)
    dtype = max(as_floats(weights, "A layer").dtype for weights in model.coefs_)
    network = Network.from_operations(as_operations(tidied(chain.links_since(None), fold=True), dtype))
    return network.with_names(names, _classes(model, chain.width))


def _taken_apart(estimator: Any) -> tuple[list[Any], Any, list[Any]]:
    """Return the transformers of the inputs, the model, and the transformers to undo on its outputs, in order."""
    if isinstance(estimator, Pipeline):
        *transformers, last = stages_of(estimator) or [None]
        before, model, after = _taken_apart(last)
        return [*transformers, *before], model, after
    if isinstance(estimator, TransformedTargetRegressor):
        require_fitted(estimator, "regressor_")
        before, model, after = _taken_apart(estimator.regressor_)
        return before, model, [*after, *reversed(stages_of(estimator.transformer_))]
    if hasattr(estimator, "best_estimator_"):
        return _taken_apart(estimator.best_estimator_)
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):
        raise ModelError(f"The {type(estimator).__name__} has no best estimator. Fit it, with refit=True.")
    return [], estimator, []


def _through_model(chain: Chain, model: Any) -> Chain:
    if chain.width != len(model.coefs_[0]):
        raise ModelError(f"The transformers give {chain.width} columns, but the model takes {len(model.coefs_[0])}.")
    activations = [model.activation] * (len(model.coefs_) - 1) + [model.out_activation_]
    for weights, biases, name in zip(model.coefs_, model.intercepts_, activations, strict=True):
        chain = chain.then(Product(weights.T, biases))
        if name != "identity":
            chain = chain.then(Activation(name))
    return chain.both_classes() if isinstance(model, MLPClassifier) and model.n_outputs_ == 1 else chain


def _start(first: Any) -> tuple[Chain, Any]:
    """Return the chain that gives the first stage its columns, and the names of the network's inputs."""
    names = getattr(first, "feature_names_in_", None)
    if names is None or type(first) is not ColumnTransformer:
        return Chain(first.n_features_in_), names
    # A DataFrame's column that is dropped may hold text, so it is no input. Another stands in for it, and is not used.
    used = np.unique(np.concatenate([places for _, _, places in column_parts(first)]))
    sources = np.zeros(len(names), int)
    sources[used] = np.arange(len(used))
    return Chain(len(used)).select(sources), names[used]


def _classes(model: Any, width: int) -> Any:
    """A multi-label classifier has several sigmoids and no one class for a row, so its outputs stay unnamed."""
    if not isinstance(model, MLPClassifier) or (model.out_activation_ == "logistic" and model.n_outputs_ > 1):
        return None
    return model.classes_ if len(model.classes_) == width else None
