"""Convolution in 8-bit integers, by oneDNN's kernels for x86.

The scale of the activations is measured on each input, so nothing is calibrated beforehand and no
image's result depends on another's.
"""

from contextlib import suppress
from functools import partial

import torch
from torch import Tensor, nn

from mmdgcl.accel.convolution import Convolution, Norm, is_dense_3x3
from mmdgcl.accel.hardware import PRIVATE_OP_ERRORS, has_native_int8, thread_pairs
from mmdgcl.accel.patching import replace

_LARGEST_WEIGHT = 127
# Values that become bytes at once, so that the steps between stay in the cache.
_CHUNK = 1 << 20
# On a thinner layer or a smaller map, rounding the input takes longer than the integers save.
_LEAST_CHANNELS, _LEAST_WORK = 64, 5e7
_FORM = [1, 1], [1, 1], [1, 1], 1  # stride, padding, dilation, groups


def to_bytes(values: Tensor) -> tuple[Tensor, float, int]:
    """Return bytes, a scale and a zero point, with `values` close to `scale * (bytes - zero)`.

    `values` must be contiguous.
    """
    low, high = (float(end) for end in values.aminmax())
    low, high = min(low, 0.0), max(high, 0.0)
    # One level is spare, since the zero point is rounded.
    scale = max(high - low, 1e-20) / 254
    zero = round(-low / scale) if scale < float("inf") else 0
    # Around this offset float32 holds whole numbers only, in its last bits, so adding it rounds.
    result, offset = torch.empty_like(values, dtype=torch.uint8), torch.tensor(1.5 * 2**23 + zero)
    parts = (each.view(-1).split(_CHUNK * thread_pairs()) for each in (values, result))
    for part, out in zip(*parts, strict=True):
        part = part.to(torch.float32, copy=True)
        out.copy_(torch.add(offset, part, alpha=1 / scale, out=part).view(torch.int32))
    return result, scale, zero


def round_kernels(weight: Tensor) -> Tensor:
    """Return whole numbers within 1 of the weights that keep each kernel's sum to within 1/2.

    Rounded one by one, an edge filter would answer to flat areas, and a count adds those up.
    """
    sums = weight.flatten(2).cumsum(2).round()
    return sums.diff(dim=2, prepend=torch.zeros_like(sums[..., :1])).view(weight.shape)


def _quantized(shifted: bool, weight: Tensor, bias: Tensor | None) -> tuple[Tensor | None, ...]:
    """The packed weights at one scale an output channel, with the scales, zero points and bias."""
    scales = weight.abs().amax((1, 2, 3)).clamp(min=1e-20) / (_LARGEST_WEIGHT - 1)
    rounded = round_kernels(weight / scales[:, None, None, None]).char().contiguous()
    packed = torch.ops.onednn.qconv_prepack(rounded, scales, 1.0, int(shifted), *_FORM)
    return packed, scales, torch.zeros(len(weight), dtype=torch.int64), bias


class Int8Convolution(Convolution):
    """The forward of one 3x3 convolution, in integers on maps that are large enough to gain."""

    def predict(self, conv: nn.Conv2d, maps: Tensor, norm: Norm, relu: bool) -> Tensor:
        """Return the outputs in the type of `maps`."""
        if len(maps) > 1:
            return torch.cat([self.predict(conv, one, norm, relu) for one in maps.split(1)])
        if maps.numel() * conv.out_channels >= _LEAST_WORK:
            output: tuple[object, ...] = 1.0, 0, maps.dtype, "relu" if relu else "none", [], ""
            with suppress(*PRIVATE_OP_ERRORS):
                convolve = torch.ops.onednn.qconv2d_pointwise
                values, scale, zero = to_bytes(maps.permute(0, 2, 3, 1))
                # The weights' layout depends on whether the input has a zero point.
                weights = self.folded(conv, norm, zero > 0, partial(_quantized, zero > 0))
                return convolve(values.permute(0, 3, 1, 2), scale, zero, *weights, *_FORM, *output)
        return super().predict(conv, maps, norm, relu)


def rewrite_in_int8(model: nn.Module) -> int:
    """Move to int8 the convolutions that are quicker so, and return how many there are.

    These are the wide 3x3 ones, and only with VNNI: without it, sums of products overflow.
    """
    chosen = [
        layer
        for layer in model.modules()
        if has_native_int8() and isinstance(layer, nn.Conv2d) and is_dense_3x3(layer)
        if min(layer.weight.shape[:2]) >= _LEAST_CHANNELS
    ]
    for layer in chosen:
        replace(layer, "forward", Int8Convolution())
    return len(chosen)
