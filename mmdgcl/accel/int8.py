"""Convolution in 8-bit integers, by oneDNN's kernels for x86.

The scale of the activations is measured on each input, so nothing is calibrated beforehand and no
image's result depends on another's.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmdgcl.accel.hardware import thread_pairs

# Without VNNI two products are added in 16 bits, and 2 x 255 x 63 just fits. With the same limit
# everywhere, a count does not depend on the processor.
_LARGEST_WEIGHT = 63
# Values that become bytes at once, so that the steps between stay in the cache.
_CHUNK = 1 << 18


def to_bytes(values: Tensor) -> tuple[Tensor, float, int]:
    """Bytes, a scale and a zero point, with `values` close to `scale * (bytes - zero)`."""
    low, high = min(float(values.amin()), 0.0), max(float(values.amax()), 0.0)
    # One level is spare, since the zero point is rounded.
    scale = max(high - low, 1e-20) / 254
    zero = round(-low / scale) if scale < float("inf") else 0
    result, offset = torch.empty_like(values, dtype=torch.uint8), torch.tensor(zero + 0.5)
    rows = max(_CHUNK * thread_pairs() * values.shape[-2] // values.numel(), 1)
    for part, out in zip(values.split(rows, -2), result.split(rows, -2), strict=True):
        # torch has a vectorised cast for each of these steps, and none for both at once.
        out.copy_(torch.add(offset, part, alpha=1 / scale).int())
    return result, scale, zero


def round_kernels(weight: Tensor) -> Tensor:
    """Whole numbers, each within 1 of its weight, that keep each kernel's sum to within a half.

    Rounded one by one, an edge filter would answer to flat areas, and a count adds those up.
    """
    sums = weight.flatten(2).cumsum(2).round()
    return sums.diff(dim=2, prepend=torch.zeros_like(sums[..., :1])).view(weight.shape)


class Int8Kernel:
    """A convolution's weights, rounded with one scale for each output channel."""

    def __init__(
        self, weight: Tensor, stride: Sequence[int], padding: Sequence[int], dilation: Sequence[int]
    ) -> None:
        self._form = list(stride), list(padding), list(dilation), 1
        self._scales = weight.abs().amax((1, 2, 3)).clamp(min=1e-20) / (_LARGEST_WEIGHT - 1)
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)
        rounded = round_kernels(weight / self._scales[:, None, None, None]).char().contiguous()
        self._packed = torch.ops.onednn.qconv_prepack(rounded, self._scales, 1.0, 1, *self._form)

    def __call__(self, maps: Tensor, bias: Tensor | None) -> Tensor:
        """From float32 to float32."""
        inputs = to_bytes(maps.contiguous(memory_format=torch.channels_last))
        weights = self._packed, self._scales, self._zeros, bias
        output: tuple[object, ...] = 1.0, 0, torch.float32, "none", [], ""
        return torch.ops.onednn.qconv2d_pointwise(*inputs, *weights, *self._form, *output)
