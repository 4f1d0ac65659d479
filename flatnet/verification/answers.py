"""Check a file's names and predictions, where it has any, beside its scores."""

from collections.abc import Callable
from typing import Any

from flatnet.base.arrays import Array
from flatnet.base.errors import PluginError
from flatnet.base.wording import excerpt
from flatnet.interfaces.backend import Forward
from flatnet.interfaces.format import Answers
from flatnet.network.names import quoted
from flatnet.network.network import Network


class OtherAnswerError(PluginError):
    """The file ran, but it is not the same model."""


def checking_answers(answers: Callable[[Array], Answers], network: Network) -> Forward:
    """Return a `forward` that fails if the file does not draw the network's prediction from its own scores."""
    decision, names = network.decision, network.input_names

    def forward(batch: Array) -> Array:
        scores, predictions, own_names = answers(batch)
        if names and own_names and tuple(own_names) != names:
            raise OtherAnswerError(f"Its columns are {quoted(own_names)}, but the model's are {quoted(names)}.")
        if decision.kind != "none" and scores.shape[1:] == network.sizes[-1:]:
            wanted = decision.labelled(decision.classes(scores)).tolist()
            for got, label in zip(predictions, wanted, strict=True):
                if not _is_same(got, label):
                    raise OtherAnswerError(f"It predicts {excerpt(got)} where the model predicts {excerpt(label)}.")
        return scores

    return forward


def _is_same(got: Any, label: Any) -> bool:
    return bool(got == label) or (label is not None and got == str(label))
