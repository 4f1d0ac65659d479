"""Everything but dense layers, as C. Each function yields the statements that apply one stage."""

import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import flatnet
from flatnet_c.source import Source

# What flatnet's formulas are built from.
_PRIMITIVES = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "fma": "{0} * {1} + {2}",
    "neg": "-{0}",
    "abs": "${P}_ABS({0})",
    "min": "${P}_AT_MOST({0}, {1})",
    "max": "${P}_AT_LEAST({0}, {1})",
    "where_negative": "${P}_CHOOSE({0} < 0, {1}, {2})",
    "power_of_two": "${p}_power_of_two({0})",
    "rounded": "${p}_rounded({0})",
}
_HELPERS = ("power_of_two", "rounded")  # Those with a template of the same name.
# These read the n values of $x and write those of $y, which may be the same array.
_TOP = """\
$T top = $x[0], total = 0;
for (i = 1; i < $n; ++i) top = $x[i] > top ? $x[i] : top;
"""
_WHOLE_ROW = {
    "softmax": _TOP
    + """\
for (i = 0; i < $n; ++i) $y[i] = $x[i] - top;
$exp($y, $n, $y);
for (i = 0; i < $n; ++i) total += $y[i];
for (i = 0; i < $n; ++i) $y[i] /= total;""",
    "log_softmax": _TOP
    + """\
for (i = 0; i < $n; ++i) {
    $T power = $y[i] = $x[i] - top;
    $exp(&power, 1, &power);
    total += power;
}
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
# Of the value z, and its constants $a and $b.
_PER_FEATURE = {
    "shift": "z + $a",
    "scale": "z * $a",
    "clip": "z < $a ? $a : z > $b ? $b : z",
    "prelu": "z < 0 ? $a * z : z",
}

ACTIVATIONS = (*flatnet.spellable([*_PRIMITIVES, "constant"]), "softmax", "log_softmax")


def _elementwise(source: Source, activation: flatnet.Activation) -> str:
    """Define a function that applies an activation to an array, and return its name."""
    if activation not in source.functions:
        lines: list[str] = []

        def compute(primitive: str, *operands: str) -> str:
            if primitive in _HELPERS:
                source.include(primitive)
            value = source.fill(_PRIMITIVES[primitive]).format(*operands)
            lines.append(f"    {source.prefix.upper()}_EACH t{len(lines)}[k] = {value};")
            return f"t{len(lines) - 1}[k]"

        def constant(number: float) -> str:
            return f"{source.prefix.upper()}_ALL({source.literal(number)})"

        primitives: dict[str, Callable[..., str]] = {name: partial(compute, name) for name in _PRIMITIVES}
        result = activation.spell(primitives | {"constant": constant}, source.dtype, "z[k]", constant(activation.slope))
        name = source.functions[activation] = source.new_name(activation.name)
        arrays = ["z", *(f"t{number}" for number in range(len(lines)))]
        variables = ", ".join(f"{array}[{source.prefix.upper()}_GROUP]" for array in arrays)
        source.definitions[name] = source.template(
            "activation",
            activation=activation,
            name=name,
            variables="\n        ".join(textwrap.wrap(variables, 100)),
            lines="\n".join(lines),
            result=result,
        )
    return source.functions[activation]


def _activation(source: Source, stage: flatnet.Stage, activation: flatnet.Activation, y: str, x: str) -> Iterator[str]:
    if activation.is_elementwise:
        # A dense layer fills its buffer up to a whole number of vectors, which are quicker than a part of one.
        is_padded = x == y != "output" and source.writers[x] == "dense"
        count = f"{source.prefix.upper()}_WHOLE({stage.inputs})" if is_padded else stage.inputs
        call = f"    {_elementwise(source, activation)}(x, {count}, y);"
        yield f"{source.function(f'{activation.name}_of_{stage.inputs}', 'const $T *x, $T *y', [call])}({x}, {y});"
    else:
        exp = _elementwise(source, flatnet.Activation("exp"))
        yield f"/* {activation} */"
        yield _block(source.fill(_WHOLE_ROW[activation.name], n=stage.inputs, x=x, y=y, exp=exp))


def _normalize(source: Source, stage: flatnet.Stage, norm: flatnet.Normalize, y: str, x: str) -> Iterator[str]:
    yield f"/* {norm.kind} */"
    yield _block(source.fill(_WHOLE_ROW[norm.kind], n=stage.inputs, x=x, y=y, epsilon=source.literal(norm.epsilon)))


def _per_feature(source: Source, stage: flatnet.Stage, step: Any, y: str, x: str) -> Iterator[str]:
    tables = [source.table(source.new_name(step.kind), values) for values in step.operands]
    constants = {name: f"{source.prefix.upper()}_READ({table} + i)" for name, table in zip("ab", tables, strict=False)}
    yield f"\n/* {step.kind.capitalize()} */"
    yield _each(source, stage, x, y, source.fill(_PER_FEATURE[step.kind], **constants))


def _residual(source: Source, stage: flatnet.Stage, _: object, y: str, shortcut: str, body: str) -> Iterator[str]:
    yield "\n/* The end of a residual block */"
    yield _each(source, stage, body, y, f"{shortcut}[i] + z")


def _each(source: Source, stage: flatnet.Stage, x: str, y: str, value: str) -> str:
    return f"for (i = 0; i < {stage.inputs}; ++i) " + _block(f"const {source.type} z = {x}[i];\n{y}[i] = {value};")


def _block(statements: str) -> str:
    return f"{{\n{textwrap.indent(statements, '    ')}\n}}"


WRITERS: dict[str, Callable[..., Iterator[str]]] = {
    "activation": _activation,
    **dict.fromkeys(_PER_FEATURE, _per_feature),
    **dict.fromkeys(("layer_norm", "rms_norm", "l2_norm"), _normalize),
    "residual": _residual,
}
