"""A detector made ready for prediction."""

import math
import os
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.model import revert_sync_batchnorm

from mmdgcl import accel, tasks
from mmdgcl.accel.hardware import checked_device, int8_device
from mmdgcl.checkpoint.description import building
from mmdgcl.checkpoint.models import load_model
from mmdgcl.checkpoint.ready import BUNDLED_DETECTOR
from mmdgcl.compat.patching import in_scope
from mmdgcl.datasets.pedestrian_transforms import LoadUprightImage
from mmdgcl.engine.config import load_config
from mmdgcl.errors import InputError
from mmdgcl.functional.box_tiles import MAX_DEPTH, refine

MIN_SCORE = 0.5
# A DETR finds only as many of one class as its training images held. COCO's, with 100 queries,
# gives 20 to 35 people on ShanghaiTech B's training photos, whether they show 30 or 300.
_QUERIES_OF_A_CLASS = 0.2

PathArgument = str | os.PathLike[str] | None


class DetectingEngine:
    """Finds bounding boxes in upright RGB uint8 images. The arguments are `DetectInferencer`'s.

    Attributes:
        model: The detector.
        classes: The names of all its classes.
        min_score: Its default score threshold.
    """

    def __init__(
        self,
        weights: PathArgument = None,
        config: PathArgument = None,
        scale: tuple[int, int] | None = None,
        precision: str | None = None,
        device: str | None = None,
        optimize: bool = True,
    ) -> None:
        weights = BUNDLED_DETECTOR if weights is None else weights
        precision = precision or ("auto" if weights == BUNDLED_DETECTOR else "fp32")
        self.device = int8_device(device) if precision == "int8" else checked_device(device)
        cfg = None if config is None else load_config(config)
        if cfg is not None and cfg.get("model"):
            tasks.require(tasks.DETECTION, cfg.model, config)
        model, description = load_model(weights, cfg)
        tasks.require(tasks.DETECTION, description["model"], weights)
        if not (description.get("classes") and description.get("test_pipeline")):
            raise InputError(
                f"{config or weights} lacks the names of the classes or a test pipeline; give "
                "--config with `metainfo = dict(classes=...)` and `test_pipeline` at its top level."
            )
        model = revert_sync_batchnorm(model).to(self.device).eval()
        self.model = accel.optimize(model, precision, enabled=optimize)
        self.classes = tuple(description["classes"])
        stored = description.get("min_score")
        self.min_score = MIN_SCORE if stored is None else stored
        self._max_boxes = _max_per_img(model)
        self._max_of_a_class = _QUERIES_OF_A_CLASS * getattr(model, "num_queries", math.inf)

        steps = description["test_pipeline"]
        self._loader = LoadUprightImage(any(step.get("to_float32") for step in steps))
        steps = [step for step in steps if not _type_of(step).startswith("Load")]
        steps = _with_scale(steps, scale) if scale else steps
        with in_scope(description["scope"]) if config else building(description, weights):
            self._pipeline = Compose(steps)

    def detect_all(
        self, images: Sequence[np.ndarray], labels: list[int], tiles: bool
    ) -> list[tuple[np.ndarray, bool]]:
        """Detect in images of one size, and with `tiles` again in parts of the saturated ones.

        Args:
            images: Upright RGB uint8.
            labels: The classes that are wanted.
            tiles: Whether to go to tiles.

        Returns:
            For each image, (N, 6) rows of x0, y0, x1, y1, score and label, of all classes; and
            whether the detector may still have run out of boxes.
        """

        def is_saturated(found: np.ndarray) -> bool:
            most = np.bincount(found[:, 5].astype(int), minlength=len(self.classes))[labels].max()
            return len(found) >= self._max_boxes or most >= self._max_of_a_class

        limits = is_saturated, self.min_score, MAX_DEPTH if tiles else 0
        return [
            refine(lambda tile: self._pass([tile])[0], image, found, *limits)
            for image, found in zip(images, self._pass(images), strict=True)
        ]

    @torch.inference_mode()
    def _pass(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        samples = []
        for image in images:
            about = {"img_id": 0, "img_path": None}
            try:
                samples.append(self._pipeline(self._loader.with_image(about, image)))
            except (cv2.error, ValueError):  # The second is Pillow's.
                height, width = image.shape[:2]
                raise InputError(f"{width}x{height} is too narrow to resize; crop it") from None
        return [
            self._rows(one.pred_instances) for one in self.model.test_step(pseudo_collate(samples))
        ]

    def _rows(self, found: Any) -> np.ndarray:
        parts = found.bboxes, found.scores, found.labels
        rows = torch.column_stack([part.float() for part in parts]).cpu().numpy()
        if not np.isfinite(rows).all():
            raise InputError("the detector's output is not finite; use an earlier checkpoint")
        if rows[:, 5].max(initial=0) >= len(self.classes):
            raise InputError(
                f"the detector has more classes than its {len(self.classes)} names; list them all "
                "in `metainfo = dict(classes=...)` at the top of a config, and pass that"
            )
        return rows


def _max_per_img(model: Any) -> float:
    settings = getattr(model, "test_cfg", None) or {}
    stages = [settings, settings.get("rcnn") or {}]
    limits = [limit for stage in stages if (limit := stage.get("max_per_img") or 0) > 0]
    return min(limits, default=math.inf)


def _type_of(step: dict[str, Any]) -> str:
    return step["type"].rpartition(".")[2]


def _with_scale(steps: list[dict[str, Any]], scale: tuple[int, int]) -> list[dict[str, Any]]:
    resizes = [step for step in steps if _type_of(step) == "Resize"]
    if len(resizes) != 1 or any(_type_of(s) == "Pad" and s.get("size") for s in steps):
        raise InputError("This detector has a fixed input size; change it in a config instead.")
    if not 32 <= min(scale) <= max(scale) <= 8192:
        raise InputError(f"The scale is {tuple(scale)}; give two sides from 32 to 8192 pixels.")
    return [{**step, "scale": tuple(scale)} if step is resizes[0] else step for step in steps]
