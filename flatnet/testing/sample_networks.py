"""Small networks that put one kind of operation everywhere that a plain network cannot have it."""

from collections.abc import Callable, Iterator

import numpy as np

from flatnet.network.network import Network
from flatnet.network.operations import Dense, Normalize, Operation, PRelu, Residual
from flatnet.network.steps import Clip, Scale, Shift


def samples_of(kind: str, activation: str, random: np.random.Generator) -> Iterator[Network]:
    def dense(inputs: int, outputs: int) -> Dense:
        return Dense(random.normal(0, inputs**-0.5, (outputs, inputs)), random.normal(0, 0.5, outputs))

    def block(width: int) -> Residual:
        inner = Residual([activation, dense(width, width)])
        return Residual([dense(width, 5), activation, dense(5, width), inner, Residual([activation])])

    makers: dict[str, Callable[[int], Operation | str]] = {
        "dense": lambda width: dense(width, width),
        "activation": lambda width: activation,
        "shift": lambda width: Shift(random.normal(size=width)),
        "scale": lambda width: Scale(random.normal(size=width)),
        "clip": lambda width: Clip(random.normal(-1, 0.2, width), random.normal(1, 0.2, width)),
        "prelu": lambda width: PRelu(random.normal(size=width)),
        "layer_norm": lambda width: Normalize(kind, 1e-5),
        "rms_norm": lambda width: Normalize(kind, 1e-5),
        "l2_norm": lambda width: Normalize(kind, 1e-2),
        "residual": block,
    }
    make = makers[kind]
    for width in (3, 37):
        yield Network.from_operations([make(width), dense(width, 4)])
        yield Network.from_operations([dense(4, width), make(width), make(width), dense(width, 1), make(1)])
    # These need other kinds too, so a backend meets them only if it has declared those as well.
    gain, offset = makers["scale"](19), makers["shift"](19)
    yield Network.from_operations([dense(4, 19), make(19), gain, offset, activation, make(19)])
    yield Network.from_operations([Residual([make(19), dense(19, 6)], [dense(19, 6), make(6)]), make(6)])
