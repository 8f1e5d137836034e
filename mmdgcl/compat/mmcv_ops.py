"""A stand-in for `mmcv._ext`, the compiled half of MMCV, which `mmcv-lite` lacks.

`import mmdet.models` fails without that module. NMS and RoIAlign are all that Faster R-CNN and
most one-stage detectors call, and torchvision has both. The functions here have the signatures of
MMCV's kernels, so stock configs run unchanged.
"""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor

from mmdgcl.errors import InputError

_NAME = "mmcv._ext"


def _missing(op: str) -> NoReturn:
    raise InputError(
        f"This model needs the op '{op}', which only compiled MMCV provides. "
        "Install `mmcv` in place of `mmcv-lite`, or choose a model without that op."
    )


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    """Return the indices of the boxes that torchvision's NMS keeps, as MMCV's op does."""
    boxes = boxes.float()
    if offset:
        boxes = torch.cat([boxes[:, :2], boxes[:, 2:] + offset], dim=1)
    return torchvision.ops.nms(boxes, scores.float(), iou_threshold)


def roi_align_forward(
    features: Tensor,
    rois: Tensor,
    output: Tensor,
    *_argmax: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    """Write torchvision's RoIAlign into `output`, as MMCV's op does."""
    if pool_mode != 1:
        _missing("roi_align with pool_mode='max'")
    size_hw = (aligned_height, aligned_width)
    output.copy_(
        torchvision.ops.roi_align(features, rois, size_hw, spatial_scale, sampling_ratio, aligned)
    )


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    _argmax_y: Tensor,
    _argmax_x: Tensor,
    grad_input: Tensor,
    *,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    """Write the gradient of RoIAlign's input, as MMCV's op does."""
    geometry = (spatial_scale, aligned_height, aligned_width, *grad_input.shape)
    grad_input.copy_(
        torch.ops.torchvision._roi_align_backward(
            grad_output, rois, *geometry, sampling_ratio, aligned
        )
    )


class _StandIn(ModuleType):
    """MMCV checks at import that each op exists, so a missing one may fail only when called."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *args, **kwargs: _missing(name)


def is_compiled() -> bool:
    """Return whether the ops in use are MMCV's own, which silently misread channels-last maps."""
    return hasattr(sys.modules.get(_NAME), "__file__")


def install() -> None:
    """Make MMDetection's models importable. Compiled MMCV is used where it is present."""
    try:
        import mmdet  # noqa: F401
    except AssertionError as error:
        raise InputError(
            f"MMDetection cannot start: {str(error).partition(' Please')[0]} Run "
            "`pip install 'mmcv-lite>=2.1,<2.2' 'mmengine>=0.10.7,<1'`, after `pip uninstall mmcv` "
            "if you have the compiled one."
        ) from None
    if importlib.util.find_spec(_NAME) is None:
        module = _StandIn(_NAME)
        module.__spec__ = importlib.machinery.ModuleSpec(_NAME, loader=None)
        for op in (nms, roi_align_forward, roi_align_backward):
            setattr(module, op.__name__, op)
        sys.modules[_NAME] = module
