"""The two ends of a counting pipeline."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree

from mmdgcl.errors import MissingDataError
from mmdgcl.functional.density import density_from_points
from mmdgcl.functional.polygons import outside, polygon_mask
from mmdgcl.io.media.images import read_image
from mmdgcl.registry import TRANSFORMS
from mmdgcl.structures import CountDataSample

Results = dict[str, Any]


def with_heads(results: Results, kept: np.ndarray) -> Results:
    """Return the results with only the `kept` heads."""
    return results | {key: results[key][kept] for key in ("points", "head_sizes") if key in results}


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
class LoadHeadSizes:
    """Adds each head's estimated height. It goes after LoadScene.

    Args:
        file: What `tools/model_labels.py` wrote for this data set.
    """

    def __init__(self, file: str) -> None:
        self.file = file

    @cached_property
    def _heads(self) -> dict[str, np.ndarray]:
        if not Path(self.file).is_file():
            raise MissingDataError(f"{self.file} is missing; run tools/model_labels.py first.")
        images = json.loads(Path(self.file).read_bytes())["images"]
        return {Path(each["file_name"]).name: np.array(each["heads"]) for each in images}

    def __call__(self, results: Results) -> Results:
        heads = self._heads[Path(results["img_path"]).name]
        nearest = KDTree(heads[:, :2]).query(results["points"])[1]
        return results | {"head_sizes": heads[nearest, 2]}


@TRANSFORMS.register_module()
class DensityTarget:
    """Makes the ground-truth density map from the points. It goes after the geometric transforms.

    Args:
        sigma: The standard deviation of each head's Gaussian, in pixels.
        window: The side of the square that the Gaussian is cut to.
    """

    def __init__(self, sigma: float = 4.0, window: int = 15) -> None:
        self.sigma, self.window = sigma, window

    def __call__(self, results: Results) -> Results:
        size_hw = results["img"].shape[:2]
        density = density_from_points(results["points"], size_hw, self.sigma, self.window)
        return results | {"density": density}


@TRANSFORMS.register_module()
class PackCountInputs:
    """Packs an image and its ground truth for a counter.

    `inputs` is (3, height, width) bytes, or (2, 3, height, width) with a second view.
    """

    def __call__(self, results: Results) -> Results:
        sample = CountDataSample(
            metainfo={key: results.get(key) for key in ("img_path", "sample_idx")}
        )
        sample.gt_points = torch.from_numpy(results["points"].astype(np.float32))
        sample.gt_count = len(results["points"])
        if "head_sizes" in results:
            sample.gt_head_sizes = torch.from_numpy(results["head_sizes"].astype(np.float32))
        if "density" in results:
            sample.gt_density = torch.from_numpy(results["density"])[None]
        views = np.stack([results[key] for key in ("img", "img2") if key in results])
        inputs = torch.from_numpy(views).permute(0, 3, 1, 2).squeeze(0)
        return {"inputs": inputs, "data_samples": sample}
