"""Layer widths, and the number of parameters that they take."""

import operator
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any

from flatnet.base import limits
from flatnet.base.errors import ModelError
from flatnet.base.option_names import command, option
from flatnet.base.wording import counted, excerpt

type Sizes = tuple[int, ...]
type SizesLike = str | Iterable[int]


def as_sizes(sizes: SizesLike) -> Sizes:
    """Check widths given as integers or as text such as ``4,8,3``."""
    if isinstance(sizes, str):
        words = re.split(r"\s*[,;x]\s*|\s+", sizes.strip("[]() ").removesuffix(","))
        given: list[Any] = [int(word) if re.fullmatch(r"-?[0-9]{1,30}", word) else word for word in words]
    else:
        try:
            given = list(sizes)
        except TypeError:
            raise ModelError(f"Sizes must be a list of layer widths, such as 4,8,3, not {excerpt(sizes)}.") from None
    for place, width in enumerate(given):
        if type(width) is not int or width < 1:
            given[place] = _width(place, width)
    if len(given) < 2:
        raise ModelError(f"Sizes need an input width and at least one layer, as in 4,8,3, but got {given}.")
    widths = tuple(given)
    limits.LAYERS.check(len(widths) - 1, "The network")
    if (count := count_params(widths)) > limits.PARAMETERS.most:
        raise limits.PARAMETERS.exceeded(f"A network of sizes {with_commas(widths)}, with {count:,} parameters,")
    return widths


def check_bias(bias: bool) -> bool:
    if bias not in (True, False):
        raise ModelError(f"bias must be True or False, not {excerpt(bias)}.")
    return bool(bias)


def optional_sizes(sizes: SizesLike | None) -> Sizes | None:
    return None if sizes is None else as_sizes(sizes)


def _width(place: int, width: Any) -> int:
    with suppress(TypeError):
        if not isinstance(width, bool) and operator.index(width) > 0:
            return operator.index(width)
    raise ModelError(f"Size {place + 1} is {excerpt(width)}, but each must be a positive integer.")


@lru_cache(256)
def count_params(sizes: Sizes, bias: bool = True) -> int:
    count = 0
    for inputs, outputs in pairwise(sizes):
        count += (inputs + bias) * outputs
    return count


def with_commas(sizes: Iterable[int]) -> str:
    return ",".join(map(str, sizes))


def wrong_count(subject: str, found: int, sizes: Sizes, bias: bool = True) -> ModelError:
    """Explain a parameter count that does not fit, with the nearest readings that would."""
    no_bias = option("bias", False)
    suffixes, fits = {True: "", False: f" with {no_bias}"}, []
    if count_params(sizes, not bias) == found:
        fits.append(f"sizes {with_commas(sizes)} {'with' if bias else 'without'} {no_bias}")
    fits += [
        f"sizes {with_commas(near)}{suffixes[has]}" for has in (bias, not bias) for near in _nearby(sizes, found, has)
    ]
    hint = f"It would fit {', or '.join(list(dict.fromkeys(fits))[:3])}. " if fits else ""
    return ModelError(
        f"{subject} holds {counted(found, 'number')}, but sizes {with_commas(sizes)}{suffixes[bias]} need "
        f"{count_params(sizes, bias)}.\n{hint}Run {command('detect')} to search with sample outputs."
    )


def _nearby(sizes: Sizes, found: int, bias: bool) -> Iterator[Sizes]:
    """Yield the sizes that take ``found`` parameters when reversed, or when one width changes."""
    if count_params(sizes[::-1], bias) == found and sizes[::-1] != sizes:
        yield sizes[::-1]
    for place, width in enumerate(sizes):
        before, after = sizes[:place], sizes[place + 1 :]
        without = count_params((*before, 0, *after), bias)
        fitting, rest = divmod(found - without, count_params((*before, 1, *after), bias) - without)
        if fitting > 0 and not rest and fitting != width:
            yield (*before, fitting, *after)
