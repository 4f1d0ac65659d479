"""Write the stages of an integer header. An array is converted only where a stage needs it in the other form."""

from itertools import count

import numpy as np

import flatnet
from flatnet_c.integers.layers import INPUTS_IN_A_SUM, IntegerLayer
from flatnet_c.integers.model import HALVING_TABLE, TANH_TABLE, ExactModel, is_in_integers, slopes_of
from flatnet_c.source import Source
from flatnet_c.statements import CEmitter

_LARGEST_TABLE = 2**15 - 1  # Bytes. avr-gcc takes no larger array.
_SETTINGS = 4  # Words before the first neuron's.
_TEMPLATES = {
    "relu": ["relu"],
    "relu6": ["bounded", "relu6"],
    "tanh": ["bounded", "tanh_of", "tanh"],
    "sigmoid": ["bounded", "tanh_of", "sigmoid"],
}
_TABLES = {"tanh_of": {"tanh_table": TANH_TABLE}, "sigmoid": {"halving_table": HALVING_TABLE}}


class IntegerEmitter(CEmitter):
    def __init__(self, model: ExactModel, source: Source) -> None:
        super().__init__(model.network, source)
        self._layers = model.layers
        self._holders: dict[str, int] = {}
        """For each of the emitter's arrays that is in integers now, the number of the array that holds it."""
        self._integer_widths: dict[int, int] = {}
        self._float_arrays: set[str] = set()
        self._measured: int | None = None
        """The array whose largest size is in ``work``, if any."""
        self._place = 0
        self._most_inputs: int = max(layer.halves.shape[1] for layer in model.layers)
        source.include("integers/common", most_inputs=self._most_inputs)

    @property
    def buffers(self) -> dict[str, int]:
        return {name: width for name, width in super().buffers.items() if name in self._float_arrays}

    def declarations(self) -> list[str]:
        arrays = (f"int32_t whole{number}[{width}];" for number, width in self._integer_widths.items())
        exponents = ", ".join(f"exponent{number}" for number in self._integer_widths)
        return [*super().declarations(), *arrays, f"long {exponents};", f"{self.source.prefix}_work work;"]

    def stack(self) -> int:
        return super().stack() + 4 * (sum(self._integer_widths.values()) + self._most_inputs)

    def statements(self) -> list[str]:
        lines = super().statements()
        if self.output in self._holders:
            lines.append(self._as_floats(self.output, self.output, self.network.sizes[-1]))
        return lines

    def stage(self, stage: flatnet.Stage, y: str, *sources: str) -> None:
        self._place += 1
        if is_in_integers(stage.operation):
            self._integer_stage(stage, y, sources)
            return
        (x,) = sources
        if x in self._holders:
            self.write(self._as_floats(x, y, stage.inputs))
            self.source.writers[x := y] = "integers"
        self._holders.pop(y, None)
        self._float_arrays.add(y)
        super().stage(stage, y, x)

    def _as_floats(self, x: str, y: str, width: int) -> str:
        number = self._holders[x]
        return f"{self.source.prefix}_to_floats(whole{number}, {width}, exponent{number}, {y});"

    def _call(self, function: str, *arguments: object, result: str = "") -> None:
        self.write(f"{result and f'{result} = '}{self.source.prefix}_{function}({', '.join(map(str, arguments))});")

    def _integer_stage(self, stage: flatnet.Stage, y: str, sources: tuple[str, ...]) -> None:
        """Each works in place. So its input is first copied, if a later stage will read that too."""
        operation, x = stage.operation, sources[-1]
        is_needed = x != y and (x in sources[:-1] or self._is_read_later(stage.sources[-1]))
        own = self._in_integers(x, stage.inputs, is_needed=is_needed)
        self._holders[y] = own
        self._integer_widths[own] = max(self._integer_widths[own], stage.outputs)
        whole, exponent, width = f"whole{own}", f"exponent{own}", stage.inputs
        if isinstance(operation, flatnet.Dense):
            self._dense(stage, own)
        elif isinstance(operation, flatnet.Residual):
            other = self._in_integers(sources[0], width, is_needed=self._is_read_later(stage.sources[0]))
            self.source.include("integers/add")
            self._call("add", whole, exponent, f"whole{other}", f"exponent{other}", width, result=exponent)
            self._measured = None
        elif (slopes := slopes_of(operation)) is not None:
            self.source.include("integers/sloped")
            table = self.source.table(self.source.new_name("prelu"), slopes.astype(np.int32))
            self._call("sloped", whole, width, table, int(len(slopes) > 1))
            self._measured = None
        elif operation != "identity" and not self._is_fused_relu(self._place - 1):
            assert isinstance(operation, flatnet.Activation)
            for template in _TEMPLATES[operation.name]:
                for name, values in _TABLES.get(template, {}).items():
                    self.source.table(f"{self.source.prefix}_{name}", values)
                self.source.include(f"integers/{template}")
            largest = ["&work.largest"] if operation == "tanh" else []
            self._call(operation.name, whole, width, exponent, *largest, result=exponent)
            self._measured = own if largest else None

    def _in_integers(self, x: str, width: int, *, is_needed: bool) -> int:
        """Return the number of an array that holds these values, and that may be overwritten."""
        if x in self._holders and not is_needed:
            return self._holders.pop(x)
        free = next(number for number in count() if number not in self._holders.values())
        self._integer_widths[free] = max(self._integer_widths.get(free, 0), width)
        if x in self._holders:
            self.write(f"for (i = 0; i < {width}; ++i) whole{free}[i] = whole{self._holders[x]}[i];")
            self.write(f"exponent{free} = exponent{self._holders[x]};")
            self._measured = free if self._measured == self._holders[x] else None
        else:
            self._call("from_floats", x, width, f"whole{free}", result=f"exponent{free}")
            self._measured = None
        return free

    def _is_read_later(self, slot: int) -> bool:
        for stage in self.network.stages[self._place :]:
            if slot in stage.sources or slot == stage.target:
                return slot in stage.sources
        return False

    def _is_fused_relu(self, place: int) -> bool:
        """Whether this stage is a ReLU that the dense layer before it applies."""
        stages = self.network.stages
        if not 0 < place < len(stages) or stages[place].operation != "relu":
            return False
        before, relu = stages[place - 1 : place + 1]
        return isinstance(before.operation, flatnet.Dense) and relu.sources == (before.target,) == (relu.target,)

    def _dense(self, stage: flatnet.Stage, own: int) -> None:
        layer, source, whole = self._layers[stage.layer - 1], self.source, f"whole{own}"
        name, has_relu = f"{source.prefix}_layer{stage.layer}", self._is_fused_relu(self._place)
        self._define_kernel(layer)
        title = f"Layer {stage.layer}: {stage.inputs} to {stage.outputs}, {layer.bits} bits"
        self.write("")
        self.write(self.comment.format(text=title + (", then relu" if has_relu else "")))
        if self._measured != own:
            self._call("largest", whole, stage.inputs, result="work.largest")
        words = source.table(f"{name}_words", layer.word_table())
        self._call("prepare", "&work", words, whole, stage.inputs, f"exponent{own}", result=f"exponent{own}")
        self.write(f"work.ending.cleared = {-1 if has_relu else 0};")
        rows = layer.weight_table()
        most = max(1, _LARGEST_TABLE // rows[0].nbytes)
        for start in range(0, len(rows), most):
            weights = source.table(f"{name}_from{start * layer.group}", rows[start : start + most])
            first = start * layer.group
            neurons = min(most * layer.group, stage.outputs - first)
            self._call(
                f"dense{layer.bits}", "&work", weights, f"{words} + {_SETTINGS + first}", f"{whole} + {first}", neurons
            )
        self._measured = own

    def _define_kernel(self, layer: IntegerLayer) -> None:
        is_wide = any(each.bits == 8 and each.weights.shape[1] > INPUTS_IN_A_SUM for each in self._layers)
        self.source.include(f"integers/dense{layer.bits}", most_in_a_sum=INPUTS_IN_A_SUM, is_wide=int(is_wide))
