"""Counting a fixed camera's frame by computing again only where the picture has changed.

Each pass of the network keeps its layers' outputs. The next frame's pass of the same size gives
them new values around what changed, and takes the rest as it is. A position is compared with the
picture that its values came from, so a slow change is seen once it has added up.

images  (1, 3, height, width) RGB bytes
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmdgcl.accel.patching import predicts_on_cpu

Result = TypeVar("Result")

# Pictures are compared in blocks of this side, which averages out a sensor's noise.
_BLOCK = 4
# A block has changed by this share of the picture's contrast, within these grey levels.
_THRESHOLD, _LEVELS = 0.1, (1.0, 6.0)
# Changes spread: by so many blocks, and then by so many of a layer's own positions.
_BLOCKS_AROUND, _POSITIONS_AROUND = 3, 2
# Beyond this share of a layer's positions, picking them out costs more than it saves.
_MOST = 0.7
# Layers' outputs are kept for so many pixels of a frame's passes, at about 50 bytes each.
_PIXELS = 5_000_000


@dataclass(eq=False)
class _Pass:
    blocks: Tensor
    outputs: Any = None
    layers: dict[nn.Module, Tensor] = field(default_factory=dict)
    changed: Tensor | None = None
    positions: dict[torch.Size, Tensor] = field(default_factory=dict)

    def changes(self, blocks: Tensor) -> Tensor:
        """(1, 1, rows, columns): 1 where `blocks` differ from this pass's."""
        threshold = (_THRESHOLD * blocks.std()).clamp(*_LEVELS)
        return ((blocks - self.blocks).abs_().amax(1, True) > threshold).float()


def _blocks(image: np.ndarray) -> Tensor:
    size_wh = [max(side // _BLOCK, 1) for side in image.shape[1::-1]]
    small = cv2.resize(np.ascontiguousarray(image), size_wh, interpolation=cv2.INTER_AREA)
    return torch.from_numpy(small).permute(2, 0, 1)[None].contiguous().float()


class Memory:
    """What counting one camera's last frame has left."""

    def __init__(self) -> None:
        self.last: list[_Pass] = []
        self.now: list[_Pass] = []
        self._frame: _Pass | None = None

    def __call__(self, count: Callable[[np.ndarray], Result], image: np.ndarray) -> Result:
        """Return `count(image)` for the camera's next frame, which an optimized counter eases."""
        blocks, before = _blocks(image), self._frame
        if before and before.blocks.shape == blocks.shape and not before.changes(blocks).any():
            return before.outputs
        token, self._frame = _memory.set(self), None
        try:
            self._frame = _Pass(blocks, count(image))
        finally:
            _memory.reset(token)
            self.last, self.now = self.now, []
        return self._frame.outputs


_memory: ContextVar[Memory | None] = ContextVar("memory", default=None)
_pass: ContextVar[_Pass | None] = ContextVar("pass", default=None)


def _widened(mask: Tensor, by: int) -> Tensor:
    return F.max_pool2d(mask, 2 * by + 1, 1, by)


def remembering(
    model: nn.Module, run: Callable[[Tensor], Sequence[Tensor]], by_position: bool, images: Tensor
) -> Sequence[Tensor]:
    """Return `run(images)`, from the last frame's values wherever the picture is the same.

    Args:
        model: The counter.
        run: One pass of its network.
        by_position: Whether each layer sees the whole map once. If not, all or nothing is reused.
        images: Those of the pass.
    """
    memory = _memory.get()
    if memory is None or len(images) != 1 or not predicts_on_cpu(model, images):
        return run(images)
    blocks = _blocks(images[0].permute(1, 2, 0).numpy())
    changes = {p: p.changes(blocks) for p in memory.last if p.blocks.shape == blocks.shape}
    this = min(changes, key=lambda each: float(changes[each].sum()), default=_Pass(blocks))
    if this in changes:
        memory.last.remove(this)
        this.changed, this.positions = _widened(changes[this], _BLOCKS_AROUND), {}
    if sum(each.blocks[0, 0].numel() for each in (*memory.now, this)) * _BLOCK**2 > _PIXELS:
        by_position, this.layers = False, {}
    if this.changed is None or this.changed.any():
        renewed = this.changed if by_position else None
        this.blocks = blocks if renewed is None else torch.where(renewed > 0, blocks, this.blocks)
        token = _pass.set(this if by_position else None)
        try:
            this.outputs = run(images)
        finally:
            _pass.reset(token)
    memory.now.append(this)
    return this.outputs


def stale(layer: nn.Module, maps: Tensor) -> tuple[Tensor, Tensor] | None:
    """Return what a layer kept and the flat positions to compute again, or None to compute all."""
    this, size = _pass.get(), maps.shape[2:]
    if this is None or this.changed is None or layer not in this.layers:
        return None
    if size not in this.positions:
        mask = _widened(F.adaptive_max_pool2d(this.changed, size), _POSITIONS_AROUND)
        this.positions[size] = mask.flatten().nonzero()[:, 0]
    positions = this.positions[size]
    return (this.layers[layer], positions) if len(positions) <= _MOST * size.numel() else None


def keep(layer: nn.Module, output: Tensor, copy: bool = False) -> Tensor:
    """Keep a layer's output for the next frame, if there is a camera, and return it."""
    if this := _pass.get():
        this.layers[layer] = output.clone() if copy else output
    return output
