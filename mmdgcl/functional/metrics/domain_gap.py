"""How far apart sets of feature vectors lie. Each set is (images, features)."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist, pdist


def standardised(sets: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each feature with mean 0 and deviation 1 over all the images."""
    pooled = np.concatenate(sets)
    mean, deviation = pooled.mean(0), pooled.std(0)
    # The floor keeps a channel that is almost dead from being blown up.
    return [(one - mean) / (deviation + 1e-3 * deviation.mean() + 1e-12) for one in sets]


def principal_plane(sets: Sequence[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Each set on the two principal components of all, and their shares of the variance."""
    pooled = np.concatenate(sets)
    mean = pooled.mean(0)
    _, spread, axes = np.linalg.svd(pooled - mean, full_matrices=False)
    return [(one - mean) @ axes[:2].T for one in sets], spread[:2] ** 2 / (spread @ spread + 1e-12)


def gap(first: np.ndarray, second: np.ndarray) -> float:
    """The energy distance over its largest possible value: 0 for one distribution, at most 1."""
    between = cdist(first, second).mean()
    within = (pdist(first).mean() + pdist(second).mean()) / 2
    return float(max(1 - within / between, 0)) if between else 0.0
