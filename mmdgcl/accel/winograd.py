"""3x3 convolution on the CPU by Winograd's minimal filtering (Lavin and Gray, CVPR 2016).

A tile of m x m outputs takes (m + 2)^2 multiplications per channel pair, not 9 m^2. torch's CPU
kernels do not use this. Here every step is one of its matmuls or gathers.

maps    (batch, channels, rows, columns), channels last
tiles   (size * size, tiles, channels)
"""

import math
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmdgcl.accel.hardware import onednn_is_quicker, thread_pairs
from mmdgcl.accel.matmul import batched_linear

# By the side of a tile: where polynomials are evaluated, besides infinity. These round least.
_POINTS = {4: (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2), 6: (0, 1, -1, 1 / 2, -1 / 2, 2, -2)}
# Tiles go in chunks that stay in the cache, but that are long enough for a quick matmul.
_CHUNK_TILES, _CHUNK_VALUES = 192, (1_000_000, 3_600_000)
# Transformed kernels are up to seven times larger, so wide layers go in groups of channels.
_KERNEL_VALUES = 5 << 20
_kept = threading.local()


@cache
def _matrices(side: int) -> tuple[np.ndarray, ...]:
    """Toom-Cook's transforms of the input, the kernel and the output."""

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[side], count, increasing=True), np.eye(count)[-1]])

    transforms = np.linalg.inv(powers(side + 2)).T, np.kron(powers(3), powers(3)), powers(side).T
    return tuple(np.ascontiguousarray(matrix, np.float32) for matrix in transforms)


def _scratch(name: str, *shape: int) -> Tensor:
    """Return this thread's reusable buffer; allocating anew costs a tenth of the time."""
    kept, size = vars(_kept), math.prod(shape)
    if name not in kept or len(kept[name]) < size:
        # A tensor made in inference mode could not be written to outside it.
        with torch.inference_mode(False):
            kept[name] = torch.empty(size, dtype=torch.float32, device="cpu")
    return kept[name][:size].view(shape)


def best_side(shape: torch.Size, out_channels: int, finest: bool = False) -> int | None:
    """Return the quickest side of a tile for this shape, or None if plain convolution is quicker.

    Rounding errors are twice those of plain convolution with a side of 4, and nine times with 6.
    `finest` allows only 4.
    """
    batch, channels, rows, columns = shape
    pairs = channels * out_channels

    def cost(side: int) -> float:
        # In multiply-adds of a matmul; the constants are measured.
        tiles = batch * -(-rows // side) * -(-columns // side)
        each = pairs + 40 * (channels + out_channels)
        return (side + 2) ** 2 * (tiles * each + 70 * pairs) + 3e7

    # The larger tile's kernels would not stay in the cache of a wide layer.
    side = min(_POINTS, key=cost) if pairs <= 256 * 256 and not finest else 4
    # Plain convolution is oneDNN's, and the transforms are MKL's.
    share = 0.35 if onednn_is_quicker() else 0.7
    return side if cost(side) < share * 9 * pairs * batch * rows * columns else None


class _Tiling:
    """Splits feature maps of one size into chunks of rows of tiles, and holds their buffers."""

    def __init__(self, shape: torch.Size, side: int, channels: int, name: str) -> None:
        batch, _, rows, columns = shape
        self.side, self.columns = side, columns
        down, self.across = -(-rows // side), -(-columns // side)
        # Each tile's pixels, by their number; -1 is padding.
        pixels = torch.arange(batch * rows * columns, dtype=torch.int32).view(batch, rows, columns)
        margins = (1, self.across * side + 1 - columns, 1, down * side + 1 - rows)
        windows = F.pad(pixels, margins, value=-1).unfold(1, side + 2, side)
        windows = windows.unfold(2, side + 2, side).flatten(0, 1)
        values = (side + 2) ** 2 * channels
        fewest, most = (limit // values for limit in _CHUNK_VALUES)
        tiles = min(max(_CHUNK_TILES, fewest), most)
        count = -(-len(windows) // max(tiles * thread_pairs() // self.across, 1))
        self._chunks = windows.tensor_split(count)
        self._room = list(_scratch(name, 2, len(self._chunks[0]) * self.across * values))

    def __iter__(self) -> Iterator[Tensor]:
        """Pixel numbers, as (side + 2, side + 2, rows of tiles, tiles across)."""
        return (chunk.permute(2, 3, 0, 1) for chunk in self._chunks)

    def room(self, *shape: int) -> Tensor:
        """Return a scratch buffer that stays valid until the call after the next."""
        self._room.reverse()
        return self._room[0][: math.prod(shape)].view(shape)

    def gather(self, maps: Tensor, pixels: Tensor) -> Tensor:
        numbers, channels = pixels.flatten(), maps.shape[1]
        tiles = self.room(len(numbers), channels)
        torch.index_select(_by_pixel(maps), 0, numbers.clamp(min=0), out=tiles)
        tiles.index_fill_(0, (numbers < 0).nonzero()[:, 0], 0)
        return tiles.view(len(pixels) ** 2, -1, channels)

    def transform(self, matrix: Tensor, tiles: Tensor) -> Tensor:
        """`matrix @ tile @ matrix.T` for each tile and channel."""
        (after, before), (_, count, channels) = matrix.shape, tiles.shape
        length = count * channels
        half = torch.mm(matrix, tiles.view(before, -1), out=self.room(after, before * length))
        whole = self.room(after, after, length)
        torch.bmm(matrix.expand(after, -1, -1), half.view(after, before, length), out=whole)
        return whole.view(after * after, count, channels)

    def scatter(self, tiles: Tensor, pixels: Tensor, maps: Tensor, add: bool) -> Tensor:
        """Writes or adds tiles of outputs into `maps`, and returns the part written."""
        inner = pixels[1:-1, 1:-1]
        places = torch.arange(inner.numel()).view(inner.shape).permute(2, 0, 3, 1).flatten(2)
        places = places[inner[:, 0, :, 0].T >= 0][:, : self.columns].flatten()
        part = _by_pixel(maps).narrow(0, int(inner[0, 0, 0, 0]), len(places))
        out = self.room(*part.shape) if add else part
        torch.index_select(tiles.flatten(0, 1), 0, places, out=out)
        return part.add_(out) if add else part


def _by_pixel(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).view(-1, maps.shape[1])


def _convolve(maps: Tensor, weight: Tensor, bias: Tensor | None, side: int) -> Tensor:
    to_input, to_kernel, to_output = map(torch.from_numpy, _matrices(side))
    outputs = len(weight)
    shape = len(maps), outputs, *maps.shape[2:]
    result = torch.empty(shape, dtype=maps.dtype, memory_format=torch.channels_last)
    groups = -(-len(to_kernel) * weight[..., 0, 0].numel() // _KERNEL_VALUES)
    parts = list(zip(maps.chunk(groups, 1), weight.chunk(groups, 1), strict=True))
    tiling = _Tiling(maps.shape, side, max(parts[0][0].shape[1], outputs), "input")
    for index, (group, taps) in enumerate(parts):
        kernels = _scratch("kernels", len(to_kernel), *taps.shape[:2])
        taps = _scratch("input", 3, 3, *taps.shape[:2]).copy_(taps.permute(2, 3, 0, 1))
        torch.mm(to_kernel, taps.view(9, -1), out=kernels.flatten(1))
        for pixels in tiling:
            tiles = tiling.transform(to_input, tiling.gather(group, pixels))
            products = batched_linear(tiles, kernels, tiling.room(*tiles.shape[:2], outputs))
            tiles = tiling.transform(to_output, products)
            written = tiling.scatter(tiles, pixels, result, add=index > 0)
            if bias is not None and index == 0:
                written += bias
    return result


def _weight_gradient(maps: Tensor, upstream: Tensor, side: int) -> Tensor:
    to_input, to_kernel, to_output = map(torch.from_numpy, _matrices(side))
    channels, outputs = maps.shape[1], upstream.shape[1]
    kernels = _scratch("kernels", len(to_kernel), outputs, channels)
    below = _Tiling(maps.shape, side, max(channels, outputs), "input")
    above = _Tiling(maps.shape, side, max(channels, outputs), "upstream")
    for index, pixels in enumerate(below):
        tiles = below.transform(to_input, below.gather(maps, pixels))
        pulls = above.transform(to_output.T, above.gather(upstream, pixels[1:-1, 1:-1]))
        kernels.baddbmm_(pulls.mT, tiles, beta=min(index, 1))
    return (to_kernel.T @ kernels.flatten(1)).view(3, 3, outputs, channels).permute(2, 3, 0, 1)


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor | None, side: int) -> Tensor:
        ctx.save_for_backward(maps, weight)
        ctx.side = side
        return _convolve(maps, weight, bias, side)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (maps, weight), needs = ctx.saved_tensors, ctx.needs_input_grad
        upstream = upstream.contiguous(memory_format=torch.channels_last)
        turned = weight.flip(2, 3).transpose(0, 1)
        return (
            _convolve(upstream, turned, None, ctx.side) if needs[0] else None,
            _weight_gradient(maps, upstream, ctx.side) if needs[1] else None,
            upstream.sum((0, 2, 3)) if needs[2] else None,
            None,
        )


def winograd_conv2d(maps: Tensor, weight: Tensor, bias: Tensor | None, side: int) -> Tensor:
    """Return `F.conv2d(maps, weight, bias, padding=1)` in float32; differentiable once."""
    return _Winograd.apply(maps.contiguous(memory_format=torch.channels_last), weight, bias, side)
