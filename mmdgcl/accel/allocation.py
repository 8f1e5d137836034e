"""Memory for large tensors on the CPU."""

import ctypes
import math
import mmap
import sys
import weakref
from collections import deque
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

_HUGE_PAGE = 2 << 20
# Two, since accumulated gradients may hold one while the next is made.
_spare: deque[Tensor] = deque(maxlen=2)


@cache
def _has_huge_pages() -> bool:
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    return setting.is_file() and "[never]" not in setting.read_text()


def large_empty(
    *shape: int, dtype: torch.dtype = torch.float32, channels_last: bool = False
) -> Tensor:
    """`torch.empty` on the CPU, in huge pages that go back to the system when it is freed.

    torch's own takes a page fault every 4 KiB, or else stays in the heap and splinters it.
    """
    size = math.prod(shape) * dtype.itemsize
    layout = torch.channels_last if channels_last else torch.contiguous_format
    if size < 4 * _HUGE_PAGE or not _has_huge_pages():
        return torch.empty(shape, dtype=dtype, device="cpu", memory_format=layout)
    pages = mmap.mmap(-1, size + -size % _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_HUGEPAGE)
    storage = torch.frombuffer(pages, dtype=torch.uint8, count=size).untyped_storage()
    strides = torch.empty(shape, device="meta", memory_format=layout).stride()
    # Not a view, since autograd forbids changing in place a view that a `Function` returns.
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)


def trim_heap() -> None:
    """Gives freed memory back. glibc seldom reuses torch's aligned blocks for others as large."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def recycled_empty(size: int) -> Tensor:
    """Memory that serves again once nothing refers to it. Fresh pages cost more than the sums."""
    room = _spare.pop() if _spare else None
    if room is None or len(room) != size:
        room = large_empty(size)
    lent = room.numpy()
    weakref.finalize(lent, _spare.append, room)
    return torch.from_numpy(lent)
