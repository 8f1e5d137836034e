"""3x3 convolution by Winograd's minimal filtering along the columns (Lavin and Gray, CVPR 2016).

Four rows of outputs take six 1x3 convolutions, which is half the multiplications. Those are
torch's own, and both transforms are matmuls of whole rows. Rounding errors are twice as large.
It is for prediction in float32: in bfloat16, or with a backward pass, the transforms cost more.

maps  (batch, channels, rows, columns), channels last
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmdgcl.accel.hardware import thread_pairs

# Where polynomials are evaluated, besides infinity. These round less than whole numbers do.
_POINTS = (0, 3 / 4, -3 / 4, 3 / 2, -3 / 2)
_ROWS = 4
# Positions of one convolution: few enough to stay in the cache.
_CHUNK = 1536
# The harmonic mean of the input and output channels from which the transforms pay.
_LEAST_WIDTH = 128


def _powers(count: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


def _transforms() -> list[Tensor]:
    """Toom-Cook's transforms of the input, the kernel and the output."""
    to_input = np.linalg.inv(_powers(_ROWS + 2)).T
    leading = np.array([[row[np.abs(row) > 1e-9][-1]] for row in to_input])
    matrices = (to_input / leading).round(9), _powers(3) * leading, _powers(_ROWS).T
    return [torch.tensor(each, dtype=torch.float32, device="cpu") for each in matrices]


_TO_INPUT, _TO_KERNEL, _TO_OUTPUT = _transforms()


def is_quicker(maps: Tensor, out_channels: int) -> bool:
    """Return whether the multiplications that are saved outweigh the transforms."""
    batch, channels, rows, columns = maps.shape
    wide = 2 * channels * out_channels >= _LEAST_WIDTH * (channels + out_channels)
    return wide and rows >= 3 * _ROWS and batch * rows * columns * channels * out_channels >= 3e7


def transformed(weight: Tensor) -> Sequence[Tensor]:
    """Return the six 1x3 kernels of a 3x3 one."""
    return torch.einsum("kr,oirc->koic", _TO_KERNEL, weight)[:, :, :, None].unbind()


def winograd_conv2d(
    maps: Tensor, products: Sequence[Callable[[Tensor], Tensor]], bias: Tensor | None
) -> Tensor:
    """Return `F.conv2d(maps, weight, bias, padding=1)`.

    Args:
        maps: In float32.
        products: Each convolves with one of `transformed(weight)`, padding the columns by 1.
        bias: One value for each output channel.
    """
    batch, channels, rows, columns = maps.shape
    lines, whole = maps.permute(0, 2, 3, 1).flatten(2), None
    tiles = _CHUNK * thread_pairs() // (batch * columns)
    for top in range(0, rows, step := max(tiles, 1) * _ROWS):
        bottom = min(top + step, rows)
        window = lines[:, max(top - 1, 0) : bottom + 1]
        margins = int(top == 0), (bottom == rows) * (1 + -rows % _ROWS)
        window = F.pad(window, (0, 0, *margins)) if any(margins) else window
        inputs = _TO_INPUT @ window.unfold(1, _ROWS + 2, _ROWS).mT
        outputs = [
            product(each.contiguous().permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(2)
            for product, each in zip(
                products, inputs.unflatten(3, (columns, channels)).unbind(2), strict=True
            )
        ]
        result = _TO_OUTPUT @ torch.stack(outputs, 2)
        result = result.flatten(1, 2)[:, : bottom - top].unflatten(2, (columns, -1))
        whole = result.new_empty(batch, rows, *result.shape[2:]) if whole is None else whole
        whole[:, top:bottom] = result if bias is None else result.add_(bias)
    assert whole is not None
    return whole.permute(0, 3, 1, 2)
