"""How far apart sets of feature vectors lie. Each set is (images, features)."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist, pdist


def standardised(sets: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the sets with each feature at mean 0 and standard deviation 1 over all images."""
    pooled = np.concatenate(sets)
    mean, deviation = pooled.mean(0), pooled.std(0)
    # The floor keeps a channel that is almost dead from being blown up.
    return [(one - mean) / (deviation + 1e-3 * deviation.mean() + 1e-12) for one in sets]


def principal_plane(sets: Sequence[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each set on the first two principal components, and their shares of the variance."""
    pooled = np.concatenate(sets)
    mean = pooled.mean(0)
    _, spread, axes = np.linalg.svd(pooled - mean, full_matrices=False)
    return [(one - mean) @ axes[:2].T for one in sets], spread[:2] ** 2 / (spread @ spread + 1e-12)


def gap(first: np.ndarray, second: np.ndarray) -> float:
    """Return the normalised energy distance: 0 for one distribution, at most 1."""
    between = cdist(first, second).mean()
    within = (pdist(first).mean() + pdist(second).mean()) / 2
    return float(max(1 - within / between, 0)) if between else 0.0
