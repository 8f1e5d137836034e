"""Quicker forwards for torch's and timm's layers."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import GELU, LayerNorm, LayerNorm2d, Mlp
from timm.models.convnext import ConvNeXtBlock
from torch import Tensor, nn

from mmdgcl.accel import reuse
from mmdgcl.accel.convolution import Convolution, is_plain
from mmdgcl.accel.hardware import computed_type
from mmdgcl.accel.kept import Kept
from mmdgcl.accel.matmul import fused_linear, in_chunks, linear, packed
from mmdgcl.accel.patching import is_replaced, predicts_on_cpu, replace


def rewrite_layers(part: nn.Module) -> None:
    """Make a part's convolutions channels-last, and rewrite them and ConvNeXt's blocks."""
    for layer in part.modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=torch.channels_last)
        if is_plain(layer):
            replace(layer, "forward", Convolution())
        elif type(layer) is nn.Sequential and any(map(is_plain, layer)):
            replace(layer, "forward", _sequential)
        elif _is_plain_convnext_block(layer):
            replace(layer, "forward", _convnext_block, Kept())


def rewrite_linear_layers(model: nn.Module) -> None:
    """Send a model's fully connected layers to the quicker matmul library."""
    for layer in model.modules():
        if type(layer) is nn.Linear:
            replace(layer, "forward", _linear)


def in_turn(layers: Iterable[nn.Module], x: Tensor) -> Tensor:
    """Predict by layers in turn, each rewritten convolution with its BatchNorm and ReLU."""
    todo: list[Any] = list(layers)
    while todo:
        layer = todo.pop(0)
        if is_plain(layer) and is_replaced(layer, "forward"):
            norm = todo.pop(0) if todo and _is_fixed_norm(todo[0]) else None
            relu = todo.pop(0) if todo and type(todo[0]) is nn.ReLU else None
            x = layer.forward(x, norm, relu is not None)
        else:
            x = layer(x)
    return x


def _is_fixed_norm(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.BatchNorm2d
        and not layer.training
        and (layer.affine and layer.track_running_stats)
    )


def _is_plain_convnext_block(block: nn.Module) -> bool:
    if type(block) is not ConvNeXtBlock or block.gamma is None or type(block.mlp) is not Mlp:
        return False
    inner = {type(block.mlp.fc1), type(block.mlp.fc2), type(block.mlp.act), type(block.shortcut)}
    plain = inner <= {nn.Conv2d, nn.Linear, GELU, nn.Identity} and GELU in inner
    plain = plain and block.mlp.fc1.bias is not None and block.mlp.fc2.bias is not None
    return plain and type(block.norm) in (LayerNorm2d, LayerNorm)


def _linear(layer: nn.Linear, x: Tensor) -> Tensor:
    return linear(x, layer.weight, layer.bias)


def _sequential(layers: nn.Sequential, x: Any) -> Any:
    if isinstance(x, Tensor) and predicts_on_cpu(layers, x):
        return in_turn(layers, x)
    return nn.Sequential.forward(layers, x)


def _convnext_block(block: Any, kept: Kept, x: Tensor) -> Tensor:
    """Run the MLP on a few positions at a time, so that its wide hidden map stays in the cache."""
    first, second, gamma, norm = block.mlp.fc1, block.mlp.fc2, block.gamma, block.norm
    if not (predicts_on_cpu(block, x) and (dtype := computed_type(x, gamma))):
        return type(block).forward(block, x)

    def cast() -> tuple[Tensor, ...]:
        weights = first.weight.flatten(1), second.weight.flatten(1) * gamma[:, None]
        return *(packed(each.to(dtype)) for each in weights), second.bias * gamma

    widen, narrow, bias = kept.made((first.weight, second.weight, second.bias, gamma), dtype, cast)
    mixed = block.conv_dw(x).permute(0, 2, 3, 1)

    def mlp(rows: Tensor) -> Tensor:
        rows = F.layer_norm(rows, norm.normalized_shape, norm.weight, norm.bias, norm.eps)
        return fused_linear(fused_linear(rows, widen, first.bias, gelu=True), narrow, bias)

    change = reuse.by_position(block, partial(in_chunks, mlp), mixed.flatten(0, 2), x.shape[2:])
    return x + change.view(mixed.shape).permute(0, 3, 1, 2)
