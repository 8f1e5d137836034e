"""Fixes to MMDetection's models, applied on import by `compat.install`.

They are patches and not subclasses so that they reach users' own configs too. Only
`keep_ignore_regions` changes a float32 result.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

from mmdet.models.dense_heads import DETRHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.losses import focal_loss
from mmdet.models.roi_heads.bbox_heads import BBoxHead
from mmdet.models.roi_heads.roi_extractors import SingleRoIExtractor
from mmdet.models.task_modules.assigners import AssignResult, MaxIoUAssigner
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmdgcl.compat.mmcv_ops import is_compiled
from mmdgcl.functional.precision import widened

_assign = MaxIoUAssigner.assign


@functools.wraps(_assign)
def _assign_with_ignore_regions(
    self: MaxIoUAssigner,
    pred_instances: InstanceData,
    gt_instances: InstanceData,
    gt_instances_ignore: InstanceData | None = None,
    **kwargs: Any,
) -> AssignResult:
    # On an image without objects mmdet makes every box background, ignore regions included.
    result = _assign(self, pred_instances, gt_instances, gt_instances_ignore, **kwargs)
    if result.num_gts == 0 and self.ignore_iof_thr > 0 and gt_instances_ignore:
        boxes, regions = pred_instances.priors, gt_instances_ignore.bboxes
        if self.ignore_wrt_candidates:
            covered = self.iou_calculator(boxes, regions, mode="iof")
        else:
            covered = self.iou_calculator(regions, boxes, mode="iof").T
        result.gt_inds[(covered > self.ignore_iof_thr).any(dim=1)] = -1
    return result


def keep_ignore_regions() -> None:
    """Make `MaxIoUAssigner` heed the ignore regions of an image that has no objects."""
    MaxIoUAssigner.assign = _assign_with_ignore_regions


def _with_float32_arguments(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def in_float32(*args: Any, **kwargs: Any) -> Any:
        return method(*widened(args), **{key: widened(value) for key, value in kwargs.items()})

    return in_float32


def _focal_loss_in_torch(pred: Tensor, target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    # On CUDA mmdet calls MMCV's kernel, although it has the same loss in plain torch.
    one_hot = nn.functional.one_hot(target, pred.size(1) + 1)[:, :-1]
    return focal_loss.py_sigmoid_focal_loss(pred, one_hot, *args, **kwargs)


# mmdet casts RoIs to the features' type; bfloat16 would move x = 1500 by up to 4 pixels.
SingleRoIExtractor.forward = _with_float32_arguments(SingleRoIExtractor.forward)
# In bfloat16 every score above 0.998 is 1, which loses the order that MR^-2 is made of.
for _head in (BaseDenseHead, BBoxHead, DETRHead):
    _head.predict_by_feat = _with_float32_arguments(_head.predict_by_feat)
if not is_compiled():
    focal_loss.sigmoid_focal_loss = _focal_loss_in_torch
# GFLHead reads its own deprecated attribute, which users of the bundled detector cannot change.
warnings.filterwarnings("ignore", "DeprecationWarning: `num_anchors`", module="mmdet")
