"""Scores on resampled images. `counts` (draws, images) says how often a draw holds each image."""

from dataclasses import replace

import numpy as np

from mmdgcl.functional.metrics.miss_rate import Comparison, log_average_miss_rate
from mmdgcl.functional.metrics.subsets import Subset

DRAWS = 500


def draw_images(images: int, seed: int, draws: int = DRAWS) -> np.ndarray:
    """The same for every model, so that differences between models are paired."""
    return np.random.RandomState(seed).multinomial(images, np.full(images, 1 / images), draws)


def resampled_miss_rate(comparison: Comparison, subset: Subset, counts: np.ndarray) -> np.ndarray:
    """MR^-2 of each draw; NaN where it holds no people. Images are matched only once."""
    truth, found = comparison.truth, comparison.detections
    # A curve carries the scores along without reading them, so they can stand in for the images.
    curve = replace(comparison, detections=replace(found, score=found.image)).curve(subset)
    true = np.diff(curve.true_positives, prepend=0)
    people = truth.image[~truth.ignore & subset.holds(truth.height, truth.visibility)]
    rates = []
    for count in counts:
        times = count[curve.score]
        drawn = replace(
            curve,
            people=int(count[people].sum()),
            true_positives=np.cumsum(times * true),
            false_positives=np.cumsum(times * (1 - true)),
        )
        rates.append(log_average_miss_rate(drawn, comparison.protocol))
    return np.array(rates, float)
