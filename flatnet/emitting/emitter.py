"""Write a network's stages as statements. A language gives a table of primitives and a few templates."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any, Literal

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.activations.definitions import DEFINITIONS
from flatnet.activations.formulas import Expression, maximum, minimum, where_negative
from flatnet.activations.row_formulas import ROW_FORMULAS
from flatnet.base.arrays import Array
from flatnet.emitting.loops import RowLoops, ValueAt
from flatnet.emitting.terms import Call, Term, as_text
from flatnet.network.network import Network
from flatnet.network.operations import Dense, Normalize, Residual
from flatnet.network.stages import Stage

# Of a value, and the step's constants for that feature.
_STEPS: dict[str, Callable[..., Expression]] = {
    "shift": lambda x, values: x + values,
    "scale": lambda x, values: x * values,
    "clip": lambda x, low, high: minimum(maximum(x, low), high),
    "prelu": lambda x, slopes: where_negative(x, x * slopes, x),
}


class Emitter:
    """Subclass it with a language's `primitives`, its templates, `dense` and `table`. Then call `statements` once."""

    primitives: Mapping[str, str]
    """The text of each, such as ``"add": "{0} + {1}"``. `formulas` and `row_formulas` list them."""
    loop: str | None
    """The head of a loop from {start} up to {count}. Its body goes in braces. None for a language of whole arrays."""
    element: str
    """The value of {array} at the loop's place."""
    first = "{array}[0]"
    constant: str
    """Gives {value} a new {name}."""
    variable: str
    """The same for one that will change. Only loops need it."""
    assignment: str
    comment: str
    input, output = "input", "output"
    """The arrays that the statements read first, and leave the scores in."""

    def __init__(self, network: Network) -> None:
        self.network, self.dtype = network, network.dtype
        self._lines: list[str] = []
        self._indent, self._numbers = "", count(1)
        self.tables: dict[str, Array] = {}
        """For a language to keep constants in, by name."""
        self.widths: dict[str, int] = {}
        """For each array that the statements write, the most values that it holds."""
        for stage, _, target in self._placed():
            self.widths[target] = max(self.widths.get(target, 0), stage.outputs)

    def dense(self, stage: Stage, layer: Dense, y: str, x: str) -> None:
        """`write` what computes the array ``y`` from the array ``x``."""
        raise NotImplementedError

    def table(self, kind: str, values: Array) -> str:
        """Keep one constant for each feature somewhere, and return the text that reads the one at the loop's place."""
        raise NotImplementedError

    def literal(self, number: float) -> str:
        return str(np.float32(number)) if self.dtype == np.float32 else repr(float(number))

    def elementwise(self, stage: Stage, activation: Activation, y: str, x: str) -> None:
        formula = DEFINITIONS[activation.name].formula
        assert formula is not None
        self._each(stage, y, formula, self.element_of(x), self.literal(activation.slope))

    def exponentials(self, stage: Stage, y: str) -> None:
        """Replace each value of an array with its exponential."""
        self.elementwise(stage, Activation("exp"), y, y)

    def write(self, line: str) -> None:
        self._lines.append(self._indent + line if line else "")

    def statements(self) -> list[str]:
        for stage, sources, target in self._placed():
            self.stage(stage, target, *sources)
        return self._lines[1:] if self._lines[:1] == [""] else self._lines

    def stage(self, stage: Stage, y: str, *sources: str) -> None:
        operation, x = stage.operation, sources[-1]
        if isinstance(operation, Dense):
            self.write("")
            self.write(self.comment.format(text=f"Layer {stage.layer}: {stage.inputs} to {stage.outputs}"))
            self.dense(stage, operation, y, x)
            return
        title = operation if isinstance(operation, Activation) else operation.kind
        self.write(self.comment.format(text="The end of a residual block" if title == "residual" else title))
        if isinstance(operation, Activation) and operation.is_elementwise:
            self.elementwise(stage, operation, y, x)
        elif isinstance(operation, Activation | Normalize):
            self._whole_row(stage, title, y, x, self.literal(getattr(operation, "epsilon", 0)))
        elif isinstance(operation, Residual):
            self._each(stage, y, lambda shortcut, body: shortcut + body, *map(self.element_of, sources))
        else:
            constants = (self.table(operation.kind, values) for values in operation.operands)
            self._each(stage, y, _STEPS[operation.kind], self.element_of(x), *constants)

    def _placed(self) -> Iterator[tuple[Stage, list[str], str]]:
        """Name the arrays that each stage reads and writes. Once the last slot is filled for good, it is the output."""
        stages, names = self.network.stages, {0: self.input}
        last = stages[-1].target
        filled = max(place for place, stage in enumerate(stages) if stage.target == last != stage.sources[-1])
        for place, stage in enumerate(stages):
            sources = [names[slot] for slot in stage.sources]
            names[stage.target] = (
                self.output if stage.target == last and place >= filled else f"buffer{stage.target - 1}"
            )
            yield stage, sources, names[stage.target]

    def element_of(self, array: str) -> str:
        return self.element.format(array=array)

    def functions(self) -> dict[str, Callable[..., Term]]:
        calls = {name: partial(_call, template) for name, template in self.primitives.items()}
        return {**calls, "constant": self.literal}

    def _each(self, stage: Stage, y: str, formula: Callable[..., Expression], *operands: Term) -> None:
        functions = self.functions()
        self.store(stage, y, formula(*(Expression(each, functions, self.dtype) for each in operands)).value)

    def _whole_row(self, stage: Stage, name: str, y: str, x: str, epsilon: str) -> None:
        if self.loop is None:
            self._each(stage, y, ROW_FORMULAS[name], x, epsilon)
        else:
            at = _TextLoops(self, stage, y).spell(
                name, self.dtype, lambda place: (self.first if place == 0 else self.element).format(array=x), epsilon
            )
            self.store(stage, y, at(None))

    def store(self, stage: Stage, y: str, value: Term) -> None:
        with self.looping(stage):
            self.assign(self.element_of(y), value)

    def assign(self, name: str, value: Term) -> None:
        self.write(self.assignment.format(name=name, value=self.text_of(value)))

    def text_of(self, term: Term) -> str:
        return as_text(term, partial(self.define, self.constant, "t"))

    def define(self, template: str, stem: str, text: str) -> str:
        name = f"{stem}{next(self._numbers)}"
        self.write(template.format(name=name, value=text))
        return name

    @contextmanager
    def looping(self, stage: Stage, start: int = 0) -> Iterator[None]:
        if self.loop is None:
            yield
            return
        first, self._indent = len(self._lines), "    "
        yield
        opening, body = self.loop.format(start=start, count=stage.inputs), self._lines[first:]
        self._lines[first:] = [f"{opening} {body[0].strip()}"] if len(body) == 1 else [f"{opening} {{", *body, "}"]
        self._indent = ""


def _call(template: str, *operands: Term) -> Term:
    return Call(template, operands)


class _TextLoops(RowLoops):
    """Every loop has the same index, so a place is None. Only the largest value starts from place 0."""

    def __init__(self, emitter: Emitter, stage: Stage, y: str) -> None:
        self._emitter, self._stage, self._y = emitter, stage, y
        self.primitives = emitter.functions()
        self._unstored: Term | None = None

    def reduce(self, how: Literal["max", "sum", "squares"], at: ValueAt) -> Any:
        emitter, value = self._emitter, at(None)
        name, start = ("top", emitter.text_of(at(0))) if how == "max" else ("total", emitter.literal(0))
        total = emitter.define(emitter.variable, name, start)
        if how == "squares":
            value = self.primitives["mul"](value, value)
        with emitter.looping(self._stage, start=int(how == "max")):
            if self._unstored is not None:
                emitter.assign(self._stored(None), self._unstored)
                self._unstored = None
            emitter.assign(total, self.primitives["max" if how == "max" else "add"](total, value))
        return total

    def per_value(self, total: Any) -> Any:
        return self.primitives["div"](total, self._emitter.literal(self._stage.inputs))

    def spread(self, number: Any) -> Any:
        emitter = self._emitter
        return number if isinstance(number, str) else emitter.define(emitter.constant, "t", emitter.text_of(number))

    def keep(self, at: ValueAt) -> ValueAt:
        """The next reduction stores the values as it goes."""
        self._unstored = at(None)
        return self._stored

    def keep_exp(self, at: ValueAt) -> ValueAt:
        self._emitter.store(self._stage, self._y, at(None))
        self._emitter.exponentials(self._stage, self._y)
        return self._stored

    def _stored(self, _: None) -> str:
        return self._emitter.element_of(self._y)
