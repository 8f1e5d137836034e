"""Choosing the scale at which each region of an image is counted.

cells   (batch, 1, rows, columns) people per cell
grid    (batch, 1, rows / k, columns / k) coarser, as the size head predicts
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

# The width, in octaves of head size, over which one level hands over to the next.
_SOFTNESS = 0.25


def _cut(maps: Tensor, like: Tensor) -> Tensor:
    """Levels are padded at their right and bottom, each by its own margin."""
    return F.pad(maps, (0, like.shape[-1] - maps.shape[-1], 0, like.shape[-2] - maps.shape[-2]))


def _around(grid: Tensor) -> Tensor:
    """The sum over a neighbourhood, with less weight on its rim."""
    profile = grid.new_tensor([0.25, 0.75, 1, 0.75, 0.25])
    with torch.autocast(grid.device.type, enabled=False):
        return F.conv2d(grid, (profile[:, None] * profile)[None, None], padding=2)


def _window_sums(cells: Tensor, side: int) -> Tensor:
    columns = F.avg_pool2d(F.pad(cells, (side // 2,) * 4), (side, 1), 1)
    return F.avg_pool2d(columns, (1, side), 1) * side**2


def sharpened(cells: Tensor) -> Tensor:
    """Return the density with the mass m of each 5x5 cells moved towards 0 or 1.

    Faint false positives add up to whole people, and an unfamiliar head often gets only 0.7. So m
    becomes m - sin(2 pi m) / (2 pi), up to 1.5; denser crowds stay as they are.
    """
    angle = 2 * math.pi * _window_sums(cells, 5).clamp(1e-6, 1.5)
    return cells * (1 - angle.sin() / angle).clamp(min=0)


def lifted(cells: Tensor, finer: Tensor, factor: int) -> Tensor:
    """Return a reduced level's density, raised where a finer level saw more of a lone head.

    A finer level may break a near head into several, so it is trusted up to one person.
    """
    finer = _cut(F.avg_pool2d(finer, factor) * factor**2, cells)
    gain = _window_sums(finer, 11).clamp(max=1) / (_window_sums(cells, 11) + 1e-3)
    return cells * gain.clamp(1, 9)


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
    return _cut(F.interpolate(maps, scale_factor=factor, mode="bilinear"), like)


def covering_boxes(wanted: np.ndarray) -> list[tuple[slice, slice]]:
    """Return disjoint rectangles that hold every wanted position."""
    mask = wanted.copy()
    while True:
        boxes = ndimage.find_objects(ndimage.label(mask)[0])
        before = mask.sum()
        for box in boxes:
            mask[box] = True
        if mask.sum() == before:
            return boxes
