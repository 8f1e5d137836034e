"""Large matmuls on the CPU, by whichever of torch's libraries is quicker."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from mmdgcl.accel.hardware import (
    PRIVATE_OP_ERRORS,
    has_native_bfloat16,
    has_onednn_kernels,
    is_eager_on_cpu,
    onednn_is_quicker,
    thread_pairs,
)

# oneDNN takes longer to start, which a smaller weight does not repay.
_LEAST_WEIGHT = 256 * 256
# The bytes in a chunk of rows.
_CHUNK = 1 << 21

_has_bfloat16 = cache(has_native_bfloat16)


def _fuses(dtype: torch.dtype) -> bool:
    return has_onednn_kernels() and (dtype == torch.float32 or _has_bfloat16())


def packed(weight: Tensor) -> Tensor:
    """Return a weight in the layout that `fused_linear` reads a fifth faster."""
    if _fuses(weight.dtype):
        with suppress(*PRIVATE_OP_ERRORS):
            return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 4096)
    return weight


def fused_linear(x: Tensor, weight: Tensor, bias: Tensor | None, gelu: bool = False) -> Tensor:
    """Return `F.linear`, and with `gelu` that too, in one pass of oneDNN. It has no gradient."""
    if _fuses(x.dtype):
        # The activation's name, its numbers, and its approximation.
        after: tuple[object, ...] = ("gelu", [], "none") if gelu else ("none", [], "")
        with suppress(*PRIVATE_OP_ERRORS):
            return torch.ops.mkldnn._linear_pointwise(x, weight, bias, *after)
    x = F.linear(x, weight.to_dense(), None if bias is None else bias.to(x))
    return F.gelu(x) if gelu else x


def _takes_onednn(x: Tensor, weight: Tensor) -> bool:
    plain = is_eager_on_cpu(x) and not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
    large = plain and x.numel() > 0 and weight.numel() >= _LEAST_WEIGHT
    return large and x.dtype == weight.dtype == torch.float32 and onednn_is_quicker()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `F.linear(x, weight, bias)`."""
    return (fused_linear if _takes_onednn(x, weight) else F.linear)(x, weight, bias)


def in_chunks(function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Return `function(rows)`, for one that treats each row alone, from a few rows at a time."""
    chunks = round(rows.numel() * rows.element_size() / (_CHUNK * thread_pairs()))
    return torch.cat([*map(function, rows.chunk(chunks))]) if chunks > 1 else function(rows)
