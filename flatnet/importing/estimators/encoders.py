"""What scikit-learn's imputer and encoders make of the features that they are given."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from flatnet.base.errors import UnsupportedError
from flatnet.base.wording import excerpt
from flatnet.importing.columns.features import REFUSED, Feature, filled, flagged, looked_up, one_hot
from flatnet.importing.estimators.fitted import Fitted, as_fitted

_NONE = -1  # The number of a category that sets no one-hot feature.


def imputed(features: Sequence[Feature], imputer: Fitted) -> list[Feature]:
    """A column that was empty throughout training has no statistic, and is left out."""
    marker, pairs = imputer["missing_values"], zip(features, imputer["statistics_"], strict=True)
    results = [filled(feature, marker, value) for feature, value in pairs if not _is_nan(value)]
    if imputer.get("add_indicator"):
        chosen = [features[place] for place in as_fitted(imputer["indicator_"])["features_"]]
        results += [flagged(each, marker)._replace(name=f"missingindicator_{each.name}") for each in chosen]
    return results


def _is_nan(value: Any) -> bool:
    return bool(value != value)


def label_encoded(features: Sequence[Feature], encoder: Fitted) -> list[Feature]:
    (feature,) = features
    return [looked_up(feature, ((label, number) for number, label in enumerate(encoder["classes_"])))]


def ordinal_encoded(features: Sequence[Feature], encoder: Fitted) -> list[Feature]:
    takes_unknown = _choice(encoder, "handle_unknown", ("error", "use_encoded_value")) != "error"
    unknown = float(encoder["unknown_value"]) if takes_unknown else REFUSED
    missing, results = float(encoder.get("encoded_missing_value", math.nan)), []
    for feature, (categories, groups) in zip(features, _categories(encoder), strict=True):
        # NaN is the last category, and is in no group.
        numbers = [missing if _is_nan(each) else float(groups[place]) for place, each in enumerate(categories)]
        results.append(looked_up(feature, zip(categories, numbers, strict=True), unknown))
    return results


def one_hot_encoded(features: Sequence[Feature], encoder: Fitted) -> list[Feature]:
    policy = _choice(encoder, "handle_unknown", ("error", "ignore", "infrequent_if_exist", "warn"))
    # Before 1.8, "warn" did as "ignore" does, whatever its documentation said.
    is_infrequent = policy == "infrequent_if_exist" or (policy == "warn" and encoder.release >= (1, 8))
    drops = encoder.get("_drop_idx_after_grouping", encoder.get("drop_idx_"))
    results = []
    for column, (feature, (categories, groups)) in enumerate(zip(features, _categories(encoder), strict=True)):
        titles = dict(zip(groups, map(str, categories), strict=True))
        last = len(titles) - 1
        has_infrequent = not isinstance(groups, range)
        if has_infrequent:
            titles[last] = "infrequent_sklearn"
        kept = [group for group in range(len(titles)) if drops is None or group != drops[column]]
        numbers = {group: number for number, group in enumerate(kept)}
        unknown = numbers.get(last, _NONE) if is_infrequent and has_infrequent else _NONE
        pairs = zip(categories, (numbers.get(group, _NONE) for group in groups), strict=True)
        code = looked_up(feature, pairs, REFUSED if policy == "error" else unknown)
        results += one_hot(code, (f"{feature.name}_{titles[group]}" for group in kept))
    return results


def _categories(encoder: Fitted) -> Iterator[tuple[list[Any], Sequence[int]]]:
    """Yield each column's categories, and the group of each. The infrequent ones share the last group."""
    mappings = encoder["_default_to_infrequent_mappings"] if encoder.get("_infrequent_enabled") else None
    for column, categories in enumerate(encoder["categories_"]):
        mapping = None if mappings is None else mappings[column]
        yield list(categories), range(len(categories)) if mapping is None else list(map(int, mapping))


def _choice(encoder: Fitted, field: str, known: tuple[str, ...]) -> str:
    value = encoder.get(field, known[0])
    if not isinstance(value, str) or value not in known:
        raise UnsupportedError(f"The {encoder.kind} has {field}={excerpt(value)}, which flatnet does not know.")
    return value
