"""The quadratic penalty sum(k * (weight - anchor)^2) / 2, where k is each weight's stiffness."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmdgcl.accel.allocation import recycled_empty

# Weights that the CPU takes at once, so that their shift is still in the cache when it is used.
_CHUNK = 1 << 19


def capped_stiffness(importance: Tensor, factor: float, learning_rate: float) -> Tensor:
    """`factor * importance`, but at most what takes a weight back to its anchor in one step.

    SGD diverges once rate x stiffness exceeds 2 (1 + momentum), or 4/3 with Nesterov's.
    """
    largest = torch.finfo(torch.float32).max
    cap = 1 / learning_rate if learning_rate > 0 else 0.0
    return (importance.float() * min(factor, largest)).clamp_(max=min(cap, largest))


def _flat(tensor: Tensor, strides: tuple[int, ...]) -> Tensor:
    """In the order that `strides` lay out, so a view of a tensor that has them."""
    return tensor.permute(sorted(range(tensor.ndim), key=lambda dim: -strides[dim])).reshape(-1)


class _Penalty(torch.autograd.Function):
    """One node for all weights. Its gradient, k * (weight - anchor), falls out of its value."""

    @staticmethod
    def forward(
        ctx: Any, anchors: Sequence[Tensor], stiffness: Sequence[Tensor], *weights: Tensor
    ) -> Tensor:
        sizes, on_cpu = [weight.numel() for weight in weights], weights[0].is_cpu
        whole = recycled_empty(sum(sizes)) if on_cpu else anchors[0].new_empty(sum(sizes))
        chunk = _CHUNK * torch.get_num_threads() if on_cpu else max(sizes)
        terms, ctx.layouts, room = [], [], whole.new_empty(chunk)
        for weight, anchor, k, pull in zip(
            weights, anchors, stiffness, whole.split(sizes), strict=True
        ):
            strides = torch.empty_like(weight, device="meta").stride()
            ctx.layouts.append((weight.shape, strides, pull.storage_offset()))
            flat = (_flat(tensor, strides) for tensor in (weight, anchor, k))
            for w, a, k, out in zip(*(x.split(chunk) for x in (*flat, pull)), strict=True):
                shift = torch.sub(w.float(), a, out=room[: len(w)])
                # Not `dot`, which one thread computes from the others' caches.
                terms.append(shift.mul_(torch.mul(shift, k, out=out)).sum())
        ctx.save_for_backward(whole)
        return torch.stack(terms).sum() / 2

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # `upstream` carries the loss scale of mixed precision and the divisor of accumulation.
        (whole,) = ctx.saved_tensors
        if not whole.is_cpu or upstream != 1:
            whole = whole.mul_(upstream)
        return None, None, *(whole.as_strided(*layout) for layout in ctx.layouts)


def quadratic_penalty(
    weights: Sequence[Tensor], anchors: Sequence[Tensor], stiffness: Sequence[Tensor]
) -> Tensor:
    """The penalty as a float32 scalar that can be differentiated once, under autocast too."""
    with torch.autocast(weights[0].device.type, enabled=False):
        return _Penalty.apply(anchors, stiffness, *weights)
