"""Necks: from the backbone's features, finest first, to one feature.

The counter passes `in_channels` and `in_strides`. A neck states its `out_channels`, its `stride`,
and the `size_multiple` that the image's sides need.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from mmdgcl.errors import InputError
from mmdgcl.models.counting.layers import Enlarge, conv_block
from mmdgcl.registry import MODELS


@MODELS.register_module()
class MPCountDecoder(nn.Module):
    """MPCount's decoder with skip connections, and the 1x1 fusion of all its levels.

    Args:
        in_channels: The channels of each of the backbone's features.
        in_strides: Their strides.
        widths: The two convolutions' channels at each level, deepest first. With fewer levels
            than the backbone gives, the finest features go unused.
        out_channels: The channels of the fused feature.
        upsampling: `bilinear`, `nearest` or `learned`.

    Raises:
        InputError: If there are more levels than the backbone gives.
    """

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
        outs = [width for _, width in widths]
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
        self.out_channels, self.stride, self.size_multiple = out_channels, strides[-1], strides[0]

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        """Return the fused feature, at the stride of the finest level."""
        decoded = [self.levels[0](features[-1])]
        for level, enlarge, skip in zip(
            self.levels[1:], self.to_next, features[-2::-1], strict=False
        ):
            decoded.append(level(torch.cat([enlarge(decoded[-1]), skip], 1)))
        enlarged = [enlarge(x) for enlarge, x in zip(self.to_finest, decoded, strict=True)]
        return self.fuse(torch.cat(enlarged[::-1], 1))


@MODELS.register_module()
class ContextNeck(nn.Module):
    """A light top-down pyramid. A pooled level below the backbone's last takes in near heads.

    Args:
        in_channels: The channels of each of the backbone's features.
        in_strides: Their strides.
        width: The channels of each level.
        context_width: The hidden channels of the pooled level.
        out_channels: The channels of the finest level, which is the output.
        float32_output: In prediction, run the last layer in float32 whatever the precision.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        in_strides: Sequence[int],
        width: int = 128,
        context_width: int = 192,
        out_channels: int = 96,
        float32_output: bool = True,
    ) -> None:
        super().__init__()
        self.float32_output = float32_output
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
        """Return the finest level of the pyramid."""
        x = self.context(features[-1])
        for feature, enlarge, lateral, merge in zip(
            features[::-1], self.enlarge, self.lateral, self.merge, strict=True
        ):
            x = enlarge(x) + lateral(feature)
            if merge is self.merge[-1] and self.float32_output and not self.training:
                # In bfloat16 this one layer would lower every count by a tenth of a percent.
                with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
                    return merge(x.float())
            x = merge(x)
        return x


@MODELS.register_module()
class ConvNeck(nn.Module):
    """Applies 3x3 convolutions with ReLUs to the backbone's deepest feature.

    Args:
        in_channels: The channels of each of the backbone's features.
        in_strides: Their strides.
        widths: The channels of each convolution.
        enlarge: The factor by which the feature is upsampled first.
    """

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
        """Return the last convolution's feature."""
        return self.layers(features[-1])
