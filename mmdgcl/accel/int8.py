"""Convolution in 8-bit integers, by oneDNN's kernels for x86.

The scale of the activations is measured on each input, so nothing is calibrated beforehand and no
image's result depends on another's.
"""

from contextlib import suppress

import torch
from torch import Tensor, nn

from mmdgcl.accel.convolution import Convolution, Norm, is_dense
from mmdgcl.accel.hardware import PRIVATE_OP_ERRORS, has_native_int8, thread_pairs
from mmdgcl.accel.patching import replace

# Without VNNI two products are added in 16 bits, and 2 x 255 x 63 just fits.
_LARGEST_WEIGHT = 63
# Values that become bytes at once, so that the steps between stay in the cache.
_CHUNK = 1 << 18
# On a thinner layer or a smaller map, rounding the input takes longer than the integers save.
_LEAST_CHANNELS, _LEAST_WORK = 96, 3e7
_FORM = [1, 1], [1, 1], [1, 1], 1  # stride, padding, dilation, groups


def to_bytes(values: Tensor) -> tuple[Tensor, float, int]:
    """Return bytes, a scale and a zero point, with `values` close to `scale * (bytes - zero)`."""
    low, high = min(float(values.amin()), 0.0), max(float(values.amax()), 0.0)
    # One level is spare, since the zero point is rounded.
    scale = max(high - low, 1e-20) / 254
    zero = round(-low / scale) if scale < float("inf") else 0
    result, offset = torch.empty_like(values, dtype=torch.uint8), torch.tensor(zero + 0.5)
    rows = max(_CHUNK * thread_pairs() * values.shape[-2] // values.numel(), 1)
    for part, out in zip(values.split(rows, -2), result.split(rows, -2), strict=True):
        # torch has a vectorised cast for each of these steps, and none for both at once.
        out.copy_(torch.add(offset, part.float(), alpha=1 / scale).int())
    return result, scale, zero


def round_kernels(weight: Tensor) -> Tensor:
    """Return whole numbers within 1 of the weights that keep each kernel's sum to within 1/2.

    Rounded one by one, an edge filter would answer to flat areas, and a count adds those up.
    """
    sums = weight.flatten(2).cumsum(2).round()
    return sums.diff(dim=2, prepend=torch.zeros_like(sums[..., :1])).view(weight.shape)


def _quantized(weight: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
    """The packed weights at one scale an output channel, with the scales, zero points and bias."""
    scales = weight.abs().amax((1, 2, 3)).clamp(min=1e-20) / (_LARGEST_WEIGHT - 1)
    rounded = round_kernels(weight / scales[:, None, None, None]).char().contiguous()
    packed = torch.ops.onednn.qconv_prepack(rounded, scales, 1.0, 1, *_FORM)
    return packed, scales, torch.zeros(len(weight), dtype=torch.int64), bias


class Int8Convolution(Convolution):
    """The forward of one 3x3 convolution, in integers on maps that are large enough to gain."""

    def whole(self, conv: nn.Conv2d, maps: Tensor, norm: Norm, relu: bool) -> Tensor:
        """Return the outputs at every position, in the type of `maps`."""
        if maps.numel() * conv.out_channels >= _LEAST_WORK:
            output: tuple[object, ...] = 1.0, 0, maps.dtype, "relu" if relu else "none", [], ""
            with suppress(*PRIVATE_OP_ERRORS):
                convolve = torch.ops.onednn.qconv2d_pointwise
                weights = self.made(conv, norm, "int8", _quantized)
                return convolve(*to_bytes(maps), *weights, *_FORM, *output)
        return super().whole(conv, maps, norm, relu)


def rewrite_in_int8(model: nn.Module) -> int:
    """Move to int8 the convolutions that are quicker so, and return how many there are.

    These are the wide 3x3 ones, and only with VNNI: without it Winograd's way is quicker.
    """
    chosen = [
        layer
        for layer in model.modules()
        if has_native_int8() and isinstance(layer, nn.Conv2d) and is_dense(layer)
        if layer.kernel_size == (3, 3) and min(layer.weight.shape[:2]) >= _LEAST_CHANNELS
    ]
    for layer in chosen:
        replace(layer, "forward", Int8Convolution())
    return len(chosen)
