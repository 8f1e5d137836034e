"""Batch samplers."""

import math
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any

from torch.utils.data import Sampler

from mmdgcl.registry import DATA_SAMPLERS


@DATA_SAMPLERS.register_module()
class FullBatchSampler(Sampler[list[int]]):
    """Fills an epoch's last batch from its start, so each step is full however few the images.

    Args:
        sampler: The sampler of images; the Runner passes it.
        batch_size: The images of a step on this process.
        steps: Steps an epoch, for a schedule that does not depend on the number of images. By
            default an epoch is one pass.
    """

    def __init__(self, sampler: Any, batch_size: int, steps: int | None = None) -> None:
        self.sampler, self.batch_size, self.steps = sampler, batch_size, steps

    def __len__(self) -> int:
        return self.steps or math.ceil(len(self.sampler) / self.batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        indices = cycle(self.sampler)
        for _ in range(len(self)):
            yield list(islice(indices, self.batch_size))
