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
    is_after_relu = source.writers[x] in ("relu", "relu6")
    skips_zeros = is_after_relu and layer.inputs in _LISTED_INPUTS and layer.outputs >= _LISTED_OUTPUTS
    function = _of_shape(source, layer.inputs, layer.outputs, skips_zeros=skips_zeros, is_padded=y != "output")
    rows = np.vstack([layer.biases, layer.weights.T])
    table = source.table(f"{source.prefix}_layer{stage.layer}", rows, spare=source.fill(" + ${P}_LANES - 1"))
    yield f"{function}({table}, {x}, {y});"


def _of_shape(source: Source, inputs: int, outputs: int, *, skips_zeros: bool, is_padded: bool) -> str:
    """Define a function for all layers of this shape, and return its name."""
    source.include("dense")
    room = f"${{P}}_WHOLE({outputs})" if is_padded else outputs
    lines = ["#if ${P}_LANES > 1"]
    if skips_zeros:
        lines.append(f"    int places[{inputs}];")
    lines += [f"    ${{p}}_dense(w, x, {'places' if skips_zeros else 0}, {inputs}, y, {outputs}, {room});", "#else"]
    rest = outputs % _BLOCK
    if whole := outputs - rest:
        call = f"{_block(source, _BLOCK)}(w + i, {outputs}, x, {inputs}, y + i);"
        lines += ["    long i;", f"    for (i = 0; i < {whole}; i += {_BLOCK}) {call}"]
    if rest:
        lines.append(f"    {_block(source, rest)}(w + {whole}, {outputs}, x, {inputs}, y + {whole});")
    return source.function(f"dense_{inputs}_to_{outputs}", "const $T *w, const $T *x, $T *y", [*lines, "#endif"])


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
