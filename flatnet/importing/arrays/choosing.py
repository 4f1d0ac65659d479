"""Choose, among the arrays in a file, the ones that hold the parameters."""

from collections.abc import Mapping, Sequence

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import Array, as_floats
from flatnet.base.errors import ModelError, unknown_name
from flatnet.base.option_names import option
from flatnet.base.wording import counted, items, listing
from flatnet.importing.arrays.joining import check_numbering, check_shapes
from flatnet.interfaces.format import Arrays
from flatnet.network.layouts import Layout
from flatnet.network.sizes import Sizes, count_params, with_commas, wrong_count


def keyed(arrays: Arrays, key: str | Sequence[str] | None) -> list[Mapping[str, Array]]:
    """Return one group of arrays for each name or prefix in ``--key``, or all the arrays as one group."""
    if not any(array.size for array in arrays.named.values()):
        raise ModelError("It holds no numbers.")
    limits.PARAMETERS.check(max(array.size for array in arrays.named.values()), "One of its arrays")
    if key is None:
        return [arrays.named]
    groups: list[Mapping[str, Array]] = []
    for name in items(key):
        prefixes = tuple(name.rstrip("./") + mark for mark in "./")
        group = {each: array for each, array in arrays.named.items() if each == name or each.startswith(prefixes)}
        if not group:
            raise unknown_name("key", name, arrays.named)
        groups.append(group)
    return groups


def candidates(arrays: Arrays, groups: list[Mapping[str, Array]]) -> list[Mapping[str, Array]]:
    """List the ways to make a vector: everything joined, where the order is known, then each array alone."""
    everything = {name: array for group in groups for name, array in group.items()}
    if len(everything) == len(groups) or (arrays.ordered and len(groups) > 1):
        return [everything]
    alone: list[Mapping[str, Array]] = [{name: array} for name, array in everything.items()]
    return [everything, *alone] if arrays.ordered else alone


def joined(arrays: Arrays, parts: Mapping[str, Array]) -> Array:
    flat = [as_floats(array, f"The array {name}".rstrip()).ravel(arrays.flatten) for name, array in parts.items()]
    return flat[0] if len(flat) == 1 else np.concatenate(flat)


def choose_parts(
    arrays: Arrays, groups: list[Mapping[str, Array]], sizes: Sizes, layout: Layout, bias: bool
) -> Mapping[str, Array]:
    """Return the arrays that, when joined, are the vector for these sizes."""
    needed, ways = count_params(sizes, bias), candidates(arrays, groups)
    fitting = [parts for parts in ways if _count(parts) == needed]
    if len(fitting) == 1:
        check_shapes(fitting[0], arrays.flatten == "F", sizes, layout, bias)
        if len(groups) == 1:  # Otherwise --key gave the order.
            check_numbering(fitting[0], sizes, layout)
        return fitting[0]
    if len(ways) == 1 and layout.name == "r-nnet" and _count(ways[0]) == needed + sizes[0] * sizes[-1]:
        raise ModelError(
            f"{wrong_count('It', _count(ways[0]), sizes, bias)}\nIf nnet had skip = TRUE, give {option('skip', True)}."
        )
    if len(ways) == 1:
        raise ModelError(f"{wrong_count('It', _count(ways[0]), sizes, bias)} {arrays.note}".rstrip())
    named = {name: array for group in groups for name, array in group.items()}
    if fitting:
        fault = f"Several arrays have the {needed} numbers that sizes {with_commas(sizes)} need"
    elif _count(named) == needed:
        fault = (
            f"Together its arrays have the {needed} numbers that sizes {with_commas(sizes)} need, "
            "but their order is unknown"
        )
    else:
        fault = f"Sizes {with_commas(sizes)} need {needed} numbers, which no array has, alone or with all the others"
    contents = listing((f"{name} ({counted(array.size, 'number')})" for name, array in named.items()), 12)
    raise ModelError(
        f"{fault}. It holds {contents}. Choose with {option('key', 'a,b,c')}, in order. {arrays.note}".rstrip()
    )


def _count(parts: Mapping[str, Array]) -> int:
    return sum(array.size for array in parts.values())
