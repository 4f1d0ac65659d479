"""Read what `torch.save` wrote, through PyTorch's restricted loader only."""

import pickle
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import IO

import torch

import flatnet
from flatnet_torch.tensors import as_array

_FIRST_SAFE = "2.10"  # Flaws in weights_only were reported up to this release.


def read(file: IO[bytes]) -> flatnet.Arrays:
    if torch.__version__ < _FIRST_SAFE:
        raise flatnet.UnsupportedError(
            f"Reading PyTorch files safely needs torch 2.10 or later, not {torch.__version__}."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            saved = torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        pickled = re.search(r"GLOBAL ([\w.]+)|TorchScript", str(error))
        if not pickled:
            raise flatnet.ModelError("It is not a readable PyTorch file, or is cut short.") from error
        raise flatnet.UnsupportedError(
            f"It holds a pickled module or object ({pickled[1] or pickled[0]}), and loading that could run any code. "
            "Load it where you trust it, and save the tensors alone: torch.save(model.state_dict(), path)"
        ) from None
    named = {}
    for name, tensor in _tensors(saved, "", set()):
        if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_meta or name in named:
            raise flatnet.UnsupportedError(f"The tensor {name} is sparse, quantised, without data or named twice.")
        named[name] = as_array(tensor)
    return flatnet.Arrays(named, ordered=True)


def _tensors(node: object, name: str, seen: set[int]) -> Iterator[tuple[str, torch.Tensor]]:
    """Yield every tensor under a dotted name. A pickle can hold one container many times, or within itself."""
    if isinstance(node, torch.Tensor):
        yield name, node
    elif isinstance(node, Mapping | list | tuple) and id(node) not in seen:
        seen.add(id(node))
        for key, child in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from _tensors(child, f"{name}.{key}" if name else str(key), seen)
