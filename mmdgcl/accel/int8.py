"""Convolution in 8-bit integers, by oneDNN's kernels for x86.

The scale of the activations is measured on each input, so nothing is calibrated beforehand and no
image's result depends on another's.
"""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from mmdgcl.accel.hardware import PRIVATE_OP_ERRORS, has_native_int8, thread_pairs
from mmdgcl.accel.layers import is_dense_3x3
from mmdgcl.accel.patching import predicts_on_cpu, replace

# Without VNNI two products are added in 16 bits, and 2 x 255 x 63 just fits.
_LARGEST_WEIGHT = 63
# Values that become bytes at once, so that the steps between stay in the cache.
_CHUNK = 1 << 18
# On a thinner layer, rounding the input takes longer than the integers save.
_LEAST_CHANNELS = 96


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


class Int8Convolution:
    """The forward of one 3x3 convolution, with weights rounded at one scale an output channel.

    It packs the weights again whenever they have changed, and is pickled without them.
    """

    _FORM = [1, 1], [1, 1], [1, 1], 1  # stride, padding, dilation, groups

    def __init__(self) -> None:
        # One tuple, so that another thread sees all of it or none.
        self._kept: tuple[Tensor, Tensor, tuple[Tensor, ...]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def _packed(self, weight: Tensor) -> tuple[Tensor, ...]:
        # torch's version counter misses writes through `.data`, so the values are projected.
        rows, kept = weight.permute(0, 2, 3, 1).flatten(1), self._kept
        if kept is None or not torch.equal(rows @ kept[0], kept[1]):
            scales = weight.abs().amax((1, 2, 3)).clamp(min=1e-20) / (_LARGEST_WEIGHT - 1)
            rounded = round_kernels(weight / scales[:, None, None, None]).char().contiguous()
            packed = torch.ops.onednn.qconv_prepack(rounded, scales, 1.0, 1, *self._FORM)
            probe = torch.randn(rows.shape[1], generator=torch.Generator().manual_seed(0))
            zeros = torch.zeros(len(weight), dtype=torch.int64)
            self._kept = kept = probe, rows @ probe, (packed, scales, zeros)
        return kept[2]

    def __call__(self, conv: nn.Conv2d, maps: Tensor) -> Tensor:
        """Return the convolution of `maps`, in the precision that it would have without int8."""
        if predicts_on_cpu(conv, maps):
            dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
            output: tuple[object, ...] = 1.0, 0, dtype, "none", [], ""
            with suppress(*PRIVATE_OP_ERRORS), torch.autocast("cpu", enabled=False):
                convolve = torch.ops.onednn.qconv2d_pointwise
                weights = *self._packed(conv.weight), conv.bias
                inputs = to_bytes(maps.contiguous(memory_format=torch.channels_last))
                return convolve(*inputs, *weights, *self._FORM, *output)
        return type(conv).forward(conv, maps)


def rewrite_in_int8(model: nn.Module) -> int:
    """Move to int8 the convolutions that are quicker so, and return how many there are.

    These are the wide 3x3 ones, and only with VNNI: without it Winograd's way is quicker.
    """
    chosen = [
        layer
        for layer in model.modules()
        if has_native_int8() and isinstance(layer, nn.Conv2d) and is_dense_3x3(layer)
        if min(layer.in_channels, layer.out_channels) >= _LEAST_CHANNELS
    ]
    for layer in chosen:
        replace(layer, "forward", Int8Convolution())
    return len(chosen)
