"""Large matrix products on the CPU, by whichever of torch's libraries is quicker."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmdgcl.accel.hardware import (
    has_onednn_kernels,
    is_cpu_autocast_on,
    is_eager_on_cpu,
    onednn_is_quicker,
)

# oneDNN takes longer to start, which a smaller weight does not repay.
_LEAST_WEIGHT = 256 * 256


def _takes_onednn(x: Tensor, weight: Tensor) -> bool:
    # Its product has no derivative, and autocast does not know it.
    plain = is_eager_on_cpu(x) and not (torch.is_grad_enabled() or is_cpu_autocast_on())
    large = x.numel() > 0 and weight.numel() >= _LEAST_WEIGHT
    return plain and large and x.dtype == weight.dtype == torch.float32 and onednn_is_quicker()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `F.linear`."""
    if _takes_onednn(x, weight):
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return F.linear(x, weight, bias)


def batched_linear(x: Tensor, weights: Tensor, out: Tensor) -> Tensor:
    """`x[i] @ weights[i].T` for each i, written to `out`."""
    if not _takes_onednn(x, weights[0]):
        return torch.bmm(x, weights.mT, out=out)
    for rows, weight, result in zip(x, weights, out, strict=True):
        result.copy_(linear(rows, weight))
    return out


class PackedLinear:
    """`F.linear`, and with `gelu` that too, in one pass over a weight in oneDNN's own layout."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype, gelu: bool) -> None:
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), 1024)
        self._bias = bias.to(dtype)
        # The activation's name, its numbers, and its approximation.
        self._after: tuple[object, ...] = ("gelu", [], "none") if gelu else ("none", [], "")

    @staticmethod
    def takes(dtype: torch.dtype) -> bool:
        return has_onednn_kernels() and (
            dtype == torch.float32
            or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())
        )

    def __call__(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, *self._after)
