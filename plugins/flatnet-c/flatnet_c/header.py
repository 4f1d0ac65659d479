"""Write a network as C.

Neurons are computed in blocks, each sum in a variable of its own, over weights stored in the order they are read.
The sums are independent, so a compiler can keep them in registers and vectorise them without reordering anything.
"""

import re
from collections.abc import Iterator
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet

_BLOCK = 16

# In these, $f is the suffix of float literals and functions. Each comparison lets NaN through.
_ELEMENTWISE = {
    "relu": "z < 0 ? 0 : z",
    "leaky_relu": "z < 0 ? $slope * z : z",
    "elu": "z < 0 ? $slope * expm1$f(z) : z",
    "silu": "z / (1 + exp$f(-z))",
    "sigmoid": "1 / (1 + exp$f(-z))",
    "tanh": "tanh$f(z)",
}
_SOFTMAX = """\
    {
        $T top = $y[0], total = 0;
        for (i = 1; i < $n; ++i) top = $y[i] > top ? $y[i] : top;
$rest
    }"""
_WHOLE_ROW = {
    "softmax": """\
        for (i = 0; i < $n; ++i) total += $y[i] = exp$f($y[i] - top);
        for (i = 0; i < $n; ++i) $y[i] /= total;""",
    "log_softmax": """\
        for (i = 0; i < $n; ++i) total += exp$f($y[i] -= top);
        total = log$f(total);
        for (i = 0; i < $n; ++i) $y[i] -= total;""",
}
_STEPS = {"shift": "z + $a[i]", "scale": "z * $a[i]", "clip": "z < $a[i] ? $a[i] : z > $b[i] ? $b[i] : z"}
_EACH = "    for (i = 0; i < $n; ++i) { const $T z = $x[i]; $y[i] = $value; }"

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


def identifier(name: str) -> str:
    spelled = "".join(char if char.isascii() else f"u{ord(char):04x}" for char in name)
    words = "_".join(re.findall(r"[A-Za-z0-9]+", spelled))
    return words if words[:1].isalpha() else f"net_{words}".rstrip("_")


def buffer_widths(network: flatnet.Network) -> list[int]:
    """The lengths of the arrays on the stack, which hold the stepped input and the hidden layers in turn."""
    held = network.sizes[0 if network.input_steps else 1 : -1]
    return [max(held[turn::2]) for turn in range(min(2, len(held)))]


class _Writer:
    def __init__(self, network: flatnet.Network, prefix: str) -> None:
        self.network, self.prefix = network, prefix
        self.type, self.suffix = ("float", "f") if network.dtype == np.float32 else ("double", "")
        self.definitions: dict[str, str] = {}
        self.flash = 0

    def text(self) -> str:
        network, widths = self.network, buffer_widths(self.network)
        statements = list(self._statements())
        declarations = [f"    {self.type} buffer{turn}[{width}];" for turn, width in enumerate(widths)]
        declarations += ["    long i;"] * any("for (" in statement for statement in statements)
        return self._fill(
            _HEADER,
            P=self.prefix.upper(),
            description=network,
            flash=self.flash,
            stack=sum(widths) * network.dtype.itemsize,
            inputs=network.sizes[0],
            outputs=network.sizes[-1],
            definitions="\n\n".join(self.definitions.values()),
            body="\n".join([*declarations, *statements]).lstrip("\n"),
        )

    def _statements(self) -> Iterator[str]:
        network, source = self.network, "input"
        for number, step in enumerate(network.input_steps, 1):
            yield from self._step(step, f"input_step{number}", source, source := "buffer0", network.sizes[0])
        for number, layer in enumerate(network.layers, 1):
            target = "output" if number == len(network.layers) else "buffer1" if source == "buffer0" else "buffer0"
            yield f"\n    /* Layer {number}: {layer.weights.shape[1]} to {len(layer.biases)}, {layer.activation} */"
            yield from self._dense(layer, f"layer{number}", source, source := target)
            yield from self._activation(layer.activation, target, len(layer.biases))
        for number, step in enumerate(network.output_steps, 1):
            yield from self._step(step, f"output_step{number}", "output", "output", network.sizes[-1])

    def _step(self, step: flatnet.Step, name: str, source: str, target: str, width: int) -> Iterator[str]:
        if isinstance(step, flatnet.Clip):
            arrays = {"a": self._array(f"{name}_low", step.low), "b": self._array(f"{name}_high", step.high)}
        else:
            arrays = {"a": self._array(name, step.values)}
        yield f"\n    /* {step.kind.capitalize()} */"
        yield self._fill(_EACH, n=width, x=source, y=target, value=self._fill(_STEPS[step.kind], **arrays))

    def _dense(self, layer: flatnet.Layer, name: str, source: str, target: str) -> Iterator[str]:
        outputs, inputs = layer.weights.shape
        table = np.column_stack([layer.biases, layer.weights])
        blocks = [table[start : start + _BLOCK].T.ravel() for start in range(0, outputs, _BLOCK)]
        weights, rest = self._array(name, np.concatenate(blocks)), outputs % _BLOCK
        if whole := outputs - rest:
            call = f"{self._block(_BLOCK)}({weights} + i * {inputs + 1}, {source}, {inputs}, {target} + i);"
            yield f"    for (i = 0; i < {whole}; i += {_BLOCK}) {call}"
        if rest:
            start = whole * (inputs + 1)
            yield f"    {self._block(rest)}({weights} + {start}, {source}, {inputs}, {target} + {whole});"

    def _activation(self, activation: flatnet.Activation, values: str, width: int) -> Iterator[str]:
        if activation.name in _WHOLE_ROW:
            yield self._fill(
                _SOFTMAX, n=width, y=values, rest=self._fill(_WHOLE_ROW[activation.name], n=width, y=values)
            )
        elif activation != "identity":
            value = self._fill(_ELEMENTWISE[activation.name], slope=f"{activation.slope!r}{self.suffix}")
            yield self._fill(_EACH, n=width, x=values, y=values, value=value)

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
