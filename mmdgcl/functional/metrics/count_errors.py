"""Counting metrics: MAE, RMSE, bias, relative error, GAME, localisation F1 and range coverage.

Each image gives one `ImageErrors`, and every score is a ratio of sums over images. A bootstrap
sample is therefore only another weighting of the same rows.
"""

from collections.abc import Sequence
from math import hypot, nan
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

GAME_LEVELS = 3
# The default match radius lies between so many pixels and this share of the image's diagonal.
_MIN_RADIUS, _MAX_RADIUS = 4.0, 0.025


class ImageErrors(NamedTuple):
    """What one image, or one zone of it, adds to the scores. NaN is not measured."""

    predicted: float
    true: float
    game1: float = nan
    game2: float = nan
    game3: float = nan
    matched: float = nan  # predicted points that were paired with a head
    points: float = nan  # predicted points
    held: float = nan  # 1 if the count's range held the truth, else 0


def grid_errors(density: np.ndarray, heads_xy: np.ndarray) -> dict[str, float]:
    """Return one image's GAME(1) to GAME(3): absolute errors summed over 4, 16 and 64 cells.

    Args:
        density: The predicted density map, (height, width), in people per pixel.
        heads_xy: The ground-truth points, (heads, 2), in that map's pixels.
    """
    side = 2**GAME_LEVELS
    rows, columns = (np.arange(length) * side // length for length in density.shape)
    cell_of = np.eye(side, dtype=density.dtype)
    errors = (cell_of[rows].T @ density @ cell_of[columns]).astype(np.float64)
    x, y = heads_xy.astype(int).clip(0, np.array(density.shape[::-1]) - 1).T
    np.subtract.at(errors, (rows[y], columns[x]), 1)
    return {
        f"game{level}": float(np.abs(errors.reshape(n, side // n, n, -1).sum((1, 3))).sum())
        for level, n in enumerate(2 ** np.arange(1, GAME_LEVELS + 1), 1)
    }


def match_radii(
    heads_xy: np.ndarray, size_hw: Sequence[int], radius: float | None = None
) -> np.ndarray:
    """Return how far from each head, in pixels, a predicted point may lie and still match it.

    Point labels give no head size, so the default is half the mean distance to the three nearest
    heads, as in P2PNet's nAP, kept between 4 pixels and 2.5% of the image's diagonal.

    Args:
        heads_xy: The ground-truth points, (heads, 2).
        size_hw: The image's height and width.
        radius: One radius for all heads instead.
    """
    from scipy.spatial import KDTree

    largest = max(_MAX_RADIUS * hypot(*size_hw), _MIN_RADIUS)
    if radius is not None or len(heads_xy) < 2:
        return np.full(len(heads_xy), radius or largest)
    distances, _ = KDTree(heads_xy).query(heads_xy, min(4, len(heads_xy)))
    return (distances[:, 1:].mean(1) / 2).clip(_MIN_RADIUS, largest)


def point_matches(
    points_xy: np.ndarray, heads_xy: np.ndarray, radii: np.ndarray
) -> dict[str, float]:
    """Return `points`, and how many are `matched` in the largest one-to-one pairing with heads.

    Args:
        points_xy: The predicted points, (points, 2).
        heads_xy: The ground-truth points, (heads, 2).
        radii: Each head's match radius, (heads,).
    """
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import maximum_bipartite_matching
    from scipy.spatial import KDTree

    if not len(points_xy) or not len(heads_xy):
        return {"matched": 0, "points": len(points_xy)}
    near = KDTree(points_xy).query_ball_point(heads_xy, radii)
    starts = np.cumsum([0, *map(len, near)])
    graph = csr_matrix(
        (np.ones(starts[-1], bool), np.concatenate(near).astype(np.intp), starts),
        shape=(len(heads_xy), len(points_xy)),
    )
    return {
        "matched": int((maximum_bipartite_matching(graph) >= 0).sum()),
        "points": len(points_xy),
    }


def weighted_scores(rows: ArrayLike, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Return each score for each weighting of the images; NaN where it is undefined.

    Args:
        rows: An `ImageErrors` for each image, or just its first columns.
        weights: (weightings, images), how often each image is taken.
    """
    table = ImageErrors(*np.asarray(rows, np.float64).T)

    def ratio(part: ArrayLike, whole: ArrayLike = 1) -> np.ndarray:
        part, whole, _ = np.broadcast_arrays(part, whole, table.true)
        # A diverged model's NaN must not pass for an image that was not measured.
        known = ~np.isnan(part) | np.isnan(table.predicted)
        above, below = (weights @ np.where(known, values, 0) for values in (part, whole))
        return above / np.where(below > 0, below, nan)

    error = table.predicted - table.true
    with np.errstate(invalid="ignore"):
        return {
            "mae": ratio(np.abs(error)),
            "rmse": np.sqrt(ratio(np.square(error))),
            "bias": ratio(error),
            "relative_error": ratio(np.abs(error), table.true),
            "game1": ratio(table.game1),
            "game2": ratio(table.game2),
            "game3": ratio(table.game3),
            "f1": ratio(2 * table.matched, table.points + table.true),
            "precision": ratio(table.matched, table.points),
            "recall": ratio(table.matched, table.true),
            "range_held": ratio(table.held),
        }


def count_scores(rows: ArrayLike) -> dict[str, float]:
    """Return the scores of `weighted_scores` with each image taken once."""
    scores = weighted_scores(rows, np.ones((1, np.shape(rows)[0])))
    return {key: float(values[0]) for key, values in scores.items()}


def count_errors(predicted: ArrayLike, true: ArrayLike) -> dict[str, float]:
    """Return MAE, RMSE (which counting papers call MSE) and bias, negative for an undercount."""
    scores = count_scores(np.column_stack([predicted, true]))
    return {key: scores[key] for key in ("mae", "rmse", "bias")}
