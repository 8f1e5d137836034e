"""Maps of the patches that hold a head, and their scores."""

import numpy as np

from mmdgcl.functional.density import density_from_points


def occupied_patches(
    points_xy: np.ndarray, size_hw: tuple[int, int], stride: int, window: int = 15
) -> np.ndarray:
    """Return the patches that any head's density falls in. `stride` divides both sides."""
    density = density_from_points(points_xy, size_hw, sigma=window, window=window)
    return density.reshape(size_hw[0] // stride, stride, -1, stride).max((1, 3)) > 0


def patch_confusion(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return the confusion matrix: true class by predicted class, empty before occupied."""
    return np.bincount((2 * true + predicted).ravel(), minlength=4).reshape(2, 2)


def patch_scores(confusion: np.ndarray) -> dict[str, float]:
    """Return recall, IoU and Dice in percent, each a mean over the classes where it is defined."""
    hits, true, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    ratios = {
        "macc": (hits, true),
        "miou": (hits, true + predicted - hits),
        "mdice": (2 * hits, true + predicted),
    }
    return {
        name: 100 * float(np.mean(part[whole > 0] / whole[whole > 0]))
        for name, (part, whole) in ratios.items()
    }
