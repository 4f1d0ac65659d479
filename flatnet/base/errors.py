"""The errors flatnet raises, and the wording they share."""

import difflib
from collections.abc import Iterable

from flatnet.base.wording import excerpt, listing


class FlatnetError(Exception):
    """Something the caller can put right. The message says what was found and what was expected."""

    file: str | None = None
    """The model file that it is about. flatnet sets this on errors from a format, and shows it before the message."""

    @property
    def message(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return self.message if self.file is None else f"{self.file}: {self.message}"


class ModelError(FlatnetError, ValueError):
    """Sizes, parameters or a model file that do not make a network."""


class DataError(FlatnetError, ValueError):
    """A batch of inputs or outputs that cannot be used."""


class UsageError(FlatnetError, ValueError):
    """An unknown name, or an option that cannot apply."""


class FileError(FlatnetError):
    """A file that the system would not let flatnet read or write."""


class LimitError(FlatnetError):
    """Input past one of flatnet's stated limits."""


class PluginError(FlatnetError):
    """A plugin that misbehaves, or a backend that failed."""


class UnsupportedError(FlatnetError):
    """A sound network that this backend or format cannot take."""


class ConversionError(FlatnetError):
    """A file or a narrower dtype that would not have given its source's results, and so was not made."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> UsageError:
    choices = list(known)
    close = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return UsageError(f"Unknown {kind} {excerpt(name)}.{hint} Choose from: {listing(choices, 20)}.")


def describe(error: BaseException) -> str:
    """Put any exception on one line."""
    text = " ".join(str(error).split())
    return text if isinstance(error, FlatnetError) else f"{type(error).__name__}: {text[:400]}"
