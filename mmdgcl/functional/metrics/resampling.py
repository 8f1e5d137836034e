"""The bootstrap over images. `counts` (samples, images) is how often a sample has each image."""

from dataclasses import replace

import numpy as np

from mmdgcl.functional.metrics.miss_rate import Curve, log_average_miss_rate

DRAWS = 500
MIN_IMAGES = 3


def draw_images(images: int, seed: int = 0, draws: int = DRAWS) -> np.ndarray:
    """Return bootstrap samples as `counts`. One seed gives every model the same, paired, ones."""
    return np.random.RandomState(seed).multinomial(images, np.full(images, 1 / images), draws)


def interval(values: np.ndarray) -> tuple[float, float] | None:
    """Return the central 95% of a score's bootstrap values, or None if none is defined."""
    defined = values[np.isfinite(values)]
    if not len(defined):
        return None
    low, high = np.percentile(defined, (2.5, 97.5))
    return float(low), float(high)


def resampled_miss_rate(curve: Curve, counts: np.ndarray) -> np.ndarray:
    """Return MR^-2 of each bootstrap sample; NaN where it holds no people."""
    true = np.diff(curve.true_positives, prepend=0)
    # Nothing past one false positive an image is read, and few samples need the curve beyond two.
    enough = np.searchsorted(curve.false_positives, 2 * curve.images)

    def sample(count: np.ndarray, end: int | None) -> Curve:
        times = count[curve.image[:end]]
        hits = np.cumsum(times * true[:end])
        return replace(
            curve,
            people_by_image=count * curve.people_by_image,
            true_positives=hits,
            false_positives=np.cumsum(times) - hits,
        )

    rates = []
    for count in counts:
        drawn = sample(count, int(enough))
        if enough < len(true) and drawn.false_positives[-1] <= curve.images:
            drawn = sample(count, None)
        rates.append(log_average_miss_rate(drawn))
    return np.array(rates, float)
