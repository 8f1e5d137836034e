"""What a few labelled frames can say about a camera's error, and about its steady bias."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from mmdgcl.functional.count_range import COVERAGE, CountRange, calibrate_range

# The deviation of an error's size over its mean, and the frames that this belief is worth. A normal
# error has 0.76; real cameras, with their rare crowded frames, gave 0.7 to 1.6.
_USUAL_SPREAD, _PRIOR_FRAMES = 1.1, 3
# The interval is for the mean error of so many later frames.
LATER_FRAMES = 50
# Fewer images cannot give a conformal 90% range.
_CONFORMAL_FRAMES = 9
_SIGNIFICANCE = 0.05


def time_folds(cameras: Sequence[str], folds: int) -> np.ndarray:
    """Return each frame's fold, such that a fold is one stretch of each camera's time.

    Neighbouring frames are nearly one picture, so a random split would flatter the result.

    Args:
        cameras: Each frame's camera. A camera's frames are in the order of time.
        folds: The most folds to make.
    """
    names, fold = np.asarray(cameras), np.zeros(len(cameras), int)
    for turn, name in enumerate(dict.fromkeys(cameras)):
        count = int((names == name).sum())
        # Cameras with few frames start at different folds, so that the folds stay even.
        fold[names == name] = (np.arange(count) * folds // count + turn) % folds
    return np.unique(fold, return_inverse=True)[1]


def _independent(values: np.ndarray) -> float:
    """The number of independent values that a series is worth, by its lag-1 autocorrelation."""
    centred, count = values - values.mean(), len(values)
    if not centred.any():
        return count
    # The sample's estimate is low by about 1 / count.
    rho = np.clip(centred[1:] @ centred[:-1] / (centred @ centred) + 1 / count, 0, 0.6)
    return float(count * (1 - rho) / (1 + rho))


def error_interval(errors: ArrayLike) -> tuple[float, float] | None:
    """Return a 90% interval for the mean absolute error of later frames like these.

    It is Student's interval on the logarithm of the mean. A bootstrap of a dozen skewed values
    would be too narrow, most of all when they happen to be small.

    Args:
        errors: Those of held-out frames, in the order of time.

    Returns:
        The ends, or None for fewer than three frames.
    """
    sizes = np.abs(np.asarray(errors, float))
    if (count := len(sizes)) < 3:
        return None
    if not (mean := float(sizes.mean())):
        # No frame had a mistake, which bounds only their rate.
        return 0.0, -math.log(1 - COVERAGE) / count
    freedom = count - 1 + _PRIOR_FRAMES
    spread = (np.square(sizes / mean - 1).sum() + _PRIOR_FRAMES * _USUAL_SPREAD**2) / freedom
    deviation = math.sqrt(spread * (1 / _independent(sizes) + 1 / LATER_FRAMES))
    factor = math.exp(stats.t.ppf((1 + COVERAGE) / 2, freedom) * deviation)
    return mean / factor, mean * factor


def site_range(predicted: ArrayLike, true: ArrayLike, cameras: Sequence[str]) -> CountRange:
    """Return the count's 90% range for a site, from the counts of held-out frames.

    It is conformal, and holds for each camera where each has nine frames. With fewer than nine in
    all, it is widened to Student's prediction interval.
    """
    each = np.unique(cameras, return_counts=True)[1].min() >= _CONFORMAL_FRAMES
    found = calibrate_range(predicted, true, cameras if each else None)
    if len(cameras) >= _CONFORMAL_FRAMES:
        return found
    errors = np.subtract(predicted, true) / CountRange().margin(predicted)
    factor = stats.t.ppf((1 + COVERAGE) / 2, len(errors)) * math.sqrt(np.square(errors).mean())
    return CountRange(*[max(found.relative, round(float(factor), 4))] * 3)


def supported_factor(predicted: ArrayLike, true: ArrayLike) -> float:
    """Return the factor that removes a counter's steady bias, or 1 if the counts show none.

    The ratio of the sums must differ from 1 in Student's test at 5%. It is then shrunk towards 1
    by its own uncertainty. Fewer than three frames never suffice.
    """
    found, true = np.asarray(predicted, float), np.asarray(true, float)
    if (count := len(found)) < 3 or not found.sum() > 0:
        return 1.0
    ratio = true.sum() / found.sum()
    # A few frames can agree by chance, so two more with a usual error of half a root join them.
    freedom = count + 1
    variance = (np.square(true - ratio * found).sum() + 2 * (found.mean() + 1) / 4) / freedom
    score = abs(ratio - 1) * found.mean() / math.sqrt(variance / count)
    if score < stats.t.ppf(1 - _SIGNIFICANCE / 2, freedom):
        return 1.0
    return float(1 + (ratio - 1) * (1 - 1 / score**2))
