"""Check that arrays which are to be joined into one vector are stored as the layout says."""

import re
from collections.abc import Mapping
from itertools import accumulate, pairwise
from math import prod

from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError
from flatnet.base.option_names import option
from flatnet.base.wording import listing
from flatnet.importing.arrays.ordering import numbers_in
from flatnet.network.layouts import Layout
from flatnet.network.sizes import Sizes, with_commas
from flatnet.registry.catalogues import installed

type Shape = tuple[int, ...]


def check_shapes(parts: Mapping[str, Array], by_column: bool, sizes: Sizes, layout: Layout, bias: bool) -> None:
    shapes = [array.shape[::-1] if by_column else array.shape for array in parts.values()]

    def segments_of(candidate: Layout) -> list[Shape]:
        return [segment.shape for segment in candidate.segments(sizes, bias)]

    if _fit(shapes, segments_of(layout)):
        return
    others = [each.name for each in installed(Layout) if _fit(shapes, segments_of(each))]
    is_rearranged = sorted(map(prod, shapes)) == sorted(map(prod, segments_of(layout)))
    if all(map(_is_flat, shapes)) and not others and not is_rearranged:
        return  # They are only pieces of one list.
    if others:
        advice = f"They fit {' or '.join(option('layout', name) for name in others)}."
    else:
        wanted = listing(shape[::-1] if by_column else shape for shape in segments_of(layout))
        advice = f"That would be {wanted}, and no other layout fits. Put them in order with {option('key', 'a,b,c')}."
    found = listing(f"{name} {array.shape}".lstrip() for name, array in parts.items())
    raise ModelError(
        f"Its arrays are {found}, which is not how the {layout.name} layout stores sizes {with_commas(sizes)}. {advice}"
    )


def check_numbering(parts: Mapping[str, Array], sizes: Sizes, layout: Layout) -> None:
    """Layers of one width have the same shapes in any order, but their names can show that they are out of it."""
    layers = list(range(len(sizes) - 1))
    if sorted(layers, key=layout.layer_key) != layers:
        return
    families: dict[str, list[str]] = {}
    for name in parts:
        families.setdefault(re.sub("[0-9]+", "#", name), []).append(name)
    for family in families.values():
        for first, second in pairwise(family):
            if numbers_in(first) > numbers_in(second):
                raise ModelError(
                    f"It stores {first} before {second}. Give the arrays' order with {option('key', 'a,b,c')}."
                )


def _is_flat(shape: Shape) -> bool:
    return sum(extent > 1 for extent in shape) <= 1


def _fit(shapes: list[Shape], segments: list[Shape]) -> bool:
    """Whether arrays of these shapes, laid end to end, line up with a layout's segments of weights and biases."""
    bounds = [0, *accumulate(map(prod, segments))]
    segment_at = {start: place for place, start in enumerate(bounds)}
    has_square = has_transposed_row = False
    misplaced_ranks = set()  # 1 for a vector where weights belong, and 2 for a one-row matrix where biases belong.
    for shape, (start, stop) in zip(shapes, pairwise([0, *accumulate(map(prod, shapes))]), strict=True):
        is_aligned = start in segment_at and stop in segment_at
        covered = segments[segment_at[start] : segment_at[stop]] if is_aligned else []
        if not _is_flat(shape):  # A matrix must cover whole segments, whose rows are as long as its own.
            *_, height, width = (extent for extent in shape if extent != 1)
            if not covered or any(segment[-1] != width for segment in covered):
                return False
            has_square |= height == width
        elif covered:
            has_transposed_row |= covered == [shape[::-1]] and covered != [shape]
            if len(covered) == 1 and len(covered[0]) != len(shape) and stop - start > 1:
                misplaced_ranks.add(len(shape))
        elif any(start < bound < stop for bound in bounds):  # A piece of a segment must not reach into the next.
            return False
    # A square matrix has the same shape if it is transposed, but then a single row of weights is stored as a column.
    seems_transposed = has_square and has_transposed_row
    seems_swapped = misplaced_ranks >= {1, 2}  # Weights and biases have changed places.
    return not (seems_transposed or seems_swapped)
