"""Counting a fixed camera's frame by computing again only where the picture has changed.

A layer that treats each position alone keeps its inputs and outputs. In the next frame's pass of
the same size, it runs only where its input differs from the kept one. So a change spreads as far
as it matters and no further, and a slow one is seen once it has added up.

images  (1, 3, height, width) RGB bytes
rows    (positions, channels) one map
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.linalg import vector_norm

from mmdgcl.accel.patching import predicts_on_cpu

Result = TypeVar("Result")

# Whole frames are compared in blocks of this side, which averages out a sensor's noise.
_BLOCK = 4
# A block has changed by this share of the picture's contrast, within these grey levels.
_THRESHOLD, _LEVELS = 0.1, (1.0, 6.0)
# A position has changed by this share of its input's length: away from people, and near them.
_AWAY, _NEAR = 0.1, 0.02
# Near means within so many squares of 16 pixels from one that held so much of a person.
_SQUARE, _SQUARES_AROUND, _PEOPLE = 16, 2, 0.01
# Beyond this share of a layer's positions, picking them out costs more than it saves.
_MOST = 0.8
# Layers' values are kept for so many pixels of a frame's passes, at 72 bytes each in bfloat16.
_PIXELS = 5_000_000


@dataclass(eq=False)
class _Pass:
    """Each layer's inputs and outputs, and the share by which each square may differ from them."""

    layers: dict[nn.Module, tuple[Tensor, Tensor]] = field(default_factory=dict)
    allowed: Tensor = field(default_factory=lambda: torch.zeros(1, 1, 1, 1))
    by_size: dict[torch.Size, Tensor] = field(default_factory=dict)

    def found(self, cells: Tensor, size_hw: Sequence[int]) -> None:
        """Note where this pass has found people."""
        grid = [max(side // _SQUARE, 1) for side in size_hw]
        people = F.adaptive_avg_pool2d(cells, grid) * (cells.numel() / (grid[0] * grid[1]))
        around = F.max_pool2d(people, 2 * _SQUARES_AROUND + 1, 1, _SQUARES_AROUND)
        self.allowed, self.by_size = torch.where(around > _PEOPLE, _NEAR, _AWAY), {}

    def stale(self, rows: Tensor, before: Tensor, size: torch.Size) -> Tensor:
        """Return the positions whose inputs have changed by more than is allowed."""
        if size not in self.by_size:
            self.by_size[size] = F.interpolate(self.allowed, size).flatten()
        limit = self.by_size[size] * vector_norm(before, dim=1)
        return (vector_norm(rows - before, dim=1) > limit).nonzero()[:, 0]


class Memory:
    """What counting one camera's last frame has left."""

    def __init__(self) -> None:
        self.passes: dict[Any, _Pass] = {}
        self._last: dict[Any, _Pass] = {}
        self._sizes = Counter[torch.Size]()
        self._frame: tuple[np.ndarray, Any] | None = None

    def __call__(self, count: Callable[[np.ndarray], Result], image: np.ndarray) -> Result:
        """Return `count(image)` for the camera's next frame, which an optimized counter eases."""
        size_wh = [max(side // _BLOCK, 1) for side in image.shape[1::-1]]
        blocks = cv2.resize(np.ascontiguousarray(image), size_wh, interpolation=cv2.INTER_AREA)
        if self._frame and self._frame[0].shape == blocks.shape:
            change = cv2.norm(blocks, self._frame[0], cv2.NORM_INF)
            if change <= np.clip(_THRESHOLD * blocks.std(), *_LEVELS):
                return self._frame[1]
        self._frame, self._last, self.passes, self._sizes = None, self.passes, {}, Counter()
        token = _memory.set(self)
        try:
            self._frame = blocks, count(image)
        finally:
            _memory.reset(token)
            self._last = {}
        return self._frame[1]

    def next_pass(self, size: torch.Size) -> _Pass | None:
        """Return what is kept of the pass at this size, or None past the limit on memory."""
        self._sizes[size] += 1
        if sum(each.numel() * times for each, times in self._sizes.items()) > _PIXELS:
            return None
        key = size, self._sizes[size]
        return self.passes.setdefault(key, self._last.pop(key, None) or _Pass())


_memory: ContextVar[Memory | None] = ContextVar("memory", default=None)
_pass: ContextVar[_Pass | None] = ContextVar("pass", default=None)


def remembering(
    model: nn.Module, run: Callable[[Tensor], Sequence[Tensor]], images: Tensor
) -> Sequence[Tensor]:
    """Return `run(images)`, a pass of a counter that gives its cells first, as a camera's next."""
    memory, size = _memory.get(), images.shape[2:]
    if memory is None or len(images) != 1 or not predicts_on_cpu(model, images):
        return run(images)
    if (this := memory.next_pass(size)) is None:
        return run(images)
    token = _pass.set(this)
    try:
        outputs = run(images)
    finally:
        _pass.reset(token)
    this.found(outputs[0], size)
    return outputs


def by_position(
    layer: nn.Module, function: Callable[[Tensor], Tensor], rows: Tensor, size: torch.Size
) -> Tensor:
    """Return `function(rows)`, with a camera's last values where the rows are nearly the same.

    `rows` are of a map of this `size`. The caller must change neither them nor the result.
    """
    if (this := _pass.get()) is None:
        return function(rows)
    before, outputs = this.layers.get(layer, (rows[:0], rows))
    if before.shape == rows.shape:
        positions = this.stale(rows, before, size)
        if len(positions) <= _MOST * len(rows):
            if len(positions):
                before.index_copy_(0, positions, rows := rows.index_select(0, positions))
                outputs.index_copy_(0, positions, function(rows))
            return outputs
    this.layers[layer] = rows, (outputs := function(rows))
    return outputs
