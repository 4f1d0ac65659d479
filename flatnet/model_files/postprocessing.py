"""Put the inverse of a target's transformer after a network: a scaler is undone, and an encoder names the classes."""

from dataclasses import replace
from functools import partial
from typing import Any

from flatnet.base.arrays import FLOAT64
from flatnet.base.errors import UsageError
from flatnet.base.option_names import option
from flatnet.base.wording import counted
from flatnet.compute.numpy_operations import apply
from flatnet.importing.estimators.fitted import Fitted, as_damage
from flatnet.importing.estimators.lacks import refuse_lacks
from flatnet.importing.estimators.pipelines import undoing
from flatnet.importing.estimators.structure import columns_of, stages_of
from flatnet.interfaces.backend import Forward
from flatnet.model_files.scaling import is_far_out
from flatnet.model_files.side_files import Saved
from flatnet.network.decision import NO_CLASSES
from flatnet.network.names import quoted
from flatnet.network.network import Network
from flatnet.network.steps import Step


def postprocessed(network: Network, saved: Saved) -> tuple[Network, Forward]:
    """Return the whole, and the function from the outputs of ``network`` to its own."""
    if saved.column is not None:
        raise UsageError(f"{option('postprocess')} takes one transformer for all the outputs, and no column.")
    with as_damage(f"transformer in {saved.title}"):
        stages = stages_of(saved.contents)
        if len(stages) == 1 and (classes := _classes(stages[0])) is not None:
            return _with_classes(network, classes, saved.title), lambda outputs: outputs
        refuse_lacks([], after=stages)
        width, names = columns_of(stages)
        if width not in (None, network.sizes[-1]):
            raise UsageError(f"{saved.title} is for {counted(width or 0, 'target')}, but the network is {network}.")
        if network.gives_probabilities and network.recorded_decision not in (None, NO_CLASSES):
            raise UsageError(f"{saved.title} scales a target, but the model is a classifier.")
        links = undoing(reversed(stages), network.sizes[-1])
    steps = [link for link in links if isinstance(link, Step)]
    wide = network.astype(FLOAT64) if is_far_out(steps, on_outputs=True) else network
    whole = wide.with_operations([*wide.operations, *links]).with_decision(NO_CLASSES)
    return whole.with_names(outputs=network.output_names or names), partial(apply, operations=links)


def _classes(stage: Fitted) -> list[Any] | None:
    if stage.kind in ("LabelEncoder", "LabelBinarizer"):
        return list(stage["classes_"])
    is_encoder = stage.kind in ("OneHotEncoder", "OrdinalEncoder") and len(stage["categories_"]) == 1
    is_whole = stage.get("drop") is None and not stage.get("_infrequent_enabled")
    return list(stage["categories_"][0]) if is_encoder and is_whole else None


def _with_classes(network: Network, classes: list[Any], title: str) -> Network:
    """A classifier that was fitted on the codes has them as its labels, though perhaps not all of them."""
    decision, width = network.decision, network.sizes[-1]
    if not decision.has_one_class:
        advice = f" If its one score is a classifier's, give {option('threshold')}." if width == 1 else ""
        raise UsageError(f"{title} names classes, but the network {network} does not predict one class.{advice}")
    codes, count = decision.labels, decision.class_count(width)
    if codes is None and len(classes) != count:
        raise UsageError(f"{title} has {len(classes)} classes, but the network {network} has {count}.")
    if codes is not None and list(codes) != classes:
        if not all(not isinstance(code, str) and code in range(len(classes)) for code in codes):
            raise UsageError(
                f"{title} has the codes 0 to {len(classes) - 1}, but the model predicts {quoted(map(str, codes))}."
            )
        classes = [classes[int(code)] for code in codes]
    is_distinct = len(set(map(str, classes))) == len(classes)
    named = network.with_names(outputs=classes if is_distinct else None)
    return named.with_decision(replace(decision, labels=tuple(classes)))
