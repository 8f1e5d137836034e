"""The size that a counter works at, and its padding. Sizes may be symbolic, for export."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# A thin strip is enlarged only until its long side is so many times the smallest short side.
_LONGEST = 8


def working_size(size_hw: tuple[int, int], size_range: tuple[int, int] | None) -> tuple[int, int]:
    """`size_hw` scaled so that its short side lies in `size_range`; None keeps it."""
    if size_range is None:
        return size_hw
    height, width = size_hw
    short: Any = torch.sym_min(height, width)
    long: Any = torch.sym_max(height, width)
    smallest = torch.sym_min(_LONGEST * size_range[0] * short // long, size_range[0])
    target: Any = torch.sym_min(torch.sym_max(short, smallest), size_range[1])
    return (height * target + short // 2) // short, (width * target + short // 2) // short


def resize(images: Tensor, size_hw: tuple[int, int]) -> Tensor:
    """Antialiased bilinear resizing of (batch, channels, height, width); bytes on the CPU too."""
    return F.interpolate(images, size_hw, mode="bilinear", antialias=True)


def centred_padding(size_hw: tuple[int, int], multiple: int) -> tuple[int, int, int, int]:
    """Left, right, top and bottom margins that bring both sides to a multiple."""
    rows, columns = ((side + multiple - 1) // multiple * multiple - side for side in size_hw)
    return columns // 2, columns - columns // 2, rows // 2, rows - rows // 2
