"""Steps: the operations that shift, scale or clip each feature, and that a plain network may have at either end."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from flatnet.base import limits
from flatnet.base.arrays import Array, DType, as_floats, cast, read_only, require_finite
from flatnet.base.errors import ModelError
from flatnet.base.wording import counted, excerpt
from flatnet.network.names import match_columns, named_row


@dataclass(frozen=True, init=False, eq=False)
class PerFeature:
    """An operation with one or two constants for each feature."""

    kind: ClassVar[str]
    operands: tuple[Array, ...]
    headings: tuple[tuple[str, ...], ...]
    """For each operand that was given as a Series, the features that it names."""

    def __init__(self, *operands: ArrayLike) -> None:
        arrays = tuple(read_only(as_floats(values, f"A {self.kind} step").copy()) for values in operands)
        rows = map(named_row, operands)
        vars(self).update(operands=arrays, headings=tuple(row.headings if row else () for row in rows))

    def fitted(self, width: int, dtype: DType) -> Self:
        """Return this step with one value of ``dtype`` for each of ``width`` features."""
        for values in self.operands:
            if values.shape not in ((), (width,)):
                raise ModelError(
                    f"A {self.kind} step has {counted(values.size, 'value')} in shape {values.shape}, "
                    f"but needs a single number or one for each of {width} features."
                )
        return type(self)(*(cast(np.broadcast_to(v, width), dtype, f"A {self.kind} step") for v in self.operands))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(map(np.array_equal, self.operands, other.operands, strict=True))

    def __hash__(self) -> int:
        return hash((self.kind, self.operands[0].shape))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(repr(values.tolist()) for values in self.operands)})"

    def __reduce__(self) -> tuple[type[Self], tuple[Array, ...]]:
        return type(self), self.operands


class _Arithmetic(PerFeature):
    def __init__(self, values: ArrayLike) -> None:
        super().__init__(values)
        require_finite(self.values, f"A {self.kind} step")

    @property
    def values(self) -> Array:
        return self.operands[0]


class Shift(_Arithmetic):
    """Add ``values``."""

    kind = "shift"


class Scale(_Arithmetic):
    """Multiply by ``values``."""

    kind = "scale"


class Clip(PerFeature):
    """Hold each feature between ``low`` and ``high``. An infinite bound leaves that side open."""

    kind = "clip"

    def __init__(self, low: ArrayLike = -np.inf, high: ArrayLike = np.inf) -> None:
        super().__init__(low, high)
        low, high = self.operands
        if low.ndim and high.ndim and low.shape != high.shape:
            raise ModelError(f"A clip step has {low.size} lower bounds but {high.size} upper bounds.")
        if not np.all((low <= high) & (low < np.inf) & (high > -np.inf)):
            raise ModelError(
                "A clip step needs bounds that are numbers, with each lower bound at most its upper bound."
            )

    @property
    def low(self) -> Array:
        return self.operands[0]

    @property
    def high(self) -> Array:
        return self.operands[1]


Step = Shift | Scale | Clip


def in_order(steps: Iterable[Step], names: Sequence[str] | None) -> Iterable[Step]:
    """Put the constants of steps that name their features in the order of these names."""

    def ordered(values: Array, headings: tuple[str, ...]) -> Array:
        places = match_columns(names, headings, "A step") if names and headings else None
        return values if places is None else values[places]

    if names is None or not isinstance(steps, Iterable):
        return steps
    return [
        type(step)(*map(ordered, step.operands, step.headings, strict=True)) if isinstance(step, Step) else step
        for step in steps
    ]


def fit_steps(steps: Iterable[Step], width: int, dtype: DType) -> tuple[Step, ...]:
    given = tuple(steps) if isinstance(steps, Iterable) else (steps,)
    limits.STEPS.check(len(given), "The network")
    for step in given:
        if not isinstance(step, Step):
            raise ModelError(f"A step must be a Shift, a Scale or a Clip, not {excerpt(step)}.")
    return tuple(step.fitted(width, dtype) for step in given)
