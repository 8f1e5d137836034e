"""Quicker ways to compute a model's layers. Its weights and their keys stay as they are."""

import torch
from torch import Tensor, nn

from mmdgcl.accel.hardware import is_cpu_autocast_on, is_eager_on_cpu
from mmdgcl.accel.products import linear
from mmdgcl.accel.winograd import best_side, winograd_conv2d


class Conv3x3(nn.Conv2d):
    """Takes Winograd's way where that is quicker: on large float32 maps on the CPU."""

    def forward(self, x: Tensor) -> Tensor:
        in_float32 = x.dtype == torch.float32 and not is_cpu_autocast_on()
        if is_eager_on_cpu(x) and in_float32 and x.ndim == 4:
            # In training, rounding can tip thresholds such as the error mask's.
            side = best_side(x.shape, self.out_channels, finest=self.training)
            if side is not None:
                return winograd_conv2d(x, self.weight, self.bias, side)
        return super().forward(x)


class _Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def speed_up_convolutions(model: nn.Module) -> None:
    """Turns each plain 3x3 convolution that keeps its map's size into a `Conv3x3`, in place."""
    for layer in model.modules():
        if type(layer) is nn.Conv2d:
            form = layer.kernel_size, layer.stride, layer.padding, layer.dilation
            plain = layer.groups == 1 and layer.padding_mode == "zeros"
            if plain and form == ((3, 3), (1, 1), (1, 1), (1, 1)):
                layer.__class__ = Conv3x3


def speed_up_detector(model: nn.Module) -> None:
    """For a two-stage detector that will run on the CPU; any other model is left as it is.

    The maps become channels-last. RoIAlign undoes that, but other heads may not expect it.
    """
    if hasattr(model, "roi_head"):
        for layer in model.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = _Linear
        for name, part in model.named_children():
            if name in ("backbone", "neck", "rpn_head"):
                speed_up_convolutions(part)
                for layer in part.modules():
                    if isinstance(layer, nn.Conv2d):
                        layer.to(memory_format=torch.channels_last)
