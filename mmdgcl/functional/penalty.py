"""The quadratic penalty sum(k * (weight - anchor)^2) / 2, with a penalty weight k for each."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


def capped_stiffness(importance: Tensor, factor: float, learning_rate: float) -> Tensor:
    """Return `factor * importance`, but at most what takes a weight back to its anchor in one step.

    SGD diverges once rate x penalty weight exceeds 2 (1 + momentum), or 4/3 with Nesterov's.
    """
    largest = torch.finfo(torch.float32).max
    cap = 1 / learning_rate if learning_rate > 0 else 0.0
    return (importance.float() * min(factor, largest)).clamp_(max=min(cap, largest))


class _Penalty(torch.autograd.Function):
    """One node for all weights. Its gradient, k * (weight - anchor), falls out of its value."""

    @staticmethod
    def forward(
        ctx: Any, anchors: Sequence[Tensor], penalty_weights: Sequence[Tensor], *weights: Tensor
    ) -> Tensor:
        terms, pulls = [], []
        for weight, anchor, k in zip(weights, anchors, penalty_weights, strict=True):
            shift = weight.float() - anchor
            pulls.append(shift * k)
            terms.append(shift.mul_(pulls[-1]).sum())
        ctx.save_for_backward(*pulls)
        return torch.stack(terms).sum() / 2

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # `upstream` carries the loss scale of mixed precision and the divisor of accumulation.
        if upstream.is_cpu and upstream == 1:
            return None, None, *ctx.saved_tensors
        return None, None, *(pull * upstream for pull in ctx.saved_tensors)


def quadratic_penalty(
    weights: Sequence[Tensor], anchors: Sequence[Tensor], penalty_weights: Sequence[Tensor]
) -> Tensor:
    """Return the penalty as a float32 scalar that can be differentiated once, under autocast too.

    Args:
        weights: The parameters that are being trained.
        anchors: Their values at the end of the earlier task, in float32.
        penalty_weights: The penalty weight k of each of their elements.
    """
    with torch.autocast(weights[0].device.type, enabled=False):
        return _Penalty.apply(anchors, penalty_weights, *weights)
