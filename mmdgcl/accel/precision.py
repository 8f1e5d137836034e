"""The precision in which a model predicts, and the steps that stay in float32."""

from typing import Any

import torch
from torch import nn

from mmdgcl.accel.hardware import autocast
from mmdgcl.accel.patching import replace
from mmdgcl.functional.precision import widened


def _in_precision(module: nn.Module, name: str, precision: str, /, *args: Any, **named: Any) -> Any:
    method = getattr(type(module), name)
    if module.training:
        return method(module, *args, **named)
    if precision == "fp32":
        args, named = widened(args), {key: widened(value) for key, value in named.items()}
    with autocast(precision, next(module.parameters(), torch.empty(0)).device):
        return method(module, *args, **named)


def set_precision(model: nn.Module, precision: str | None) -> None:
    """Make `model(...)` predict in `precision`, with a detector's boxes decoded in float32.

    Args:
        model: A counter or a detector, which is changed in place.
        precision: `auto`, `fp32` or `bf16`, or None to follow the caller's autocast.
    """
    if precision is not None:
        replace(model, "forward", _in_precision, "forward", precision)
    # bfloat16 holds a coordinate above 1,024 only to within four pixels.
    exact = [(part, "predict_by_feat") for part in model.modules()]
    if hasattr(model, "forward_transformer"):
        # In the DETR family, the transformer and the head compute coordinates themselves.
        exact += [(model, "forward_transformer"), (model.get_submodule("bbox_head"), "predict")]
    for part, method in exact:
        if hasattr(type(part), method):
            replace(part, method, _in_precision, method, "fp32")
