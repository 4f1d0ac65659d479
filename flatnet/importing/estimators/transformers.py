"""What each of scikit-learn's transformers adds to a chain. One that cannot be followed exactly is refused by name."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    StandardScaler,
)

from flatnet.activations.activation import Activation
from flatnet.base.arrays import FLOAT64, Array
from flatnet.base.errors import ModelError, UnsupportedError
from flatnet.importing.chains.chain import UNIT_LENGTH, Chain, Product
from flatnet.importing.chains.merging import side_by_side
from flatnet.network.steps import Clip, Scale, Shift, Step

_PREDICTING = ("predict", "predict_proba", "_predict", "_forward_pass_fast", "transform")


def require_fitted(estimator: Any, attribute: str) -> None:
    if not hasattr(estimator, attribute):
        raise ModelError(f"The {type(estimator).__name__} is not fitted yet.")


def refuse_own_methods(estimator: Any) -> None:
    """A subclass may train in its own way. If it also predicts in its own way, its weights do not say how."""
    own_classes = [each for each in type(estimator).__mro__ if not each.__module__.startswith("sklearn.")]
    own_names = {name for owner in (estimator, *own_classes) for name in getattr(owner, "__dict__", ())}
    if replaced := [name for name in _PREDICTING if name in own_names]:
        raise UnsupportedError(
            f"The {type(estimator).__name__} has its own {replaced[0]}, which flatnet cannot follow. "
            "It reads only what scikit-learn's own classes compute."
        )


def stages_of(estimator: Any) -> list[Any]:
    """List what a pipeline does, at any depth, without the steps that do nothing."""
    if isinstance(estimator, Pipeline):
        refuse_own_methods(estimator)
        return [stage for _, step in estimator.steps for stage in stages_of(step)]
    is_identity = type(estimator) is FunctionTransformer and estimator.func is estimator.inverse_func is None
    return [] if estimator is None or estimator == "passthrough" or is_identity else [estimator]


def transformed(chain: Chain, transformer: Any) -> Chain:
    for stage in stages_of(transformer):
        # A subclass may compute something else, so only the classes themselves are known.
        if type(stage) in _SCALERS:
            chain = _stepped(chain, _steps(stage))
        elif type(stage) in _OTHERS:
            chain = _OTHERS[type(stage)](chain, stage)
        elif isinstance(stage, SelectorMixin) and type(stage).__module__.startswith("sklearn."):
            chain = chain.select(stage.get_support(indices=True))
        else:
            raise _refusal(stage)
    return chain


def untransformed(chain: Chain, transformer: Any) -> Chain:
    """Add the inverse of a transformer of the target."""
    inverse = transformer.inverse_func if type(transformer) is FunctionTransformer else None
    if inverse in (np.exp, np.expm1):
        return _stepped(chain.then(Activation("exp")), [Shift(-1)] if inverse is np.expm1 else [])
    if type(transformer) not in _SCALERS:
        raise UnsupportedError(
            f"The target goes through a {type(transformer).__name__}, but flatnet can undo only "
            f"{', '.join(scaler.__name__ for scaler in _SCALERS)}, np.log and np.log1p."
        )
    steps = [step for step in reversed(_steps(transformer)) if not isinstance(step, Clip)]  # No inverse clips.
    return _stepped(
        chain, [Shift(-each.values) if isinstance(each, Shift) else Scale(1 / each.values) for each in steps]
    )


def _refusal(transformer: Any) -> UnsupportedError:
    known = ", ".join(each.__name__ for each in (*_SCALERS, *_OTHERS))
    return UnsupportedError(
        f"The pipeline has a {type(transformer).__name__}, which a network cannot compute. flatnet takes {known} and "
        "feature selectors. Apply the others to the table first, and convert the rest of the pipeline."
    )


def _stepped(chain: Chain, steps: list[Step]) -> Chain:
    return chain.then(*(step.fitted(chain.width, FLOAT64) for step in steps))


def _steps(scaler: Any) -> list[Step]:
    require_fitted(scaler, "scale_")
    return _SCALERS[type(scaler)](scaler)


def _standardising(centre: Array | None, scale: Array | None) -> list[Step]:
    steps: list[Step] = [] if centre is None else [Shift(-centre)]
    return steps if scale is None else [*steps, Scale(1 / scale.astype(FLOAT64))]


def _min_max(scaler: Any) -> list[Step]:
    steps: list[Step] = [Scale(scaler.scale_), Shift(scaler.min_)]
    return [*steps, Clip(*scaler.feature_range)] if scaler.clip else steps


def _max_abs(scaler: Any) -> list[Step]:
    steps = _standardising(None, scaler.scale_)
    return [*steps, Clip(-1, 1)] if getattr(scaler, "clip", False) else steps


_SCALERS: dict[type, Callable[[Any], list[Step]]] = {
    StandardScaler: lambda scaler: _standardising(scaler.mean_ if scaler.with_mean else None, scaler.scale_),
    RobustScaler: lambda scaler: _standardising(scaler.center_, scaler.scale_),
    MinMaxScaler: _min_max,
    MaxAbsScaler: _max_abs,
}


def _normalizer(chain: Chain, normalizer: Any) -> Chain:
    if normalizer.norm != "l2":
        raise UnsupportedError(f"The pipeline has a Normalizer with norm={normalizer.norm!r}, but flatnet has only l2.")
    return chain.then(UNIT_LENGTH)


def _pca(chain: Chain, pca: Any) -> Chain:
    require_fitted(pca, "components_")
    chain = _stepped(chain, [Shift(-pca.mean_)]).then(Product(pca.components_))
    if not pca.whiten:
        return chain
    deviations = np.sqrt(pca.explained_variance_)
    return _stepped(chain, _standardising(None, np.maximum(deviations, np.finfo(deviations.dtype).eps)))


def _column_transformer(chain: Chain, columns: Any) -> Chain:
    branches = {name: transformed(chain.select(places), each) for name, each, places in column_parts(columns)}
    return _joined(branches, columns.transformer_weights)


def column_parts(columns: Any) -> list[tuple[str, Any, Array]]:
    """Return the name, the transformer and the columns of each part of a ColumnTransformer that gives anything."""
    require_fitted(columns, "transformers_")
    parts = [(name, each, _places(chosen, columns)) for name, each, chosen in columns.transformers_ if each != "drop"]
    return [(name, each, places) for name, each, places in parts if len(places)]


def _feature_union(chain: Chain, union: Any) -> Chain:
    branches = {name: transformed(chain, each) for name, each in union.transformer_list if each != "drop"}
    return _joined(branches, union.transformer_weights)


def _joined(branches: dict[str, Chain], weights: dict[str, float] | None) -> Chain:
    factors = weights or {}
    return side_by_side(
        [_stepped(each, [Scale(factors[name])] if name in factors else []) for name, each in branches.items()]
    )


def _places(chosen: Any, columns: Any) -> Array:
    """A ColumnTransformer chooses columns by name, by number or by a mask, in a list or as a slice."""
    numbers = np.arange(columns.n_features_in_)
    by_name = {name: number for number, name in enumerate(getattr(columns, "feature_names_in_", ()))}
    if isinstance(chosen, slice):
        if isinstance(chosen.start, str) or isinstance(chosen.stop, str):  # A slice of names includes its end.
            stop = None if chosen.stop is None else by_name[chosen.stop] + 1
            return numbers[by_name.get(chosen.start) : stop]
        return numbers[chosen]
    keys = [by_name[key] if isinstance(key, str) else key for key in np.ravel(chosen).tolist()]
    return numbers[keys] if keys else numbers[:0]


_OTHERS: dict[type, Callable[[Chain, Any], Chain]] = {
    Normalizer: _normalizer,
    PCA: _pca,
    ColumnTransformer: _column_transformer,
    FeatureUnion: _feature_union,
}
