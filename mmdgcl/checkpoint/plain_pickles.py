"""Unpickling tensors and plain data, with stand-ins for what else MMDetection's checkpoints hold.

numpy's own classes are not let in: their pickled state can turn any bytes into pointers.
"""

import codecs
import pickle
import tarfile
import threading
import warnings
from collections import Counter, OrderedDict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch


def _named(module: str, name: str, base: type = object) -> Any:
    return type(name, (base,), {"__module__": module})


def _renamed(module: str, name: str, function: Any) -> Any:
    def alias(*args: Any) -> Any:
        return function(*args)

    alias.__module__, alias.__name__, alias.__qualname__ = module, name, name
    return alias


class _Inert:
    def __init__(self, *args: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _Dtype(_Inert):
    def __init__(self, code: str, *flags: Any) -> None:
        self.real = np.dtype(str(code))
        if self.real.kind not in "biufU":
            raise pickle.UnpicklingError(f"an array of {self.real}")


class _Array(np.ndarray):
    def __new__(cls, *args: Any) -> "_Array":
        return np.empty(0).view(cls)

    def __setstate__(self, state: Any) -> None:
        version, shape, dtype, is_fortran, data = state
        super().__setstate__((version, shape, dtype.real, is_fortran, data))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce__()


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    return np.frombuffer(data, dtype.real)[0].item()


# torch's allow-list belongs to the process.
_allow_list_lock = threading.Lock()
_ARRAY = _named("numpy", "ndarray", _Array)
_ALLOWED = [
    # How bytes are pickled, and empty ones.
    codecs.encode,
    _renamed("builtins", "bytes", lambda: b""),
    _ARRAY,
    _named("numpy", "dtype", _Dtype),
    # numpy 2 renamed the module that its pickles name.
    *(_renamed(f"numpy.{core}.multiarray", "_reconstruct", _ARRAY) for core in ("core", "_core")),
    *(_renamed(f"numpy.{core}.multiarray", "scalar", _scalar) for core in ("core", "_core")),
    _renamed("mmengine.config.config", "ConfigDict", dict),
    # The log's history, whose methods are pickled by `getattr`.
    _named("mmengine.logging.history_buffer", "HistoryBuffer", _Inert),
    _named("builtins", "getattr", _Inert),
]


class _Unpickler(pickle.Unpickler):
    """For torch before 2.4, which has no allow-list: compiled MMCV 2.1 often ties users to 2.1."""

    def find_class(self, module: str, name: str) -> Any:
        tensors = (torch._utils._rebuild_tensor_v2, torch._utils._rebuild_parameter)
        wanted = (module.replace("__builtin__", "builtins"), name)
        for found in (*_ALLOWED, *tensors, OrderedDict, Counter):
            if (found.__module__, found.__name__) == wanted:
                return found
        raise pickle.UnpicklingError(f"{module}.{name}")


def is_zip(path: Path) -> bool:
    """Return whether a file has torch's zip format, by torch's own test."""
    with open(path, "rb") as file:
        return file.read(4) == b"PK\x03\x04"


def load(path: Path) -> Any:
    """Load a file onto the CPU, and raise `UnpicklingError` for whatever could run code."""
    # Before 2.6, torch opens TorchScript and its tar format unchecked, despite `weights_only`.
    if is_zip(path):
        if "constants.pkl" in torch.PyTorchFileReader(str(path)).get_all_records():
            raise pickle.UnpicklingError("TorchScript")
    elif tarfile.is_tarfile(path):
        raise pickle.UnpicklingError("tar")
    if not hasattr(torch.serialization, "add_safe_globals"):
        module = SimpleNamespace(__name__=__name__, Unpickler=_Unpickler)
        module.load = lambda file, **options: _Unpickler(file, **options).load()
        return torch.load(path, "cpu", module, weights_only=False)
    with _allow_list_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected pickle protocol")
        before = list(torch.serialization.get_safe_globals())
        torch.serialization.add_safe_globals(_ALLOWED)
        try:
            return torch.load(path, "cpu", weights_only=True)
        finally:
            torch.serialization.clear_safe_globals()
            torch.serialization.add_safe_globals(before)
