"""Changing another library for the length of a block, safely beside other threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

_locks: dict[tuple[int, str], Any] = {}
# MMEngine's default scope belongs to the process.
_scope_lock = threading.RLock()


def _lock(owner: object, name: str) -> Any:
    return _locks.setdefault((id(owner), name), threading.RLock())


@contextmanager
def replaced(owner: object, name: str, value: Any) -> Iterator[None]:
    """Set an attribute within the block. Threads that replace the same one take turns."""
    with _lock(owner, name):
        is_own, original = name in vars(owner), vars(owner).get(name)
        setattr(owner, name, value)
        try:
            yield
        finally:
            setattr(owner, name, original) if is_own else delattr(owner, name)


@contextmanager
def overridden(owner: object, name: str, function: Callable[..., Any]) -> Iterator[None]:
    """Replace a function within the block, for this thread; the others reach the original."""
    with _lock(owner, name):
        original, thread = getattr(owner, name), threading.get_ident()

        def dispatch(*args: Any, **kwargs: Any) -> Any:
            return (function if threading.get_ident() == thread else original)(*args, **kwargs)

        with replaced(owner, name, dispatch):
            yield


@contextmanager
def in_scope(scope: str | None) -> Iterator[None]:
    """Build parts in a registry scope, one thread at a time, and then restore the earlier one."""
    from mmengine.registry import DefaultScope

    with _scope_lock, DefaultScope.overwrite_default_scope(scope):
        yield


def without_telemetry() -> AbstractContextManager[None]:
    """Keep the hub's client from reporting on this machine while it downloads."""
    from huggingface_hub import constants

    return replaced(constants, "HF_HUB_DISABLE_TELEMETRY", True)
