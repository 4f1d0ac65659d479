"""Name an option as the reader of a message would type it: as a keyword in Python, and as a flag in the shell."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_IN_SHELL = ContextVar("in_shell", default=False)


@contextmanager
def for_the_shell() -> Iterator[None]:
    """Within this block, messages name flags. The command line runs each command in one."""
    token = _IN_SHELL.set(True)
    try:
        yield
    finally:
        _IN_SHELL.reset(token)


def option(keyword: str, value: object = None) -> str:
    """Return ``graph_output="y"`` or ``--graph-output y``. Without a value, ``graph_output=`` or ``--graph-output``."""
    if _IN_SHELL.get():
        return _flag(keyword, value)
    return f"{keyword}=" if value is None else f"{keyword}={value!r}"


def option_list(values: Mapping[str, object]) -> str:
    """List several options, leaving out those that are None."""
    separator = " " if _IN_SHELL.get() else ", "
    return separator.join(option(keyword, value) for keyword, value in values.items() if value is not None)


def _flag(keyword: str, value: object = None) -> str:
    name = keyword.replace("_", "-")
    if value is False:
        return f"--no-{name}"
    return f"--{name}" if value is None or value is True else f"--{name} {value}"


def command(name: str) -> str:
    return f"`flatnet {name}`" if _IN_SHELL.get() else f"flatnet.{name}"
