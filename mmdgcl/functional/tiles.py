"""Running a convolutional map over a large image piece by piece."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def _spans(length: int, tile: int, halo: int) -> list[tuple[int, int, int, int]]:
    """(start, stop) of each window and of the part of it that is kept; the kept parts abut."""
    spans, kept_from = [], 0
    while kept_from < length:
        start = max(kept_from - halo, 0)
        stop = min(start + tile, length)
        kept_to = stop if stop == length else stop - halo
        spans.append((start, stop, kept_from, kept_to))
        kept_from = kept_to
    return spans


def map_tiles(
    function: Callable[[Tensor], Sequence[Tensor]], images: Tensor, tile: int, halo: int
) -> list[Tensor]:
    """Return `function(images)`, without giving it more than `tile` x `tile` pixels at once.

    Each output position comes from exactly one tile. The image's sides, `tile` and `halo` must be
    multiples of the function's largest stride.

    Args:
        function: From a batch of images to maps at any strides.
        images: (batch, channels, height, width).
        tile: The side of a tile in pixels, more than twice `halo`.
        halo: The margin that a tile sees around the part of it that is kept.
    """
    assert tile > 2 * halo
    height, width = images.shape[-2:]
    if height * width <= tile * tile:
        return list(function(images))
    rows = []
    for top, bottom, y0, y1 in _spans(height, tile, halo):
        row = []
        for left, right, x0, x1 in _spans(width, tile, halo):
            kept = []
            for output in function(images[..., top:bottom, left:right]):
                stride = (bottom - top) // output.shape[-2]
                ys = slice((y0 - top) // stride, (y1 - top) // stride)
                kept.append(output[..., ys, (x0 - left) // stride : (x1 - left) // stride])
            row.append(kept)
        rows.append([torch.cat(parts, -1) for parts in zip(*row, strict=True)])
    return [torch.cat(parts, -2) for parts in zip(*rows, strict=True)]
