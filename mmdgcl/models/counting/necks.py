"""Necks: from the backbone's features, finest first, to one feature.

The counter passes `in_channels` and `in_strides`. A neck states its `out_channels`, its `stride`,
and the `size_multiple` that the image's sides need. One that `takes_gate` may also be given the
open patches, as (batch, 1, rows, columns), and need not be right outside them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmdgcl.accel.hardware import autocast, predicts_on_cpu
from mmdgcl.errors import InputError
from mmdgcl.functional.tiles import map_bands
from mmdgcl.models.counting.layers import Enlarge, conv_block
from mmdgcl.registry import MODELS

# In prediction, a level takes so many positions at once, and joins so many values of its skip.
_BAND, _JOINED = 12_288, 1 << 20


@MODELS.register_module()
class MPCountDecoder(nn.Module):
    """MPCount's decoder with skips, and the 1x1 fusion of all its levels.

    Args:
        widths: The two convolutions' channels at each level, deepest first. With fewer levels
            than the backbone gives, the finest features go unused.
    """

    takes_gate = True

    def __init__(
        self,
        in_channels: Sequence[int],
        in_strides: Sequence[int],
        widths: Sequence[Sequence[int]] = ((1024, 512), (512, 256), (256, 128)),
        out_channels: int = 256,
        upsampling: str = "bilinear",
    ) -> None:
        super().__init__()
        if len(widths) > len(in_channels):
            raise InputError(
                f"The neck has {len(widths)} levels but the backbone gives {len(in_channels)}; "
                "shorten model.neck.widths or extend model.backbone.out_indices."
            )
        skips, strides = in_channels[::-1][: len(widths)], in_strides[::-1][: len(widths)]
        self.level_channels = outs = [width for _, width in widths]
        self.levels = nn.ModuleList(
            nn.Sequential(conv_block(below + skip, hidden), conv_block(hidden, width))
            for below, skip, (hidden, width) in zip([0, *outs], skips, widths, strict=False)
        )
        self.to_next = nn.ModuleList(
            Enlarge(width, coarse // fine, upsampling)
            for width, (coarse, fine) in zip(outs, pairwise(strides), strict=False)
        )
        self.to_finest = nn.ModuleList(
            Enlarge(width, stride // strides[-1], upsampling)
            for width, stride in zip(outs, strides, strict=True)
        )
        self.fuse = conv_block(sum(outs), out_channels, 1)
        self.learned = upsampling == "learned"
        self.out_channels, self.stride, self.size_multiple = out_channels, strides[-1], strides[0]
        # In positions of the deepest level: how far each level sees, and then the fusion.
        seen = (2 * fine + coarse // 2 for coarse, fine in pairwise(strides))
        self._halos = [2, *(-(-pixels // strides[0]) for pixels in seen), 1]

    def forward(self, features: Sequence[Tensor], gate: Tensor | None = None) -> Tensor:
        deepest, last = features[-1], len(self.levels)

        def run(step: int, function: Callable[..., Tensor], inputs: list[Tensor]) -> Tensor:
            if not predicts_on_cpu(self, deepest):
                return function(*inputs)
            wanted = torch.ones(deepest.shape[-2:]) if gate is None else gate.any(0)[0].float()
            reach = sum(self._halos[step + 1 :])
            wanted = F.max_pool2d(wanted[None], 2 * reach + 1, 1, reach)[0] > 0
            # The fusion holds more at once, and its halo costs little.
            bands = -(-inputs[-1][0, 0].numel() * (4 if step == last else 1) // _BAND)
            return map_bands(function, inputs, wanted, self._halos[step], bands)

        decoded: list[Tensor] = []
        for step in range(last):
            inputs = [*decoded[-1:], features[-1 - step]]
            decoded.append(run(step, partial(self._level, step), inputs))
        return run(last, self._fused, decoded)

    def _level(self, index: int, *inputs: Tensor) -> Tensor:
        x = self._joined(self.to_next[index - 1], *inputs) if index else inputs[0]
        # Block by block, so that the joined maps are freed early.
        for block in self.levels[index].children():
            x = block(x)
        return x

    def _joined(self, enlarge: nn.Module, below: Tensor, skip: Tensor) -> Tensor:
        def join(below: Tensor, skip: Tensor) -> Tensor:
            return torch.cat([enlarge(below), skip], 1)

        if not predicts_on_cpu(self, skip):
            return join(below, skip)
        everywhere = torch.ones(below.shape[-2:], dtype=torch.bool)
        return map_bands(join, [below, skip], everywhere, 1, -(-skip.numel() // _JOINED))

    def _fused(self, *decoded: Tensor) -> Tensor:
        # The fusion's input channels run from the finest level to the deepest.
        conv: Any
        conv, norm, activation = self.fuse
        weights = conv.weight.split(self.level_channels[::-1], 1)[::-1]
        # Fixed upsampling commutes with a 1x1 convolution, which is cheaper before it.
        parts = (
            F.conv2d(enlarge(x), weight) if self.learned else enlarge(F.conv2d(x, weight))
            for x, weight, enlarge in zip(decoded, weights, self.to_finest, strict=True)
        )
        fused = next(parts)
        for part in parts:
            fused += part
        if conv.bias is not None:
            fused += conv.bias[:, None, None]
        return activation(norm(fused))


@MODELS.register_module()
class ContextNeck(nn.Module):
    """A light top-down pyramid. A pooled level below the backbone's last takes in near heads."""

    def __init__(
        self,
        in_channels: Sequence[int],
        in_strides: Sequence[int],
        width: int = 128,
        context_width: int = 192,
        out_channels: int = 96,
    ) -> None:
        super().__init__()
        self.context = nn.Sequential(
            nn.AvgPool2d(2),
            conv_block(in_channels[-1], context_width),
            conv_block(context_width, width),
        )
        strides = [2 * in_strides[-1], *in_strides[::-1]]
        self.enlarge = nn.ModuleList(
            Enlarge(width, coarse // fine, "nearest") for coarse, fine in pairwise(strides)
        )
        self.lateral = nn.ModuleList(conv_block(c, width, 1) for c in in_channels[::-1])
        self.merge = nn.ModuleList(conv_block(width, width) for _ in in_channels[1:])
        self.merge.append(conv_block(width, out_channels))
        self.out_channels, self.stride, self.size_multiple = out_channels, strides[-1], strides[0]

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        x = self.context(features[-1])
        for feature, enlarge, lateral, merge in zip(
            features[::-1], self.enlarge, self.lateral, self.merge, strict=True
        ):
            x = enlarge(x) + lateral(feature)
            if merge is self.merge[-1] and not self.training:
                # In bfloat16 this one layer would lower every count by a tenth of a percent.
                with autocast("fp32", x.device):
                    return merge(x.float())
            x = merge(x)
        return x


@MODELS.register_module()
class ConvNeck(nn.Module):
    """3x3 convolutions with ReLUs on the deepest feature, after enlarging it `enlarge` times."""

    def __init__(
        self,
        in_channels: Sequence[int],
        in_strides: Sequence[int],
        widths: Sequence[int] = (512, 256),
        enlarge: int = 1,
    ) -> None:
        super().__init__()
        self.layers = nn.Sequential(Enlarge(in_channels[-1], enlarge, "bilinear"))
        for before, after in pairwise([in_channels[-1], *widths]):
            self.layers.extend([nn.Conv2d(before, after, 3, padding=1), nn.ReLU(inplace=True)])
        self.out_channels, self.size_multiple = widths[-1], in_strides[-1]
        self.stride = in_strides[-1] // enlarge

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        return self.layers(features[-1])
