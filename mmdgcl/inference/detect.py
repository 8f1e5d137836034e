"""Finding people in photos, videos and arrays with a trained detector."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.config import ConfigDict
from mmengine.dataset import Compose, pseudo_collate
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from torch import nn

from mmdgcl import compat
from mmdgcl.accel.convolutions import speed_up_detector
from mmdgcl.accel.hardware import autocast, checked_device
from mmdgcl.checkpoint.description import build_described, building, describe
from mmdgcl.checkpoint.reading import DESCRIPTION_KEY
from mmdgcl.checkpoint.weights import load_state, read_weights
from mmdgcl.compat import mmcv_ops
from mmdgcl.datasets.pedestrian_transforms import LoadUprightImage
from mmdgcl.engine.config import load_config
from mmdgcl.engine.loaders import pipeline_of
from mmdgcl.errors import InputError
from mmdgcl.inference.base import MediaInferencer
from mmdgcl.io.boxes import to_xywh
from mmdgcl.io.boxes.detections import VERSION
from mmdgcl.io.class_names import is_person, require_class
from mmdgcl.io.media.outputs import OutputFolder
from mmdgcl.io.media.sources import Frame, Source
from mmdgcl.io.records import printable
from mmdgcl.registry import MODELS
from mmdgcl.tasks import is_counter
from mmdgcl.visualization.boxes import draw_boxes
from mmdgcl.visualization.caption import draw_caption


@dataclass(frozen=True, eq=False)
class DetectResult:
    """The boxes in one photo or frame, in falling score."""

    xyxy: np.ndarray  # (N, 4), in pixels of the upright image; may cross its border
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,) index into `classes`
    classes: tuple[str, ...]
    size_hw: tuple[int, int]
    path: str | None  # None for an array
    frame: int | None  # in a video, from 0
    time: float | None  # in a video, in seconds

    def __len__(self) -> int:
        return len(self.scores)

    def above(self, min_score: float) -> "DetectResult":
        """The boxes with at least this score."""
        keep = self.scores >= min_score
        return replace(
            self, xyxy=self.xyxy[keep], scores=self.scores[keep], labels=self.labels[keep]
        )

    def record(self) -> dict[str, Any]:
        """The result as JSON data. `mmdgcl evaluate` reads a file with one of these a line."""
        xywh = to_xywh(self.xyxy.astype(float)).round(3).tolist()
        # Eight digits keep float32 scores apart, so that they rank as they did in the model.
        boxes = [
            {"class": self.classes[label], "score": float(f"{score:.8g}"), "bbox": box}
            for box, score, label in zip(xywh, self.scores.tolist(), self.labels, strict=True)
        ]
        height, width = self.size_hw
        about = {"path": self.path, "width": width, "height": height, "classes": self.classes}
        return {**about, "boxes": boxes, "version": VERSION}


class DetectInferencer(MediaInferencer[DetectResult]):
    """Finds people: `DetectInferencer("detector.pth")("photo.jpg")[0].xyxy`.

    Args:
        weights: A checkpoint of ours, or with `config` any of MMDetection's.
        config: The model's config, for a checkpoint that does not describe its model.
        classes: The names of the classes to report, or "all". By default people, or every class
            of a detector that knows no people.
        min_score: Drop boxes under this score. Pass 0 for results that are to be scored.
        scale: (long side, short side) to fit images into; by default as in the model's tests.
        precision: "fp32", "bf16", or "auto" for `bf16` where the hardware has it natively.
    """

    def __init__(
        self,
        weights: str | os.PathLike[str],
        config: str | os.PathLike[str] | None = None,
        *,
        classes: str | Sequence[str] | None = None,
        min_score: float = 0.5,
        scale: tuple[int, int] | None = None,
        precision: str = "fp32",
        device: str | None = None,
    ) -> None:
        self.device = checked_device(device)
        super().__init__(self.device)
        self.precision = precision
        self.min_score = min_score
        autocast(precision, self.device)  # A mistake shows before the weights are read.
        model, description = _load_detector(weights, config)
        self.model = revert_sync_batchnorm(model).to(self.device).eval()
        if self.device.type == "cpu" and not mmcv_ops.is_compiled():
            speed_up_detector(self.model)

        self._known = len(description["classes"])
        self._chosen = _choose_classes(classes, description["classes"], weights)
        self.classes = tuple(description["classes"][index] for index in self._chosen)

        scope = DefaultScope.overwrite_default_scope(description["scope"])
        with scope if config else building(description, weights):
            steps = description["test_pipeline"]
            self._loader = LoadUprightImage(any(step.get("to_float32") for step in steps))
            steps = [step for step in steps if not _type_of(step).startswith("Load")]
            self._pipeline = Compose(steps)
        if scale:
            with DefaultScope.overwrite_default_scope(description["scope"]):
                self._pipeline = Compose(_with_scale(steps, scale))

    @torch.inference_mode()
    def _run(self, frames: Sequence[Frame]) -> list[Any]:
        samples = []
        for frame in frames:
            about = {"img_id": 0, "img_path": frame.source.path}
            try:
                samples.append(self._pipeline(self._loader.with_image(about, frame.image)))
            except cv2.error:
                height, width = frame.image.shape[:2]
                raise InputError(f"{width}x{height} is too narrow to resize; crop it") from None
        with autocast(self.precision, self.device):
            outputs = self.model.test_step(pseudo_collate(samples))
        return [output.pred_instances.cpu() for output in outputs]

    def predict(self, frame: Frame) -> DetectResult:
        (height, width), found = frame.image.shape[:2], self._output(frame)
        xyxy, scores = found.bboxes.float().numpy(), found.scores.float().numpy()
        labels = found.labels.numpy()
        if not (np.isfinite(xyxy).all() and np.isfinite(scores).all()):
            raise InputError("the detector's output is not finite; use an earlier checkpoint")
        if labels.max(initial=0) >= self._known:
            raise InputError(
                f"the detector has more classes than its {self._known} names; list them all in "
                "`metainfo = dict(classes=...)` at the top of a config, and pass that"
            )
        order = np.argsort(-scores, kind="stable")
        order = order[np.isin(labels[order], self._chosen)]
        labels = np.searchsorted(self._chosen, labels[order])
        where = (height, width), frame.source.path, frame.index, frame.time
        result = DetectResult(xyxy[order], scores[order], labels, self.classes, *where)
        return result.above(self.min_score)


def detect_and_save(
    inferencer: DetectInferencer,
    source: Source,
    frames: Iterable[Frame],
    outputs: OutputFolder,
    overlay_from: float | None,
) -> Iterator[tuple[Frame, DetectResult]]:
    """Detect in one file's frames. With `overlay_from`, draw the boxes of at least that score."""
    with ExitStack() as stack:
        if overlay_from is not None:
            add_overlay = stack.enter_context(outputs.overlays(source))
        for frame in frames:
            result = inferencer.predict(frame)
            if overlay_from is not None:
                add_overlay(frame, _overlay(frame.image, result.above(overlay_from)))
            yield frame, result


def _overlay(image: np.ndarray, result: DetectResult) -> np.ndarray:
    names = [f"{printable(name)} " for name in result.classes] if result.classes[1:] else [""]
    labels = result.labels.tolist()
    texts = [f"{names[k]}{score:.2f}" for k, score in zip(labels, result.scores, strict=True)]
    return draw_caption(draw_boxes(image, result.xyxy, texts, labels), f"Count: {len(result)}")


def _load_detector(
    weights: str | os.PathLike[str], config: str | os.PathLike[str] | None
) -> tuple[nn.Module, dict[str, Any]]:
    checkpoint = read_weights(weights)
    meta = checkpoint["meta"]
    description = meta.get(DESCRIPTION_KEY)
    if config is not None:
        description = _describe_config(config, meta)
    if not isinstance(description, dict) or not isinstance(description.get("model"), dict):
        raise InputError(f"{weights} does not describe its model; give its config with --config.")
    source = config or weights
    if is_counter(description["model"]):
        raise InputError(f"{source} is a counter, which draws no boxes; use `mmdgcl count`.")
    if not (description.get("classes") and description.get("test_pipeline")):
        raise InputError(
            f"{source} lacks the names of the classes or a test pipeline; give --config with "
            "`metainfo = dict(classes=...)` and `test_pipeline` at its top level."
        )
    if config is None:
        model = build_described(description, str(weights))
    else:
        # A config is the user's own code, and may name any part.
        compat.install()
        with DefaultScope.overwrite_default_scope(description["scope"]):
            model = MODELS.build(ConfigDict(description["model"]))
    load_state(model, checkpoint["state_dict"], weights)
    return model, description


def _describe_config(config: str | os.PathLike[str], meta: dict[str, Any]) -> dict[str, Any]:
    cfg = load_config(config)
    if "model" not in cfg:
        raise InputError(f"{config} has no `model`; give the config that trained these weights.")
    classes = (
        cfg.get("metainfo", {}).get("classes")
        or meta.get("dataset_meta", {}).get("classes")
        or meta.get("CLASSES")  # MMDetection 2, whose checkpoints fill its model zoo.
        or meta.get(DESCRIPTION_KEY, {}).get("classes")
    )
    loaders = [cfg.get("test_dataloader"), cfg.get("val_dataloader")]
    pipeline = pipeline_of(loaders) or cfg.get("test_pipeline")
    return describe(cfg.model, cfg.get("default_scope") or "mmdet", classes, pipeline)


def _choose_classes(
    wanted: str | Sequence[str] | None, known: Sequence[str], source: object
) -> list[int]:
    names = [wanted] if isinstance(wanted, str) else list(wanted or filter(is_person, known))
    if not names or "all" in names:
        return list(range(len(known)))
    return sorted({require_class(name, known, source, "choose from these") for name in names})


def _type_of(step: dict[str, Any]) -> str:
    return step["type"].rpartition(".")[2]


def _with_scale(steps: list[dict[str, Any]], scale: tuple[int, int]) -> list[dict[str, Any]]:
    resizes = [step for step in steps if _type_of(step) == "Resize"]
    if len(resizes) != 1 or any(_type_of(s) == "Pad" and s.get("size") for s in steps):
        raise InputError("This detector has a fixed input size; change it in a config instead.")
    if not 32 <= min(scale) <= max(scale) <= 8192:
        raise InputError(f"The scale is {tuple(scale)}; give two sides from 32 to 8192 pixels.")
    return [{**step, "scale": tuple(scale)} if step is resizes[0] else step for step in steps]
