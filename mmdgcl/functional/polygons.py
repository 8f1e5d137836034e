"""Polygons as pixels. Pixel i covers the coordinates from i up to i + 1."""

from collections.abc import Iterable

import numpy as np


def polygon_mask(polygons: Iterable[np.ndarray], size_hw: tuple[int, int]) -> np.ndarray:
    """Return a mask of the pixels whose centres lie in any of the (corners, 2) xy polygons.

    Of two polygons that share an edge, exactly one gets each pixel along it, so neighbouring
    zones add up. Drawing libraries give those pixels to both.
    """
    height, width = size_hw
    mask = np.zeros(size_hw, bool)
    for xy in polygons:
        flips = np.zeros((height, width + 1), bool)
        for edge in zip(xy.tolist(), np.roll(xy, 1, 0).tolist(), strict=True):
            (x0, y0), (x1, y1) = sorted(edge, key=lambda corner: corner[1])
            rows = np.arange(*np.ceil(np.array([y0, y1]) - 0.5).clip(0, height).astype(int))
            if len(rows):
                crossings = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0)
                flips[rows, np.ceil(crossings - 0.5).clip(0, width).astype(int)] ^= True
        mask |= np.logical_xor.accumulate(flips, 1)[:, :width]
    return mask


def outside(points_xy: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the points that are not on the mask's pixels."""
    columns, rows = points_xy.astype(int).clip(0, np.array(mask.shape[::-1]) - 1).T
    return points_xy[~mask[rows, columns]]
