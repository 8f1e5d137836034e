"""Counting a fixed camera's frame by computing again only where the picture has changed.

A frame in which nothing has changed is skipped. Otherwise each pass of the network runs on a window
around the changes, and within it the costly layers run only at the positions whose inputs differ.
Every comparison is with what the kept values came from, so a slow change is seen once it adds up.

images  (1, 3, height, width) RGB bytes
rows    (positions, channels) one map
window  its rows and its columns, in pixels
"""

import math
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
Window = tuple[range, ...]
Run = Callable[[Tensor], Sequence[Tensor]]

# Pictures are compared in blocks of this side, which averages out a sensor's noise.
_BLOCK = 4
# Near people, a block has changed by this share of the picture's contrast, within these levels.
_THRESHOLD, _LEVELS = 0.1, (1.0, 6.0)
# Near means within so many squares of 16 pixels from one that held so much of a person.
_SQUARE, _SQUARES_AROUND, _PEOPLE = 16, 2, 0.003
# Near people and away from them: the factor on that threshold, and the share of its length by
# which a position's input has changed.
_FACTORS, _SHARES = (1.0, 3.0), (0.02, 0.1)
# Outputs are renewed so many pixels around a change, and the window reaches so far from it.
# With half of that context, the count of faint people moves by a fifth.
_RENEWED, _SEEN = 64, 192
# Beyond this share of a map, picking out a part costs more than it saves.
_MOST = 0.8
# If this share of the blocks has changed, so has every position, and none is worth keeping.
_BUSY = 0.12
# A pass of fewer pixels is mostly fixed costs, and is run whole.
_LEAST = 256 * 256
# Layers' values are kept for so many pixels of a frame's passes, at up to 130 bytes each in bf16.
_PIXELS = 3_000_000


def _blocks(image: np.ndarray) -> np.ndarray:
    full_wh = image.shape[1::-1]
    # OpenCV halves a picture twice much sooner than it quarters it.
    for factor in (_BLOCK // 2, _BLOCK):
        size_wh = [max(side // factor, 1) for side in full_wh]
        image = cv2.resize(image, size_wh, interpolation=cv2.INTER_AREA)
    return image


def _changes(blocks: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Return how far each block has changed, in thresholds."""
    contrast = cv2.meanStdDev(blocks.reshape(-1))[1].item()
    threshold = np.clip(_THRESHOLD * contrast, *_LEVELS)
    return np.maximum.reduce(cv2.split(cv2.absdiff(blocks, before))) / threshold


def _around(changed: np.ndarray, pixels: int, multiple: int) -> Window:
    """Return the least window that reaches so far from every changed block."""
    spans = []
    for places, length in zip(changed.nonzero(), changed.shape, strict=True):
        first, last = int(places.min()) * _BLOCK, int(places.max()) * _BLOCK
        start, stop = (first - pixels) // multiple, (last + pixels) // multiple + 1
        spans.append(range(max(start * multiple, 0), min(stop * multiple, length * _BLOCK)))
    return tuple(spans)


def _area(window: Window) -> int:
    return math.prod(map(len, window))


def _cut(maps: Any, part: Window, whole: Window) -> Any:
    """Return a part of (..., rows, columns) maps, which cover `whole` at any stride."""
    stride = len(whole[0]) // maps.shape[-2]
    rows, columns = (
        slice((inner.start - outer.start) // stride, (inner.stop - outer.start) // stride)
        for inner, outer in zip(part, whole, strict=True)
    )
    return maps[..., rows, columns]


@dataclass(eq=False)
class _Layers:
    """Each layer's inputs and outputs in one window, and where that is near people."""

    kept: dict[nn.Module, tuple[Tensor, Tensor]]
    near: Tensor
    shares: dict[torch.Size, Tensor] = field(default_factory=dict)

    def stale(self, rows: Tensor, before: Tensor, size: torch.Size) -> Tensor:
        """Return the positions whose inputs have changed by more than is allowed."""
        if size not in self.shares:
            near = F.interpolate(self.near.byte(), size).flatten()
            self.shares[size] = torch.where(near > 0, *_SHARES)
        limit = self.shares[size] * vector_norm(before, dim=1)
        return (vector_norm(rows - before, dim=1) > limit).nonzero()[:, 0]


class _Pass:
    """One pass of the network from frame to frame."""

    def __init__(self, size_hw: Sequence[int], multiple: int) -> None:
        self._whole = self._window = tuple(map(range, size_hw))
        self._multiple, self._outputs = multiple, list[Tensor]()
        self._blocks = np.empty(0, np.uint8)
        self._near = torch.ones(1, 1, *(side // _SQUARE for side in size_hw), dtype=torch.bool)
        self._kept: dict[Window, dict[nn.Module, Any]] = {}

    def __call__(self, run: Run, images: Tensor, keeps: bool) -> Sequence[Tensor]:
        blocks = _blocks(images[0].permute(1, 2, 0).numpy())
        window = renewed = whole = self._whole
        if self._outputs:
            near = self._near[0, 0].numpy().repeat(per := _SQUARE // _BLOCK, 0).repeat(per, 1)
            changed = _changes(blocks, self._blocks) > np.where(near, *_FACTORS)
            if not changed.any():
                return self._outputs
            keeps &= changed.mean() < _BUSY
            window = self._chosen(_around(changed, _SEEN, self._multiple))
            renewed = whole if window == whole else _around(changed, _RENEWED, self._multiple)
        self._kept = {each: self._kept.get(each, {}) for each in (whole, self._window) if keeps}
        layers = _Layers(self._kept[window], _cut(self._near, window, whole)) if keeps else None
        token = _layers.set(layers)
        try:
            found = run(_cut(images, window, whole))
        finally:
            _layers.reset(token)
        if window == whole:
            self._outputs, self._blocks = list(found), blocks
        else:
            # Earlier results may still hold the old maps.
            self._outputs = [each.clone() for each in self._outputs]
            for old, new in zip(self._outputs, found, strict=True):
                _cut(old, renewed, whole).copy_(_cut(new, renewed, window))
            old, new = (_cut(x.transpose(2, 0, 1), renewed, whole) for x in (self._blocks, blocks))
            old[:] = new
        cells, grid = self._outputs[0], self._near.shape[2:]
        people = F.interpolate(cells, grid, mode="area") * (cells.numel() / grid.numel())
        self._near = F.max_pool2d(people, 2 * _SQUARES_AROUND + 1, 1, _SQUARES_AROUND) > _PEOPLE
        return self._outputs

    def _chosen(self, needed: Window) -> Window:
        """Prefer the last window, whose layers' values are kept."""
        if _area(needed) > _MOST * _area(self._whole):
            return self._whole
        pairs = zip(needed, self._window, strict=True)
        inside = all(new[0] in last and new[-1] in last for new, last in pairs)
        if not inside or _area(self._window) > 1.5 * _area(needed):
            self._window = needed
        return self._window


class Memory:
    """What counting one camera's last frame has left."""

    def __init__(self) -> None:
        self._passes: dict[Any, _Pass] = {}
        self._last: dict[Any, _Pass] = {}
        self._sizes = Counter[torch.Size]()
        self._frame: tuple[np.ndarray, Any] | None = None

    def __call__(self, count: Callable[[np.ndarray], Result], image: np.ndarray) -> Result:
        """Return `count(image)` for the camera's next frame, which an optimized counter eases."""
        blocks, before = _blocks(image), self._frame
        if before and before[0].shape == blocks.shape and _changes(blocks, before[0]).max() <= 1:
            return before[1]
        self._frame, self._last, self._passes, self._sizes = None, self._passes, {}, Counter()
        token = _memory.set(self)
        try:
            self._frame = blocks, count(image)
        finally:
            _memory.reset(token)
            self._last = {}
        return self._frame[1]

    def next_pass(self, run: Run, images: Tensor, multiple: int) -> Sequence[Tensor]:
        """Return `run(images)`, from what the last frame's pass of this size has left."""
        self._sizes[size := images.shape[2:]] += 1
        key = size, self._sizes[size]
        self._passes[key] = self._last.pop(key) if key in self._last else _Pass(size, multiple)
        pixels = sum(each.numel() * times for each, times in self._sizes.items())
        return self._passes[key](run, images, keeps=pixels <= _PIXELS)


_memory: ContextVar[Memory | None] = ContextVar("memory", default=None)
_layers: ContextVar[_Layers | None] = ContextVar("layers", default=None)


def remembering(counter: Any, run: Run, is_local: bool, images: Tensor) -> Sequence[Tensor]:
    """Return `run(images)`, a counter's maps with its cells first, as part of a camera's frame.

    Only a counter that `is_local`, and so sees nothing of the image as a whole, gets windows.
    """
    if (memory := _memory.get()) and predicts_on_cpu(counter, images):
        size = images.shape[2:]
        if len(images) == 1 and size.numel() >= _LEAST and not any(n % _SQUARE for n in size):
            # A window's sides are multiples of this, or the image's own.
            multiple = math.lcm(counter.size_multiple, _SQUARE) if is_local else max(size)
            return memory.next_pass(run, images, multiple)
    return run(images)


def _padded(positions: Tensor) -> Tensor:
    """Repeat the last, up to one of four lengths an octave: oneDNN generates code for each."""
    step = max(1 << len(positions).bit_length() >> 3, 64)
    return F.pad(positions, (0, -len(positions) % step), value=int(positions[-1]))


def by_position(
    layer: nn.Module, function: Callable[[Tensor], Tensor], rows: Tensor, size: torch.Size
) -> Tensor:
    """Return `function(rows)`, with a camera's last values where the rows are nearly the same.

    `rows` are of a map of this `size`. The caller must change neither them nor the result.
    """
    if (layers := _layers.get()) is None:
        return function(rows)
    before, outputs = layers.kept.get(layer, (rows[:0], rows))
    if before.shape == rows.shape:
        positions = layers.stale(rows, before, size)
        if len(positions) <= _MOST * len(rows):
            if len(positions):
                positions = _padded(positions)
                before.index_copy_(0, positions, rows := rows.index_select(0, positions))
                outputs.index_copy_(0, positions, function(rows))
            return outputs
    layers.kept[layer] = rows, (outputs := function(rows))
    return outputs
