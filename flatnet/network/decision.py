"""How a producer turns a network's scores into its prediction.

Classes are numbered from 0. A row with NaN among its scores has the number `NO_CLASS`.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError, unknown_name
from flatnet.base.wording import counted, excerpt, listing
from flatnet.network.names import as_name

Kind = Literal["none", "largest", "threshold", "multi_label", "groups"]
type Label = str | int | float | bool

NO_CLASS = -1

_FIELDS = {
    "none": (),
    "largest": ("labels", "last_wins"),
    "threshold": ("labels", "threshold"),
    "multi_label": ("threshold",),
    "groups": ("groups", "last_wins"),
}


@dataclass(frozen=True)
class Decision:
    """The rule from scores to a prediction.

    - ``none``: there are no classes, as for a regressor or a continuous action.
    - ``largest``: the class with the largest score.
    - ``threshold``: the second of two classes if the last score is above ``threshold``, and otherwise the first.
    - ``multi_label``: for each score, 1 if it is above ``threshold``, and otherwise 0.
    - ``groups``: for each group of neighbouring scores, the place of the largest. ``groups`` gives their sizes.
    """

    kind: Kind
    labels: tuple[Label, ...] | None = None
    """What each class is called. With None, it goes by its number."""
    threshold: float = 0.5
    groups: tuple[int, ...] = ()
    last_wins: bool = False
    """Whether a tie goes to the last of the largest scores, and not to the first."""

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise unknown_name("kind of decision", self.kind, get_args(Kind))
        if not _is_number(self.threshold):
            raise ModelError(f"The threshold must be a finite number, not {excerpt(self.threshold)}.")
        if not isinstance(self.last_wins, bool):
            raise ModelError(f"last_wins must be True or False, not {excerpt(self.last_wins)}.")
        vars(self).update(
            labels=None if self.labels is None else _as_labels(self.labels),
            threshold=float(self.threshold),
            groups=_as_groups(self.groups),
        )
        for field in ("labels", "threshold", "groups", "last_wins"):
            if field not in _FIELDS[self.kind] and getattr(self, field) != getattr(Decision, field):
                raise ModelError(f"A decision of the kind {self.kind} has no {field}.")

    def check_width(self, scores: int) -> None:
        subject = f"The network gives {counted(scores, 'score')}"
        if self.kind == "threshold" and scores > 2:
            raise ModelError(f"{subject}, but a threshold between two classes needs one or two.")
        if self.kind == "groups" and sum(self.groups) != scores:
            raise ModelError(f"{subject}, but its groups hold {sum(self.groups)}.")
        if self.labels is not None and len(self.labels) != self.class_count(scores):
            raise ModelError(f"{subject}, which needs {self.class_count(scores)} labels, not {len(self.labels)}.")

    def class_count(self, scores: int) -> int:
        """How many classes each part of a prediction is chosen from, at most."""
        return {"none": 0, "largest": scores, "groups": max(self.groups, default=0)}.get(self.kind, 2)

    @property
    def has_one_class(self) -> bool:
        return self.kind in ("largest", "threshold")

    @property
    def has_parts(self) -> bool:
        """Whether a row's prediction is several numbers, and not one class."""
        return self.kind in ("multi_label", "groups")

    def group_slices(self, scores: int) -> list[slice]:
        """Where each group lies among the scores. For ``largest``, they are all one group."""
        sizes = self.groups or (scores,)
        return [slice(stop - size, stop) for size, stop in zip(sizes, accumulate(sizes), strict=True)]

    def classes(self, scores: Array) -> Array:
        """Return class numbers, shaped ``[rows]`` or, if the prediction has parts, ``[rows, parts]``."""
        if self.kind == "largest":
            return self._largest(scores)
        if self.kind == "threshold":
            return self._above(scores[:, -1])
        if self.kind == "multi_label":
            return self._above(scores)
        return np.stack([self._largest(scores[:, group]) for group in self.group_slices(scores.shape[1])], axis=1)

    def _largest(self, scores: Array) -> Array:
        # NumPy counts NaN as the largest.
        best = scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1) if self.last_wins else scores.argmax(axis=1)
        return np.where(np.isnan(scores[np.arange(len(scores)), best]), NO_CLASS, best)

    @np.errstate(over="ignore")
    def _above(self, scores: Array) -> Array:
        return np.where(np.isnan(scores), NO_CLASS, scores > self.threshold)

    def labelled(self, classes: Array) -> Array:
        """Turn class numbers into labels. Text, and None for no class, need an array of objects."""
        has_gaps = NO_CLASS in classes
        if self.labels is None:
            return np.where(classes == NO_CLASS, np.array(None), classes) if has_gaps else classes
        needs_objects = has_gaps or isinstance(self.labels[0], str)
        table = np.array([*self.labels, None], object) if needs_objects else np.array(self.labels)
        labels: Array = table[classes]
        return labels

    def to_json(self) -> dict[str, Any]:
        """Return the fields that this kind has. They are also the keywords that make the same decision."""
        fields = {name: getattr(self, name) for name in _FIELDS[self.kind] if getattr(self, name) is not None}
        lists = {name: list(value) for name, value in fields.items() if isinstance(value, tuple)}
        return {"kind": self.kind, **fields, **lists}

    def __str__(self) -> str:
        ties = ", the last in a tie" if self.last_wins else ""
        match self.kind:
            case "largest":
                labels = f" ({listing(map(excerpt, self.labels))})" if self.labels else ""
                return f"the class with the largest score{labels}{ties}"
            case "threshold":
                below, above = map(excerpt, self.labels or (0, 1))
                return f"{above} if the last score is above {self.threshold:g}, and otherwise {below}"
            case "multi_label":
                return f"1 for each score above {self.threshold:g}, and otherwise 0"
            case "groups":
                return f"the place of the largest score in each of the groups of {listing(self.groups)}{ties}"
        return "the scores themselves"


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and -math.inf < float(value) < math.inf


def _as_labels(given: Iterable[object]) -> tuple[Label, ...]:
    """Keep labels that are all booleans, all integers or all floats as they are. Any others become text."""
    if isinstance(given, str | bytes | dict | set) or not isinstance(given, Iterable):
        raise ModelError(f"The labels must be a list, not {excerpt(given)}.")
    labels: list[Any] = [label.item() if isinstance(label, np.generic) else label for label in given]
    types = set(map(type, labels))
    are_integers = types == {int} and all(abs(label) < 2**63 for label in labels)
    if types == {bool} or are_integers or (types == {float} and all(map(math.isfinite, labels))):
        return tuple(labels)
    return tuple(as_name(label, "output") for label in labels)


def _as_groups(given: Iterable[Any]) -> tuple[int, ...]:
    sizes = list(given) if isinstance(given, Iterable) else [None]
    if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise ModelError(f"The groups must be a list of positive integers, not {excerpt(given)}.")
    return tuple(map(int, sizes))


NO_CLASSES = Decision("none")
