"""Every tensor in a checkpoint, under a dotted name."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_torch.saved_files import SavedFile, read_saved

# What a checkpoint may hold beside its tensors, and no network depends on.
_HARMLESS = {
    *(("torch", name) for name in ("Size", "device")),
    *(("builtins", name) for name in ("set", "frozenset", "complex")),
    *(("__builtin__", name) for name in ("set", "frozenset", "complex")),
    ("collections", "Counter"),
}


@contextmanager
def as_damage() -> Iterator[None]:
    """A pickle may hold anything in any place."""
    try:
        yield
    except flatnet.FlatnetError:
        raise
    except (
        zipfile.BadZipFile,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
    ) as error:
        raise flatnet.ModelError(f"It is not a readable PyTorch file, or is cut short ({error!s:.200}).") from None


def read(data: bytes) -> flatnet.Arrays:
    with as_damage():
        saved = read_saved(data)
        named, size = dict[str, NDArray[Any]](), 0
        for name, array in _arrays(saved, saved.contents, ""):
            if name in named:
                raise flatnet.UnsupportedError(f"Two tensors have the name {name:.200}.")
            named[name], size = array, size + array.nbytes
            saved.limit.check(size, "The file")
    return flatnet.Arrays(named, ordered=True)


def _arrays(saved: SavedFile, node: Any, name: str) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(node, dict | list | tuple):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _arrays(saved, child, f"{name}.{key!s:.200}" if name else f"{key!s:.200}")
    elif isinstance(node, np.ndarray) and node.dtype.kind in "biuf":
        yield name, node
    elif isinstance(node, flatnet.Record) and (array := saved.array(node)) is not None:
        yield name, array
    elif isinstance(node, flatnet.Record) and node.arguments is not None and (node.module, node.name) not in _HARMLESS:
        if node.module == "torch._utils":
            raise flatnet.UnsupportedError(f"The tensor {name} is sparse, quantised or without data.")
        raise flatnet.UnsupportedError(
            f"It holds a pickled module or object ({node!r}), whose code is not in the file. "
            "Load it where you trust it, and save the tensors alone: torch.save(model.state_dict(), path)"
        )
