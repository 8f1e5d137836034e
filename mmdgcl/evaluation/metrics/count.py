"""Counting metrics for MMEngine's validation and test loops."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric

from mmdgcl.errors import InputError
from mmdgcl.functional.metrics.count_errors import (
    ImageErrors,
    count_scores,
    grid_errors,
    match_radii,
    point_matches,
)
from mmdgcl.registry import METRICS


@METRICS.register_module()
class CountMetric(BaseMetric):
    """Scores a counter by MAE, RMSE and bias. The true count is the number of labelled points.

    Args:
        bands: Crowd sizes at which to split the images; each band gets its own MAE as well.
        game: Add `game1` to `game3`, the grid average mean absolute error on 4, 16 and 64 cells.
        f1: Add the localisation `f1`, `precision` and `recall` of the head positions, from 0 to 1.
        radius: How many pixels from a head a point still matches it; by default this follows the
            spacing of the heads.
        kwargs: `BaseMetric`'s, such as `prefix`.

    Raises:
        InputError: `radius` is not positive.
    """

    default_prefix = ""

    def __init__(
        self,
        bands: Sequence[int] = (),
        game: bool = False,
        f1: bool = False,
        radius: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if radius is not None and not radius > 0:
            raise InputError(f"CountMetric's radius is {radius}; give a positive number of pixels.")
        self.bands, self.game, self.f1, self.radius = bands, game, f1, radius

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        """Keep each sample's errors."""
        for sample in data_samples:
            errors: dict[str, float] = {}
            if self.game or self.f1:
                if "pred_map" not in sample:
                    raise InputError("GAME and F1 need the counter to give each sample `pred_map`.")
                counted, heads = sample["pred_map"], sample["gt_points"].cpu().numpy()
                if self.game:
                    errors |= grid_errors(counted.density(), heads)
                if self.f1 and np.isfinite(sample["pred_count"]):
                    radii = match_radii(heads, counted.size_hw, self.radius)
                    errors |= point_matches(counted.points(), heads, radii)
            # MMEngine rebuilds a tuple from a generator, which a named one cannot take.
            self.results.append(
                tuple(ImageErrors(sample["pred_count"], sample["gt_count"], **errors))
            )

    def compute_metrics(self, results: list[tuple[float, ...]]) -> dict[str, float]:
        """Return the scores. With no point to score, localisation counts as 0."""
        rows = np.array(results)
        values, true = count_scores(rows), rows[:, 1]
        keys = ["mae", "rmse", "bias", *["game1", "game2", "game3"] * self.game]
        scores = {key: values[key] for key in keys}
        if self.f1:
            scores |= {k: float(np.nan_to_num(values[k])) for k in ("f1", "precision", "recall")}
        for low, high in pairwise([0, *self.bands, np.inf] if self.bands else []):
            band = (true >= low) & (true < high)
            if band.any():
                scores[f"images_from_{low}"] = float(band.sum())
                scores[f"mae_from_{low}"] = count_scores(rows[band])["mae"]
        return scores

    def resample(self, results: list, counts: np.ndarray) -> dict[str, np.ndarray]:
        """Return each score for each bootstrap sample in `counts` (samples, images)."""
        rows = np.array(results)
        drawn = [self.compute_metrics(list(np.repeat(rows, count, 0))) for count in counts]
        keys = (key for key in self.compute_metrics(results) if not key.startswith("images_from"))
        return {key: np.array([scores.get(key, np.nan) for scores in drawn]) for key in keys}
