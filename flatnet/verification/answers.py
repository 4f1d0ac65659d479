"""Check a file's names, predictions and refusals beside its scores."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import PluginError
from flatnet.base.wording import excerpt
from flatnet.interfaces.backend import Forward
from flatnet.interfaces.format import Answers
from flatnet.network.decision import Decision
from flatnet.network.encoding import apply_rules
from flatnet.network.names import quoted
from flatnet.network.network import Network


class OtherAnswerError(PluginError):
    """The file ran, but it is not the same model."""


def checking_answers(answers: Callable[[Array], Answers], network: Network) -> Forward:
    """Return a `forward` that fails if the file's names, predictions or refusals are not the network's."""
    is_first = True

    def forward(batch: Array) -> Array:
        nonlocal is_first
        faults = list(_refused_rows(network, batch[0])) if is_first else []
        is_first = False
        scores, predictions, names = answers(np.vstack([batch, *(row for row, _ in faults)]))
        if names and network.input_names and tuple(names) != network.input_names:
            raise OtherAnswerError(
                f"Its columns are {quoted(names)}, but the model's are {quoted(network.input_names)}."
            )
        if scores.shape[1] != network.sizes[-1]:
            raise OtherAnswerError(f"It gives {scores.shape[1]} scores, but the model gives {network.sizes[-1]}.")
        for (_, fault), own in zip(faults, scores[len(batch) :], strict=True):
            if not np.isnan(own).all():
                raise OtherAnswerError(f"It takes {fault}, which the model refuses.")
        _check_predictions(network.decision, scores[: len(batch)], predictions[: len(batch)])
        return scores[: len(batch)]

    return forward


def _refused_rows(network: Network, accepted: Array) -> Iterator[tuple[Array, str]]:
    """Yield a row for each column that refuses a gap, and for each that refuses an unknown category."""
    for place, column in enumerate(network.encoder.columns if network.encoder else ()):
        cells: dict[str, Any] = {}
        is_filled = all(np.isfinite(apply_rules(np.array(np.nan), part.rules)) for part in column.numbers)
        if not (is_filled and column.is_accepted[column.missing]):
            cells["a gap"] = "" if column.is_text else np.nan
        if not column.is_accepted[column.unknown]:
            longest = max(
                column.categories, key=lambda each: len(each) if isinstance(each, str) else abs(each), default=0
            )
            cells["an unknown category"] = f"{longest}?" if column.is_text else 2 * abs(float(longest)) + 1
        for fault, cell in cells.items():
            row = accepted.copy()
            row[place] = cell
            yield row, f"{fault} in column {excerpt(network.input_names[place]) if network.input_names else place + 1}"


def _check_predictions(decision: Decision, scores: Array, predictions: Sequence[Any]) -> None:
    """They must follow from the file's own scores. Whether those are right is judged apart."""
    if decision.kind != "none":
        wanted = decision.labelled(decision.classes(scores)).tolist()
        for got, label, is_refused in zip(predictions, wanted, np.isnan(scores).all(axis=1), strict=True):
            if not (_is_same(got, label) or (is_refused and got is None)):
                raise OtherAnswerError(f"It predicts {excerpt(got)} where the model predicts {excerpt(label)}.")


def _is_same(got: Any, label: Any) -> bool:
    return bool(got == label) or (label is not None and got == str(label))
