"""Mixed precision on any device. MMEngine's `AmpOptimWrapper` refuses the CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmengine.device import get_device
from mmengine.logging import print_log
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from torch import nn

from mmdgcl.accel.hardware import autocast, has_native_bfloat16
from mmdgcl.errors import InputError
from mmdgcl.registry import OPTIM_WRAPPERS


class _Bfloat16Wrapper(OptimWrapper):
    """bfloat16 has float32's range, so the loss needs no scaling, which waits for the GPU."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), autocast("bf16", get_device()):
            yield


@OPTIM_WRAPPERS.register_module("AutocastOptimWrapper")
def autocast_optim_wrapper(dtype: str | None = None, **kwargs: Any) -> OptimWrapper:
    """Build an optimizer wrapper for mixed precision, as `--amp` does.

    Args:
        dtype: `bfloat16` or `float16`. By default bfloat16 where the hardware has it, and else
            float16 on a GPU and float32 on a CPU.
        kwargs: Those of MMEngine's `OptimWrapper`.

    Returns:
        The wrapper.

    Raises:
        InputError: A CPU is asked for float16.
    """
    device = get_device()
    if dtype == "bfloat16" or (dtype is None and has_native_bfloat16(device)):
        kwargs.pop("loss_scale", None)
        return _Bfloat16Wrapper(**kwargs)
    if device == "cuda":
        return AmpOptimWrapper(dtype=dtype or "float16", **kwargs)
    if dtype is not None:
        raise InputError(f"The CPU cannot train in {dtype}; set optim_wrapper.dtype=bfloat16.")
    kwargs.pop("loss_scale", None)
    print_log("This CPU only emulates bfloat16, which is slower; training in float32.", "current")
    return OptimWrapper(**kwargs)
