"""Which columns each of scikit-learn's feature selectors keeps."""

from collections.abc import Callable

import numpy as np

from flatnet.base.arrays import Array
from flatnet.importing.estimators.fitted import Fitted


def is_selector(stage: Fitted) -> bool:
    """A live selector says which it keeps, so any of scikit-learn's will do."""
    return stage.kind in _MASKS or ("." not in stage.kind and hasattr(stage.live, "get_support"))


def kept_columns(selector: Fitted) -> list[int]:
    mask = _MASKS[selector.kind](selector) if selector.kind in _MASKS else selector.live.get_support()
    return np.flatnonzero(mask).tolist()


def _scores(selector: Fitted) -> Array:
    scores = np.array(selector["scores_"], float)
    return np.where(np.isnan(scores), np.finfo(float).min, scores)


def _best(selector: Fitted) -> Array:
    """Among equal scores, the later columns win."""
    scores, count = _scores(selector), selector["k"]
    ranks_from_top = np.argsort(np.argsort(scores, kind="stable")[::-1])
    is_kept: Array = ranks_from_top < (len(scores) if count == "all" else count)
    return is_kept


@np.errstate(all="ignore")
def _percentile(selector: Fitted) -> Array:
    """Columns whose score is the threshold fill what room is left, the earlier ones first."""
    scores, percentile = _scores(selector), selector["percentile"]
    if percentile in (0, 100):
        return np.full(len(scores), percentile == 100)
    threshold = np.percentile(scores, 100 - percentile)
    is_kept: Array = scores > threshold
    room = int(len(scores) * percentile / 100) - is_kept.sum()
    is_kept[np.flatnonzero(scores == threshold)[:room]] = True
    return is_kept


def _false_discoveries(selector: Fitted) -> Array:
    """The procedure of Benjamini and Hochberg."""
    values = np.array(selector["pvalues_"], float)
    ordered = np.sort(values)
    passing = ordered[ordered <= float(selector["alpha"]) / len(values) * np.arange(1, len(values) + 1)]
    is_kept: Array = values <= passing.max(initial=-1)
    return is_kept


_MASKS: dict[str, Callable[[Fitted], Array]] = {
    "VarianceThreshold": lambda selector: selector["variances_"] > selector["threshold"],
    "SelectKBest": _best,
    "SelectPercentile": _percentile,
    "SelectFpr": lambda selector: selector["pvalues_"] < selector["alpha"],
    "SelectFwe": lambda selector: selector["pvalues_"] < selector["alpha"] / len(selector["pvalues_"]),
    "SelectFdr": _false_discoveries,
    **dict.fromkeys(("RFE", "RFECV", "SequentialFeatureSelector"), lambda selector: selector["support_"]),
}
