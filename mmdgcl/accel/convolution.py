"""A convolution with its BatchNorm and ReLU in one pass, on weights that are packed once."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmdgcl.accel import reuse, winograd
from mmdgcl.accel.hardware import PRIVATE_OP_ERRORS, has_onednn_kernels, is_eager_on_cpu
from mmdgcl.accel.matmul import in_chunks, linear
from mmdgcl.accel.patching import predicts_on_cpu

Norm = nn.BatchNorm2d | None
# Of a larger weight, only evenly spaced output channels are checked for a change on every call.
_CHECKED = 1 << 18


def is_dense(layer: nn.Module) -> bool:
    """Return whether a layer is an ordinary 1x1 or 3x3 convolution that keeps its map's size."""
    if type(layer) is not nn.Conv2d or layer.groups != 1 or layer.padding_mode != "zeros":
        return False
    form = layer.kernel_size, layer.padding
    return form in (((1, 1), (0, 0)), ((3, 3), (1, 1))) and layer.stride == layer.dilation == (1, 1)


@cache
def _probe(length: int) -> Tensor:
    return torch.randn(length, generator=torch.Generator().manual_seed(0), device="cpu")


def _fused(weight: Tensor, bias: Tensor | None = None) -> Callable[..., Tensor]:
    """Return `convolve(maps, relu=False)`, by oneDNN if it can be had."""
    weight = weight.contiguous(memory_format=torch.channels_last)
    form = [side // 2 for side in weight.shape[2:]], [1, 1], [1, 1], 1
    # Other widths get a layout that depends on the map's size, and repacking is very slow.
    packs = len(weight) % 128 == 0

    def convolve(maps: Tensor, relu: bool = False) -> Tensor:
        nonlocal weight
        with suppress(*PRIVATE_OP_ERRORS):
            ops, after = torch.ops.mkldnn, ("relu" if relu else "none", list[float](), "")
            if packs and not (plain := weight).is_mkldnn:
                weight = ops._reorder_convolution_weight(plain, *form, maps.shape)
            return ops._convolution_pointwise(maps, weight, bias, *form, *after)
        result = F.conv2d(maps, weight.to_dense(), bias, padding=form[0])
        return result.relu_() if relu else result

    return convolve


class Convolution:
    """The forward of one convolution. It is pickled without what it has packed.

    It packs the weights again whenever they, or the norm's, have changed.
    """

    def __init__(self) -> None:
        # One tuple, so that another thread sees all of it or none.
        self._kept: tuple[Tensor, dict[Any, Any]] = torch.empty(0, device="cpu"), {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def __call__(
        self, conv: nn.Conv2d, maps: Tensor, norm: Norm = None, relu: bool = False
    ) -> Tensor:
        """Return `conv(maps)`, and after it `norm` in eval mode and a ReLU if they are given."""
        autocast = torch.is_autocast_enabled("cpu")
        dtype = torch.get_autocast_dtype("cpu") if autocast else maps.dtype
        usual = is_eager_on_cpu(maps) and maps.ndim == 4 and maps.numel() and has_onednn_kernels()
        if usual and conv.weight.dtype == torch.float32 and (autocast or dtype == torch.float32):
            if predicts_on_cpu(conv, maps):
                with torch.autocast("cpu", enabled=False):
                    maps = maps.to(dtype).contiguous(memory_format=torch.channels_last)
                    return self._predict(conv, maps, norm, relu)
            if not autocast and _takes_winograd(conv, maps):
                kernels = winograd.transformed(conv.weight)
                products = [partial(F.conv2d, weight=each, padding=(0, 1)) for each in kernels]
                return _finished(winograd.winograd_conv2d(maps, products, conv.bias), norm, relu)
        return _finished(type(conv).forward(conv, maps), norm, relu)

    def made(self, conv: nn.Conv2d, norm: Any, key: Any, make: Callable[..., Any]) -> Any:
        """Return `make(weight, bias)` with the norm folded in, kept under `key` while they hold."""
        rows = conv.weight.permute(0, 2, 3, 1).flatten(1)
        scale = torch.ones(len(rows))
        bias = torch.zeros(len(rows)) if conv.bias is None else conv.bias.clone()
        if norm is not None:
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            bias = norm.bias + scale * (bias - norm.running_mean)
        # torch's version counter misses writes through `.data`, so values are projected too.
        sample = rows[:: -(-rows.numel() // _CHECKED)] @ _probe(rows.shape[1])
        version = torch.tensor([0.0 if conv.weight.is_inference() else conv.weight._version])
        marks, kept = torch.cat([sample, scale, bias, version]), self._kept
        if not torch.equal(marks, kept[0]):
            self._kept = kept = marks, {}
        if key not in kept[1]:
            kept[1][key] = make(conv.weight * scale[:, None, None, None], bias)
        return kept[1][key]

    def _predict(self, conv: nn.Conv2d, maps: Tensor, norm: Norm, relu: bool) -> Tensor:
        # Without the ReLU, a later layer may change the result in place.
        if relu and (found := reuse.stale(conv, maps)):
            result, positions = found
            rows = self._at(conv, maps, norm, positions).relu_()
            result.permute(0, 2, 3, 1).view(-1, conv.out_channels).index_copy_(0, positions, rows)
            return result
        result = self.whole(conv, maps, norm, relu)
        return reuse.keep(conv, result) if relu else result

    def whole(self, conv: nn.Conv2d, maps: Tensor, norm: Norm, relu: bool) -> Tensor:
        """Return the outputs at every position, in the type of `maps`."""
        dtype = maps.dtype

        def direct(weight: Tensor, bias: Tensor) -> Callable[..., Tensor]:
            return _fused(weight.to(dtype), bias.to(dtype))

        def minimal(weight: Tensor, bias: Tensor) -> tuple[Sequence[Any], Tensor]:
            return [_fused(each.to(dtype)) for each in winograd.transformed(weight)], bias.to(dtype)

        if not _takes_winograd(conv, maps):
            return self.made(conv, norm, ("direct", dtype), direct)(maps, relu)
        parts = self.made(conv, norm, ("winograd", dtype), minimal)
        return _finished(winograd.winograd_conv2d(maps, *parts), None, relu)

    def _at(self, conv: nn.Conv2d, maps: Tensor, norm: Norm, positions: Tensor) -> Tensor:
        """The outputs at some positions of one map, as (positions, channels)."""

        def flat(weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
            return weight.permute(0, 2, 3, 1).flatten(1).to(maps.dtype), bias.to(maps.dtype)

        weight, bias = self.made(conv, norm, ("rows", maps.dtype), flat)
        side, columns = conv.kernel_size[0], maps.shape[3]
        padded = F.pad(maps[0].permute(1, 2, 0), (0, 0, *(side // 2,) * 4)).flatten(0, 1)
        steps = torch.arange(side)
        corners = positions + positions // columns * (side - 1)
        taps = corners[:, None] + (steps[:, None] * (columns + side - 1) + steps).flatten()
        patches = padded.index_select(0, taps.flatten()).view(len(positions), -1)
        return in_chunks(lambda rows: linear(rows, weight, bias), patches)


def _takes_winograd(conv: nn.Conv2d, maps: Tensor) -> bool:
    return conv.kernel_size == (3, 3) and winograd.is_quicker(maps, conv.out_channels, maps.dtype)


def _finished(maps: Tensor, norm: Norm, relu: bool) -> Tensor:
    maps = maps if norm is None else norm(maps)
    return maps.relu_() if relu else maps
