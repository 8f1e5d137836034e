"""MAE and RMSE of counts."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric

from mmdgcl.functional.metrics.count_errors import count_errors
from mmdgcl.registry import METRICS


@METRICS.register_module()
class CountMetric(BaseMetric):
    """The true count is the number of labelled points.

    Args:
        bands: Crowd sizes at which to split the images; each band gets its own MAE as well.
    """

    default_prefix = ""

    def __init__(self, bands: Sequence[int] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bands = bands

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        self.results.extend((sample["pred_count"], sample["gt_count"]) for sample in data_samples)

    def compute_metrics(self, results: list[tuple[float, int]]) -> dict[str, float]:
        predicted, true = np.array(results).T
        scores = count_errors(predicted, true)
        for low, high in pairwise([0, *self.bands, np.inf] if self.bands else []):
            band = (true >= low) & (true < high)
            if band.any():
                scores[f"images_from_{low}"] = float(band.sum())
                scores[f"mae_from_{low}"] = count_errors(predicted[band], true[band])["mae"]
        return scores
