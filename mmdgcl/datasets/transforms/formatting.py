"""The two ends of a counting pipeline."""

from typing import Any

import numpy as np
import torch

from mmdgcl.functional.density import density_from_points
from mmdgcl.functional.polygons import outside, polygon_mask
from mmdgcl.io.media.images import read_image
from mmdgcl.registry import TRANSFORMS
from mmdgcl.structures import CountDataSample

Results = dict[str, Any]


@TRANSFORMS.register_module()
class LoadScene:
    """Reads the image, and moves points that lie outside it onto its border.

    The polygons in `masks`, if the data set gives any, turn black and lose their points. Whoever
    stands there unlabelled is then not learned as background.

    Args:
        cache_mb: Each loader process keeps up to this much of decoded images.
    """

    def __init__(self, cache_mb: int = 0) -> None:
        self._room = cache_mb << 20
        self._cache: dict[str, np.ndarray] = {}

    def __call__(self, results: Results) -> Results:
        path = results["img_path"]
        image = self._cache.get(path)
        if image is None:
            image = read_image(path)
            if image.nbytes <= self._room:
                self._cache[path] = image
                self._room -= image.nbytes
        height, width = image.shape[:2]
        points = np.clip(results["points"], 0, (width - 0.01, height - 0.01)).astype(np.float32)
        if results.get("masks"):
            masked = polygon_mask(results["masks"], (height, width))
            image, points = image * ~masked[..., None], outside(points, masked)
        return results | {"img": image, "points": points}


@TRANSFORMS.register_module()
class DensityTarget:
    """Makes the target from the points that are left; it goes after the geometric transforms."""

    def __init__(self, sigma: float = 4.0, window: int = 15) -> None:
        self.sigma, self.window = sigma, window

    def __call__(self, results: Results) -> Results:
        size_hw = results["img"].shape[:2]
        density = density_from_points(results["points"], size_hw, self.sigma, self.window)
        return results | {"density": density}


@TRANSFORMS.register_module()
class PackCountInputs:
    """Gives `inputs` as (3, height, width) bytes, or (2, 3, height, width) with a second view."""

    def __call__(self, results: Results) -> Results:
        sample = CountDataSample(
            metainfo={key: results.get(key) for key in ("img_path", "sample_idx")}
        )
        sample.gt_points = torch.from_numpy(results["points"].astype(np.float32))
        sample.gt_count = len(results["points"])
        if "density" in results:
            sample.gt_density = torch.from_numpy(results["density"])[None]
        views = np.stack([results[key] for key in ("img", "img2") if key in results])
        inputs = torch.from_numpy(views).permute(0, 3, 1, 2).squeeze(0)
        return {"inputs": inputs, "data_samples": sample}
