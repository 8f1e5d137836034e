"""A detector's training crop, which shows people of every height equally often."""

from typing import Any

import cv2
import numpy as np

from mmdgcl.datasets.transforms.formatting import Results
from mmdgcl.datasets.transforms.geometric import log_uniform
from mmdgcl.registry import TRANSFORMS


@TRANSFORMS.register_module()
class RandomPersonCrop:
    """Crops around a person, scaled to a log-uniform height; only the crop is resized.

    It goes after `mmdet.LoadAnnotations`. Boxes that the crop mostly cuts off, and tiny ones,
    become ignore regions.

    Args:
        size: The crop's side, or its width and height.
        heights: The range of the chosen person's height in the crop.
        zooms: The range of the scale.
        background: The chance that the crop lies anywhere instead.
        stretch: The largest change of the aspect ratio.
        min_height: Smaller boxes are ignored.
    """

    def __init__(
        self,
        size: int | tuple[int, int] = (320, 352),
        heights: tuple[float, float] = (36, 380),
        zooms: tuple[float, float] = (0.4, 2.5),
        background: float = 0.1,
        stretch: float = 1.2,
        min_height: float = 20,
    ) -> None:
        self.size, self.heights, self.zooms = np.broadcast_to(size, 2), heights, zooms
        self.background, self.stretch, self.min_height = background, stretch, min_height

    def _window(self, people: np.ndarray, image_wh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        zoom, centre = log_uniform(*self.zooms), np.random.rand(2) * image_wh
        slack = self.size
        if len(people) and np.random.rand() >= self.background:
            # Those who need little zoom look most natural.
            zooms = log_uniform(*self.heights) / (people[:, 3] - people[:, 1])
            chances = np.exp(-2 * np.log(zooms) ** 2) + 1e-12
            chosen = np.random.choice(len(people), p=chances / chances.sum())
            zoom, box = np.clip(zooms[chosen], *self.zooms), people[chosen].reshape(2, 2)
            centre, slack = box.mean(0), np.maximum(self.size - zoom * (box[1] - box[0]), 20)
        aspect = log_uniform(1 / self.stretch, self.stretch)
        extent = self.size / zoom * (aspect, 1)
        extent = np.maximum(extent / max((extent / image_wh).max(), 1), 1).astype(int)
        corner = centre - extent / 2 + (np.random.rand(2) - 0.5) * slack / zoom
        return np.clip(corner, 0, image_wh - extent).astype(int), extent

    def __call__(self, results: Results) -> Results:
        image, ignored = results["img"], results["gt_ignore_flags"]
        boxes: Any = results["gt_bboxes"]
        xyxy = boxes.numpy()
        corner, extent = self._window(xyxy[~ignored], np.array(image.shape[1::-1]))
        (left, top), (right, bottom) = corner, corner + extent
        method = cv2.INTER_AREA if extent[1] > self.size[1] else cv2.INTER_LINEAR
        crop = cv2.resize(image[top:bottom, left:right], self.size.tolist(), interpolation=method)
        whole = (xyxy.reshape(-1, 2, 2) - corner) * self.size / extent
        seen = whole.clip(0, self.size)
        whole_wh, seen_wh = (each[:, 1] - each[:, 0] for each in (whole, seen))
        ignored = ignored | (seen_wh.prod(1) < 0.4 * whole_wh.prod(1))
        ignored |= seen_wh[:, 1] < self.min_height
        kept = (seen_wh > 2).all(1)
        return results | {
            "img": crop,
            "img_shape": crop.shape[:2],
            "gt_bboxes": type(boxes)(seen[kept].reshape(-1, 4).astype(np.float32)),
            "gt_bboxes_labels": results["gt_bboxes_labels"][kept],
            "gt_ignore_flags": ignored[kept],
        }
