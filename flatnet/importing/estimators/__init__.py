"""Networks from scikit-learn's fitted estimators."""

from importlib.util import find_spec
from typing import Any

from flatnet.base.errors import UnsupportedError
from flatnet.network.network import Network


def from_sklearn(estimator: Any) -> Network:
    """Match a classifier's ``predict_proba`` or a regressor's ``predict``, and keep its columns' and classes' names.

    Takes an MLPClassifier or an MLPRegressor, alone or within a Pipeline, a search or a TransformedTargetRegressor.
    """
    if find_spec("sklearn") is None:
        raise UnsupportedError("from_sklearn needs scikit-learn: pip install scikit-learn")
    from flatnet.importing.estimators.pipelines import read_estimator

    return read_estimator(estimator)
