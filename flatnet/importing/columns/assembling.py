"""Build the encoder and the chain that give some features."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from flatnet.base.errors import UnsupportedError
from flatnet.base.wording import excerpt
from flatnet.importing.chains.chain import Chain
from flatnet.importing.chains.folding import NEUTRAL
from flatnet.importing.chains.merging import side_by_side
from flatnet.importing.columns.features import (
    REFUSED,
    Coded,
    Feature,
    Hot,
    Key,
    Mixed,
    Mixture,
    Raw,
    flag_by_case,
    has_text,
    is_flag,
)
from flatnet.network.encoder import NO_INPUT, Category, Code, Column, Encoder, Number, OneHot, Part
from flatnet.network.steps import Clip, Scale, Shift, Step

type _Input = Raw | Coded | Hot
_STEPS = {"shift": Shift, "scale": Scale, "clip": Clip}


def used_columns(features: Iterable[Feature]) -> list[Key]:
    """List the raw columns behind these features, in the order in which they are first needed."""
    return list(dict.fromkeys(map(_column_of, _inputs(features, set()))))


def assembled(features: Sequence[Feature], columns: Sequence[Key]) -> tuple[Encoder | None, Chain]:
    """Return an encoder for these raw columns, unless they serve as they are, and the chain from what it gives."""
    inputs = _inputs(features, set())
    encoder = None
    if all(isinstance(each, Raw) and not each.rules for each in inputs):
        inputs = [Raw(column) for column in columns]
    else:
        encoder = encoder_for(inputs, columns)
    return encoder, _Chains(inputs).of(features)


def _inputs(features: Iterable[Feature], seen: set[Mixture]) -> list[_Input]:
    found: list[_Input] = []
    for _, origin, _ in features:
        if not isinstance(origin, Mixed):
            found.append(origin)
        elif origin.mixture not in seen:
            seen.add(origin.mixture)
            found += _inputs(origin.mixture.features, seen)
    return list(dict.fromkeys(found))


def _column_of(origin: _Input) -> Key:
    return origin.code.column if isinstance(origin, Hot) else origin.column


class _Chains:
    def __init__(self, inputs: Sequence[_Input]) -> None:
        self._places = {origin: place for place, origin in enumerate(inputs)}
        self._chains: dict[Mixture | None, Chain] = {None: Chain(len(inputs))}

    def of(self, features: Sequence[Feature]) -> Chain:
        """Take from each mixture, and from the inputs, what is needed of it. Then restore the features' order."""
        taken: dict[Mixture | None, dict[int, int]] = defaultdict(dict)
        for number, (_, origin, _) in enumerate(features):
            mixture, place = origin if isinstance(origin, Mixed) else (None, self._places[origin])
            taken[mixture][number] = place
        parts = [self._whole(mixture).select(np.array(list(places.values()))) for mixture, places in taken.items()]
        order = np.argsort([number for places in taken.values() for number in places])
        return side_by_side(parts).select(order).then(*_steps(features))

    def _whole(self, mixture: Mixture | None) -> Chain:
        if mixture is not None and mixture not in self._chains:
            self._chains[mixture] = self.of(mixture.features).then(*mixture.links)
        return self._chains[mixture]


def _steps(features: Sequence[Feature]) -> list[Step]:
    """Let all the features whose next step is of one kind share it, so that a dozen scalers cost no more than one."""
    waiting = {place: list(reversed(each.steps)) for place, each in enumerate(features) if each.steps}
    steps: list[Step] = []
    while waiting:
        kind = max(waiting.values(), key=len)[-1][0]
        constants = np.tile(np.array(NEUTRAL[kind], float), (len(features), 1))
        for place, own in waiting.items():
            if own[-1][0] == kind:
                constants[place] = own.pop()[1:]
        steps.append(_STEPS[kind](*constants.T))
        waiting = {place: own for place, own in waiting.items() if own}
    return steps


def encoder_for(inputs: Sequence[_Input], columns: Sequence[Key]) -> Encoder:
    by_column: dict[Key, dict[int, _Input]] = {column: {} for column in columns}
    for place, origin in enumerate(inputs):
        by_column[_column_of(origin)][place] = origin
    return Encoder(tuple(_column(column, own) for column, own in by_column.items()), len(inputs))


def _column(column: Key, inputs: dict[int, _Input]) -> Column:
    raws = {place: origin for place, origin in inputs.items() if isinstance(origin, Raw)}
    codes = {place: origin for place, origin in inputs.items() if isinstance(origin, Coded)}
    hots: dict[Coded, dict[int, int]] = defaultdict(dict)
    for place, origin in inputs.items():
        if isinstance(origin, Hot):
            hots[origin.code][origin.number] = place
    has_words = any(isinstance(each, str) for each in _categories([*codes.values(), *hots]))
    if has_words or any(has_text(rule) for origin in raws.values() for rule in origin.rules):
        if not all(map(is_flag, raws.values())):
            raise UnsupportedError(f"The column {excerpt(column)} holds text, but no step turns that into a number.")
        codes |= {place: flag_by_case(origin) for place, origin in raws.items()}
        raws = {}
    categories = _categories([*codes.values(), *hots])
    if len(set(map(type, categories))) > 1:
        raise UnsupportedError(f"The column {excerpt(column)} has both text and numbers among its categories.")
    parts: list[Part] = [Number(place, origin.rules) for place, origin in raws.items()]
    parts += [_code(place, _by_case(code, categories)) for place, code in codes.items()]
    parts += [part for code, places in hots.items() for part in _one_hot(places, _by_case(code, categories))]
    return Column(tuple(sorted(parts, key=lambda part: min(part.own_inputs))), tuple(categories))


def _categories(codes: Iterable[Coded]) -> list[Category]:
    return list(dict.fromkeys(category for code in codes for category in code.values))


def _by_case(code: Coded, categories: Sequence[Category]) -> list[float]:
    return [*(code.values.get(category, code.unknown) for category in categories), code.unknown, code.missing]


def _code(place: int, values: list[float]) -> Code:
    return Code(place, tuple(value if math.isfinite(value) else None for value in values))


def _one_hot(places: dict[int, int], numbers: list[float]) -> list[Part]:
    inputs = [None if number == REFUSED else places.get(int(number), NO_INPUT) for number in numbers]
    if any(each not in (None, NO_INPUT) for each in inputs):
        return [OneHot(tuple(inputs))]
    return [Code(min(places.values()), tuple(None if each is None else 0.0 for each in inputs))]
