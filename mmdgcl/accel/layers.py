"""Quicker forwards for torch's and timm's layers. They keep nothing from one call to the next."""

from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import GELU, LayerNorm, LayerNorm2d, Mlp
from timm.models.convnext import ConvNeXtBlock
from torch import Tensor, nn

from mmdgcl.accel.hardware import is_eager_on_cpu, thread_pairs
from mmdgcl.accel.matmul import fused_linear, linear
from mmdgcl.accel.patching import predicts_on_cpu, replace
from mmdgcl.accel.winograd import best_side, winograd_conv2d

# Values of a map that go through a block's MLP at once.
_CHUNK = 1 << 18


def rewrite_layers(part: nn.Module) -> None:
    """Make a part's convolutions channels-last, and rewrite its 3x3 ones and ConvNeXt blocks."""
    for layer in part.modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=torch.channels_last)
        if is_dense_3x3(layer):
            replace(layer, "forward", _conv3x3)
        elif _is_plain_convnext_block(layer):
            replace(layer, "forward", _convnext_block)


def rewrite_linear_layers(model: nn.Module) -> None:
    """Send a model's fully connected layers to the quicker matmul library."""
    for layer in model.modules():
        if type(layer) is nn.Linear:
            replace(layer, "forward", _linear)


def is_dense_3x3(layer: nn.Module) -> bool:
    """Return whether a layer is an ordinary 3x3 convolution that keeps its map's size."""
    if type(layer) is not nn.Conv2d or layer.groups != 1 or layer.padding_mode != "zeros":
        return False
    return layer.kernel_size == (3, 3) and layer.stride == layer.padding == layer.dilation == (1, 1)


def _is_plain_convnext_block(block: nn.Module) -> bool:
    if type(block) is not ConvNeXtBlock or block.gamma is None or type(block.mlp) is not Mlp:
        return False
    inner = {type(block.mlp.fc1), type(block.mlp.fc2), type(block.mlp.act), type(block.shortcut)}
    plain = inner <= {nn.Conv2d, nn.Linear, GELU, nn.Identity} and GELU in inner
    return plain and type(block.norm) in (LayerNorm2d, LayerNorm)


def _linear(layer: nn.Linear, x: Tensor) -> Tensor:
    return linear(x, layer.weight, layer.bias)


def _conv3x3(conv: nn.Conv2d, x: Tensor) -> Tensor:
    """Take Winograd's way where that is quicker: on large float32 maps on the CPU."""
    in_float32 = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if is_eager_on_cpu(x) and in_float32 and x.ndim == 4:
        # In training, rounding can tip thresholds such as the error mask's.
        side = best_side(x.shape, conv.out_channels, finest=conv.training)
        if side is not None:
            return winograd_conv2d(x, conv.weight, conv.bias, side)
    return type(conv).forward(conv, x)


def _convnext_block(block: Any, x: Tensor) -> Tensor:
    """Run the MLP on a few rows at a time, so that its wide hidden map stays in the cache."""
    if not predicts_on_cpu(block, x):
        return type(block).forward(block, x)
    mixed, norm = block.conv_dw(x), block.norm
    result = torch.empty_like(mixed, dtype=block.gamma.dtype)
    widen, narrow = (
        (fc.weight.flatten(1).to(mixed.dtype), None if fc.bias is None else fc.bias.to(mixed.dtype))
        for fc in (block.mlp.fc1, block.mlp.fc2)
    )
    rows = max(_CHUNK * thread_pairs() // max(x[:, :, 0].numel(), 1), 1)
    bands = (maps.permute(0, 2, 3, 1).split(rows, 1) for maps in (mixed, x, result))
    for part, shortcut, out in zip(*bands, strict=True):
        part = F.layer_norm(part, norm.normalized_shape, norm.weight, norm.bias, norm.eps)
        change = fused_linear(fused_linear(part, *widen, gelu=True), *narrow)
        torch.addcmul(shortcut, change, block.gamma, out=out)
    return result
