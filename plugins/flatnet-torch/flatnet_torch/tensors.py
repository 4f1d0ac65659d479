"""From tensors to arrays."""

from typing import Any

import torch
from numpy.typing import NDArray


def as_array(tensor: torch.Tensor) -> NDArray[Any]:
    """NumPy has no bfloat16 or float8, but float32 holds them exactly."""
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_narrow else tensor).numpy(force=True)
