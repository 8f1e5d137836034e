"""What a torch hook on a Runner's model needs to know."""

from collections.abc import Sequence
from typing import Any

from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from torch import nn


def unwrapped(runner: Runner) -> nn.Module:
    """Return the Runner's model without its distributed wrapper."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def is_loss_call(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Return whether these are the arguments of `model(inputs, data_samples, mode="loss")`."""
    return kwargs.get("mode", args[2] if len(args) > 2 else None) == "loss"


def call_arguments(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """Return the `inputs` and `data_samples` of a call of the model."""
    call = dict(zip(("inputs", "data_samples"), args, strict=False), **kwargs)
    return call["inputs"], call.get("data_samples")
