"""Quicker predictions by MMDetection's parts on a CPU. They give the same boxes."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmdgcl.accel.layers import in_turn
from mmdgcl.accel.patching import predicts_on_cpu, replace
from mmdgcl.functional.normalisation import normalised


def rewrite_detector(model: nn.Module) -> None:
    """Rewrite a detector that takes channels-last maps. Subclasses of the parts are left alone."""
    # By name, since a counter does not import MMDetection.
    rewrites: dict[str, tuple[str, Callable[..., Any]]] = {
        "DetDataPreprocessor": ("forward", _one_image),
        "Bottleneck": ("forward", _bottleneck),
        "GFLHead": ("_predict_by_feat_single", _candidates_only),
    }
    for part in model.modules():
        if type(part).__module__.startswith("mmdet.") and type(part).__name__ in rewrites:
            replace(part, *rewrites[type(part).__name__])


def _one_image(pixels: Any, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
    """Turn one image's bytes channels-last before they become floats, which takes fewer passes."""
    images, samples = data["inputs"], data.get("data_samples") or []
    usual = isinstance(images, list) and len(images) == len(samples) == 1 and not training
    if not (usual and pixels._enable_normalize and _is_bare(pixels, images[0], samples[0])):
        return type(pixels).forward(pixels, data, training)
    planes = list(images[0].numpy()[:: -1 if pixels._channel_conversion else 1])
    batch = torch.from_numpy(cv2.merge(planes)).permute(2, 0, 1)[None]
    batch = normalised(batch, pixels.mean.expand(3, 1, 1), pixels.std.expand(3, 1, 1))
    rows, columns = (-side % pixels.pad_size_divisor for side in batch.shape[2:])
    if rows or columns:
        batch = F.pad(batch, (0, columns, 0, rows), value=pixels.pad_value)
    samples[0].set_metainfo(dict.fromkeys(("batch_input_shape", "pad_shape"), (*batch.shape[2:],)))
    return {"inputs": batch, "data_samples": samples}


def _is_bare(pixels: Any, image: Tensor, sample: Any) -> bool:
    """Whether this is a colour image in bytes, with no boxes that would need converting."""
    boxed = any("bboxes" in part for part in sample.values() if hasattr(part, "metainfo"))
    is_bytes = image.dtype == torch.uint8 and image.ndim == 3 and len(image) == 3
    return is_bytes and image.is_cpu and not boxed and predicts_on_cpu(pixels, pixels.mean)


def _bottleneck(block: Any, x: Tensor) -> Tensor:
    """A ResNet's block, with each BatchNorm folded into its convolution."""
    if block.with_plugins or not predicts_on_cpu(block, x):
        return type(block).forward(block, x)
    narrow = block.conv1, block.norm1, block.relu, block.conv2, block.norm2, block.relu
    change = in_turn([*narrow, block.conv3, block.norm3], x)
    return block.relu(change.add_(x if block.downsample is None else block.downsample(x)))


def _candidates_only(
    head: Any,
    cls_score_list: Sequence[Tensor],
    bbox_pred_list: Sequence[Tensor],
    score_factor_list: Sequence[Any],
    mlvl_priors: Sequence[Tensor],
    img_meta: dict[str, Any],
    cfg: Any,
    *args: Any,
    **named: Any,
) -> Any:
    """Drop the positions under the score threshold first; GFL would decode them all."""
    levels: Any = zip(cls_score_list, bbox_pred_list, mlvl_priors, strict=True)
    least = (head.test_cfg if cfg is None else cfg).score_thr

    def chosen(logits: Tensor, bins: Tensor, priors: Tensor) -> tuple[Tensor, ...]:
        kept = (logits.sigmoid() > least).any(0).flatten().nonzero()[:, 0]
        rows = (x.permute(1, 2, 0).flatten(0, 1).index_select(0, kept) for x in (logits, bins))
        return *(each.T[..., None] for each in rows), priors[kept]

    if predicts_on_cpu(head, cls_score_list[0]) and head.num_base_priors == 1:
        levels = [chosen(*level) for level in levels]
    logits, bins, priors = map(list, zip(*levels, strict=True))
    single = type(head)._predict_by_feat_single
    return single(head, logits, bins, score_factor_list, priors, img_meta, cfg, *args, **named)
