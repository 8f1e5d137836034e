"""Layers that the counter's parts share."""

from collections import OrderedDict

import torch.nn.functional as F
from torch import Tensor, nn

from mmdgcl.errors import InputError


def conv_block(in_channels: int, out_channels: int, kernel: int = 3) -> nn.Sequential:
    """Return a convolution that keeps the size, with BatchNorm and a ReLU."""
    conv = nn.Conv2d(in_channels, out_channels, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(
        OrderedDict(conv=conv, bn=nn.BatchNorm2d(out_channels), relu=nn.ReLU(inplace=True))
    )


class Enlarge(nn.Module):
    """Upsamples by a whole factor. `learned` is `nearest`, then a depthwise convolution."""

    MODES = ("bilinear", "nearest", "learned")

    def __init__(self, channels: int, factor: int, mode: str) -> None:
        super().__init__()
        if mode not in self.MODES:
            raise InputError(f"upsampling={mode!r} is unknown; choose one of {self.MODES}.")
        self.factor = factor
        self.interpolation = "bilinear" if mode == "bilinear" else "nearest"
        self.conv = None
        if mode == "learned" and factor > 1:
            size = factor + 1
            self.conv = nn.Conv2d(
                channels, channels, size, padding=factor // 2, groups=channels, bias=False
            )
            nn.init.constant_(self.conv.weight, 1 / size**2)

    def forward(self, x: Tensor) -> Tensor:
        if self.factor > 1:
            x = F.interpolate(x, scale_factor=self.factor, mode=self.interpolation)
        return x if self.conv is None else self.conv(x)
