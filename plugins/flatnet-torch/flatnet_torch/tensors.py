"""From tensors to arrays."""

from typing import Any

import torch
from numpy.typing import NDArray


def is_narrow(tensor: torch.Tensor) -> bool:
    """Whether it holds floats with fewer bits than float32."""
    return tensor.is_floating_point() and tensor.element_size() < 4


def as_array(tensor: torch.Tensor) -> NDArray[Any]:
    """NumPy has no bfloat16 or float8, but float32 holds them exactly."""
    return (tensor.float() if is_narrow(tensor) else tensor).numpy(force=True)
