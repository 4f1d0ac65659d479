"""A little language over llvmlite's builder, so that kernels read as the loops they are."""

import ctypes
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

from llvmlite import ir

INT, INT32, BYTE, BIT = ir.IntType(64), ir.IntType(32), ir.IntType(8), ir.IntType(1)
POINTER, VOID = ir.PointerType(), ir.VoidType()

type Operand = Value | int | float


class _Splat(ir.Constant):  # type: ignore[misc]
    """A constant vector, spelled once and not lane by lane."""

    def __init__(self, kind: Any, scalar: Any) -> None:
        self.type, self.constant = kind, scalar

    def _get_reference(self) -> str:
        return f"splat ({self.constant})"


class _Callee(ir.FormattedConstant):  # type: ignore[misc]
    """An address to call. llvmlite would look for the signature in the pointer's type, which an opaque one lacks."""

    def __init__(self, pointer: Any, signature: Any) -> None:
        super().__init__(POINTER, pointer.get_reference())
        self.function_type = signature


def _arithmetic(on_integers: str, on_floats: str = "") -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        emit = getattr(self.code.builder, on_floats if self.is_float else on_integers)
        return Value(self.code, emit(self.ir, self.like(other).ir))

    return method


def _comparison(sign: str) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        builder = self.code.builder
        on_floats = builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered
        return Value(
            self.code, (on_floats if self.is_float else builder.icmp_signed)(sign, self.ir, self.like(other).ir)
        )

    return method


class Value:
    """An integer, a float or a vector of either. Operators on it emit instructions."""

    def __init__(self, code: Code, value: Any) -> None:
        self.code, self.ir, self.type = code, value, value.type
        self.is_float = not isinstance(getattr(self.type, "element", self.type), ir.IntType)

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __truediv__ = _arithmetic("sub", "fsub"), _arithmetic("", "fdiv")
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")
    __and__, __or__, __lshift__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("shl")
    __rshift__ = _arithmetic("lshr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    equals, differs = _comparison("=="), _comparison("!=")

    def __bool__(self) -> bool:
        raise TypeError("This value is known only when the code runs. Use Code.when.")

    def __neg__(self) -> Value:
        return Value(self.code, self.code.builder.fneg(self.ir))

    @property
    def bits(self) -> int:
        """The size of a float, or of each in a vector."""
        return 32 if isinstance(getattr(self.type, "element", self.type), ir.FloatType) else 64

    def mantissa_as_exponent(self) -> Value:
        """Shift each float in a vector left by the width of its mantissa."""
        integers = self.convert("bitcast", ir.VectorType(ir.IntType(self.bits), self.type.count))
        return (integers << (23 if self.bits == 32 else 52)).convert("bitcast", self.type)

    def like(self, other: Operand) -> Value:
        return self.code.constant(self.type, other)

    def choose(self, if_true: Operand, if_false: Operand) -> Value:
        kind = next((each.type for each in (if_true, if_false) if isinstance(each, Value)), INT)
        return Value(
            self.code,
            self.code.builder.select(self.ir, *(self.code.constant(kind, each).ir for each in (if_true, if_false))),
        )

    def at_least(self, bound: Operand) -> Value:
        """NaN stays NaN."""
        return (self < bound).choose(bound, self)

    def at_most(self, bound: Operand) -> Value:
        return (self > bound).choose(bound, self)

    def times_plus(self, factor: Operand, term: Operand) -> Value:
        """One fused instruction, where the CPU has it."""
        return self.code.intrinsic("fmuladd", self, self.like(factor), self.like(term))

    def convert(self, how: str, kind: Any) -> Value:
        return Value(self.code, getattr(self.code.builder, how)(self.ir, kind))

    def shuffle(self, other: Value, lanes: Sequence[int]) -> Value:
        order = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
        return Value(self.code, self.code.builder.shuffle_vector(self.ir, other.ir, order))

    def pick(self, lanes: Sequence[int]) -> Value:
        """A vector of these lanes of this one."""
        return self.shuffle(self, lanes)

    def spread(self, lanes: int) -> Value:
        """A vector with this scalar in every lane."""
        return self.code.vector([self], lanes).pick([0] * lanes)

    def fold(self, combine: Callable[[Value, Value], Value] = operator.add) -> Value:
        """A vector with the combination of all this one's lanes in every lane."""
        result, lanes = self, self.type.count
        for bit in range(lanes.bit_length() - 1):
            result = combine(result, result.pick([lane ^ (1 << bit) for lane in range(lanes)]))
        return result

    def first_lane(self) -> Value:
        return Value(self.code, self.code.builder.extract_element(self.ir, INT32(0)))


class Pointer:
    """An address and the type of what lies there. Offsets count elements."""

    def __init__(self, code: Code, address: Any, element: Any) -> None:
        self.code, self.ir, self.element = code, address, element

    def __add__(self, offset: Operand) -> Pointer:
        if isinstance(offset, int) and offset == 0:
            return self
        moved = self.code.builder.gep(self.ir, [self.code.constant(INT, offset).ir], source_etype=self.element)
        return Pointer(self.code, moved, self.element)

    def __getitem__(self, offset: Operand) -> Value:
        return (self + offset).load(self.element)

    def __setitem__(self, offset: Operand, value: Operand) -> None:
        """Store a scalar, or a whole vector."""
        self.code.builder.store(self.code.constant(self.element, value).ir, (self + offset).ir, align=4)

    def load(self, kind: Any) -> Value:
        return Value(self.code, self.code.builder.load(self.ir, typ=kind, align=4))

    def vector(self, offset: Operand, lanes: int) -> Value:
        return (self + offset).load(ir.VectorType(self.element, lanes))

    def masked_vector(self, mask: Value) -> Value:
        """Load only the lanes where the mask is set. The others are zero, and their memory need not exist."""
        kind = ir.VectorType(self.element, mask.type.count)
        name = f"llvm.masked.load.v{kind.count}{self.element.intrinsic_name}.p0"
        operands = Value(self.code, self.ir), self.code.constant(INT32, 4), mask, self.code.constant(kind, 0)
        return Value(self.code, self.code.declared(name, kind, *operands))

    @property
    def address(self) -> Value:
        return Value(self.code, self.code.builder.ptrtoint(self.ir, INT))

    def atomically(self, operation: str, operand: Operand) -> Value:
        """Apply ``add``, ``xchg`` or the like, and return what was there before."""
        return Value(
            self.code, self.code.builder.atomic_rmw(operation, self.ir, self.code.constant(INT, operand).ir, "acq_rel")
        )

    def latest(self) -> Value:
        """Load what another thread may be writing."""
        return Value(self.code, self.code.builder.load_atomic(self.ir, "acquire", 8, typ=INT))


class Variable:
    """A value that changes within loops. It ends up in a register."""

    def __init__(self, initial: Value) -> None:
        self._slot = initial.code.stack(initial.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return self._slot[0]

    @value.setter
    def value(self, value: Value) -> None:
        self._slot[0] = value


def cache_line(*fields: str) -> tuple[str, ...]:
    """Pad a `Struct`'s fields to 64 bytes, so that writing later ones does not disturb the threads that read these."""
    return (*fields, *["padding"] * (8 - len(fields)))


class Struct:
    """Named 64-bit integers in memory. Subclasses list them in ``FIELDS``."""

    FIELDS: ClassVar[tuple[str, ...]]

    def __init__(self, code: Code, address: Operand) -> None:
        self.start = code.pointer(address, INT)

    @classmethod
    def on_stack(cls, code: Code, **fields: Operand) -> Self:
        struct = cls(code, code.stack(INT, len(cls.FIELDS)).address)
        struct.set(**fields)
        return struct

    def set(self, **fields: Operand) -> None:
        for name, value in fields.items():
            self.at(name)[0] = value

    def at(self, name: str) -> Pointer:
        return self.start + self.FIELDS.index(name)

    def __getattr__(self, name: str) -> Value:
        return self.at(name)[0]


class Code:
    """One function being written. All its arguments, and its result, are 64-bit integers."""

    def __init__(self, name: str, arguments: int) -> None:
        self.module = ir.Module(name, context=ir.Context())
        function = ir.Function(self.module, ir.FunctionType(INT, [INT] * arguments), name)
        function.attributes.add("nounwind")
        self._entry = ir.IRBuilder(function.append_basic_block())
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._entry.position_before(self._entry.branch(self.builder.block))
        self.arguments = [Value(self, argument) for argument in function.args]

    def constant(self, kind: Any, value: Operand) -> Value:
        if isinstance(value, Value):
            return value
        element = getattr(kind, "element", kind)
        scalar = ir.Constant(element, value if isinstance(element, ir.IntType) else float(value))
        return Value(self, scalar if element is kind else _Splat(kind, scalar))

    def integer(self, value: Operand) -> Value:
        return self.constant(INT, value)

    def vector(self, scalars: Sequence[Value], lanes: int) -> Value:
        vector = ir.Constant(ir.VectorType(scalars[0].type, lanes), ir.Undefined)
        for lane, scalar in enumerate(scalars):
            vector = self.builder.insert_element(vector, scalar.ir, INT32(lane))
        return Value(self, vector)

    def lanes_below(self, count: Value, lanes: int) -> Value:
        """A mask of the first ``count`` lanes."""
        numbers = Value(self, ir.Constant(ir.VectorType(INT32, lanes), list(range(lanes))))
        return numbers < count.convert("trunc", INT32).spread(lanes)

    def pointer(self, address: Operand, element: Any) -> Pointer:
        return Pointer(self, self.builder.inttoptr(self.integer(address).ir, POINTER), element)

    def stack(self, element: Any, count: int = 1) -> Pointer:
        slot = self._entry.alloca(element, None if count == 1 else count)
        slot.type = POINTER
        return Pointer(self, slot, element)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self.builder.if_then(condition.ir):
            yield

    @contextmanager
    def as_long_as(self, condition: Callable[[], Value]) -> Iterator[None]:
        body, after = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.cbranch(condition().ir, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.cbranch(condition().ir, body, after)
        self.builder.position_at_end(after)

    @contextmanager
    def count(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        counter = Variable(self.integer(start))
        with self.as_long_as(lambda: counter.value < stop):
            current = counter.value
            yield current
            counter.value = current + step

    def give(self, result: Operand = 0) -> None:
        self.builder.ret(self.integer(result).ir)

    def call(self, address: Operand, *arguments: Operand | Pointer | Struct) -> Value:
        """Call any function whose arguments and result are integers or pointers."""
        given = [each.start if isinstance(each, Struct) else each for each in arguments]
        values = [(each.address if isinstance(each, Pointer) else self.integer(each)).ir for each in given]
        callee = _Callee(self.pointer(address, BYTE).ir, ir.FunctionType(INT, [INT] * len(values)))
        return Value(self, self.builder.call(callee, values))

    def call_python(self, name: str, *arguments: Operand | Pointer) -> Value:
        """Call a function of Python's C API."""
        return self.call(address_of(getattr(ctypes.pythonapi, name)), *arguments)

    def intrinsic(self, name: str, *operands: Value) -> Value:
        """Call an LLVM intrinsic that returns the type of its first operand."""
        kind = operands[0].type
        element = getattr(kind, "element", kind)
        suffix = element.intrinsic_name if element is kind else f"v{kind.count}{element.intrinsic_name}"
        return Value(self, self.declared(f"llvm.{name}.{suffix}", kind, *operands))

    def declared(self, name: str, result: Any, *operands: Value) -> Any:
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.builder.call(function, [operand.ir for operand in operands])

    def prefetch(self, where: Pointer, cache: int = 1) -> None:
        """Start loading a line into the cache of this level. Any address will do, since this never faults."""
        reading, keep, data = (self.constant(INT32, flag) for flag in (0, 4 - cache, 1))
        self.declared("llvm.prefetch.p0", VOID, Value(self, where.ir), reading, keep, data)

    def copy(self, target: Value, source: Value, size: Operand) -> None:
        self.call(address_of(ctypes.memmove), target, source, size)


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0
