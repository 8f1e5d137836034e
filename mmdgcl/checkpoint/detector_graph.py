"""A detector from the image to its final boxes, as tensor operations that can be exported.

MMDetection's own preprocessing and decoding use OpenCV, and branch on sizes and values.

image   (3, height, width) RGB bytes, of any size
boxes   (N, 4) x0, y0, x1, y1
"""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import DETR, DetDataPreprocessor, DETRHead, GFLHead, SingleStageDetector
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, get_box_tensor
from torch import Tensor, nn
from torchvision.ops import nms

from mmdgcl.config_tree import type_name
from mmdgcl.errors import InputError

Detections = tuple[Tensor, Tensor, Tensor]
_RESIZE_KEYS = {"type", "scale", "keep_ratio", "backend", "interpolation", "clip_object_border"}


def _obstacle(model: Any, steps: Sequence[Mapping[str, Any]]) -> str | None:
    """Return what the graph cannot reproduce, if anything."""
    kind, head = type(model), getattr(model, "bbox_head", None)
    if not (kind is DETR and type(head) is DETRHead):
        if not (
            isinstance(model, SingleStageDetector) and kind.predict is SingleStageDetector.predict
        ):
            return f"it is a {kind.__name__}"
        methods = "predict", "predict_by_feat", "_predict_by_feat_single", "_bbox_post_process"
        known = [(getattr(BaseDenseHead, name), getattr(GFLHead, name)) for name in methods]
        if any(getattr(type(head), n, None) not in k for n, k in zip(methods, known, strict=True)):
            return f"its {type(head).__name__} decodes boxes in a way of its own"
        settings = dict(model.bbox_head.test_cfg.get("nms") or {})
        if settings.pop("type", "nms") != "nms" or set(settings) != {"iou_threshold"}:
            return "its test_cfg.nms is not plain NMS with an iou_threshold"
        if model.bbox_head.test_cfg.get("nms_pre", -1) <= 0:
            return "its test_cfg sets no nms_pre"
    pixels = model.data_preprocessor
    if type(pixels) is not DetDataPreprocessor:
        return f"its preprocessor is a {type(pixels).__name__}"
    if kind is DETR and pixels.pad_size_divisor != 1:
        return "it masks out padding, since its pad_size_divisor is not 1"
    for index, step in enumerate(steps):
        bilinear = step.get("interpolation", "bilinear") == "bilinear"
        plain = type_name(step) == "Resize" and set(step) <= _RESIZE_KEYS and bilinear
        if index or not plain:
            return (
                f"its test pipeline has a {type_name(step)} beyond one bilinear Resize to a scale"
            )
    return None


class DetectorGraph(nn.Module):
    """Gives the boxes, scores and labels of one image in its own pixels, in falling score.

    Args:
        model: A one-stage detector with one of the usual heads, or DETR.
        test_pipeline: The steps of its description.

    Raises:
        InputError: If the detector is of another kind.
    """

    def __init__(self, model: nn.Module, test_pipeline: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        steps = [step for step in test_pipeline if not type_name(step).startswith(("Load", "Pack"))]
        if obstacle := _obstacle(model, steps):
            raise InputError(
                f"This detector cannot be exported to ONNX: {obstacle}. GFL, RetinaNet, ATSS, FCOS "
                "and DETR can. For this one, end the output's name in .safetensors."
            )
        self.model: Any = model
        self._resize = steps[0] if steps else None

    def forward(self, image: Tensor) -> Detections:
        """Return `boxes`, `scores` and `labels`."""
        resized = self._resized(image[None].float())
        size, original = (_sides(x).flip(0).repeat(2).float() for x in (resized, image))
        batch = self._normalised(resized)
        if type(self.model) is DETR:
            boxes, scores, labels = self._queries(batch)
            return boxes.clamp(0, 1) * original, scores, labels
        boxes, scores, labels = self._candidates(self.model(batch, mode="tensor"))
        if getattr(self.model.bbox_head.bbox_coder, "clip_border", True):
            boxes = boxes.clamp(min=0).minimum(size)
        return self._suppressed(boxes * (original / size), scores, labels)

    def _resized(self, batch: Tensor) -> Tensor:
        if self._resize is None:
            return batch
        scale = self._resize["scale"]
        size_hw = [scale] * 2 if isinstance(scale, int) else list(scale[::-1])
        if self._resize.get("keep_ratio"):
            sides = _sides(batch)
            # MMCV's rounding, in whole numbers.
            long, short = (
                (2 * sides * limit + own) // (2 * own)
                for limit, own in [(max(size_hw), sides.max()), (min(size_hw), sides.min())]
            )
            size_hw = list(long.minimum(short).unbind())
        antialias = self._resize.get("backend") == "pillow"
        return (F.interpolate(batch, size_hw, mode="bilinear", antialias=antialias) + 0.5).floor()

    def _normalised(self, batch: Tensor) -> Tensor:
        pixels = self.model.data_preprocessor
        # MMDetection's pipelines give BGR, which the preprocessor may turn into RGB.
        batch = batch if pixels._channel_conversion else batch.flip(1)
        batch = (batch - pixels.mean) / pixels.std if pixels._enable_normalize else batch
        n = pixels.pad_size_divisor
        rows, columns = ((side + n - 1) // n * n - side for side in batch.shape[2:])
        return F.pad(batch, (0, columns, 0, rows), value=pixels.pad_value)

    def _queries(self, batch: Tensor) -> Detections:
        """Return DETR's best queries, with boxes as fractions of the image."""
        head, size = self.model.bbox_head, batch.shape[2:]
        sample = SimpleNamespace(batch_input_shape=size, img_shape=size)
        logits, boxes = (layers[-1, 0] for layers in self.model(batch, [sample], mode="tensor"))
        most = head.test_cfg.get("max_per_img", len(boxes))
        if head.loss_cls.use_sigmoid:
            scores, chosen = logits.sigmoid().flatten().topk(most)
            chosen, labels = chosen // head.num_classes, chosen % head.num_classes
        else:
            scores, labels = logits.softmax(-1)[:, :-1].max(-1)
            scores, chosen = scores.topk(most)
            labels = labels[chosen]
        return bbox_cxcywh_to_xyxy(boxes[chosen]), scores, labels

    def _candidates(self, outputs: Sequence[Sequence[Tensor]]) -> Detections:
        """Return each level's best boxes. Those under the score threshold have a score of -1."""
        head, found = self.model.bbox_head, []
        most, least = head.test_cfg["nms_pre"], head.test_cfg.get("score_thr", 0)
        grids = head.prior_generator.grid_priors([x.shape[2:] for x in outputs[0]], device="cpu")
        for level, maps in enumerate(zip(*outputs, strict=True)):
            logits, offsets, *centerness = (x[0].permute(1, 2, 0) for x in maps)
            logits = logits.reshape(-1, head.cls_out_channels)
            scores = logits.sigmoid() if head.use_sigmoid_cls else logits.softmax(-1)[:, :-1]
            classes, scores = scores.shape[1], scores.flatten()
            # Padded, so that a small level gives as many as a large one.
            best, chosen = F.pad(scores, (0, most), value=-1.0).topk(most)
            chosen = chosen * (best >= 0)
            places, labels = chosen // classes, chosen % classes
            priors = get_box_tensor(grids[level])[places]
            if isinstance(head, GFLHead):
                bins = offsets.reshape(-1, 4 * (head.reg_max + 1))[places]
                offsets = head.integral(bins) * head.prior_generator.strides[level][0]
                priors = head.anchor_center(priors)
            else:
                offsets = offsets.reshape(-1, 4)[places]
            scores = best * centerness[0].flatten()[places].sigmoid() if centerness else best
            boxes = get_box_tensor(head.bbox_coder.decode(priors, offsets))
            found.append((boxes, scores.where(best > least, -1.0), labels))
        boxes, scores, labels = map(torch.cat, zip(*found, strict=True))
        return boxes, scores, labels

    def _suppressed(self, boxes: Tensor, scores: Tensor, labels: Tensor) -> Detections:
        settings, valid = self.model.bbox_head.test_cfg, scores >= 0
        if (least := settings.get("min_bbox_size", -1)) >= 0:
            valid = valid & ((boxes[:, 2:] - boxes[:, :2]).min(1)[0] > least)
        # Each class is moved to a region of its own, so that one NMS serves them all.
        apart = boxes + labels[:, None] * (boxes.max() - boxes.min() + 1)
        kept = valid.nonzero()[:, 0]
        kept = kept[nms(apart[kept], scores[kept], settings["nms"]["iou_threshold"])]
        kept = kept[torch.ones_like(kept).cumsum(0) <= settings["max_per_img"]]
        return boxes[kept], scores[kept], labels[kept]


def _sides(image: Tensor) -> Tensor:
    """Return height and width as a tensor, which a trace does not take for a constant."""
    return torch._shape_as_tensor(image)[-2:]
