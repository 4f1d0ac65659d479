"""What a batch must be like, beyond its width, for a network to give its producer's results."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import DataError, ModelError
from flatnet.base.option_names import option
from flatnet.base.wording import counted, excerpt
from flatnet.network.names import quoted

INTEGER_RANGES = {
    "bool": (0, 1),
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
}


@dataclass(frozen=True)
class InputRules:
    needs_names: bool = False
    """Whether the order in which the author listed the inputs is unknown, so that no batch may go by position."""
    integer_types: tuple[str | None, ...] = ()
    """For each input, the type that the producer casts it to, or None for a float. Empty if all are floats."""

    def __post_init__(self) -> None:
        types = self.integer_types
        is_list = isinstance(types, list | tuple) and all(each in (None, *INTEGER_RANGES) for each in types)
        if not is_list or not isinstance(self.needs_names, bool):
            raise ModelError("Input rules take a boolean for needs_names, and a list such as [null, 'int32'] of types.")
        vars(self).update(integer_types=tuple(types) if any(types) else ())

    def check_width(self, inputs: int) -> None:
        if len(self.integer_types) not in (0, inputs):
            raise ModelError(f"The network has {counted(inputs, 'input')}, but {len(self.integer_types)} types.")

    def check_values(self, rows: Array, names: tuple[str, ...] | None) -> None:
        """Refuse a value that the producer's cast would change. NaN gives NaN, as anywhere."""
        if not self.integer_types:
            return
        columns, lowest, highest = self._integer_columns
        values = rows[:, columns]
        is_changed = (np.floor(values) < values) | (values < lowest) | (values > highest)
        if is_changed.any():
            row, place = np.unravel_index(is_changed.argmax(), values.shape)
            column = columns[place]
            raise DataError(
                f"A row has {values[row, place]!s} for input {excerpt(names[column]) if names else column + 1}, but "
                f"the model takes {self.integer_types[column]} there. Its producer would change that value, so give "
                "the whole number that you mean."
            )

    @cached_property
    def _integer_columns(self) -> tuple[Array, Array, Array]:
        """Their places, and the least and the greatest value of each."""
        lowest, highest = np.array([INTEGER_RANGES[name] for name in self.integer_types if name], float).T
        return np.flatnonzero([name is not None for name in self.integer_types]), lowest, highest

    def to_json(self) -> dict[str, Any]:
        return {"needs_names": self.needs_names, "integer_types": list(self.integer_types)}


NO_RULES = InputRules()


def missing_names(subject: str, names: tuple[str, ...]) -> DataError:
    return DataError(
        f"{subject} does not name its columns, and the model does not record the order of its inputs. Name the "
        f"columns {quoted(names)}, or list those names in the order of your columns with {option('input_names')}."
    )
