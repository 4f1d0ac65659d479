"""JavaScript. Each step computes in doubles, and its results are stored in the network's dtype."""

import base64
import json
import textwrap
from types import MappingProxyType

import numpy as np

import flatnet
from flatnet_source import webassembly
from flatnet_source.module import ModuleEmitter, wrapped

_NEURONS = 8  # The template's `dense` computes so many at once.
_LEAST_FOR_VECTORS = 2000  # Parameters. Smaller networks gain little, and stay plain to read.
_PAGE = 2**16
_BYTES = flatnet.limits.Limit(2**28, "bytes of weights in a module of JavaScript, whose texts are limited")
_PRIMITIVES = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "min": "{0} > {1} ? {1} : {0}",
    "max": "{0} < {1} ? {1} : {0}",
    "where_negative": "{0} < 0 ? {1} : {2}",
    **{name: f"Math.{name}({{0}})" for name in ("abs", "exp", "expm1", "log", "log1p", "sin", "sqrt", "tanh")},
}
# Three times as quick as Math.tanh, and off by 1e-16, which a float32 network does not notice.
_QUICK_TANH = "1 - 2 / (Math.exp(2 * {0}) + 1)"


class JavaScript(ModuleEmitter):
    templates = "javascript.txt"
    loop = "for (let i = {start}; i < {count}; i++)"
    element = "{array}[i]"
    constant = "const {name} = {value};"
    variable = "let {name} = {value};"
    assignment = "{name} = {value};"
    comment = "// {text}"
    indent = "    "
    words = MappingProxyType({None: "null", True: "true", False: "false"})
    rules = MappingProxyType(
        {
            "fill": "Number.isNaN(x) ? {0} : x",
            "replace": "isMarker(x, {0}) ? {1} : x",
            "is_missing": "Number.isNaN(x) ? 1 : 0",
            "equals": "isMarker(x, {0}) ? 1 : 0",
            "log": "Math.log(x)",
            "log1p": "Math.log1p(x)",
            "shift": "x + {0}",
            "scale": "x * {0}",
            "clip": "Math.min(Math.max(x, {0}), {1})",
        }
    )

    def __init__(self, network: flatnet.Network) -> None:
        super().__init__(network)
        self.primitives = _PRIMITIVES | ({"tanh": _QUICK_TANH} if self.dtype == np.float32 else {})

    def text(self, value: str) -> str:
        """Without a bare <, the module may also stand within a page's <script>."""
        return json.dumps(value).replace("<", "\\u003c").replace("\x7f", "\\u007f")

    def frozen(self, listed: str) -> str:
        return f"Object.freeze({listed})"

    def value(self, value: object) -> str:
        return f"{value}n" if type(value) is int and 2**53 < abs(value) < 2**63 - 1 else super().value(value)

    def dense(self, stage: flatnet.Stage, layer: flatnet.Dense, y: str, x: str) -> None:
        table = self.keep(f"LAYER_{stage.layer}", np.vstack([layer.biases, layer.weights.T]))
        self.write(f"dense({table}, {x}, {layer.inputs}, {y}, {layer.outputs});")


def module(network: flatnet.Network) -> str:
    _BYTES.check(network.param_count * network.dtype.itemsize, "The network")
    emitter = JavaScript(network)
    statements = "\n".join(emitter.statements())
    widths = {"input": network.sizes[0], **emitter.widths}
    tables, count = [], 0
    for name, table in emitter.tables.items():
        tables.append(f"const {name} = numbers.subarray({count});")
        count += table.size
    arrays, count = [], _padded(count + _NEURONS)
    for name, width in widths.items():
        arrays.append(f"const {name} = numbers.subarray({count}, {count + _padded(width)});")
        count += _padded(width)
    has_vectors = network.param_count >= _LEAST_FOR_VECTORS
    return emitter.module(
        statements=textwrap.indent(statements, emitter.indent),
        plain_dense="plainDense" if has_vectors else "dense",
        widest=max(widths.values()),
        memory=_memory(emitter, count, max(widths.values()), has_vectors=has_vectors).rstrip(),
        arrays="\n".join(arrays),
        tables="\n".join(tables),
        weights=wrapped(base64.b64encode(emitter.weights()).decode(), 120),
    )


def _padded(count: int) -> int:
    return count + -count % _NEURONS


def _memory(emitter: JavaScript, count: int, widest: int, *, has_vectors: bool) -> str:
    array_type = "Float32Array" if emitter.dtype == np.float32 else "Float64Array"
    if not has_vectors:
        return emitter.part("plain_memory", array_type=array_type, count=count)
    numbers = ", ".join(map(str, webassembly.dense_kernel(emitter.dtype)))
    kernel = textwrap.indent(textwrap.fill(numbers, 140).replace(", ", ","), 2 * emitter.indent)
    end = count * emitter.dtype.itemsize
    return emitter.part(
        "memory_with_vectors",
        array_type=array_type,
        kernel=kernel,
        list=end,
        pages=(end + widest * webassembly.ENTRY) // _PAGE + 1,
    )
