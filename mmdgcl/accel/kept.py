"""Weights in the form that a kernel wants, made once and again whenever they change."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from torch import Tensor

Made = TypeVar("Made")
# So many evenly spaced values of each weight are compared on every call.
_CHECKED = 61


def _mark(weight: Tensor) -> tuple[int, bytes]:
    # torch's version counter misses writes through `.data`, such as those of an EMA.
    values = weight.detach().numpy().ravel("K")
    version = 0 if weight.is_inference() else weight._version
    return version, values[:: len(values) // _CHECKED | 1].tobytes()


class Kept:
    """What has been made of one layer's float32 weights on the CPU. It is pickled empty."""

    def __init__(self) -> None:
        # One tuple, so that another thread sees all of it or none.
        self._state: tuple[list[Any], dict[Hashable, Any]] = [], {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def made(
        self, weights: Iterable[Tensor | None], key: Hashable, make: Callable[[], Made]
    ) -> Made:
        """Return `make()`, which is called only if `key` is new or one of `weights` has changed."""
        marks, state = [_mark(weight) for weight in weights if weight is not None], self._state
        if marks != state[0]:
            self._state = state = marks, {}
        if key not in state[1]:
            state[1][key] = make()
        return state[1][key]
