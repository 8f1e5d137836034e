"""A convolution with its BatchNorm and ReLU in one pass, on weights that are prepared once."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from mmdgcl.accel import winograd
from mmdgcl.accel.hardware import PRIVATE_OP_ERRORS, computed_type, has_onednn_kernels
from mmdgcl.accel.kept import Kept
from mmdgcl.accel.patching import predicts_on_cpu

Norm = nn.BatchNorm2d | None
# Up to so many weights are kept packed for so many sizes of map, which covers a feature pyramid.
_SMALL, _SIZES = 1 << 18, 6


def is_plain(layer: nn.Module) -> bool:
    """Return whether a layer is torch's own convolution, padded with so many zeros."""
    plain = type(layer) is nn.Conv2d and layer.padding_mode == "zeros"
    return plain and not isinstance(layer.padding, str)


def is_dense_3x3(layer: nn.Module) -> bool:
    """Return whether a layer is an ordinary 3x3 convolution that keeps its map's size."""
    if not is_plain(layer) or layer.groups != 1:
        return False
    return layer.kernel_size == (3, 3) and layer.padding == layer.stride == layer.dilation == (1, 1)


def _fused(
    weight: Tensor,
    bias: Tensor | None,
    padding: Any,
    stride: Any = (1, 1),
    dilation: Any = (1, 1),
    groups: int = 1,
) -> Callable[..., Tensor]:
    """Return `convolve(maps, relu=False)`, by oneDNN if it can be had."""
    weight = weight.contiguous(memory_format=torch.channels_last)
    form = padding, stride, dilation, groups

    @lru_cache(_SIZES)
    def packed(shape: Sequence[int]) -> Tensor:
        return torch.ops.mkldnn._reorder_convolution_weight(weight, *form, shape)

    # oneDNN's layout may depend on the map's size, and to change one into another is very slow.
    # For these it does not.
    wide = len(weight) % 128 == 0 and weight.shape[3] == 3 and (groups, *stride) == (1, 1, 1)
    if wide and torch.backends.cpu.get_cpu_capability() == "AVX512":
        with suppress(*PRIVATE_OP_ERRORS):
            weight = packed((1, weight.shape[1], 32, 32))
    by_size = not weight.is_mkldnn and weight.numel() <= _SMALL

    def convolve(maps: Tensor, relu: bool = False) -> Tensor:
        with suppress(*PRIVATE_OP_ERRORS):
            kernel = packed(maps.shape) if by_size else weight
            after = "relu" if relu else "none", list[float](), ""
            return torch.ops.mkldnn._convolution_pointwise(maps, kernel, bias, *form, *after)
        added = None if bias is None else bias.to(maps)
        result = F.conv2d(maps, weight.to_dense(), added, stride, padding, dilation, groups)
        return result.relu_() if relu else result

    return convolve


class Convolution(Kept):
    """The forward of one convolution."""

    def __call__(
        self, conv: nn.Conv2d, maps: Tensor, norm: Norm = None, relu: bool = False
    ) -> Tensor:
        """Return `conv(maps)`, and after it `norm` in eval mode and a ReLU if they are given."""
        eased = maps.ndim == 4 and predicts_on_cpu(conv, maps) and has_onednn_kernels()
        if eased and (dtype := computed_type(maps, conv.weight)):
            maps = maps.to(dtype).contiguous(memory_format=torch.channels_last)
            return self.predict(conv, maps, norm, relu)
        return _finished(type(conv).forward(conv, maps), norm, relu)

    def folded(self, conv: nn.Conv2d, norm: Any, key: Hashable, make: Callable[..., Any]) -> Any:
        """Return `make(weight, bias)` with the norm folded in, kept under `key` while they hold."""
        of_norm = (
            () if norm is None else (norm.running_mean, norm.running_var, norm.weight, norm.bias)
        )

        def fold() -> Any:
            weight, bias = conv.weight, conv.bias
            if of_norm:
                mean, variance, scale, shift = of_norm
                weight, bias = fuse_conv_bn_weights(
                    weight, bias, mean, variance, norm.eps, scale, shift
                )
            with torch.autocast("cpu", enabled=False):
                return make(weight.detach(), None if bias is None else bias.detach())

        return self.made((conv.weight, conv.bias, *of_norm), key, fold)

    def predict(self, conv: nn.Conv2d, maps: Tensor, norm: Norm, relu: bool) -> Tensor:
        """Return the outputs in the type of `maps`."""
        dtype, form = maps.dtype, (conv.padding, conv.stride, conv.dilation, conv.groups)

        def direct(weight: Tensor, bias: Tensor | None) -> Callable[..., Tensor]:
            return _fused(weight.to(dtype), bias, *form)

        def minimal(weight: Tensor, bias: Tensor | None) -> tuple[Any, ...]:
            return [_fused(each, None, (0, 1)) for each in winograd.transformed(weight)], bias

        if not _takes_winograd(conv, maps):
            return self.folded(conv, norm, dtype, direct)(maps, relu)
        parts = self.folded(conv, norm, "winograd", minimal)
        return _finished(winograd.winograd_conv2d(maps, *parts), None, relu)


def _takes_winograd(conv: nn.Conv2d, maps: Tensor) -> bool:
    fits = maps.dtype == torch.float32 and is_dense_3x3(conv)
    return fits and winograd.is_quicker(maps, conv.out_channels)


def _finished(maps: Tensor, norm: Norm, relu: bool) -> Tensor:
    maps = maps if norm is None else norm(maps)
    return maps.relu_() if relu else maps
