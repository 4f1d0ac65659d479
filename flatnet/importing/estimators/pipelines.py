"""Follow a fitted estimator from its input columns to its outputs."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import FeatureUnion, Pipeline

from flatnet.activations.activation import Activation
from flatnet.base.arrays import DType, as_floats
from flatnet.base.errors import ModelError, UnsupportedError
from flatnet.importing.chains.chain import Chain, Product
from flatnet.importing.chains.folding import as_operations, tidied
from flatnet.importing.estimators.transformers import (
    column_parts,
    refuse_own_methods,
    require_fitted,
    stages_of,
    transformed,
    untransformed,
)
from flatnet.network.decision import NO_CLASSES, Decision
from flatnet.network.network import Network
from flatnet.network.operations import Normalize, Operation, Residual, map_operations
from flatnet.network.steps import Scale


def read_estimator(estimator: Any) -> Network:
    before, model, after = _taken_apart(estimator)
    if not isinstance(model, MLPClassifier | MLPRegressor):
        raise UnsupportedError(f"Expected an MLPClassifier or an MLPRegressor, but found {type(model).__name__}.")
    require_fitted(model, "coefs_")
    first = _first_to_see_columns(before) or model
    chain, names = Chain(len(model.coefs_[0])), None
    if hasattr(first, "n_features_in_"):
        chain, names = _start(first, may_drop=bool(before) and first is before[0])
    for transformer in before:
        chain = transformed(chain, transformer)
    chain = _through_model(chain, model)
    for transformer in after:
        chain = untransformed(chain, transformer)
    dtype = max(as_floats(weights, "A layer").dtype for weights in model.coefs_)
    operations = as_operations(tidied(chain.links_since(None), fold=True), dtype)
    network = Network.from_operations(map_operations(operations, partial(_sparing_short_rows, dtype)))
    return _with_decision(network.with_names(names), model)


def _taken_apart(estimator: Any) -> tuple[list[Any], Any, list[Any]]:
    """Return the transformers of the inputs, the model, and the transformers to undo on its outputs, in order."""
    refuse_own_methods(estimator)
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


def _first_to_see_columns(transformers: list[Any]) -> Any:
    """A union or a pipeline that starts with "drop" or "passthrough" does not know its columns. Its parts do."""
    for transformer in transformers:
        if isinstance(transformer, FeatureUnion | Pipeline):
            parts = transformer.steps if isinstance(transformer, Pipeline) else transformer.transformer_list
            transformer = _first_to_see_columns([part for _, part in parts])
        if hasattr(transformer, "n_features_in_"):
            return transformer
    return None


def _start(first: Any, *, may_drop: bool) -> tuple[Chain, Any]:
    """Return the chain that gives the first stage its columns, and the names of the network's inputs."""
    names = getattr(first, "feature_names_in_", None)
    if names is None or not may_drop or type(first) is not ColumnTransformer:
        return Chain(first.n_features_in_), names
    # A DataFrame's column that is dropped may hold text, so it is no input. Another stands in for it, and is not used.
    used = np.unique(np.concatenate([places for _, _, places in column_parts(first)]))
    sources = np.zeros(len(names), int)
    sources[used] = np.arange(len(used))
    return Chain(len(used)).select(sources), names[used]


def _sparing_short_rows(dtype: DType, operation: Operation) -> list[Operation]:
    """Normalizer leaves a row alone if it is shorter than ten epsilons, where dividing would blow its noise up.

    No operation has such a jump. So first shorten each row by that length, which turns a shorter one into zeros.
    """
    if not isinstance(operation, Normalize):
        return [operation]
    least = 10 * float(np.finfo(dtype).eps)
    return [Residual([Normalize("l2_norm", least), Scale(-least)]), Normalize("l2_norm", least / 32)]


def _with_decision(network: Network, model: Any) -> Network:
    if not isinstance(model, MLPClassifier):
        return network.with_decision(NO_CLASSES)
    if model.out_activation_ == "logistic" and model.n_outputs_ > 1:
        return network.with_decision(Decision("multi_label"))
    if len(model.classes_) == 1:  # It still gives two scores.
        return network.with_decision(Decision("largest", tuple(model.classes_) * 2))
    return network.with_names(outputs=model.classes_)
