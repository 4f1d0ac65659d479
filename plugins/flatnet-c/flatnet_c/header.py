"""Write a network as C.

Neurons are computed in blocks, each sum in a variable of its own, over weights stored in the order they are read.
The sums are independent, so a compiler can keep them in registers and vectorise them without reordering anything.
"""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_c.names import identifier, name_lists

_BLOCK = 16

# In these, $T is the type and $f the suffix of float literals and functions. Each comparison lets NaN through.
_PRIMITIVES = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "abs": "fabs$f({0})",
    "min": "{0} > {1} ? {1} : {0}",
    "max": "{0} < {1} ? {1} : {0}",
    "where_negative": "{0} < 0 ? {1} : {2}",
    **{name: name + "$f({0})" for name in ("exp", "expm1", "log1p", "tanh", "erf", "sin")},
}
# These read the n values of $x and write those of $y, which may be the same array.
_TOP = """\
$T top = $x[0], total = 0;
for (i = 1; i < $n; ++i) top = $x[i] > top ? $x[i] : top;
"""
_WHOLE_ROW = {
    "softmax": _TOP
    + """\
for (i = 0; i < $n; ++i) total += $y[i] = exp$f($x[i] - top);
for (i = 0; i < $n; ++i) $y[i] /= total;""",
    "log_softmax": _TOP
    + """\
for (i = 0; i < $n; ++i) total += exp$f($y[i] = $x[i] - top);
total = log$f(total);
for (i = 0; i < $n; ++i) $y[i] -= total;""",
    "layer_norm": """\
$T mean = 0, total = 0;
for (i = 0; i < $n; ++i) mean += $x[i];
mean /= $n;
for (i = 0; i < $n; ++i) { const $T z = $y[i] = $x[i] - mean; total += z * z; }
total = 1 / sqrt$f(total / $n + $epsilon);
for (i = 0; i < $n; ++i) $y[i] *= total;""",
    "rms_norm": """\
$T total = 0;
for (i = 0; i < $n; ++i) total += $x[i] * $x[i];
total = 1 / sqrt$f(total / $n + $epsilon);
for (i = 0; i < $n; ++i) $y[i] = $x[i] * total;""",
    "l2_norm": """\
$T total = 0;
for (i = 0; i < $n; ++i) total += $x[i] * $x[i];
total = sqrt$f(total);
if (total < $epsilon) total = $epsilon;
for (i = 0; i < $n; ++i) $y[i] = $x[i] / total;""",
}
# Of the value z, and the arrays $a and $b of constants.
_PER_FEATURE = {
    "shift": "z + $a[i]",
    "scale": "z * $a[i]",
    "clip": "z < $a[i] ? $a[i] : z > $b[i] ? $b[i] : z",
    "prelu": "z < 0 ? $a[i] * z : z",
}

ACTIVATIONS = (*flatnet.spellable([*_PRIMITIVES, "constant"]), "softmax", "log_softmax")

_HEADER = """\
/* A multilayer perceptron, written by flatnet: $description.
 *
 * Flash: $flash bytes of constants, plus the code.
 * Stack: $stack bytes of buffers, plus a few call frames. No heap, and no mutable globals.
 *
 * ${p}_forward(input, output) reads ${P}_INPUTS values and writes ${P}_OUTPUTS.
 * The two arrays must not overlap. NaN in gives NaN out, unless compiled with -ffast-math.
 */
#ifndef FLATNET_${p}_H
#define FLATNET_${p}_H

#include <math.h>

#define ${P}_INPUTS $inputs
#define ${P}_OUTPUTS $outputs
$names
$definitions

static inline void ${p}_forward(const $T *input, $T *output)
{
$body
}

#endif
"""


def header(network: flatnet.Network, name: str) -> str:
    """Return the text of a header whose names all start with ``name``, made into an identifier."""
    return _Writer(network, identifier(name)).text()


def buffer_widths(network: flatnet.Network) -> dict[str, int]:
    """The length of each array on the stack."""
    widths: dict[str, int] = {}
    for stage, _, target in _placed(network):
        if target != "output":
            widths[target] = max(widths.get(target, 0), stage.outputs)
    return widths


def _placed(network: flatnet.Network) -> Iterator[tuple[flatnet.Stage, list[str], str]]:
    """Name the arrays that each stage reads and writes. Once the last slot is filled for good, it is the output."""
    stages, names = network.stages, {0: "input"}
    last = stages[-1].target
    filled = max(place for place, stage in enumerate(stages) if stage.target == last != stage.sources[-1])
    for place, stage in enumerate(stages):
        sources = [names[slot] for slot in stage.sources]
        names[stage.target] = "output" if stage.target == last and place >= filled else f"buffer{stage.target - 1}"
        yield stage, sources, names[stage.target]


class _Writer:
    def __init__(self, network: flatnet.Network, prefix: str) -> None:
        self.network, self.prefix = network, prefix
        self.type, self.suffix = ("float", "f") if network.dtype == np.float32 else ("double", "")
        self.definitions: dict[str, str] = {}
        self.flash = 0
        self.uses: Counter[str] = Counter()

    def text(self) -> str:
        network, widths = self.network, buffer_widths(self.network)
        statements = list(self._statements())
        declarations = [f"    {self.type} {name}[{width}];" for name, width in widths.items()]
        declarations += ["    long i;"] * any("for (" in statement for statement in statements)
        return self._fill(
            _HEADER,
            P=self.prefix.upper(),
            description=network,
            flash=self.flash,
            stack=sum(widths.values()) * network.dtype.itemsize,
            inputs=network.sizes[0],
            outputs=network.sizes[-1],
            names=name_lists(network, self.prefix.upper()),
            definitions="\n\n".join(self.definitions.values()),
            body="\n".join([*declarations, *statements]).lstrip("\n"),
        )

    def _statements(self) -> Iterator[str]:
        for stage, sources, target in _placed(self.network):
            yield from _WRITERS[stage.operation.kind](self, stage, stage.operation, target, *sources)

    def per_feature(self, stage: flatnet.Stage, step: Any, target: str, source: str) -> Iterator[str]:
        arrays = (self._array(self._label(step.kind), values) for values in step.operands)
        value = self._fill(_PER_FEATURE[step.kind], **dict(zip("ab", arrays, strict=False)))
        yield f"\n    /* {step.kind.capitalize()} */"
        yield self._each(stage, source, target, [], value)

    def activation(
        self, stage: flatnet.Stage, activation: flatnet.Activation, target: str, source: str
    ) -> Iterator[str]:
        yield f"    /* {activation} */"
        if not activation.is_elementwise:
            yield self._whole_row(activation.name, n=stage.inputs, x=source, y=target)
            return
        lines: list[str] = []

        def compute(pattern: str, *operands: str) -> str:
            lines.append(f"const {self.type} t{len(lines)} = {self._fill(pattern).format(*operands)};")
            return f"t{len(lines) - 1}"

        primitives: dict[str, Callable[..., str]] = {name: partial(compute, each) for name, each in _PRIMITIVES.items()}
        primitives["constant"] = self._literal
        value = activation.spell(primitives, self.network.dtype, "z", self._literal(activation.slope))
        yield self._each(stage, source, target, lines, value)

    def normalize(self, stage: flatnet.Stage, norm: flatnet.Normalize, target: str, source: str) -> Iterator[str]:
        yield f"    /* {norm.kind} */"
        yield self._whole_row(norm.kind, n=stage.inputs, x=source, y=target, epsilon=self._literal(norm.epsilon))

    def residual(self, stage: flatnet.Stage, _: object, target: str, shortcut: str, body: str) -> Iterator[str]:
        yield "\n    /* The end of a residual block */"
        yield self._each(stage, body, target, [], f"{shortcut}[i] + z")

    def _each(self, stage: flatnet.Stage, source: str, target: str, lines: list[str], value: str) -> str:
        body = "\n".join([f"const {self.type} z = {source}[i];", *lines, f"{target}[i] = {value};"])
        return f"    for (i = 0; i < {stage.inputs}; ++i) {{\n{textwrap.indent(body, ' ' * 8)}\n    }}"

    def _whole_row(self, name: str, **values: object) -> str:
        return f"    {{\n{textwrap.indent(self._fill(_WHOLE_ROW[name], **values), ' ' * 8)}\n    }}"

    def _literal(self, number: float) -> str:
        word = str(np.float32(number)) if self.suffix else repr(number)
        return f"({word}{self.suffix})" if number < 0 else word + self.suffix

    def _label(self, kind: str) -> str:
        self.uses[kind] += 1
        return f"{kind}{self.uses[kind]}"

    def dense(self, stage: flatnet.Stage, layer: flatnet.Dense, target: str, source: str) -> Iterator[str]:
        name, inputs, outputs = f"layer{stage.layer}", layer.inputs, layer.outputs
        yield f"\n    /* Layer {stage.layer}: {inputs} to {outputs} */"
        table = np.column_stack([layer.biases, layer.weights])
        blocks = [table[start : start + _BLOCK].T.ravel() for start in range(0, outputs, _BLOCK)]
        weights, rest = self._array(name, np.concatenate(blocks)), outputs % _BLOCK
        if whole := outputs - rest:
            call = f"{self._block(_BLOCK)}({weights} + i * {inputs + 1}, {source}, {inputs}, {target} + i);"
            yield f"    for (i = 0; i < {whole}; i += {_BLOCK}) {call}"
        if rest:
            start = whole * (inputs + 1)
            yield f"    {self._block(rest)}({weights} + {start}, {source}, {inputs}, {target} + {whole});"

    def _block(self, width: int) -> str:
        name, neurons, kind = f"{self.prefix}_neurons{width}", range(width), self.type
        lines = [
            f"/* w holds {width} biases, then {width} weights for each of n inputs. */",
            f"static inline void {name}(const {kind} *w, const {kind} *x, long n, {kind} *y)",
            "{",
            *(f"    {kind} sum{neuron} = w[{neuron}];" for neuron in neurons),
            "    volatile long count = n; /* Steers compilers to vectorise across the sums, not along the loop. */",
            "    long i;",
            "    for (i = 0; i < count; ++i) {",
            f"        w += {width};",
            *(f"        sum{neuron} += w[{neuron}] * x[i];" for neuron in neurons),
            "    }",
            *(f"    y[{neuron}] = sum{neuron};" for neuron in neurons),
            "}",
        ]
        self.definitions[name] = "\n".join(lines)
        return name

    def _array(self, label: str, values: NDArray[Any]) -> str:
        """Each number is the shortest that reads back exactly."""
        name = f"{self.prefix}_{label}"
        words = [f"{word}{self.suffix}," for word in map(str, values if self.suffix else values.tolist())]
        lines = "\n".join("    " + " ".join(words[start : start + 4]) for start in range(0, len(words), 4))
        self.definitions[name] = f"static const {self.type} {name}[{len(values)}] = {{\n{lines}\n}};".replace(
            f"inf{self.suffix},", "INFINITY,"
        )
        self.flash += values.nbytes
        return name

    def _fill(self, template: str, **values: object) -> str:
        return Template(template).substitute(T=self.type, f=self.suffix, p=self.prefix, **values)


_WRITERS: dict[str, Callable[..., Iterator[str]]] = {
    "dense": _Writer.dense,
    "activation": _Writer.activation,
    **dict.fromkeys(_PER_FEATURE, _Writer.per_feature),
    **dict.fromkeys(("layer_norm", "rms_norm", "l2_norm"), _Writer.normalize),
    "residual": _Writer.residual,
}
OPERATIONS = tuple(_WRITERS)
