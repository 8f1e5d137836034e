"""A counter's answer for one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmdgcl.functional.peaks import heads_from_cells
from mmdgcl.functional.resize import resize

# Heads are sought in cells of at least this many pixels.
_PEAK_STRIDE = 4


class Level(NamedTuple):
    """One level of an image pyramid. Its maps are (1, 1, rows, columns)."""

    cells: Tensor  # its own count of the whole image
    reduction: int  # how much smaller it is than the finest level
    weight: Tensor  # in the finest level's cells: its share against all finer levels
    raw: Tensor  # `cells` before sharpening


@dataclass(frozen=True)
class CountMap:
    """People per cell on the resized and padded image, and the way back to the original.

    The count is cheap; the maps of the image's size are made only when asked for.
    """

    cells: Tensor  # (rows, columns), on the CPU
    stride: int
    padding: tuple[int, int, int, int]  # left, right, top, bottom
    size_hw: tuple[int, int]  # of the original image
    levels: Sequence[Level] = ()  # from which `cells` was fused, finest first

    @property
    def count(self) -> float:
        """The number of people."""
        return float(self.cells.sum(dtype=torch.float64))

    @property
    def disagreement(self) -> float:
        """By how many people the half-size level differs from the next one and from the count."""
        if len(self.levels) < 3:
            return 0.0
        half, next_one = (float(level.raw.sum()) for level in self.levels[1:3])
        return abs(half - next_one) + abs(half - self.count)

    def density(self) -> np.ndarray:
        """People per pixel of the original image, as float32; it sums to `count`."""
        fine = F.interpolate(self.cells[None, None], scale_factor=self.stride, mode="bilinear")
        left, right, top, bottom = self.padding
        # What the model put in the padding belongs to heads on the border.
        for dim, before, after in ((-1, left, right), (-2, top, bottom)):
            length = fine.shape[dim] - before - after
            head, fine, tail = fine.split([before, length, after], dim)
            fine.select(dim, 0).add_(head.sum(dim))
            fine.select(dim, -1).add_(tail.sum(dim))
        density = resize(fine, self.size_hw)[0, 0].numpy()
        total = density.sum(dtype=np.float64)
        if total:
            density *= np.float32(self.count / total)
        return density

    def _heads(self) -> np.ndarray:
        if not self.levels:
            pool = max(_PEAK_STRIDE // self.stride, 1)
            cells = F.avg_pool2d(self.cells[None], pool, divisor_override=1)[0].clamp(min=0)
            return heads_from_cells(cells.numpy()) * pool
        # A near head's blob is compact only in its own level, so each level places its own heads.
        free = np.ones(self.cells.shape, bool)
        heads, ranks = [], []
        for cells, reduction, weight, _ in self.levels[::-1]:
            own = free & (weight[0, 0].numpy() > 0.5)
            free &= ~own
            if own.any():
                found = heads_from_cells(cells[0, 0].numpy()) * reduction
                columns, rows = found.astype(int).clip(0, np.array(own.shape[::-1]) - 1).T
                heads.append(found[own[rows, columns]])
                ranks.append(np.linspace(0, 1, len(found))[own[rows, columns]])
        order = np.argsort(np.concatenate(ranks), kind="stable")
        return np.concatenate(heads)[order[: round(self.count)]]

    def points(self) -> np.ndarray:
        """(heads, 2) x and y in the original image, in falling confidence."""
        left, right, top, bottom = self.padding
        points = self._heads() * self.stride - (left, top)
        fitted_wh = np.array(self.cells.shape[::-1]) * self.stride - (left + right, top + bottom)
        size_wh = np.array(self.size_hw[::-1])
        return (points * size_wh / fitted_wh).clip(0, size_wh - 0.01).astype(np.float32)
