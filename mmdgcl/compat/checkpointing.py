"""Gradient checkpointing (`with_cp=True`) that works with penalties on the weights."""

import sys
from functools import partial
from types import SimpleNamespace

from torch import nn
from torch.utils import checkpoint

_NON_REENTRANT = partial(checkpoint.checkpoint, use_reentrant=False)


def use_non_reentrant_checkpoints(model: nn.Module) -> None:
    """Switch the Python modules that define the model's `with_cp` layers to torch's newer form.

    MMDetection uses the reentrant form, under which `torch.autograd.grad` fails, and so does DDP
    once a weight has a second gradient from a penalty. Both forms give the same gradients.
    """
    kinds = {type(layer) for layer in model.modules() if getattr(layer, "with_cp", False)}
    for name in {base.__module__ for kind in kinds for base in kind.__mro__}:
        names = vars(sys.modules[name])
        for alias in ("cp", "checkpoint"):
            if names.get(alias) is checkpoint:
                names[alias] = SimpleNamespace(**vars(checkpoint) | {"checkpoint": _NON_REENTRANT})
            elif names.get(alias) is checkpoint.checkpoint:
                names[alias] = _NON_REENTRANT
