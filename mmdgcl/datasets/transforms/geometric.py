"""Transforms that move or remove heads. They go before SecondView and DensityTarget."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree

from mmdgcl.datasets.transforms.formatting import Results, with_heads
from mmdgcl.functional.resize import resize, working_size
from mmdgcl.registry import TRANSFORMS


def inside(points: np.ndarray, left: int, top: int, width: int, height: int) -> np.ndarray:
    """Return which points lie in a rectangle."""
    return np.all((points >= (left, top)) & (points < (left + width, top + height)), axis=1)


def _cropped(results: Results, left: int, top: int, width: int, height: int) -> Results:
    results = with_heads(results, inside(results["points"], left, top, width, height))
    return results | {
        "img": results["img"][top : top + height, left : left + width],
        "points": results["points"] - (left, top),
    }


def _resized(results: Results, size_hw: tuple[int, int]) -> Results:
    height, width = results["img"].shape[:2]
    if size_hw == (height, width):
        return results
    batch = torch.from_numpy(results["img"].copy()).permute(2, 0, 1)[None]
    if "head_sizes" in results:
        results = results | {"head_sizes": results["head_sizes"] * size_hw[0] / height}
    return results | {
        "img": resize(batch, size_hw)[0].permute(1, 2, 0).contiguous().numpy(),
        "points": results["points"] * (size_hw[1] / width, size_hw[0] / height),
    }


def log_uniform(low: float, high: float) -> float:
    """Draw a number whose logarithm is uniform."""
    return math.exp(np.random.uniform(math.log(low), math.log(high)))


@TRANSFORMS.register_module()
class FitShortSide:
    """Brings the short side into a range, as the counter does in prediction.

    Args:
        size_range: The (min, max) of the short side, in pixels.
    """

    def __init__(self, size_range: tuple[int, int] = (512, 2048)) -> None:
        self.size_range = size_range

    def __call__(self, results: Results) -> Results:
        return _resized(results, working_size(results["img"].shape[:2], self.size_range))


@TRANSFORMS.register_module()
class RescaleScene:
    """Scales the whole image, to make a shifted copy of a validation set.

    Args:
        scale: The factor.
    """

    def __init__(self, scale: float) -> None:
        self.scale = scale

    def __call__(self, results: Results) -> Results:
        height, width = (max(round(side * self.scale), 1) for side in results["img"].shape[:2])
        return _resized(results, (height, width))


@TRANSFORMS.register_module()
class RandomSceneCrop:
    """Crops a square at a uniform position. A smaller image is first centred on black.

    Args:
        size: The crop's side, in pixels.
    """

    def __init__(self, size: int = 320) -> None:
        self.size = size

    def __call__(self, results: Results) -> Results:
        rows, columns = (max(self.size - side, 0) for side in results["img"].shape[:2])
        if rows or columns:
            top, left = rows // 2, columns // 2
            image = np.pad(results["img"], ((top, rows - top), (left, columns - left), (0, 0)))
            results = results | {"img": image, "points": results["points"] + (left, top)}
        top, left = (np.random.randint(side - self.size + 1) for side in results["img"].shape[:2])
        return _cropped(results, left, top, self.size, self.size)


@TRANSFORMS.register_module()
class RandomScaledCrop:
    """A square crop of the image at a log-uniform scale; only the crop is resized.

    Args:
        size: The crop's side, in pixels.
        scale_range: The (min, max) of the scale.
        size_range: Scales are relative to the image with its short side brought into this range.
        stretch: The largest change of the aspect ratio.
        focus: The chance that the crop holds a head drawn by its distance from its neighbours.
            This favours near heads, which are few in crowd data.
    """

    def __init__(
        self,
        size: int = 256,
        scale_range: Sequence[float] = (0.6, 2.5),
        size_range: tuple[int, int] | None = None,
        stretch: float = 1.2,
        focus: float = 0.0,
    ) -> None:
        self.size, self.scale_range, self.size_range = size, scale_range, size_range
        self.stretch, self.focus = stretch, focus

    def __call__(self, results: Results) -> Results:
        size_hw, points = results["img"].shape[:2], results["points"]
        fitted = working_size(size_hw, self.size_range)[0] / size_hw[0]
        side = min(self.size / (fitted * log_uniform(*self.scale_range)), *size_hw)
        aspect = math.sqrt(log_uniform(1 / self.stretch, self.stretch))
        image_wh = np.array(size_hw[::-1])
        crop_wh = np.clip(np.round([side * aspect, side / aspect]), 1, image_wh).astype(int)
        if len(points) > 3 and np.random.rand() < self.focus:
            centre = self._spaced_head(points)
            corner = np.clip(centre - np.random.rand(2) * crop_wh, 0, image_wh - crop_wh)
        else:
            corner = np.random.randint(image_wh - crop_wh + 1)
        left, top, width, height = map(int, (*corner, *crop_wh))
        return _resized(_cropped(results, left, top, width, height), (self.size, self.size))

    @staticmethod
    def _spaced_head(points: np.ndarray) -> np.ndarray:
        candidates = points[np.random.randint(len(points), size=64)]
        spacing = KDTree(points).query(candidates, k=4)[0].mean(1) + 1
        return candidates[np.random.choice(len(candidates), p=spacing / spacing.sum())]


@TRANSFORMS.register_module()
class RandomHeadCrop:
    """A square crop that holds one of the image's largest heads. It needs `LoadHeadSizes`.

    Args:
        size: The crop's side.
        head_sizes: That head gets a log-uniform height in this range.
    """

    def __init__(self, size: int = 256, head_sizes: Sequence[float] = (24, 96)) -> None:
        self.size, self.head_sizes = size, head_sizes

    def __call__(self, results: Results) -> Results:
        sizes, image_wh = results["head_sizes"], np.array(results["img"].shape[1::-1])
        chosen = np.random.choice(len(sizes), p=sizes**4 / (sizes**4).sum())
        zoom = min(log_uniform(*self.head_sizes) / sizes[chosen], 3)
        side = int(min(self.size / zoom, *image_wh))
        corner = np.clip(results["points"][chosen] - np.random.rand(2) * side, 0, image_wh - side)
        left, top = map(int, corner)
        return _resized(_cropped(results, left, top, side, side), (self.size, self.size))


@TRANSFORMS.register_module()
class RandomSceneFlip:
    """Flips the image and its points horizontally.

    Args:
        prob: The probability of a flip.
    """

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = prob

    def __call__(self, results: Results) -> Results:
        if np.random.rand() >= self.prob:
            return results
        points = results["points"] * (-1, 1) + (results["img"].shape[1] - 1e-3, 0)
        return results | {"img": cv2.flip(results["img"], 1), "points": points.clip(0)}


@TRANSFORMS.register_module()
class RandomSceneRotation:
    """Turns a square crop about its centre, for tilted and ceiling cameras. Corners turn black.

    Args:
        prob: The chance of a rotation.
        degrees: The largest angle, either way.
    """

    def __init__(self, prob: float = 0.2, degrees: float = 30.0) -> None:
        self.prob, self.degrees = prob, degrees

    def __call__(self, results: Results) -> Results:
        if np.random.rand() >= self.prob:
            return results
        height, width = results["img"].shape[:2]
        angle = np.random.uniform(-self.degrees, self.degrees)
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1)
        # OpenCV puts whole coordinates at the pixels' centres.
        points = (results["points"] - 0.5) @ matrix[:, :2].T + matrix[:, 2] + 0.5
        image = cv2.warpAffine(results["img"], matrix, (width, height), flags=cv2.INTER_CUBIC)
        turned = results | {"img": image, "points": points}
        return with_heads(turned, inside(points, 0, 0, width, height))
