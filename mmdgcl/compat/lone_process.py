"""Running a model as if no other process existed."""

from contextlib import AbstractContextManager

import torch

from mmdgcl.compat.patching import overridden


def as_lone_process() -> AbstractContextManager[None]:
    """Hide the process group from this thread.

    Many of mmdet's heads average their loss's divisor across processes (`reduce_mean`) and have
    no switch for it. One image's loss would then depend on the others' images, and a process
    with one image more would wait for ever.
    """
    return overridden(torch.distributed, "is_initialized", lambda: False)
