"""Importing a model's libraries without torch's compiler, which is a quarter of a cold count.

torchvision imports it for one function, and timm for a decorator. Both wait here until they are
first called.
"""

import gc
import importlib
import sys
from types import ModuleType
from typing import Any

from mmdgcl.compat.patching import replaced

_UTILS = "torch._dynamo.utils"


def _remove_stand_in() -> None:
    if isinstance(sys.modules.get(_UTILS), _StandIn):
        del sys.modules[_UTILS]


def _from_real_utils(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    _remove_stand_in()
    return getattr(importlib.import_module(_UTILS), name)


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return _from_real_utils(name)

    @staticmethod
    def is_compile_supported(device: str) -> bool:
        return _from_real_utils("is_compile_supported")(device)


def import_quickly(module: str) -> None:
    """Import a module at the start of a command. It changes the process, as no library should."""
    if "torch" in sys.modules:
        return
    # Imports make many objects that stay, and every collection would visit them all.
    gc.disable()
    try:
        import torch

        sys.modules.setdefault(_UTILS, _StandIn(_UTILS))
        with replaced(torch.compiler, "disable", torch._disable_dynamo):
            importlib.import_module("torchvision")
            _remove_stand_in()
            importlib.import_module(module)
    finally:
        _remove_stand_in()
        gc.freeze()
        gc.enable()
