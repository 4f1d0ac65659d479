"""Every tensor in a checkpoint, under a dotted name."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_torch.pickled_modules import is_module, is_standard_sequential, layers_of, state_dict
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


def read(data: bytes) -> flatnet.Arrays | flatnet.Network:
    with as_damage():
        saved = read_saved(data)
        networks = {name: partial(_network, saved, module) for name, module in _sequentials(saved.contents, "")}
        if is_module(saved.contents) and networks:
            return next(iter(networks.values()))()
        return flatnet.Arrays(_named(saved, saved.contents), ordered=True, networks=networks)


def tensors_in(data: bytes) -> dict[str, NDArray[Any]]:
    with as_damage():
        saved = read_saved(data)
        return _named(saved, saved.contents)


def _network(saved: SavedFile, module: flatnet.Record) -> flatnet.Network:
    with as_damage():
        return flatnet.from_tensors(_named(saved, module), list(layers_of(module)))


def _sequentials(node: Any, name: str) -> Iterator[tuple[str, flatnet.Record]]:
    """Yield those that are whole networks. One within a module of the user's own may be only part of its forward."""
    if is_module(node) and is_standard_sequential(node):
        yield name, node
    elif isinstance(node, dict | list | tuple):
        for inner, child in _children(node, name):
            yield from _sequentials(child, inner)
    elif is_module(node) and node.module.startswith("torch.nn.parallel."):
        yield from _sequentials(node.state["_modules"], name)


def _children(node: dict[Any, Any] | list[Any] | tuple[Any, ...], name: str) -> Iterator[tuple[str, Any]]:
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield f"{name}.{key!s:.200}" if name else f"{key!s:.200}", child


def _is_harmless(record: flatnet.Record) -> bool:
    return (record.module, record.name) in _HARMLESS or record.module.startswith("torch.optim.")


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
        for inner, child in _children(node, name):
            yield from _arrays(saved, child, inner)
    elif isinstance(node, np.ndarray) and node.dtype.kind in "biuf":
        yield name, node
    elif isinstance(node, flatnet.Record) and (array := saved.array(node)) is not None:
        yield name, array
    elif isinstance(node, flatnet.Record) and node.arguments is not None and not _is_harmless(node):
        if node.module == "torch._utils":
            raise flatnet.UnsupportedError(f"The tensor {name} is sparse, quantised or without data.")
        raise flatnet.UnsupportedError(
            f"It holds a pickled object ({node!r}), whose code is not in the file. "
            "Load it where you trust it, and save the tensors alone: torch.save(model.state_dict(), path)"
        )
