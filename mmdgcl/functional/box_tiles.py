"""Detecting in tiles, for an image that holds more people than a detector has boxes.

Detections are rows of x0, y0, x1, y1, score and label.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

# An image takes at most 1 + 4 + 16 passes.
MAX_DEPTH = 2
_MIN_SIDE = 64
# A box this close to a tile's edge, as a part of its side, may be of someone cut in two.
_EDGE = 0.01
_SAME_IOU = 0.5

Detect = Callable[[np.ndarray], np.ndarray]


def refine(
    detect: Detect,
    image: np.ndarray,
    found: np.ndarray,
    is_saturated: Callable[[np.ndarray], bool],
    min_score: float,
    depth: int = MAX_DEPTH,
) -> tuple[np.ndarray, bool]:
    """Detect again in overlapping tiles wherever the detector is saturated.

    Args:
        detect: Gives the (N, 6) detections of an image.
        image: Of shape (height, width, ...).
        found: Its detections.
        is_saturated: Says of the confident detections whether people may have been left out.
        min_score: The score from which a detection is confident.
        depth: How many times a tile may be split again.

    Returns:
        The merged detections, and whether some part is still saturated.
    """
    confident = found[found[:, 4] >= min_score]
    if not is_saturated(confident):
        return found, False
    height, width = image.shape[:2]
    widths, heights = (confident[:, 2:4] - confident[:, :2]).T
    spans = list(product(_halves(width, widths), _halves(height, heights)))
    if depth == 0 or len(spans) == 1:
        return found, True
    groups, saturated, too_large = [], False, np.ones(len(found), bool)
    for (left, right, *own_x), (top, bottom, *own_y) in spans:
        tile = image[top:bottom, left:right]
        boxes, still = refine(detect, tile, detect(tile), is_saturated, min_score, depth - 1)
        boxes = boxes + np.array([left, top, left, top, 0, 0], boxes.dtype)
        edges = np.array([left, top, right, bottom])
        margin = 1 + _EDGE * np.tile(edges[2:] - edges[:2], 2)
        inner = np.where(edges == (0, 0, width, height), -np.inf, margin) * (1, 1, -1, -1) + edges
        own = np.array([own_x, own_y]).T.ravel()
        too_large &= ~_is_kept(found, inner, own)
        groups.append(boxes[_is_kept(boxes, inner, own)])
        saturated |= still
    return merge([*groups, found[too_large]]), saturated


def merge(groups: list[np.ndarray]) -> np.ndarray:
    """Join the detections of several tiles, in falling score, without duplicates.

    A box suppresses its best match in each other tile, and none in its own: the detector has
    already decided that overlapping boxes there are different people.
    """
    boxes = np.concatenate(groups)
    tiles = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    order = np.argsort(-boxes[:, 4], kind="stable")
    boxes, tiles, keep = boxes[order], tiles[order], np.ones(len(boxes), bool)
    areas = (boxes[:, 2:4] - boxes[:, :2]).prod(1)
    for index, box in enumerate(boxes):
        if keep[index]:
            sides = np.minimum(boxes[:, 2:4], box[2:4]) - np.maximum(boxes[:, :2], box[:2])
            shared = sides.clip(0).prod(1)
            iou = shared / np.maximum(areas + areas[index] - shared, 1e-9)
            rivals = keep & (iou > _SAME_IOU) & (boxes[:, 5] == box[5]) & (tiles != tiles[index])
            rivals[:index] = False
            for tile in np.unique(tiles[rivals]):
                keep[np.argmax(iou * (rivals & (tiles == tile)))] = False
    return boxes[keep]


def _halves(length: int, people: np.ndarray) -> list[tuple[int, int, float, float]]:
    """Return each tile's start and stop along one axis, and the span of the centres it keeps."""
    # The overlap holds most people whole. Larger ones are taken from the tile's parent.
    reach = round(np.clip(0.75 * np.quantile(people, 0.9), 0.05 * length, 0.2 * length))
    if np.median(people) > 2 * reach or length < 2 * _MIN_SIDE:
        return [(0, length, -np.inf, np.inf)]
    middle = length // 2
    # Both keep a centre near the middle, or a slight disagreement could lose it to each other.
    return [
        (0, middle + reach, -np.inf, middle + reach / 4),
        (middle - reach, length, middle - reach / 4, np.inf),
    ]


def _is_kept(boxes: np.ndarray, inner: np.ndarray, own: np.ndarray) -> np.ndarray:
    centres = (boxes[:, :2] + boxes[:, 2:4]) / 2
    whole = (boxes[:, :2] >= inner[:2]) & (boxes[:, 2:4] <= inner[2:])
    return (whole & (centres >= own[:2]) & (centres <= own[2:])).all(1)
