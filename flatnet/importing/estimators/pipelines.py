"""Follow a fitted estimator from its raw columns to its outputs."""

from collections.abc import Iterable, Sequence
from typing import Any

from flatnet.activations.activation import Activation
from flatnet.base.arrays import FLOAT64, as_floats
from flatnet.base.errors import ModelError
from flatnet.importing.chains.chain import Chain, Product, sparing_short_rows
from flatnet.importing.chains.folding import as_operations, tidied
from flatnet.importing.columns.assembling import assembled
from flatnet.importing.columns.features import Key, raw
from flatnet.importing.estimators.fitted import Fitted, as_damage, as_fitted, function_name
from flatnet.importing.estimators.lacks import refuse_lacks
from flatnet.importing.estimators.scalers import inverse_steps
from flatnet.importing.estimators.structure import branches_of, columns_of, stages_of
from flatnet.importing.estimators.transformers import transformed
from flatnet.network.decision import NO_CLASSES, Decision
from flatnet.network.network import Network
from flatnet.network.steps import Shift, Step


def from_sklearn(estimator: Any) -> Network:
    """Match a classifier's ``predict_proba`` or a regressor's ``predict``, and keep its columns' and classes' names.

    Takes an MLPClassifier or an MLPRegressor, alone or within a Pipeline, a search or a TransformedTargetRegressor.
    """
    with as_damage("estimator"):
        before, model, after = taken_apart(estimator)
        refuse_lacks(before, model, after)
        layers = [as_floats(weights, "A layer") for weights in model["coefs_"]]
        count, names = columns_of([*before, model])
        given: Sequence[Key] = names or range(count or len(layers[0]))
        columns = _undropped(names, before) if names else given
        encoder, chain = assembled(transformed(list(map(raw, given)), before), columns)
        chain = _through_model(chain, model, layers)
        chain = chain.then(*undoing(after, chain.width))
        dtype = max(weights.dtype for weights in layers)
        operations = as_operations(tidied(chain.links_since(None), fold=True), dtype)
        network = Network.from_operations(sparing_short_rows(operations, dtype)).with_encoder(encoder)
        return _with_decision(network.with_names(columns if names else None), model)


def taken_apart(estimator: Any) -> tuple[list[Fitted], Fitted, list[Fitted]]:
    """Return the transformers of the inputs, the model, and the transformers to undo on its outputs, in order."""
    *before, last = stages_of(estimator) or [as_fitted(estimator)]
    if last.kind == "TransformedTargetRegressor":
        inner, model, after = taken_apart(last["regressor_"])
        return [*before, *inner], model, [*after, *reversed(stages_of(last["transformer_"]))]
    if not last.kind.endswith("SearchCV") and (last.live is None or "best_estimator_" not in last.fields):
        return before, last, []
    if "best_estimator_" not in last.fields:
        raise ModelError(f"The {last.kind} has no best estimator. Fit it, with refit=True.")
    inner, model, after = taken_apart(last["best_estimator_"])
    return [*before, *inner], model, after


def _undropped(names: list[str], before: list[Fitted]) -> list[str]:
    """A DataFrame's column that is dropped at once may hold anything, so it is no input."""
    if not before or before[0].kind != "ColumnTransformer":
        return names
    used = {names[place] for branch in branches_of(before[0]) for place in branch.places or ()}
    return [name for name in names if name in used]


def _through_model(chain: Chain, model: Fitted, layers: list[Any]) -> Chain:
    if chain.width != len(layers[0]):
        raise ModelError(f"The transformers give {chain.width} columns, but the model takes {len(layers[0])}.")
    activations = [model["activation"]] * (len(layers) - 1) + [model["out_activation_"]]
    for weights, biases, name in zip(layers, model["intercepts_"], activations, strict=True):
        chain = chain.then(Product(weights.T, as_floats(biases, "A layer")))
        if Activation(name) != "identity":
            chain = chain.then(Activation(name))
    return chain.both_classes() if model.kind == "MLPClassifier" and chain.width == 1 else chain


def undoing(stages: Iterable[Fitted], width: int) -> list[Step | Activation]:
    """The inverses of a target's transformers, which must have passed `refuse_lacks`."""
    links: list[Step | Activation] = []
    for stage in stages:
        if stage.kind == "FunctionTransformer":
            links += [Activation("exp"), *([Shift(-1)] if function_name(stage["inverse_func"]) == "np.expm1" else [])]
        else:
            links += inverse_steps(stage)
    return [link if isinstance(link, Activation) else link.fitted(width, FLOAT64) for link in links]


def _with_decision(network: Network, model: Fitted) -> Network:
    if model.kind != "MLPClassifier":
        return network.with_decision(NO_CLASSES)
    if model["out_activation_"] == "logistic" and model["n_outputs_"] > 1:
        return network.with_decision(Decision("multi_label"))
    if len(model["classes_"]) == 1:  # It still gives two scores.
        return network.with_decision(Decision("largest", tuple(model["classes_"]) * 2))
    return network.with_names(outputs=model["classes_"])
