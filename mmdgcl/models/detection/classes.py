"""Cutting a trained detector down to some of its classes."""

import copy
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from mmdgcl.config_tree import parts
from mmdgcl.errors import InputError


def _class_wise(model: dict) -> list[dict]:
    return [p for p in parts(model) if "num_classes" in p and "RPN" not in str(p.get("type"))]


def class_count(model: dict) -> int:
    """Return the number of classes in a detector's config."""
    if not (heads := _class_wise(model)):
        raise InputError("The source's model has no num_classes; give a detector's config.")
    return heads[0]["num_classes"]


def for_fine_tuning(model: dict, num_classes: int) -> dict:
    """Copy an mmdet model's config, so that it has `num_classes` and heeds ignore regions."""
    if any(part.get("mask_head") for part in parts(model)):
        raise InputError(
            "The source's model learns masks, and the data has only boxes; give a "
            "detector without a mask head."
        )
    model = copy.deepcopy(model)
    for head in _class_wise(model):
        head["num_classes"] = num_classes
    for part in parts(model):
        if str(part.get("type")).endswith("MaxIoUAssigner") and part.get("ignore_iof_thr", -1) <= 0:
            part["ignore_iof_thr"] = 0.5
    # RTMDet's neck joins maps that must be exact halves, and leaves the padding to its pipeline.
    if any(str(part.get("type")).endswith("CSPNeXtPAFPN") for part in parts(model)):
        (model.get("data_preprocessor") or {}).setdefault("pad_size_divisor", 32)
    return model


def kept_rows(name: str, old_rows: int, new_rows: int, kept: Sequence[int], total: int) -> Tensor:
    """Return the rows of an output layer that belong to the classes `kept` out of `total`."""
    rows = torch.arange(old_rows)
    if old_rows * len(kept) == new_rows * total:
        # Box deltas go class by class; scores go anchor by anchor.
        if "reg" in name.rpartition("head")[2]:
            return rows.view(total, -1)[list(kept)].flatten()
        return rows.view(-1, total)[:, list(kept)].flatten()
    if old_rows * (len(kept) + 1) == new_rows * (total + 1):
        # A softmax, whose last class is the background.
        return rows.view(-1, total + 1)[:, [*kept, total]].flatten()
    raise InputError(f"Cannot tell which rows of {name} belong to which class; keep all classes.")


def keep_classes(
    old: Mapping[str, Tensor], new: Mapping[str, Tensor], kept: Sequence[int], total: int
) -> dict[str, Tensor]:
    """Return the state dict `old`, with its class-wise layers cut to their shapes in `new`."""
    return {
        name: tensor
        if tensor.shape == new.get(name, tensor).shape
        else tensor[kept_rows(name, len(tensor), len(new[name]), kept, total)]
        for name, tensor in old.items()
    }
