"""From a classifier's scores to its classes, and from labels back to classes.

Classes are numbered from 0. A row with NaN among its scores has the number `NO_CLASS`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flatnet.core.arrays import Array
from flatnet.core.errors import DataError, UnsupportedError
from flatnet.core.names import quoted
from flatnet.core.network import Network
from flatnet.core.wording import excerpt

NO_CLASS = -1
PREDICTION = "prediction"
"""The heading of a column of classes."""

Label = str | int


class Labelled(NamedTuple):
    """The class that a producer gave for each row."""

    classes: Array


def has_classes(network: Network) -> bool:
    """Several outputs are taken as scores. A single one has classes only if it is a probability."""
    return network.sizes[-1] > 1 or (network.output_activation == "sigmoid" and not network.output_steps)


def labels_of(network: Network) -> Sequence[Label]:
    """Return each class's name, or else its number."""
    if not has_classes(network):
        raise UnsupportedError(
            f"The network {network} has one output that is not a sigmoid's probability, so it has no classes to "
            "predict. Its output is the prediction."
        )
    if network.sizes[-1] == 1:
        return range(2)
    return network.output_names or range(network.sizes[-1])


def top_classes(scores: Array) -> Array:
    """A tie goes to the first class, and so does a single probability of exactly 0.5, as in scikit-learn."""
    best = scores.argmax(axis=1)  # NumPy counts NaN as the largest.
    top = scores[np.arange(len(scores)), best]
    return np.where(np.isnan(top), NO_CLASS, top > 0.5 if scores.shape[1] == 1 else best)


def label_array(classes: Array, labels: Sequence[Label]) -> Array:
    """Return integers where that can be done, and otherwise objects, with None for no class."""
    if isinstance(labels, range) and NO_CLASS not in classes:
        return classes
    objects: Array = np.array([*labels, None], object)[classes]
    return objects


def labelled(
    cells: Sequence[object], network: Network, rows: int, subject: str, *, prefer_numbers: bool
) -> Labelled | None:
    """Read one column as the classes of ``rows`` rows, or return None if it seems to hold scores."""
    labels, width = labels_of(network), network.sizes[-1]
    texts = ["" if cell is None else str(cell) for cell in cells]
    known = classes_of(texts, labels)
    if width == 1:
        # Probabilities may be rounded to 0.0 and 1.0, so only whole numbers and booleans are taken for labels.
        spellings = {_folded(text) for text in texts}
        are_labels = spellings <= {"0", "1", "true", "false", "", "nan"} and not prefer_numbers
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
    found = {text: NO_CLASS for text in distinct if _folded(text) in ("", "nan")}
    by_value = {value: number for number, value in enumerate(map(_value, names)) if value is not None}
    exact, folded = ({spell(name): number for number, name in enumerate(names)} for spell in (str, _folded))
    for text in distinct:
        unquoted = text.removeprefix("'")  # flatnet's own CSV marks text that looks like a formula.
        if text in exact or unquoted in exact:
            found[text] = exact[text] if text in exact else exact[unquoted]
        elif len(folded) == len(names) and _folded(text) in folded:
            found[text] = folded[_folded(text)]
        elif len(by_value) == len(names) and (value := _value(text)) in by_value:
            found[text] = by_value[value]
    return found


def _folded(text: str) -> str:
    return text.strip().casefold()


def _value(text: str) -> float | None:
    """The label 1 may be saved as 1.0, or as True."""
    try:
        return float({"false": "0", "true": "1"}.get(_folded(text), text))
    except ValueError:
        return None
