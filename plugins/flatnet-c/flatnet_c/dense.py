"""Dense layers in floating point.

With vector instructions, one generic function serves every layer. Without them, neurons are computed in blocks, each
sum in a variable of its own, so that any compiler keeps the sums in registers.
"""

from collections.abc import Iterator

import numpy as np

import flatnet
from flatnet_c.source import Source

_BLOCK = 16
# The layers that skip zeros. Below this, listing the other inputs costs what it saves. Above, it takes too much stack.
_LISTED_INPUTS, _LISTED_OUTPUTS = range(32, 4097), 96


def write_dense(source: Source, stage: flatnet.Stage, layer: flatnet.Dense, y: str, x: str) -> Iterator[str]:
    inputs, outputs, lanes = layer.inputs, layer.outputs, f"{source.prefix.upper()}_LANES"
    source.include("dense")
    rows = np.vstack([layer.biases, layer.weights.T])
    table = source.table(f"{source.prefix}_layer{stage.layer}", rows, spare=f" + {lanes} - 1")
    yield f"#if {lanes} > 1"
    room = outputs if y == "output" else f"{source.prefix.upper()}_WHOLE({outputs})"
    is_listed = source.writers[x] in ("relu", "relu6") and inputs in _LISTED_INPUTS and outputs >= _LISTED_OUTPUTS
    call = f"{source.prefix}_dense({table}, {x}, {'places' if is_listed else 0}, {inputs}, {y}, {outputs}, {room});"
    yield f"{{ int places[{inputs}]; {call} }}" if is_listed else call
    yield "#else"
    rest = outputs % _BLOCK
    if whole := outputs - rest:
        call = f"{_block(source, _BLOCK)}({table} + i, {outputs}, {x}, {inputs}, {y} + i);"
        yield f"for (i = 0; i < {whole}; i += {_BLOCK}) {call}"
    if rest:
        yield f"{_block(source, rest)}({table} + {whole}, {outputs}, {x}, {inputs}, {y} + {whole});"
    yield "#endif"


def _block(source: Source, width: int) -> str:
    """Define a function that computes this many neurons, and return its name."""
    name, neurons = f"{source.prefix}_neurons{width}", range(width)
    lines = [
        "#if ${P}_LANES == 1",
        f"static inline void {name}(const $T *w, long row, const $T *x, long n, $T *y)",
        "{",
        *(f"    $T sum{neuron} = ${{P}}_READ(w + {neuron});" for neuron in neurons),
        "    const $T *const end = x + n;",
        "    do {",
        "        const $T z = *x;",
        "        w += row;",
        *(f"        sum{neuron} += ${{P}}_READ(w + {neuron}) * z;" for neuron in neurons),
        "    } while (++x != end);",
        *(f"    y[{neuron}] = sum{neuron};" for neuron in neurons),
        "}",
        "#endif",
    ]
    source.definitions[name] = source.fill("\n".join(lines))
    return name
