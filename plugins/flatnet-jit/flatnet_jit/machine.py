"""What the CPU offers, and turning a generator of code into an address that can be called."""

import inspect
import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

import flatnet
from flatnet_jit.code import Code, Operand, Pointer, Value

Generator = Callable[..., Value | None]
"""Writes one function, given the `Code`, a `Machine`, a value for each argument, and keywords that specialise it."""

# What each level of x86-64 adds to the one before, as far as it matters here.
_LEVELS = {"x86-64": "sse2", "x86-64-v2": "sse4.2", "x86-64-v3": "avx avx2 fma", "x86-64-v4": "avx512f"}

compiling = threading.RLock()


@dataclass(frozen=True)
class Cpu:
    triple: str
    name: str
    features: frozenset[str]
    lacks: frozenset[str] = frozenset()

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512f" in self.features else 32 if "avx" in self.features else 16

    @property
    def registers(self) -> int:
        return 32 if self.is_arm or "avx512f" in self.features else 16

    @property
    def sums(self) -> int:
        """How many sums a kernel can keep in registers, beside its weights, an input and, without FMA, a product."""
        if self.registers == 32:
            return 24
        return 12 if "fma" in self.features else 8

    @property
    def tile_vectors(self) -> int:
        """The width of a tile of such sums. The nearer that is to a square, the fewer loads each multiply-add takes."""
        return 4 if self.registers == 32 else 2

    @property
    def tile_rows(self) -> int:
        return self.sums // self.tile_vectors

    @property
    def sparse_percent(self) -> int:
        """Below this share of inputs that are not zero, skipping the zeros beats tiles, as measured on x86-64."""
        if self.name.startswith("znver"):  # AMD's Zen.
            return 62
        return 36 if self.vector_bytes == 64 else 50

    def target_machine(self) -> Any:
        features = [f"+{name}" for name in sorted(self.features)] + [f"-{name}" for name in sorted(self.lacks)]
        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.name, ",".join(features), opt=1, jit=True
        )


@cache
def find_cpu(level: str | None) -> Cpu:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        flags = dict(llvm.get_host_cpu_features())
    except RuntimeError:  # Not every platform tells.
        flags = {}
    present = frozenset(name for name, has in flags.items() if has)
    if level is None:
        return Cpu(llvm.get_process_triple(), llvm.get_host_cpu_name(), present, frozenset(flags) - present)
    levels = list(_LEVELS)
    included = levels[: levels.index(level) + 1] if level in levels else []
    needed = frozenset(feature for name in included for feature in _LEVELS[name].split())
    if not needed or not needed <= present:
        raise flatnet.UnsupportedError(
            f"This machine cannot run code for {level!r}. The levels are {', '.join(_LEVELS)}."
        )
    return Cpu(llvm.get_process_triple(), level, needed)


@dataclass(frozen=True, eq=False)
class Compiled:
    """The code lives as long as this object does."""

    address: int


@dataclass(frozen=True)
class Machine:
    """A CPU computing in one dtype."""

    cpu: Cpu
    dtype: np.dtype[Any]

    @cached_property
    def real(self) -> Any:
        return ir.FloatType() if self.dtype == np.float32 else ir.DoubleType()

    @cached_property
    def lanes(self) -> int:
        return self.cpu.vector_bytes // self.dtype.itemsize

    @cached_property
    def tile(self) -> int:
        """The rows in a tile of `columns`."""
        return 2 * self.lanes

    @cached_property
    def vector(self) -> Any:
        return ir.VectorType(self.real, self.lanes)

    def reals(self, code: Code, address: Operand) -> Pointer:
        return code.pointer(address, self.real)

    def routine(self, generator: Generator, **keywords: Hashable) -> int:
        """Compile a function once for the life of the process. There are only so many, whatever the networks."""
        key = self, generator, *keywords.items()
        with compiling:
            if key not in _routines:
                _routines[key] = self.compile(generator, **keywords)
            return _routines[key].address

    def compile(self, generator: Generator, **keywords: Any) -> Compiled:
        parameters = inspect.signature(generator).parameters.values()
        with compiling:
            code = Code(generator.__name__, sum(each.kind is not each.KEYWORD_ONLY for each in parameters) - 2)
            result = generator(code, self, *code.arguments, **keywords)
            code.give(0 if result is None else result)
            code.module.triple = self.cpu.triple
            context, target = llvm.create_context(), self.cpu.target_machine()
            module = llvm.parse_assembly(str(code.module), context)
            module.data_layout = str(target.target_data)
            _optimise(module, self.cpu)
            return self.load(module, target, generator.__name__)

    def load(self, module: Any, target: Any, name: str) -> Compiled:
        engine = llvm.create_mcjit_compiler(module, target)
        engine.finalize_object()
        compiled = Compiled(engine.get_function_address(name))
        # If the engine were an attribute, the cycle collector could free its LLVM context first, and then crash on it.
        weakref.finalize(compiled, engine.close).atexit = False
        return compiled


_routines: dict[tuple[Hashable, ...], Compiled] = {}


def _optimise(module: Any, cpu: Cpu) -> None:
    """The code is written vectorised and unrolled already, so it needs only its variables put into registers."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, _pass_builder(cpu))


@cache
def _pass_builder(cpu: Cpu) -> Any:
    return llvm.create_pass_builder(cpu.target_machine(), llvm.create_pipeline_tuning_options())
