"""A detector's boxes, checked against the head points that people labelled.

heads  (N, 2) x and y
xyxy   (N, 4) one box a head; NaN where no box fits it
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.stats import theilslopes

# A standing person's height and width, in head heights.
_TALL, _WIDE = 7.3, 2.9
_MIN_SCORE, _SURE = 0.5, 0.9


class Window(NamedTuple):
    """What a detector found in one part of an image, in the image's pixels."""

    bounds: tuple[int, int, int, int]  # left, top, right, bottom
    xyxy: np.ndarray
    scores: np.ndarray


class Labels(NamedTuple):
    """The labels of one image."""

    xyxy: np.ndarray  # of each head: its box, or an estimate of where its upper body is
    found: np.ndarray  # whether the box is the detector's
    head_sizes: np.ndarray  # estimated heights in pixels
    headless: np.ndarray  # (M, 4) confident boxes without a labelled head


def _uncut(window: Window, size_hw: tuple[int, int]) -> Window:
    """Drop the boxes that an inner edge of the window cuts."""
    inner = np.not_equal(window.bounds, (0, 0, *size_hw[::-1]))
    cut = ((np.abs(window.xyxy - window.bounds) < 4) & inner).any(1)
    keep = ~cut & (window.scores >= _MIN_SCORE)
    return Window(window.bounds, window.xyxy[keep], window.scores[keep])


def _own_size(xyxy: np.ndarray) -> np.ndarray:
    return ((xyxy[:, 2:] - xyxy[:, :2]) / (_WIDE, _TALL)).max(1)


def _matches(xyxy: np.ndarray, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair boxes one to one with the heads that lie where their heads should."""
    size = _own_size(xyxy)[:, None] + 1
    across = (heads[:, 0] - xyxy[:, [0, 2]].mean(1)[:, None]) / size
    down = (heads[:, 1] - xyxy[:, 1:2]) / size - 0.55
    cost = np.minimum((across / 1.1) ** 2 + (down / 0.75) ** 2, 1)
    boxes, chosen = linear_sum_assignment(cost)
    near = cost[boxes, chosen] < 1
    return boxes[near], chosen[near]


def _spacing(heads: np.ndarray) -> np.ndarray:
    """The typical distance between neighbours around each head."""
    if len(heads) < 9:
        return np.full(len(heads), 40.0)
    distances, neighbours = KDTree(heads).query(heads, k=9)
    return np.median(distances[:, 1:4].mean(1)[neighbours], axis=1)


def _perspective(heads: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    """Each head's size by its row, as on flat ground; by its neighbours if boxes are too few."""
    found, spacing = ~np.isnan(xyxy[:, 0]), _spacing(heads)
    if len(np.unique(heads[found, 1])) < 5:
        return 0.6 * spacing
    sizes = _own_size(xyxy[found])
    slope, intercept, *_ = theilslopes(sizes, heads[found, 1], method="joint")
    fitted = np.clip(intercept + slope * heads[:, 1], 0.4 * sizes.min(), 1.2 * sizes.max())
    return np.where(found, fitted, np.minimum(fitted, spacing))


def label_image(windows: Sequence[Window], heads: np.ndarray, size_hw: tuple[int, int]) -> Labels:
    """Give each labelled head the detector's box for it, and estimate every head's size.

    Where several windows found a person, their boxes are averaged by score. A box far larger
    than the others in its row holds a group, and is dropped.
    """
    total, weight = np.zeros((len(heads), 4)), np.zeros((len(heads), 1))
    headless = []
    for window in (_uncut(each, size_hw) for each in windows):
        boxes, chosen = _matches(window.xyxy, heads)
        odds = 1 / (1.02 - window.scores[boxes, None])
        total[chosen] += odds * window.xyxy[boxes]
        weight[chosen] += odds
        spare = np.setdiff1d(np.flatnonzero(window.scores >= _SURE), boxes)
        headless.append(window.xyxy[spare])
    xyxy = total / np.where(weight > 0, weight, np.nan)
    sizes = _perspective(heads, xyxy).clip(2)
    found = _own_size(xyxy) < 1.8 * sizes
    sizes[found] = np.sqrt(sizes[found] * _own_size(xyxy[found]))
    upper_body = np.tile(heads, 2) + sizes[:, None] * (-1.5, -0.8, 1.5, 5.5)
    return Labels(np.where(found[:, None], xyxy, upper_body), found, sizes, np.vstack(headless))
