"""Every tensor in a checkpoint, under a dotted name."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_torch.pickled_modules import is_module, is_standard_sequential, layers_of, state_dict
from flatnet_torch.saved_files import SavedFile, read_saved

_OF_TRAINING = re.compile("optim|sched|loss|epoch|step|rng", re.IGNORECASE)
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


def read(data: bytes) -> flatnet.Arrays | flatnet.Network:
    """A standard Sequential is a whole network, also within a checkpoint that has no other weights."""
    with as_damage():
        saved = read_saved(data)
        entries = saved.contents.values() if isinstance(saved.contents, dict) else [saved.contents]
        arrays = _named(saved, saved.contents)
        match list(filter(is_module, entries)):
            case [module] if is_standard_sequential(module) and not _has_other_tensors(saved):
                return flatnet.from_tensors(_named(saved, module), list(layers_of(module)))
    return flatnet.Arrays(arrays, ordered=True)


def tensors_in(data: bytes) -> dict[str, NDArray[Any]]:
    with as_damage():
        saved = read_saved(data)
        return _named(saved, saved.contents)


def _has_other_tensors(saved: SavedFile) -> bool:
    """Whether a checkpoint has any beside its module, such as a mean, that the results may depend on."""
    entries = saved.contents.items() if isinstance(saved.contents, dict) else ()
    return any(_named(saved, each) for key, each in entries if not (is_module(each) or _OF_TRAINING.search(str(key))))


def _named(saved: SavedFile, contents: Any) -> dict[str, NDArray[Any]]:
    named, size = dict[str, NDArray[Any]](), 0
    for name, array in _arrays(saved, contents, ""):
        if name in named:
            raise flatnet.UnsupportedError(f"Two tensors have the name {name:.200}.")
        named[name], size = array, size + array.nbytes
        saved.limit.check(size, "The file")
    return named


def _arrays(saved: SavedFile, node: Any, name: str) -> Iterator[tuple[str, NDArray[Any]]]:
    if is_module(node):
        yield from _arrays(saved, state_dict(node), name)
    elif isinstance(node, dict | list | tuple):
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
            f"It holds a pickled object ({node!r}), whose code is not in the file. "
            "Load it where you trust it, and save the tensors alone: torch.save(model.state_dict(), path)"
        )
