"""Pass features through an encoder that is already built, so that more preprocessing can go before it."""

from collections.abc import Sequence
from functools import reduce

from flatnet.importing.columns.features import REFUSED, Feature, looked_up, one_hot, with_rule
from flatnet.network.encoder import Code, Column, Encoder, OneHot


def replayed(encoder: Encoder, columns: Sequence[Feature]) -> list[Feature]:
    inputs: dict[int, Feature] = {}
    for column, feature in zip(encoder.columns, columns, strict=True):
        inputs |= {part.input: reduce(with_rule, part.rules, feature) for part in column.numbers}
        for part in column.lookups:
            inputs |= _looked_up(column, part, feature)
    if len(inputs) < encoder.width:  # The others are always 0.
        (zero,) = one_hot(looked_up(next(iter(inputs.values())), [], -1), [""])
        inputs = dict.fromkeys(range(encoder.width), zero) | inputs
    return [inputs[place] for place in range(encoder.width)]


def _looked_up(column: Column, part: Code | OneHot, feature: Feature) -> dict[int, Feature]:
    numbers = {place: number for number, place in enumerate(part.own_inputs)}
    entries = (
        part.values if isinstance(part, Code) else [None if at is None else numbers.get(at, -1) for at in part.inputs]
    )
    *known, unknown, missing = (REFUSED if entry is None else entry for entry in entries)
    code = looked_up(feature, zip(column.categories, known, strict=True), unknown, missing)
    if isinstance(part, Code):
        return {part.input: code}
    return dict(zip(numbers, one_hot(code, [feature.name] * len(numbers)), strict=True))
