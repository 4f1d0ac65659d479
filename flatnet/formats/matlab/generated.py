"""Follow the function that MATLAB's genFunction writes, statement by statement.

It has a form for matrices and one for cell arrays. Before R2016, each field such as ``x1_step1.gain`` was a variable.
"""

import re
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError
from flatnet.formats.matlab import toolbox
from flatnet.formats.matlab.statements import Function, Statement, functions_in
from flatnet.importing.graphs.builder import GraphBuilder
from flatnet.interfaces.format import Reading

_NAME = r"[A-Za-z]\w*+(?:\.\w++)?"
_TENSOR = rf"[XY]\{{\d++,ts\}}|{_NAME}"
# Statements that only count the samples, or wrap them in cells and unwrap them.
_HOUSEKEEPING = re.compile(
    r"isCellX=iscell\(X\)|X=\{X\}|Y=cell2mat\(Y\)|TS=size\(X,2\)|Q=0|Q=size\((?:\w+|X\{1(?:,1)?\}),[12]\)"
    r"|Y=cell\(\d+,TS\)|[XA]f=cell\(\d+,0\)|else"
)
_LOOP, _CONDITIONS = "forts=1:TS", ("if~isCellX", "if~isempty(X)")
_DELAYS = re.compile(r"[XxAa]d(?:\d|ts)|tapdelay")
_WIDTH = re.compile(r"%[^\n%]{0,40}= *(?:(\d{1,9})xQ|Qx(\d{1,9})) matrix, input #(\d{1,4})")
_STEP = re.compile(rf"(\w+)=bsxfun\(@(minus|plus|times|rdivide),(\w+),({_NAME})\)")
_OPERATORS = {"minus": "Sub", "plus": "Add", "times": "Mul", "rdivide": "Div"}

# The file defines each function that it calls, and a user may have edited one. Each must be as genFunction has it.
_SOFTMAX = "nmax=max(n,[],1);n=bsxfun(@minus,n,nmax);{0}=exp(n);{1}=sum({0},1);{1}({1}==0)=1;a=bsxfun(@rdivide,{0},{1})"
_SOFTMAXES = [_SOFTMAX.format("numer", "denom"), _SOFTMAX.format("numerator", "denominator")]
_BODIES = {
    "tansig_apply": ["a=2./(1+exp(-2*n))-1"],
    "logsig_apply": ["a=1./(1+exp(-n))"],
    "elliotsig_apply": ["a=n./(1+abs(n))"],
    "purelin_apply": ["a=n"],
    "poslin_apply": ["a=max(0,n);a(isnan(n))=nan"],
    "satlin_apply": ["a=max(0,min(1,n));a(isnan(n))=nan"],
    "satlins_apply": ["a=max(-1,min(1,n));a(isnan(n))=nan"],
    "softmax_apply": [*_SOFTMAXES, "ifisa(n,'gpuArray');a=iSoftmaxApplyGPU(n);else;a=iSoftmaxApplyCPU(n)"],
    "iSoftmaxApplyCPU": _SOFTMAXES,
    "removeconstantrows_apply": ["y=x(settings.keep,:)"],
    "removeconstantrows_reverse": [
        f"Q=size(y,2);x=nan(settings.xrows,Q{like});x(settings.keep,:)=y;"
        "x(settings.remove,:)=repmat(settings.constants,1,Q)"
        for like in ("", ",'like',y")
    ],
}


class _Tensor(NamedTuple):
    name: str
    """In the graph."""


def read_generated(text: str, output: str | None) -> Reading:
    follower = _Follower(functions_in(text), {int(at): int(a or b) for a, b, at in _WIDTH.findall(text)})
    reading = follower.graph.read(follower.outputs(), output)
    return reading if reading.notes else replace(reading, output=None)


class _Follower:
    def __init__(self, functions: dict[str, Function], widths: dict[int, int]) -> None:
        self.graph = GraphBuilder()
        self._functions, self._main, self._widths = functions, next(iter(functions.values())), widths
        self._is_for_cells = any(statement.bare == _LOOP for statement in self._main.body)
        if self._is_for_cells and (self._main.results[0], self._main.parameters[0]) != ("Y", "X"):
            raise self._main.header.refusal("does not take X and give Y, as genFunction's form for cells does")
        if delayed := next((each for each in self._main.body if _DELAYS.match(each.bare)), None):
            raise delayed.refusal("keeps earlier time steps, as a time-delay or NARX network does. That is no MLP")
        names = [f"X{{{at},ts}}" for at in sorted(widths) or [1]] if self._is_for_cells else self._main.parameters
        self._inputs = {
            name: _Tensor(self.graph.input(f"x{at}", [None, widths.get(at)], "float64"))
            for at, name in enumerate(names, 1)
        }
        self._tensors, self._constants, self._transposed = dict(self._inputs), dict[str, Array](), set[str]()

    def outputs(self) -> dict[str, str]:
        blocks: list[str] = []
        for statement in self._main.body:
            self.graph.title = f"statement on line {statement.line}"
            if statement.bare in (_LOOP, *_CONDITIONS):
                limits.JSON_DEPTH.check(len(blocks), "The function")
                blocks.append(statement.bare)
            elif statement.bare == "end":
                blocks = blocks[:-1]
            elif not _HOUSEKEEPING.fullmatch(statement.bare):
                if blocks not in ([], [_LOOP]):
                    raise statement.refusal("runs only under a condition")
                self._assign(statement)
        names = sorted(filter(self._is_output, self._tensors))
        if blocks or not names:
            raise ModelError("Its function never gives its result: the file is cut short, or not from genFunction.")
        return {re.sub(r"Y\{(\d+),ts\}", r"y\1", name): self._tensors[name].name for name in names}

    def _is_output(self, name: str) -> bool:
        return name.startswith("Y{") if self._is_for_cells else name in self._main.results

    def _assign(self, statement: Statement) -> None:
        target, _, value = statement.bare.partition("=")
        if not re.fullmatch(_TENSOR, target):
            raise statement.refusal()
        if (matrix := statement.matrix(value)) is not None and target not in self._tensors:
            self._constants[target] = matrix
        elif value == f"{target}'" and target not in self._transposed:
            # This makes columns of samples that came as rows, or rows of them again. A sample stays the same.
            if self._tensor(statement, target) != self._inputs.get(target) and not self._is_output(target):
                raise statement.refusal("transposes values within the network")
            self._transposed.add(target)
        elif target in self._constants or (self._is_output(target) and target in self._transposed):
            raise statement.refusal()
        elif call := re.fullmatch(r"(\w+_(?:apply|reverse))\((.*)\)", value):
            self._tensors[target] = _Tensor(self._call(statement, *call.groups()))
        else:
            self._tensors[target] = _Tensor(self._sum(statement, value))

    def _tensor(self, statement: Statement, name: str) -> _Tensor:
        if name not in self._tensors:
            raise statement.refusal()
        return self._tensors[name]

    def _constant(self, statement: Statement, name: str) -> Array:
        if name not in self._constants:
            raise statement.refusal(f"needs {name:.40}, which no earlier line sets to numbers")
        return self._constants[name]

    def _column(self, statement: Statement, name: str) -> Array:
        if (column := self._constant(statement, name)).shape[1] != 1:
            raise statement.refusal(f"needs {name:.40} as a column, with a number for each row")
        return column.ravel()

    def _sum(self, statement: Statement, text: str) -> str:
        """A layer's net input: its biases, and weights times each earlier value that feeds it."""
        products, biases = [], []
        for term in text.split("+"):
            if product := re.fullmatch(rf"({_NAME})\*({_TENSOR})", term):
                weights = np.transpose(self._constant(statement, product[1]))
                products.append(self.graph.node("MatMul", self._tensor(statement, product[2]).name, weights))
            elif (name := re.sub(r"^repmat\((\w+),1,Q\)$", r"\1", term)) in self._constants:
                biases.append(self._column(statement, name))
            else:
                products.append(self._tensor(statement, term).name)
        if not products:
            raise statement.refusal()
        first = reduce(lambda total, each: self.graph.node("Add", total, each), biases, products[0])
        return reduce(lambda total, each: self.graph.node("Add", total, each), products[1:], first)

    def _call(self, statement: Statement, name: str, arguments: str) -> str:
        if name not in self._functions:
            raise statement.refusal(f"calls {name:.40}, which the file does not define. It may be cut short")
        if (kind := name.removesuffix("_apply")) in toolbox.TRANSFERS:
            self._check_body(name)
            return toolbox.transfer(self.graph, kind, self._sum(statement, arguments))
        function = self._functions[name]
        if function.parameters[0] == "n":
            raise statement.refusal(f"uses {kind:.40}, but flatnet reads {', '.join(toolbox.TRANSFERS)}")
        first, *settings = re.split(r",(?!ts\})", arguments)
        if len(settings) != len(function.parameters) - 1:
            raise statement.refusal(f"gives {name:.40} another number of arguments than it takes")
        x, given = self._tensor(statement, first).name, dict(zip(function.parameters[1:], settings, strict=True))

        def passed(parameter: str) -> str:
            """The caller's name for a setting, or for one of its fields."""
            struct, dot, field = parameter.partition(".")
            return given.get(parameter.replace(".", "_")) or given.get(struct, "") + dot + field

        if name.startswith("removeconstantrows_"):
            self._check_body(name)
            keep = self._constant(statement, passed("settings.keep"))
            if name.endswith("_reverse"):
                others = (self._constant(statement, passed(f"settings.{field}")) for field in ("remove", "constants"))
                return toolbox.restored_rows(self.graph, x, keep, *others)
            if len(self._widths) < len(self._inputs):
                raise statement.refusal("drops inputs, but the comment that says how many there are is gone")
            return toolbox.kept_rows(self.graph, x, keep)
        # mapminmax and mapstd are a few steps, which are followed as they are written.
        variable = function.parameters[0]
        for inner in _without_ends(function):
            if not (step := _STEP.fullmatch(inner.bare)) or step[3] != variable:
                raise inner.refusal()
            x, variable = self.graph.node(_OPERATORS[step[2]], x, self._column(statement, passed(step[4]))), step[1]
        if [variable] != function.results or not self._is_whole(function):
            raise function.header.refusal("begins a function that is cut short, or never gives its result")
        return x

    def _is_whole(self, function: Function) -> bool:
        """Either every function of a file has an end, or none has. Each of these has three steps."""
        return len(_without_ends(function)) >= 3 or function.body[-1].bare == "end"

    def _check_body(self, name: str) -> None:
        function = self._functions[name]
        body = _without_ends(function)
        found = [each.bare.replace("settings_", "settings.") for each in body]
        known = [each.split(";") for each in _BODIES[name]]
        ends = {"removeconstantrows_apply": ("x", "y"), "removeconstantrows_reverse": ("y", "x")}.get(name, ("n", "a"))
        if found not in known or (function.parameters[0], *function.results) != ends:
            lines = {line for each in known for line in each}
            odd = next((each for each, line in zip(body, found, strict=True) if line not in lines), function.header)
            raise odd.refusal(f"is not how genFunction writes {name}")
        if "a=iSoftmaxApplyCPU(n)" in found:
            if "iSoftmaxApplyCPU" not in self._functions:
                raise function.header.refusal("calls iSoftmaxApplyCPU, which the file does not define")
            self._check_body("iSoftmaxApplyCPU")


def _without_ends(function: Function) -> list[Statement]:
    return [statement for statement in function.body if statement.bare != "end"]
