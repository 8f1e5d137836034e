"""Rewrites of the layers of a model that will only predict."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from timm.layers import GELU, LayerNorm2d, Mlp
from timm.models.convnext import ConvNeXtBlock
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from mmdgcl.accel.convolutions import Conv3x3
from mmdgcl.accel.hardware import has_native_int8, predicts_on_cpu, thread_pairs
from mmdgcl.accel.int8 import Int8Kernel
from mmdgcl.accel.products import PackedLinear

# Values of a map that go through a block's perceptron at once.
_CHUNK = 1 << 18


def _is_plain_conv(layer: nn.Module | None) -> bool:
    return type(layer) in (nn.Conv2d, Conv3x3)


def fold_batch_norms(model: nn.Module) -> None:
    """Folds each BatchNorm into its convolution, in the containers whose order we know."""
    for parent in list(model.modules()):
        children: dict[str, Any] = dict(parent.named_children())
        pairs = list(pairwise(children)) if type(parent) is nn.Sequential else []
        if type(parent).__module__ == "timm.models.resnet":
            pairs = [(f"conv{n}", f"bn{n}") for n in (1, 2, 3)]
        for first, second in pairs:
            conv: Any = children.get(first)
            norm: Any = children.get(second)
            if _is_plain_conv(conv) and type(norm) is nn.BatchNorm2d:
                terms: Any = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
                conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *terms)
                setattr(parent, second, nn.Identity())


class _ChunkedConvNeXtBlock(ConvNeXtBlock):
    """The perceptron's hidden map, four times the block's own, never leaves the cache."""

    def forward(self, x: Tensor) -> Tensor:
        if not predicts_on_cpu(self, x):
            return super().forward(x)
        mixed, result = self.conv_dw(x), torch.empty_like(x, dtype=torch.float32)
        rows = max(_CHUNK * thread_pairs() // x[:, :, 0].numel(), 1)
        gamma: Any = self.gamma
        bands = (maps.split(rows, 2) for maps in (mixed, x, result))
        for part, shortcut, out in zip(*bands, strict=True):
            change = self._perceptron(self.norm(part))
            torch.addcmul(shortcut, change, gamma[:, None, None], out=out)
        return result

    @cached_property
    def _packed(self) -> dict[torch.dtype, list[PackedLinear]]:
        return {}

    def _perceptron(self, x: Tensor) -> Tensor:
        layers: Any = self.mlp.fc1, self.mlp.fc2
        if not (PackedLinear.takes(x.dtype) and all(map(_is_plain_conv, layers))):
            return self.mlp(x)
        if x.dtype not in self._packed:
            self._packed[x.dtype] = [
                PackedLinear(layer.weight.flatten(1), layer.bias, x.dtype, layer is layers[0])
                for layer in layers
            ]
        widen, narrow = self._packed[x.dtype]
        return narrow(widen(x.permute(0, 2, 3, 1))).permute(0, 3, 1, 2)


def chunk_perceptrons(model: nn.Module) -> None:
    for block in model.modules():
        if type(block) is ConvNeXtBlock and block.use_conv_mlp and block.gamma is not None:
            parts = type(block.norm), type(block.mlp), type(block.shortcut)
            if parts == (LayerNorm2d, Mlp, nn.Identity) and type(block.mlp.act) is GELU:
                block.__class__ = _ChunkedConvNeXtBlock


class _Int8Conv2d(nn.Conv2d):
    @cached_property
    def _kernel(self) -> Int8Kernel:
        padding: Any = self.padding
        return Int8Kernel(self.weight, self.stride, padding, self.dilation)

    def forward(self, x: Tensor) -> Tensor:
        return self._kernel(x, self.bias)


def use_int8(model: nn.Module) -> int:
    """Moves to 8-bit integers the convolutions that gain by it, and says how many did.

    Those on pixels and those that give the answer are thin, so they stay as they are. Without
    native int8, so do wide 3x3 ones, which Winograd's way makes quicker than integers would.
    """
    chosen = [
        layer
        for layer in model.modules()
        if isinstance(layer, nn.Conv2d) and _is_plain_conv(layer)
        if layer.groups == 1 and layer.padding_mode == "zeros" and isinstance(layer.padding, tuple)
        if min(layer.in_channels, layer.out_channels) >= 32
        if has_native_int8() or not (type(layer) is Conv3x3 and layer.in_channels >= 128)
    ]
    for layer in chosen:
        layer.__class__ = _Int8Conv2d
    return len(chosen)
