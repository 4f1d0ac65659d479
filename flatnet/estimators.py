"""Networks from scikit-learn's fitted estimators."""

from typing import Any

import numpy as np

from flatnet.core.errors import ModelError, UnsupportedError
from flatnet.core.network import Network
from flatnet.core.steps import Clip, Scale, Shift, Step


def from_sklearn(estimator: Any) -> Network:
    """Match a classifier's ``predict_proba`` or a regressor's ``predict``.

    Takes an MLPClassifier, an MLPRegressor, or a Pipeline that ends in one after StandardScaler or MinMaxScaler steps.
    """
    try:
        from sklearn.neural_network import MLPClassifier, MLPRegressor
    except ImportError:
        raise UnsupportedError("from_sklearn needs scikit-learn: pip install scikit-learn") from None

    *scalers, model = _stages(estimator)
    if not isinstance(model, MLPClassifier | MLPRegressor):
        raise UnsupportedError(f"Expected an MLPClassifier or an MLPRegressor, but found {type(model).__name__}.")
    steps = [step for scaler in scalers for step in _steps(scaler)]
    _require_fitted(model, "coefs_")
    if model.out_activation_ == "exp":
        raise UnsupportedError("This regressor has the Poisson loss, whose exp on the output flatnet does not have.")
    names = [model.activation] * (len(model.coefs_) - 1) + [model.out_activation_]
    layers = [
        (weights.T, biases, name) for weights, biases, name in zip(model.coefs_, model.intercepts_, names, strict=True)
    ]
    if isinstance(model, MLPClassifier) and model.n_outputs_ == 1:  # predict_proba gives [1 - p, p].
        weights, biases, name = layers[-1]
        layers[-1] = np.concatenate([-weights, weights]), np.concatenate([-biases, biases]), name
    return Network.from_layers(layers, steps)


def _stages(estimator: Any) -> list[Any]:
    from sklearn.pipeline import Pipeline

    if not isinstance(estimator, Pipeline):
        return [estimator]
    return [stage for _, step in estimator.steps if step not in (None, "passthrough") for stage in _stages(step)] or [
        None
    ]


def _steps(scaler: Any) -> list[Step]:
    from sklearn.preprocessing import MinMaxScaler, StandardScaler

    if type(scaler) not in (StandardScaler, MinMaxScaler):
        raise UnsupportedError(
            f"The pipeline has a {type(scaler).__name__}, but flatnet takes only StandardScaler and MinMaxScaler."
        )
    _require_fitted(scaler, "scale_")
    steps: list[Step]
    if isinstance(scaler, MinMaxScaler):
        steps = [Scale(scaler.scale_), Shift(scaler.min_)]
        return [*steps, Clip(*scaler.feature_range)] if scaler.clip else steps
    steps = [Shift(-scaler.mean_)] if scaler.with_mean else []
    return [*steps, Scale(1 / scaler.scale_)] if scaler.with_std else steps


def _require_fitted(estimator: Any, attribute: str) -> None:
    if not hasattr(estimator, attribute):
        raise ModelError(f"The {type(estimator).__name__} is not fitted yet.")
