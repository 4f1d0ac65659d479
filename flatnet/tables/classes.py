"""From a producer's labels back to the numbers of a network's classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import DataError, UnsupportedError
from flatnet.base.option_names import option
from flatnet.base.wording import excerpt
from flatnet.network.decision import NO_CLASS, Decision, Label
from flatnet.network.names import quoted
from flatnet.network.network import Network

PREDICTION = "prediction"
"""The heading of a column of classes."""


class Labelled(NamedTuple):
    """The classes that a producer gave for each row."""

    classes: Array


def require_classes(network: Network) -> Decision:
    if network.decision.kind == "none":
        advice = f" If its one score is a classifier's, give {option('threshold')}." if network.sizes[-1] == 1 else ""
        raise UnsupportedError(
            f"The network {network} has no classes to predict. Its outputs are the prediction.{advice}"
        )
    return network.decision


def labels_of(network: Network) -> Sequence[Label]:
    """Return each class's label, or else its number."""
    decision = require_classes(network)
    return decision.labels or range(decision.class_count(network.sizes[-1]))


def prediction_headings(network: Network) -> Sequence[str]:
    decision = require_classes(network)
    if not decision.has_parts:
        return [PREDICTION]
    if decision.kind == "multi_label" and network.output_names:
        return network.output_names
    return [f"{PREDICTION}_{number + 1}" for number in range(len(decision.groups) or network.sizes[-1])]


def labelled_parts(values: Array, network: Network) -> Labelled | None:
    """Read a table as the predictions of a decision with parts, or return None if it seems to hold scores."""
    are_classes = np.isin(values, range(len(labels_of(network)))) | np.isnan(values)
    if values.shape[1] != len(prediction_headings(network)) or not are_classes.all():
        return None
    return Labelled(np.nan_to_num(values, nan=NO_CLASS).astype(int))


def labelled(
    cells: Sequence[object], network: Network, rows: int, subject: str, *, prefer_numbers: bool
) -> Labelled | None:
    """Read one column as the classes of ``rows`` rows, or return None if it seems to hold scores."""
    labels, width = labels_of(network), network.sizes[-1]
    texts = ["" if cell is None else str(cell) for cell in cells]
    known = classes_of(texts, labels)
    if width == 1:
        # Probabilities may be rounded to 0.0 and 1.0, so only whole numbers and booleans are taken for labels.
        distinct = {_caseless(text) for text in texts}
        own = {_caseless(str(label)) for label in labels}
        has_words = any(_value(text) is None for text in distinct - {""})
        are_labels = has_words or (distinct <= {"0", "1", "true", "false", "", "nan", *own} and not prefer_numbers)
    elif rows == 1 and len(texts) == width:
        are_labels = False  # A flat list is the scores of the only row.
    else:
        values = [_value(text) for text in set(texts) - known.keys()]
        are_labels = all(value is None or value.is_integer() for value in values)
    if not are_labels:
        return None
    for row, text in enumerate(texts, 1):
        if text not in known:
            raise DataError(
                f"{subject} holds {excerpt(text)} as label {row}, but the classes are {quoted(map(str, labels))}."
            )
    return Labelled(np.array([known[text] for text in texts], int))


def classes_of(texts: Sequence[str], labels: Sequence[Label]) -> dict[str, int]:
    """Find the class that each distinct text stands for. Texts that stand for none are left out."""
    names, distinct = list(map(str, labels)), list(dict.fromkeys(texts))
    found = {text: NO_CLASS for text in distinct if _caseless(text) in ("", "nan")}
    by_value = {value: number for number, value in enumerate(map(_value, names)) if value is not None}
    exact, caseless = ({key_of(name): number for number, name in enumerate(names)} for key_of in (str, _caseless))
    for text in distinct:
        unquoted = text.removeprefix("'")  # flatnet's own CSV marks text that looks like a formula.
        if text in exact or unquoted in exact:
            found[text] = exact[text] if text in exact else exact[unquoted]
        elif len(caseless) == len(exact) and _caseless(text) in caseless:
            found[text] = caseless[_caseless(text)]
        elif len(by_value) == len(exact) and (value := _value(text)) in by_value:
            found[text] = by_value[value]
    return found


def _caseless(text: str) -> str:
    return text.strip().casefold()


def _value(text: str) -> float | None:
    """The label 1 may be saved as 1.0, or as True."""
    try:
        return float({"false": "0", "true": "1"}.get(_caseless(text), text))
    except ValueError:
        return None
