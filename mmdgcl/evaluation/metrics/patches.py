"""mAcc, mIoU and mDice of a counter's patch maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric

from mmdgcl.errors import InputError
from mmdgcl.functional.metrics.patches import occupied_patches, patch_confusion, patch_scores
from mmdgcl.registry import METRICS


def true_patches(sample: Any, window: int = 15) -> np.ndarray:
    """Return which patches of a predicted sample hold a head, on the resized and padded image."""
    counted = sample.get("pred_map")
    left, right, top, bottom = counted.padding
    height, width = (side * counted.stride for side in counted.cells.shape)
    scale = np.divide((width - left - right, height - top - bottom), counted.size_hw[::-1])
    points = sample.get("gt_points").cpu().numpy() * scale + (left, top)
    stride = height // len(sample.get("pred_patches"))
    return occupied_patches(points, (height, width), stride, window)


@METRICS.register_module()
class PatchMetric(BaseMetric):
    """Scores the patch head by `macc`, `miou` and `mdice`, pooled over all images.

    Args:
        threshold: The probability from which a patch counts as occupied; the patch head's.
        window: The side of the square around a head that counts as occupied; `DensityTarget`'s.
    """

    default_prefix = ""

    def __init__(self, threshold: float = 0.5, window: int = 15, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.threshold, self.window = threshold, window

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        """Keep each sample's confusion matrix."""
        for sample in data_samples:
            if "pred_patches" not in sample:
                raise InputError(
                    "PatchMetric needs a model.patch_head; add one or drop the metric."
                )
            predicted = sample["pred_patches"].cpu().numpy() >= self.threshold
            true = true_patches(sample, self.window)
            self.results.append(patch_confusion(true, predicted))

    def compute_metrics(self, results: list[np.ndarray]) -> dict[str, float]:
        """Return the scores of the pooled patches, in percent."""
        return patch_scores(np.sum(results, 0))
