"""Name all that flatnet cannot follow in a pipeline, so that one refusal tells the user everything."""

from collections.abc import Iterator, Sequence

from flatnet.base.errors import UnsupportedError
from flatnet.base.wording import excerpt, listing
from flatnet.importing.estimators.fitted import Fitted, function_name
from flatnet.importing.estimators.scalers import SCALERS
from flatnet.importing.estimators.selectors import is_selector
from flatnet.importing.estimators.structure import all_stages
from flatnet.importing.estimators.transformers import LOGARITHMS, TRANSFORMERS

MODELS = ("MLPClassifier", "MLPRegressor")
EXPONENTIALS = ("np.exp", "np.expm1")

_NEWEST_RELEASE = (1, 10)
_NEEDING_THE_OBJECT = ("SelectFromModel", "GenericUnivariateSelect")
# Every parameter up to that release. A later release may add one that changes the scores.
_PARAMETERS = """
    activation alpha batch_size beta_1 beta_2 early_stopping epsilon hidden_layer_sizes learning_rate learning_rate_init
    loss max_fun max_iter momentum n_iter_no_change nesterovs_momentum power_t random_state shuffle solver tol
    validation_fraction verbose warm_start
    clip copy feature_range norm quantile_range unit_variance with_centering with_mean with_scaling with_std
    add_indicator fill_value keep_empty_features missing_values strategy
    categories drop dtype encoded_missing_value feature_name_combiner handle_unknown max_categories min_frequency
    sparse_output unknown_value
    accept_sparse check_inverse feature_names_out func inv_kw_args inverse_func kw_args validate
    iterated_power n_components n_oversamples power_iteration_normalizer svd_solver whiten
    n_jobs remainder sparse_threshold transformer_list transformer_weights transformers verbose_feature_names_out
    cv direction estimator importance_getter k max_features min_features_to_select mode n_features_to_select norm_order
    param percentile prefit score_func scoring step threshold
"""


def refuse_lacks(before: list[Fitted], model: Fitted | None = None, after: Sequence[Fitted] = ()) -> None:
    """``after`` are the transformers of the target, which must be undone."""
    stages = list(all_stages(before))
    lacks = [lack for stage in stages if (lack := _lack(stage))]
    lacks += [f"{_title(stage, 'inverse_func')} on the target" for stage in after if not _can_be_undone(stage)]
    if model and model.kind not in MODELS:
        lacks.append(f"{model.kind} in place of an MLPClassifier or an MLPRegressor")
    lacks += [lack for stage in (*stages, *filter(None, [model]), *after) for lack in _new_parameters(stage)]
    if not lacks:
        return
    if any(stage.kind in _NEEDING_THE_OBJECT for stage in stages):
        advice = "flatnet.from_sklearn takes any feature selector, as a live object."
    else:
        advice = "docs/sklearn.md lists what it takes. Apply other transformers to the table first."
    raise UnsupportedError(f"flatnet cannot follow: {listing(dict.fromkeys(lacks), 50)}. {advice}")


def _lack(stage: Fitted) -> str | None:
    if stage.kind == "Normalizer" and stage["norm"] != "l2":
        return f"Normalizer with norm={excerpt(stage['norm'])}"
    if stage.kind == "FunctionTransformer":
        is_known = stage["func"] is None or function_name(stage["func"]) in LOGARITHMS
        return None if is_known and not stage.get("kw_args") else _title(stage, "func")
    return None if stage.kind in TRANSFORMERS or is_selector(stage) else stage.kind


def _can_be_undone(stage: Fitted) -> bool:
    if stage.kind == "FunctionTransformer":
        return function_name(stage["inverse_func"]) in EXPONENTIALS and not stage.get("inv_kw_args")
    return stage.kind in SCALERS and stage.kind != "VecNormalize"


def _title(stage: Fitted, field: str) -> str:
    return f"{stage.kind} with {function_name(stage[field])}" if stage.kind == "FunctionTransformer" else stage.kind


def _new_parameters(stage: Fitted) -> Iterator[str]:
    """In a release that flatnet knows, any other attribute is the user's own, and scikit-learn never reads it."""
    is_followed = stage.kind in TRANSFORMERS or stage.kind in MODELS or is_selector(stage)
    if not is_followed or stage.kind == "VecNormalize" or stage.release <= _NEWEST_RELEASE:
        return
    for name, value in stage.fields.items():
        is_off = value is None or value is False or (isinstance(value, str) and value == "deprecated")
        if not (is_off or str(name).strip("_") != name or name in _PARAMETERS.split()):
            yield f"{stage.kind} with {name:.80}={excerpt(value)}, from a newer scikit-learn"
