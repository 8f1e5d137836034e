"""Replacing one method of one module, so that its class, parameters and keys stay as they are."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, is_grad_enabled, nn

from mmdgcl.accel.hardware import is_eager_on_cpu


class _Replacement(partial):
    """Marks our own replacements. A `partial` is pickled and deep-copied with its module."""


def replace(module: nn.Module, method: str, function: Callable[..., Any], *first: Any) -> None:
    """Make `module.method(...)` call `function(module, *first, ...)`, unless it is replaced."""
    vars(module).setdefault(method, _Replacement(function, module, *first))


def wrap(module: nn.Module, method: str, function: Callable[..., Any], *first: Any) -> None:
    """Make `module.method(...)` call `function(module, the method as it is now, *first, ...)`."""
    inner = vars(module).pop(method, None) or partial(getattr(type(module), method), module)
    replace(module, method, function, inner, *first)


def is_replaced(module: nn.Module, method: str) -> bool:
    """Return whether `replace` has given a module this method."""
    return isinstance(vars(module).get(method), _Replacement)


def restore(model: nn.Module) -> None:
    """Undo every `replace` in a model."""
    for module in model.modules():
        for method in list(vars(module)):
            if is_replaced(module, method):
                delattr(module, method)


def is_hooked(module: nn.Module) -> bool:
    """Return whether a hook watches a layer inside `module`, which must then run as written."""
    return any(
        layer._forward_hooks or layer._forward_pre_hooks or is_hooked(layer)
        for layer in module._modules.values()
        if layer is not None
    )


def predicts_on_cpu(module: nn.Module, tensor: Tensor) -> bool:
    """Return whether `module` may work through `tensor` in pieces, and skip some of them."""
    predicts = not (module.training or is_grad_enabled())
    return predicts and is_eager_on_cpu(tensor) and not is_hooked(module)
