"""The arithmetic of distillation, weight averaging and merging, and the replay memory."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from mmdgcl.functional.moments import Moments, merger

Value = TypeVar("Value")


def relative_distance(new: Sequence[Tensor], old: Sequence[Tensor]) -> Tensor:
    """Return the mean over pairs of |new - old|^2 / (|new|^2 + |old|^2), which lies in 0..2.

    The divisor is held constant. It frees the distance from each output's units and size.
    """
    terms = []
    for ours, theirs in zip(new, old, strict=True):
        ours, theirs = ours.float(), theirs.float()
        size = ours.detach().square().sum() + theirs.square().sum()
        terms.append((ours - theirs).square().sum() / size.clamp(min=1e-12))
    return torch.stack(terms).mean()


def with_tied(values: Mapping[str, Value], state: Mapping[str, Tensor]) -> dict[str, Value]:
    """Return `values` under every name that their weights have in a state dict.

    Layers that share a weight, as in RTMDet's head, list it once each, and loading keeps the last.
    """
    by_memory = {state[name].data_ptr(): value for name, value in values.items() if name in state}
    tied = {name: by_memory[at] for name, w in state.items() if (at := w.data_ptr()) in by_memory}
    return tied | dict(values)


def shares_by_importance(importance: Tensor, share: float) -> Tensor:
    """Return each weight's share of the old value: `share` at the tensor's median importance.

    The old value counts by its importance, and the new one by that median.
    """
    positive = importance[importance > 0]
    if not len(positive):
        return torch.zeros_like(importance)
    old = share * (importance / positive.median()).clamp(max=1e30)
    return old / (old + (1 - share))


def average_weights(
    old: Mapping[str, Tensor],
    new: Mapping[str, Tensor],
    share: float,
    importance: Mapping[str, Tensor] | None = None,
) -> dict[str, Tensor]:
    """Return the state dict `new`, moved `share` of the way back to `old`; integers stay."""
    averaged = dict(new)
    for name, value in new.items():
        if value.is_floating_point() and name in old:
            weight: float | Tensor = share
            if importance and name in importance:
                weight = shares_by_importance(importance[name], share).to(value)
            averaged[name] = value.lerp(old[name].to(value), weight)
    return averaged


def weight_merger(
    old: Mapping[str, Tensor],
    old_inputs: Mapping[str, Moments],
    new_inputs: Mapping[str, Moments],
    strength: float,
) -> Callable[[Mapping[str, Tensor]], dict[str, Tensor]]:
    """Return the function that merges a state dict with `old`, layer by layer; see `merger`.

    A layer whose new inputs are unknown is taken to have had the old ones. `old` is a model's own
    state dict, so that shared weights show.
    """
    merges = {
        name: merger(new_inputs.get(name, moments), moments.scaled(strength))
        for name, moments in old_inputs.items()
    }
    merges = with_tied(merges, old)
    start = {name: old[name].to("cpu", torch.float32, copy=True) for name in merges}

    def merge(new: Mapping[str, Tensor]) -> dict[str, Tensor]:
        merged = dict(new)
        for name, keep in merges.items():
            kept = keep((new[name].cpu() - start[name]).flatten(1)).view(start[name].shape)
            merged[name] = (start[name] + kept).to(new[name])
        return merged

    return merge


def memory_indices(lengths: Sequence[int], size: int | None, seed: int) -> list[list[int]]:
    """Choose at most `size` images in all, shared evenly by data sets of these lengths.

    A later data set only takes places from the earlier ones, so no dropped image is needed again.
    """
    orders = [np.random.RandomState([seed, i]).permutation(n) for i, n in enumerate(lengths)]
    turns = sorted((turn, i) for i, n in enumerate(lengths) for turn in range(n))[:size]
    kept: list[list[int]] = [[] for _ in lengths]
    for turn, i in turns:
        kept[i].append(int(orders[i][turn]))
    return kept
