"""`optimize`: which parts of which models are rewritten, and the switch."""

import logging
import os
import re
from typing import TypeVar

import torch
from torch import nn

from mmdgcl.accel.detection import rewrite_detector
from mmdgcl.accel.hardware import PRECISIONS, has_native_bfloat16, int8_device
from mmdgcl.accel.int8 import rewrite_in_int8
from mmdgcl.accel.layers import rewrite_layers, rewrite_linear_layers
from mmdgcl.accel.mpcount import rewrite_mpcount
from mmdgcl.accel.patching import restore, wrap
from mmdgcl.accel.precision import set_precision
from mmdgcl.accel.reuse import remembering
from mmdgcl.compat import mmcv_ops
from mmdgcl.errors import InputError
from mmdgcl.models.backbones import VGG16BN, TimmBackbone
from mmdgcl.models.counting import ContextNeck, ConvNeck, CrowdCounter, MPCountDecoder

Model = TypeVar("Model", bound=nn.Module)

# MMDetection's heads that are known to take channels-last maps; others may `view` them.
_CHANNELS_LAST_HEADS = ("ATSSHead", "DETRHead", "FCOSHead", "GFLHead", "RetinaHead")
_LOCAL_BACKBONES = re.compile(r"(convnext_[a-z]+|resnet\d+|vgg\d+(_bn)?)(\.|$)")

logger = logging.getLogger(__name__)


def optimize(model: Model, precision: str | None = None, *, enabled: bool = True) -> Model:
    """Rewrite a counter or a detector for speed, and set the precision in which it predicts.

    The model's classes, keys and weights stay as they are. It can still be trained, changed,
    pickled, deep-copied, and called from several threads. A later call replaces an earlier one.

    Args:
        model: The model on its device. It is changed in place.
        precision: What `model(...)` computes in, in eval mode: `fp32`, `bf16`, or `auto` for
            `bf16` where the hardware has it. On such a CPU, `auto` also quantizes a counter's wide
            convolutions to 8 bits; `int8` does so on any CPU with VNNI. None follows the caller's
            autocast. A detector's boxes are always decoded in float32.
        enabled: False leaves every layer to plain torch, as `MMDGCL_OPTIMIZE=0` in the
            environment does. The precision still holds, but nothing is quantized.

    Returns:
        The same model.

    Raises:
        InputError: If the precision is unknown, or is `int8` for a detector or off an x86 CPU.

    Example:
        >>> model = optimize(load_model("counter.pth")[0], "auto")
    """
    if precision not in (None, *(known := (*PRECISIONS, "int8"))):
        raise InputError(f"The precision {precision!r} is unknown; choose one of {known}.")
    is_counter = getattr(model, "task", None) == "counting"
    devices = {weight.device for weight in model.parameters()}
    if precision == "int8":
        if not is_counter:
            raise InputError("int8 is for counters only; use the precision 'auto' for a detector.")
        int8_device(next(iter(devices)))
    restore(model)
    set_precision(model, "auto" if precision == "int8" else precision)
    switch = os.environ.get("MMDGCL_OPTIMIZE", "").lower()
    if not enabled or switch in ("0", "false", "no", "off"):
        return model
    # glibc gives back freed memory beyond twice the largest block that it has seen, and touching
    # it anew takes a tenth of each image's time. This block is never touched.
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")
    # The first rewrite of a layer holds.
    if precision == "int8":
        logger.warning(
            f"int8: {rewrite_in_int8(model)} convolutions run in 8 bits, calibrated on each "
            "image itself as it is counted."
        )
    elif precision == "auto" and is_counter and has_native_bfloat16():
        # They round no more than in bfloat16.
        rewrite_in_int8(model)
    if is_counter:
        rewrite_mpcount(model)
        rewrite_layers(model)
        if isinstance(model, CrowdCounter):
            _remember_frames(model)
    elif all(device.type == "cpu" for device in devices) and not mmcv_ops.is_compiled():
        for part in (parts := _channels_last_parts(model)):
            rewrite_layers(part)
        if parts:
            rewrite_detector(model)
    rewrite_linear_layers(model)
    return model


def _remember_frames(counter: CrowdCounter) -> None:
    is_local = _is_local(counter)
    for method in ("maps", "cells_and_sizes"):
        if hasattr(counter, method):
            wrap(counter, method, remembering, is_local)


def _is_local(counter: CrowdCounter) -> bool:
    """Whether its parts are known to use neither attention nor statistics of the whole image."""
    backbone = counter.backbone
    is_timm = type(backbone) is TimmBackbone and backbone.norms is None
    plain = type(backbone) is VGG16BN or (is_timm and _LOCAL_BACKBONES.match(backbone.name))
    return bool(plain) and type(counter.neck) in (MPCountDecoder, ContextNeck, ConvNeck, type(None))


def _channels_last_parts(detector: nn.Module) -> list[nn.Module]:
    parts = dict(detector.named_children())
    # RoIAlign gives the second stage contiguous maps again.
    if "roi_head" in parts or type(parts.get("bbox_head")).__name__ in _CHANNELS_LAST_HEADS:
        return [
            parts[name] for name in ("backbone", "neck", "rpn_head", "bbox_head") if name in parts
        ]
    return []
