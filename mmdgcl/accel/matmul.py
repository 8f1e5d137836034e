"""Large matmuls on the CPU, by whichever of torch's libraries is quicker."""

from contextlib import suppress

import torch
import torch.nn.functional as F
from torch import Tensor

from mmdgcl.accel.hardware import (
    PRIVATE_OP_ERRORS,
    has_native_bfloat16,
    has_onednn_kernels,
    is_eager_on_cpu,
    onednn_is_quicker,
)

# oneDNN takes longer to start, which a smaller weight does not repay.
_LEAST_WEIGHT = 256 * 256


def fused_linear(x: Tensor, weight: Tensor, bias: Tensor | None, gelu: bool = False) -> Tensor:
    """Return `F.linear`, and with `gelu` that too, in one pass of oneDNN. It has no gradient."""
    if has_onednn_kernels() and (x.dtype == torch.float32 or has_native_bfloat16()):
        # The activation's name, its numbers, and its approximation.
        after: tuple[object, ...] = ("gelu", [], "none") if gelu else ("none", [], "")
        with suppress(*PRIVATE_OP_ERRORS):
            return torch.ops.mkldnn._linear_pointwise(x, weight, bias, *after)
    x = F.linear(x, weight, bias)
    return F.gelu(x) if gelu else x


def _takes_onednn(x: Tensor, weight: Tensor) -> bool:
    plain = is_eager_on_cpu(x) and not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
    large = plain and x.numel() > 0 and weight.numel() >= _LEAST_WEIGHT
    return large and x.dtype == weight.dtype == torch.float32 and onednn_is_quicker()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `F.linear(x, weight, bias)`."""
    return (fused_linear if _takes_onednn(x, weight) else F.linear)(x, weight, bias)


def batched_linear(x: Tensor, weights: Tensor, out: Tensor) -> Tensor:
    """Write `x[i] @ weights[i].T` to `out[i]` for each i, and return `out`."""
    if not _takes_onednn(x, weights[0]):
        return torch.bmm(x, weights.mT, out=out)
    for rows, weight, result in zip(x, weights, out, strict=True):
        result.copy_(fused_linear(rows, weight, None))
    return out
