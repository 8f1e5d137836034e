"""The precision in which a model predicts, and the steps that stay in float32."""

import weakref
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from mmdgcl.accel.hardware import autocast


class _InPrecision:
    """Stands in for one method of one module, and runs it in a precision in eval mode."""

    def __init__(self, module: nn.Module, method: str, precision: str) -> None:
        # A strong reference would keep a dropped model's memory until the next collection.
        self._module, self._method, self._precision = weakref.ref(module), method, precision

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._module(), self._method, self._precision)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        module: Any = self._module()
        method = getattr(type(module), self._method).__get__(module)
        if module.training:
            return method(*args, **kwargs)
        if self._precision == "fp32":
            args, kwargs = tree_map_only(Tensor, _widened, (args, kwargs))
        with autocast(self._precision, next(module.parameters(), torch.empty(0)).device):
            return method(*args, **kwargs)


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.bfloat16, torch.float16) else tensor


def set_precision(model: nn.Module, precision: str | None) -> None:
    """Make `model(...)` predict in `precision`, with a detector's boxes decoded in float32.

    Args:
        model: A counter or a detector, which is changed in place.
        precision: `auto`, `fp32` or `bf16`, or None to follow the caller's autocast.
    """
    if isinstance(vars(model).get("forward"), _InPrecision):
        del model.forward
    if precision is not None:
        model.forward = _InPrecision(model, "forward", precision)
    # bfloat16 holds a coordinate above 1,024 to within four pixels.
    exact = [(part, "predict_by_feat") for part in model.modules()]
    if hasattr(model, "forward_transformer"):
        # In the DETR family, the transformer and the head compute coordinates themselves.
        exact += [(model, "forward_transformer"), (model.get_submodule("bbox_head"), "predict")]
    for part, method in exact:
        if hasattr(type(part), method):
            setattr(part, method, _InPrecision(part, method, "fp32"))
