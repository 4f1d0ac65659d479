"""What each of scikit-learn's transformers makes of its features, which it names as ``get_feature_names_out`` does."""

from collections.abc import Callable, Sequence

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import as_floats
from flatnet.base.errors import ModelError
from flatnet.base.wording import counted
from flatnet.importing.chains.chain import UNIT_LENGTH, Product
from flatnet.importing.columns.features import Feature, mixed, stepped, with_rule
from flatnet.importing.estimators import encoders
from flatnet.importing.estimators.fitted import Fitted, function_name
from flatnet.importing.estimators.scalers import SCALERS, standardising
from flatnet.importing.estimators.selectors import kept_columns
from flatnet.importing.estimators.structure import BRANCHING, branches_of, width_of
from flatnet.network.steps import Scale

LOGARITHMS = {"np.log": "log", "np.log1p": "log1p"}


def transformed(features: Sequence[Feature], stages: list[Fitted]) -> list[Feature]:
    """The stages must have passed `refuse_lacks`."""
    return _Run().stages(features, stages)


class _Run:
    def __init__(self) -> None:
        self.work = 0

    def stages(self, features: Sequence[Feature], stages: list[Fitted]) -> list[Feature]:
        for stage in stages:
            if (width := width_of(stage)) not in (None, len(features)):
                raise ModelError(f"The {stage.kind} takes {counted(width or 0, 'column')}, but gets {len(features)}.")
            if stage.kind in BRANCHING:
                features = self.branches(features, stage)
            else:
                features = _SIMPLE.get(stage.kind, _selected)(features, stage)
            self.count(features)
        return list(features)

    def branches(self, features: Sequence[Feature], stage: Fitted) -> list[Feature]:
        weights, joined = stage.get("transformer_weights") or {}, []
        for name, stages, places in branches_of(stage):
            results = self.stages(features if places is None else [features[place] for place in places], stages)
            results = stepped(results, [Scale(weights[name])] if name in weights else [])
            joined += [each._replace(name=_in_branch(stage, name, each.name)) for each in results]
            self.count(results)
        return joined

    def count(self, features: Sequence[Feature]) -> None:
        """A union of unions doubles its columns at each level."""
        self.work += len(features)
        limits.ENCODING_WORK.check(self.work, "The pipeline")


def _in_branch(stage: Fitted, branch: str, name: str) -> str:
    style = stage.get("verbose_feature_names_out", True)
    if isinstance(style, str):
        return style.replace("{transformer_name}", branch[:200]).replace("{feature_name}", name[:200], 1)[:1000]
    return f"{branch}__{name}"[:1000] if style else name


def _scaled(features: Sequence[Feature], scaler: Fitted) -> list[Feature]:
    return stepped(features, SCALERS[scaler.kind](scaler))


def _selected(features: Sequence[Feature], selector: Fitted) -> list[Feature]:
    return [features[place] for place in kept_columns(selector)]


def _function(features: Sequence[Feature], transformer: Fitted) -> list[Feature]:
    if transformer["func"] is None:
        return list(features)
    return [with_rule(feature, (LOGARITHMS[function_name(transformer["func"])],)) for feature in features]


def _normalized(features: Sequence[Feature], _: Fitted) -> list[Feature]:
    return mixed(features, [UNIT_LENGTH], (feature.name for feature in features))


@np.errstate(all="ignore")
def _pca(features: Sequence[Feature], pca: Fitted) -> list[Feature]:
    components = as_floats(pca["components_"], "The PCA")
    if components.shape[1:] != (len(features),):
        raise ModelError(f"The PCA has components of shape {components.shape}, but gets {len(features)} columns.")
    centred = stepped(features, standardising(pca["mean_"], None))
    results = mixed(centred, [Product(components)], (f"pca{number}" for number in range(len(components))))
    if not pca["whiten"]:
        return results
    deviations = np.sqrt(pca["explained_variance_"])
    return stepped(results, standardising(None, np.maximum(deviations, np.finfo(deviations.dtype).eps)))


_SIMPLE: dict[str, Callable[[Sequence[Feature], Fitted], list[Feature]]] = {
    **dict.fromkeys(SCALERS, _scaled),
    "SimpleImputer": encoders.imputed,
    "OneHotEncoder": encoders.one_hot_encoded,
    "OrdinalEncoder": encoders.ordinal_encoded,
    "LabelEncoder": encoders.label_encoded,
    "FunctionTransformer": _function,
    "Normalizer": _normalized,
    "PCA": _pca,
}
TRANSFORMERS = (*_SIMPLE, *BRANCHING)
