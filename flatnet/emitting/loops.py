"""Turn a formula of a whole row into loops over its values, for a target that has no operations on whole arrays.

Arithmetic on a row writes no code at first. It only composes a function from a place to the value there. Each reduction
then calls that function within a loop of its own.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

from numpy.typing import DTypeLike

from flatnet.activations.formulas import Expression, Primitives
from flatnet.activations.row_formulas import ROW_FORMULAS
from flatnet.base.arrays import as_dtype

type ValueAt = Callable[[Any], Any]
"""From a place in the row, as the target's loops count it, to the target's value there."""


class _Row(NamedTuple):
    at: ValueAt


class RowLoops:
    """A target's loops over one row. Subclass it, and call `spell`."""

    primitives: Primitives
    """``constant``, ``add``, ``sub``, ``mul``, ``div``, ``max``, ``exp``, ``log`` and ``sqrt``."""

    def reduce(self, how: Literal["max", "sum", "squares"], at: ValueAt) -> Any:
        """Write a loop, and return the largest value, the sum, or the sum of the squares."""
        raise NotImplementedError

    def per_value(self, total: Any) -> Any:
        """Divide a number by the row's width."""
        raise NotImplementedError

    def spread(self, number: Any) -> Any:
        """Make a number ready to meet each value of the row. This is called outside any loop."""
        raise NotImplementedError

    def keep(self, at: ValueAt) -> ValueAt:
        """Store a row in the result's place, if that is quicker than computing it again."""
        return at

    def keep_exp(self, at: ValueAt) -> ValueAt:
        return self.keep(lambda place: self.primitives["exp"](at(place)))

    def spell(self, name: str, dtype: DTypeLike, at: ValueAt, epsilon: Any = None) -> ValueAt:
        """Write every loop of softmax or a normalisation but the last, and return what that one should store."""
        own: dict[str, Callable[..., Any]] = {key: partial(self._apply, each) for key, each in self.primitives.items()}
        own |= {
            "row_max": lambda x: self.reduce("max", x.at),
            "row_sum": lambda x: self.reduce("sum", x.at),
            "row_mean": lambda x: self.per_value(self.reduce("sum", x.at)),
            "row_mean_square": lambda x: self.per_value(self.reduce("squares", x.at)),
            "row_length": lambda x: own["sqrt"](self.reduce("squares", x.at)),
            "divide_row": lambda x, divisor: own["mul"](x, own["div"](own["constant"](1.0), divisor)),
            "kept": lambda x: _Row(self.keep(x.at)),
            "kept_exp": lambda x: _Row(self.keep_exp(x.at)),
        }
        x, small = (Expression(value, own, as_dtype(dtype)) for value in (_Row(at), epsilon))
        result: _Row = ROW_FORMULAS[name](x, small).value
        return result.at

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        if not any(isinstance(each, _Row) for each in operands):
            return function(*operands)
        ready = [each if isinstance(each, _Row) else self.spread(each) for each in operands]
        return _Row(lambda place: function(*(each.at(place) if isinstance(each, _Row) else each for each in ready)))
