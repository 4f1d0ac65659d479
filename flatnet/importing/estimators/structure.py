"""How scikit-learn's transformers nest, and which columns the outermost one takes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from flatnet.base import limits
from flatnet.importing.estimators.fitted import Fitted, as_fitted
from flatnet.importing.estimators.scalers import SCALERS

BRANCHING = ("ColumnTransformer", "FeatureUnion")


class Branch(NamedTuple):
    name: str
    stages: list[Fitted]
    places: list[int] | None
    """The columns that it takes, or None for all."""


def stages_of(estimator: Any) -> list[Fitted]:
    """List what a pipeline does, at any depth, without the steps that do nothing."""
    if estimator is None or _is(estimator, "passthrough"):
        return []
    fitted = as_fitted(estimator)
    if fitted.kind == "Pipeline":
        stages = [stage for _, step in fitted["steps"] for stage in stages_of(step)]
        limits.TRANSFORMERS.check(len(stages), "The pipeline")
        return stages
    is_identity = fitted.kind == "FunctionTransformer" and fitted["func"] is fitted["inverse_func"] is None
    return [] if is_identity else [fitted]


def _is(estimator: Any, word: str) -> bool:
    return isinstance(estimator, str) and estimator == word


def branches_of(stage: Fitted) -> list[Branch]:
    """List the parts of a ColumnTransformer or a FeatureUnion that give anything."""
    if stage.kind == "FeatureUnion":
        return [
            Branch(name, stages_of(each), None) for name, each in stage["transformer_list"] if not _is(each, "drop")
        ]
    parts, places = stage["transformers_"], stage["_transformer_to_input_indices"]
    used = [(name, each) for name, each, _ in parts if not _is(each, "drop") and len(places[name])]
    return [Branch(name, stages_of(each), list(map(int, places[name]))) for name, each in used]


def all_stages(stages: list[Fitted]) -> Iterator[Fitted]:
    for stage in stages:
        yield stage
        for branch in branches_of(stage) if stage.kind in BRANCHING else ():
            yield from all_stages(branch.stages)


def has_scaler(stages: list[Fitted]) -> bool:
    return any(stage.kind in SCALERS for stage in all_stages(stages))


class Columns(NamedTuple):
    """Those that a transformer or a model was fitted on."""

    width: int | None = None
    names: list[str] | None = None


def columns_of(stages: list[Fitted]) -> Columns:
    """A union that starts with "drop" or "passthrough" does not know its columns. Its parts do."""
    for stage in stages:
        if stage.kind == "FeatureUnion":
            found = [columns_of(branch.stages) for branch in branches_of(stage)]
            columns = next((each for each in found if each.width), Columns())
        else:
            names = stage.get("feature_names_in_")
            columns = Columns(width_of(stage), None if names is None else list(map(str, names)))
        if columns.width:
            limits.ENCODING_WORK.check(columns.width, f"The {stage.kind}")
            return columns
    return Columns()


def width_of(stage: Fitted) -> int | None:
    """How many columns a stage takes, if it says."""
    if (count := stage.get("n_features_in_")) is not None:
        return int(count)
    if stage.kind in SCALERS and (steps := SCALERS[stage.kind](stage)):
        return int(np.size(steps[0].operands[0]))
    return 1 if stage.kind == "LabelEncoder" else None
