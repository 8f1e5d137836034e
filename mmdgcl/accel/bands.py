"""Running a convolutional map in bands of rows, and only where its output is wanted."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def _crop(maps: Tensor, stride: int, top: int, bottom: int, left: int, right: int) -> Tensor:
    return maps[..., top * stride : bottom * stride, left * stride : right * stride]


def _wanted_boxes(wanted: Tensor, bands: int) -> list[tuple[int, int, int, int]]:
    """Return top, bottom, left and right of what is wanted in each band of rows."""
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
    """Return `function(*inputs)`, right where it is `wanted` and perhaps zero elsewhere.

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
            whole = torch.empty(shape, dtype=part.dtype, memory_format=torch.channels_last)
            if not wanted.all():
                whole.zero_()
        kept = _crop(part, stride, box[0] - top, box[1] - top, box[2] - left, box[3] - left)
        _crop(whole, stride, *box).copy_(kept)
        del part, kept
    assert whole is not None
    return whole
