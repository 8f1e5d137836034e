"""Bootstrap intervals of the metrics in an MMEngine evaluator.

A metric takes part by having `resample(results, counts)`, which returns each of its scores for
each row of `counts` (samples, images).
"""

from typing import Any

import numpy as np
from mmengine import dist
from mmengine.evaluator import Evaluator

from mmdgcl.evaluation.reports import interval_keys
from mmdgcl.functional.metrics.resampling import MIN_IMAGES, draw_images, interval


def resampled(metric: Any, results: list, key: str, counts: np.ndarray) -> np.ndarray | None:
    """Return the score `key` for each row of `counts`, or None if the metric cannot give it."""
    return metric.resample(results, counts).get(key) if hasattr(metric, "resample") else None


def with_intervals(evaluator: Evaluator, size: int) -> dict[str, Any]:
    """Return `evaluator.evaluate(size)`, with 95% bootstrap intervals as `KEY_low` and `KEY_high`.

    Every process must call it. Scores without a bootstrap, such as COCO AP, get none.
    """
    ends: list[dict[str, tuple[float, float]]] = [{}]
    for metric in evaluator.metrics:
        if hasattr(metric, "resample") and size >= MIN_IMAGES:
            results = dist.collect_results(metric.results, size, metric.collect_device)
            draws = metric.resample(results, draw_images(len(results))) if results else {}
            prefix = f"{metric.prefix}/" if metric.prefix else ""
            ends[0] |= {prefix + key: both for key in draws if (both := interval(draws[key]))}
    dist.broadcast_object_list(ends)
    return evaluator.evaluate(size) | interval_keys(ends[0], ends[0])
