"""Follow a pickle's instructions. One that would call something makes a `Record` of the call instead.

`pickletools` decodes the instructions, and its source describes each. Python's own unpickler is not used: it would hash
whatever a file gives as a key, and a few bytes can make that take years.
"""

import io
import pickletools
from typing import Any

from flatnet.base import limits
from flatnet.base.errors import UnsupportedError
from flatnet.importing.pickles.rebuilding import byte_count
from flatnet.importing.pickles.record import Record

_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
    *("STRING", "BINSTRING", "SHORT_BINSTRING", "UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


def follow(stream: io.BytesIO) -> Any:
    """Return the object that the stream's next pickle describes. Damage raises one of Python's own errors."""
    return _Machine(stream).run(is_inner=False)


def follow_all(data: bytes) -> list[Any]:
    """A program may dump several objects into one file."""
    machine = _Machine(io.BytesIO(data))
    trees = [machine.run(is_inner=False)]
    while data[machine.stream.tell() : machine.stream.tell() + 1].strip(b"\0 \r\n"):
        trees.append(machine.run(is_inner=False))
    return trees


class _Machine:
    def __init__(self, stream: io.BytesIO) -> None:
        self.stream, self.count = stream, 0

    def run(self, *, is_inner: bool) -> Any:
        stack = _Stack()
        for opcode, argument, _ in pickletools.genops(self.stream):
            self.count += 1
            limits.PICKLE_INSTRUCTIONS.check(self.count, "The pickle")
            stack.apply(opcode.name, argument)
            if opcode.name == "BUILD" and stack.values[-1].name == "NumpyArrayWrapper" and not is_inner:
                self._read_joblib_array(stack.values[-1])
        return stack.values.pop()

    def _read_joblib_array(self, wrapper: Record) -> None:
        """joblib writes an array into the stream right after its wrapper. An array of objects is another pickle."""
        fields = dict(wrapper.state)
        count = byte_count(fields["dtype"], fields["shape"])
        if count is None:
            contents = self.run(is_inner=True)
        else:
            if fields.get("numpy_array_alignment_bytes"):
                self.stream.read(self.stream.read(1)[0])
            contents = self.stream.read(count)
        wrapper.state = fields | {"contents": contents}


class _Stack:
    def __init__(self) -> None:
        self.values: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}

    def apply(self, instruction: str, argument: Any) -> None:
        values = self.values
        if instruction in _LITERALS:
            values.append(argument)
            return
        match instruction:
            case "MEMOIZE":
                self.memo[len(self.memo)] = values[-1]
            case "PUT" | "BINPUT" | "LONG_BINPUT":
                self.memo[argument % 2**32] = values[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                values.append(self.memo[argument])
            case "MARK":
                self.marks.append(len(values))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                added = self._last(1) if instruction == "APPEND" else self._marked()
                if not isinstance(values[-1], Record):  # flatnet reads no kind of list but Python's own.
                    list.extend(values[-1], added)
            case "SETITEM" | "SETITEMS":
                entries = _entries(self._last(2) if instruction == "SETITEM" else self._marked())
                dict.update(values[-1].entries if isinstance(values[-1], Record) else values[-1], entries)
            case "BUILD":
                state = values.pop()
                _record(values[-1]).state = state
            case "POP":
                (self.marks if self.marks[-1:] == [len(values)] else values).pop()
            case "POP_MARK":
                self._marked()
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case _:
                values.append(self._made(instruction, argument))

    def _made(self, instruction: str, argument: Any) -> Any:
        match instruction:
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._last(int(instruction[-1])))
            case "TUPLE":
                return tuple(self._marked())
            case "EMPTY_LIST":
                return []
            case "LIST":
                return self._marked()
            case "EMPTY_DICT":
                return {}
            case "DICT":
                return _entries(self._marked())
            case "EMPTY_SET":
                return Record("builtins", "set", ())
            case "FROZENSET":
                return Record("builtins", "frozenset", (self._marked(),))
            case "BINPERSID":  # It refers to something outside the pickle, as PyTorch does to a tensor's bytes.
                return Record("pickle", "persistent_id", (self.values.pop(),))
            case "DUP":
                return self.values[-1]
            case "GLOBAL":
                return _named(*argument.split(" "))
            case "STACK_GLOBAL":
                return _named(*self._last(2))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                maker, arguments, *_ = self._last(3 if instruction == "NEWOBJ_EX" else 2)
                return _call(_record(maker), arguments)
            case _ if instruction in _CONSTANTS:
                return _CONSTANTS[instruction]
        raise UnsupportedError(
            f"It has the pickle instruction {instruction}, which flatnet does not follow. "
            "It is damaged, or was not written by pickle.dump or joblib.dump."
        )

    def _last(self, count: int) -> list[Any]:
        return [self.values.pop() for _ in range(count)][::-1]

    def _marked(self) -> list[Any]:
        return self._last(len(self.values) - self.marks.pop())


def _record(value: object) -> Record:
    if not isinstance(value, Record):
        raise TypeError(f"a {type(value).__name__} stands where an object belongs")
    return value


def _named(module: object, name: object) -> Record:
    if not (isinstance(module, str) and isinstance(name, str)):
        raise TypeError("the name of a class is not text")
    return Record(module, name)


def _call(maker: Record, arguments: object) -> Record:
    if not isinstance(arguments, tuple):
        raise TypeError("the arguments of a call are not a tuple")
    if maker.name == "_reconstructor" and maker.module in ("copyreg", "copy_reg"):  # Protocols 0 and 1.
        maker, arguments = _record(arguments[0]), ()
    match maker:  # Before 1.6, PyTorch kept a module's class outside the pickle, with its source.
        case Record("pickle", "persistent_id", (("module", Record() as kind, *_),)):
            maker = kind
    return Record(maker.module, maker.name, arguments)


def _entries(keys_and_values: list[Any]) -> dict[Any, Any]:
    return dict(zip(map(_as_key, keys_and_values[::2]), keys_and_values[1::2], strict=True))


def _as_key(key: Any) -> Any:
    """Wrap any key that could be slow to hash, or be chosen to collide with many others."""
    is_simple = isinstance(key, str | float | Record | None) or (isinstance(key, int) and key.bit_length() < 64)
    return key if is_simple else Record("builtins", type(key).__name__, (key,))
