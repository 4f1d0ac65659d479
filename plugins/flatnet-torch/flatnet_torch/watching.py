"""Notice a forward that takes its input's values out of PyTorch. A trace would record only the branch of one run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

import flatnet

_LEAVING = {
    "__bool__",
    "__float__",
    "__int__",
    "__index__",
    "__array__",
    "item",
    "tolist",
    "numpy",
    "equal",
    "allclose",
}
_GUARDS = {"isnan", "isinf", "isfinite"}  # What an assertion tests. Finite rows all take the same branch.


class _Watched(torch.Tensor):
    """Whatever is computed from such a tensor is one too."""

    @classmethod
    def __torch_function__(cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _LEAVING:
            raise flatnet.UnsupportedError(
                f"The module's forward takes values of its input into Python ({name}), as an `if` on a tensor does. "
                "No one network can follow that."
            )
        result = super().__torch_function__(func, types, args, kwargs)  # type: ignore[no-untyped-call]
        return result.as_subclass(torch.Tensor) if name in _GUARDS else result


def refuse_branches_on_values(module: nn.Module, example: tuple[torch.Tensor, ...]) -> None:
    module(*(each.clone().as_subclass(_Watched) for each in example))


@contextmanager
def without_argument_checks() -> Iterator[None]:
    """A policy's distribution checks its arguments with just such branches."""
    distribution = torch.distributions.Distribution
    was_checking = distribution._validate_args  # noqa: SLF001 - PyTorch has a public setter, but no getter.
    distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        distribution.set_default_validate_args(was_checking)
