"""Running a convolutional map over a large image piece by piece."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from mmdgcl.accel.allocation import large_empty, trim_heap

# After making so many values, the pieces have left enough holes in the heap to give back.
_TRIM_AFTER = 5 << 20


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
    """`function(images)`, never given more than `tile` x `tile` pixels at once.

    Each output position comes from exactly one tile, which sees `halo` pixels around it. The
    image's sides, `tile` and `halo` must be multiples of the function's largest stride.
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


def _crop(maps: Tensor, stride: int, top: int, bottom: int, left: int, right: int) -> Tensor:
    return maps[..., top * stride : bottom * stride, left * stride : right * stride]


def _wanted_boxes(wanted: Tensor, bands: int) -> list[tuple[int, int, int, int]]:
    """Top, bottom, left and right of what is wanted in each band of rows."""
    boxes = []
    for rows in torch.arange(len(wanted)).tensor_split(bands):
        ys, xs = wanted[rows].nonzero().T
        if len(ys):
            top, bottom = int(rows[ys[0]]), int(rows[ys[-1]])
            boxes.append((top, bottom + 1, int(xs.min()), int(xs.max()) + 1))
    return boxes


def map_bands(
    function: Callable[..., Tensor], inputs: Sequence[Tensor], wanted: Tensor, halo: int, bands: int
) -> Tensor:
    """`function(*inputs)` in bands of rows, right where it is `wanted` and perhaps zero elsewhere.

    `wanted` is a (rows, columns) mask of cells that are whole positions of the inputs and of the
    output. `function` must see no further than `halo` cells.
    """
    rows, columns = wanted.shape
    # With nothing wanted, one cell tells the output's form.
    boxes = _wanted_boxes(wanted, bands) or [(0, 1, 0, 1)]
    whole = None
    for box in boxes:
        top, left = max(box[0] - halo, 0), max(box[2] - halo, 0)
        window = top, min(box[1] + halo, rows), left, min(box[3] + halo, columns)
        part = function(*(_crop(x, x.shape[-2] // rows, *window) for x in inputs))
        if window == (0, rows, 0, columns):
            return part
        stride = part.shape[-2] // (window[1] - top)
        if whole is None:
            shape = (*part.shape[:2], rows * stride, columns * stride)
            whole = large_empty(*shape, dtype=part.dtype, channels_last=True)
            if not wanted.all():
                whole.zero_()
        kept = _crop(part, stride, box[0] - top, box[1] - top, box[2] - left, box[3] - left)
        _crop(whole, stride, *box).copy_(kept)
        del part, kept
    assert whole is not None
    if whole.numel() > _TRIM_AFTER:
        trim_heap()
    return whole
