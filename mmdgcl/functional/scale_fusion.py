"""Choosing the scale at which each region of an image is counted.

cells   (batch, 1, rows, columns) people per cell
grid    (batch, 1, rows / k, columns / k) coarser, as the size head predicts
"""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

# The width, in octaves of head size, over which one level hands over to the next.
_SOFTNESS = 0.25


def _around(grid: Tensor) -> Tensor:
    """The sum over a neighbourhood, with less weight on its rim."""
    profile = grid.new_tensor([0.25, 0.75, 1, 0.75, 0.25])
    return F.conv2d(grid, (profile[:, None] * profile)[None, None], padding=2)


def share_of_heads(cells: Tensor, octaves: Tensor, floor: float) -> Tensor:
    """Return a weight from 0 to 1 on the grid, which is 1 among heads whose `octaves` are positive.

    Args:
        cells: One level's density.
        octaves: By how many octaves the head at each grid position passes a size.
        floor: So many people of the other kind are added everywhere, so that the weight is 0
            where nobody is.
    """
    people = F.avg_pool2d(cells, 4) * 16
    share = _around(people * torch.sigmoid(octaves / _SOFTNESS)) / (_around(people) + floor)
    return (2 * share - 0.5).clamp(0, 1)


def enlarged(maps: Tensor, factor: int, like: Tensor) -> Tensor:
    """Return `maps` enlarged bilinearly, and cut to the rows and columns of `like`."""
    maps = F.interpolate(maps, scale_factor=factor, mode="bilinear")
    return F.pad(maps, (0, like.shape[-1] - maps.shape[-1], 0, like.shape[-2] - maps.shape[-2]))


def covering_boxes(wanted: np.ndarray, margin: int) -> list[tuple[slice, slice]]:
    """Return disjoint rectangles that hold every wanted position and `margin` around it."""
    mask = ndimage.maximum_filter(wanted, 2 * margin + 1)
    while True:
        boxes = ndimage.find_objects(ndimage.label(mask)[0])
        before = mask.sum()
        for box in boxes:
            mask[box] = True
        if mask.sum() == before:
            return boxes
