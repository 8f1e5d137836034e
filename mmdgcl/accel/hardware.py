"""What the processor does natively."""

from functools import cache
from pathlib import Path

import torch

from mmdgcl.errors import InputError

PRECISIONS = ("auto", "fp32", "bf16")
# What a private op of torch raises if it is missing, or takes other arguments.
PRIVATE_OP_ERRORS = (AttributeError, RuntimeError, TypeError)


@cache
def _cpu_words() -> frozenset[str]:
    """Return the processor's maker and flags, as Linux lists them."""
    about = Path("/proc/cpuinfo")
    return frozenset(about.read_text().split() if about.is_file() else ())


def _cpu_has(feature: str) -> bool:
    # torch 2.4 lacks these checks.
    check = getattr(torch.cpu, f"_is_{feature}_supported", None)
    return bool(check() if check else {feature, f"avx512_{feature}"} & _cpu_words())


def has_native_bfloat16(device: torch.device | str = "cpu") -> bool:
    """Return whether bfloat16 is faster than float32 here. Emulated, it is much slower."""
    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # oneDNN's own check also says yes to emulation.
    return torch.device(device).type == "cpu" and _cpu_has("avx512_bf16")


def has_native_int8() -> bool:
    """Return whether the CPU has VNNI, which multiplies bytes at four times float32's rate."""
    return _cpu_has("vnni")


def autocast(precision: str, device: torch.device | str) -> torch.autocast:
    """Return the context that computes in `precision`: `auto` is `bf16` where that is native.

    Raises:
        InputError: If the precision is unknown.
    """
    if precision not in PRECISIONS:
        raise InputError(f"The precision {precision!r} is unknown; choose one of {PRECISIONS}.")
    enabled = precision == "bf16" or (precision == "auto" and has_native_bfloat16(device))
    return torch.autocast("cuda" if "cuda" in str(device) else "cpu", torch.bfloat16, enabled)


def checked_device(device: torch.device | str | None) -> torch.device:
    """Return the named device, or by default a GPU if there is one.

    Raises:
        InputError: If the device is not available.
    """
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {device!r} is not available here; try 'cpu'.") from error
    return chosen


@cache
def has_onednn_kernels() -> bool:
    """Return whether this is an x86 CPU with AVX2, for which oneDNN has fused kernels."""
    vectors = torch.backends.cpu.get_cpu_capability()
    return vectors in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()


def onednn_is_quicker() -> bool:
    """Return whether oneDNN's matmul beats MKL's, which leaves AVX-512 unused on AMD's CPUs."""
    return {"AuthenticAMD", "avx512f"} <= _cpu_words() and has_onednn_kernels()


def int8_device(device: torch.device | str | None) -> torch.device:
    """Return the device for int8, which is the CPU.

    Raises:
        InputError: If another device is named, or the CPU is not an x86 one with AVX2.
    """
    chosen = checked_device(device or "cpu")
    if chosen.type != "cpu" or not has_onednn_kernels():
        raise InputError("int8 runs only on x86 CPUs with AVX2; use the precision 'auto' here.")
    return chosen


def thread_pairs() -> int:
    """Return how much larger a piece of work must be than the one that keeps two threads busy."""
    return max(torch.get_num_threads() // 2, 1)


def is_eager_on_cpu(tensor: torch.Tensor) -> bool:
    """Return whether the way to compute may depend on sizes and values at no cost.

    A traced graph must serve every input, and a GPU would have to be waited for.
    """
    return tensor.is_cpu and not (torch.compiler.is_compiling() or torch.jit.is_tracing())


def computed_type(maps: torch.Tensor, weight: torch.Tensor) -> torch.dtype | None:
    """Return the type in which a float32 layer computes on the CPU, or None if it is no such."""
    if not (maps.numel() and weight.dtype == torch.float32):
        return None
    if torch.is_autocast_enabled("cpu"):
        return torch.get_autocast_dtype("cpu")
    return torch.float32 if maps.dtype == torch.float32 else None
