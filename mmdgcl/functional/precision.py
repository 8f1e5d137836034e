"""Leaving half precision."""

from typing import Any

import torch


def widened(value: Any) -> Any:
    """Return a tensor, or nested lists and tuples of them, with half precision made float32."""
    if type(value) in (list, tuple):
        return type(value)(map(widened, value))
    is_half = isinstance(value, torch.Tensor) and value.dtype in (torch.bfloat16, torch.float16)
    return value.float() if is_half else value
