"""A metric's score on resampled images, from its results for each image."""

from typing import Any

import numpy as np

from mmdgcl.evaluation.metrics import CountMetric, MissRateMetric
from mmdgcl.functional.metrics.miss_rate import compare, get_protocol
from mmdgcl.functional.metrics.resampling import resampled_miss_rate
from mmdgcl.io.boxes import Detections, Truth, owners


def _miss_rates(metric: MissRateMetric, results: list, key: str, counts: np.ndarray) -> Any:
    rules = get_protocol(metric.protocol)
    if (subset := rules.subsets(metric.subsets).get(key)) is None:
        return None
    boxes, found = (np.concatenate([r[part] for r in results]) for part in ("truth", "found"))
    ids, label = [r["id"] for r in results], boxes[:, 4].clip(0).astype(np.intp)
    sizes, image = (
        np.array([r["size_hw"] for r in results]),
        owners(len(r["truth"]) for r in results),
    )
    traits = boxes[:, 5] != 0, boxes[:, 6], boxes[:, 7], label
    truth = Truth(ids, ids, sizes, image, boxes[:, :4], *traits, metric._classes)
    detections = Detections(owners(len(r["found"]) for r in results), found[:, :4], found[:, 4])
    comparison = compare(truth.people(metric.class_name), detections, rules)
    return resampled_miss_rate(comparison, subset, counts)


def resampled(metric: Any, results: list, key: str, counts: np.ndarray) -> np.ndarray | None:
    """The score `key` for each row of `counts`, or None if it is no error of this metric's."""
    if isinstance(metric, MissRateMetric):
        return _miss_rates(metric, results, key, counts)
    if not isinstance(metric, CountMetric):
        return None
    drawn = (metric.compute_metrics(np.repeat(results, count, 0).tolist()) for count in counts)
    return np.array([scores.get(key, np.nan) for scores in drawn])
