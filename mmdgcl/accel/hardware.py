"""What the processor does natively."""

from functools import cache
from pathlib import Path

import torch

from mmdgcl.errors import InputError

PRECISIONS = ("auto", "fp32", "bf16")


@cache
def _cpu_words() -> frozenset[str]:
    """What Linux says of the processor: its maker and its flags."""
    about = Path("/proc/cpuinfo")
    return frozenset(about.read_text().split() if about.is_file() else ())


def _cpu_has(feature: str) -> bool:
    # torch 2.4 lacks these checks.
    check = getattr(torch.cpu, f"_is_{feature}_supported", None)
    return bool(check() if check else {feature, f"avx512_{feature}"} & _cpu_words())


def has_native_bfloat16(device: torch.device | str = "cpu") -> bool:
    """Whether bfloat16 is faster than float32 here. Emulated, it is several times slower."""
    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # oneDNN's own check also says yes to emulation.
    return torch.device(device).type == "cpu" and _cpu_has("avx512_bf16")


def has_native_int8() -> bool:
    """Whether the CPU sums products of bytes in one instruction, at four times float32's rate."""
    return _cpu_has("vnni")


def autocast(precision: str, device: torch.device | str) -> torch.autocast:
    """The context to predict in. `auto` is `bf16` where that is native, else `fp32`."""
    if precision not in PRECISIONS:
        raise InputError(f"The precision {precision!r} is unknown; choose one of {PRECISIONS}.")
    enabled = precision == "bf16" or (precision == "auto" and has_native_bfloat16(device))
    return torch.autocast("cuda" if "cuda" in str(device) else "cpu", torch.bfloat16, enabled)


def is_cpu_autocast_on() -> bool:
    # Before 2.4, torch has a function for each device.
    if torch.__version__ < "2.4":
        return torch.is_autocast_cpu_enabled()
    return torch.is_autocast_enabled("cpu")


def checked_device(device: torch.device | str | None) -> torch.device:
    """The named device, or by default a GPU if there is one."""
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {device!r} is not available here; try 'cpu'.") from error
    return chosen


def has_onednn_kernels() -> bool:
    """Whether this is an x86 CPU with AVX2, for which oneDNN has packed and fused kernels."""
    vectors = torch.backends.cpu.get_cpu_capability()
    return vectors in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()


def onednn_is_quicker() -> bool:
    """Than MKL, which takes torch's float32 products and leaves AVX-512 unused on AMD's CPUs."""
    return {"AuthenticAMD", "avx512f"} <= _cpu_words() and has_onednn_kernels()


def int8_device(device: torch.device | str | None) -> torch.device:
    """The CPU, if that is what was asked for and it has the kernels."""
    chosen = checked_device(device or "cpu")
    if chosen.type != "cpu" or not has_onednn_kernels():
        raise InputError("int8 runs only on x86 CPUs with AVX2; use the precision 'auto' here.")
    return chosen


def thread_pairs() -> int:
    """How much larger a piece of work must be than the one that keeps two threads busy."""
    return max(torch.get_num_threads() // 2, 1)


def is_eager_on_cpu(tensor: torch.Tensor) -> bool:
    """Whether the way to compute may depend on sizes and values at no cost.

    A traced graph must serve every input, and a GPU would have to be waited for.
    """
    # Older torch has no such check, and cannot export a counter either.
    compiling = getattr(torch.compiler, "is_compiling", bool)
    return tensor.is_cpu and not (compiling() or torch.jit.is_tracing())


def predicts_on_cpu(module: torch.nn.Module, tensor: torch.Tensor) -> bool:
    """Whether `module` may work through `tensor` in pieces, and leave out what is not wanted."""
    return not (module.training or torch.is_grad_enabled()) and is_eager_on_cpu(tensor)
