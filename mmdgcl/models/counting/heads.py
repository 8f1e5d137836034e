"""The density head and the patch head.

cells    (batch, 1, rows, columns) people per cell
density  (batch, 1, height, width) people per pixel
gate     (batch, 1, patch rows, patch columns) bool
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmdgcl.errors import InputError
from mmdgcl.models.counting.layers import Enlarge, conv_block
from mmdgcl.models.counting.point_losses import PointLoss
from mmdgcl.registry import MODELS

ACTIVATIONS: dict[str, Any] = {
    "relu": F.relu,
    "softplus": F.softplus,
    "abs": torch.abs,
    "none": torch.positive,
}


@MODELS.register_module()
class DensityHead(nn.Module):
    """Predicts the density map by a 1x1 convolution and an activation, always in float32.

    Args:
        in_channels: The channels of the input feature.
        in_stride: Its stride.
        losses: By name; each is called with the density and its target, and logged as `loss_NAME`.
            A `PointLoss` is called with the cells and the heads instead.
        activation: `relu`, `softplus`, `abs` or `none`.
        scale: The activation's output is people per pixel times this.
        bias: The bias's first value, or None for no bias.
        split: Each position of the feature predicts `split` x `split` cells.
        upsampling: From cells to pixels: `bilinear`, `nearest` or `learned`.

    Raises:
        InputError: The activation is unknown.
    """

    def __init__(
        self,
        in_channels: int,
        in_stride: int,
        losses: dict[str, dict[str, Any] | None],
        activation: str = "relu",
        scale: float = 1000.0,
        bias: float | None = None,
        split: int = 1,
        upsampling: str = "bilinear",
    ) -> None:
        super().__init__()
        if activation not in ACTIVATIONS:
            raise InputError(f"activation={activation!r} is unknown; use {list(ACTIVATIONS)}.")
        self.activation, self.scale, self.split = activation, scale, split
        self.stride = in_stride // split
        self.conv = nn.Conv2d(in_channels, split**2, 1, bias=bias is not None)
        if self.conv.bias is not None and bias is not None:
            nn.init.constant_(self.conv.bias, bias)
        self.enlarge = Enlarge(1, self.stride, upsampling)
        self.losses = nn.ModuleDict({k: MODELS.build(cfg) for k, cfg in losses.items() if cfg})

    def forward(self, feature: Tensor, memory: nn.Module | None) -> tuple[Tensor, Tensor | None]:
        """Return the ungated cells, and the memory's attention if there is a memory."""
        feature, attention = (feature, None) if memory is None else memory(feature)
        with torch.autocast(feature.device.type, enabled=False):
            return self.to_cells(self.conv(feature.float())), attention

    def to_cells(self, output: Tensor) -> Tensor:
        """Return people per cell, from the convolution's output."""
        output = ACTIVATIONS[self.activation](F.pixel_shuffle(output, self.split))
        return output * (self.stride**2 / self.scale)

    def density(self, cells: Tensor) -> Tensor:
        """Return the density map, in people per pixel."""
        with torch.autocast(cells.device.type, enabled=False):
            return self.enlarge(cells / self.stride**2)

    def summable(self, cells: Tensor) -> Tensor:
        """Return the coarsest map whose sum is the count; learned upsampling changes the sum."""
        return cells if self.enlarge.conv is None else self.density(cells)

    def loss(
        self, cells: Sequence[Tensor], target: Tensor, points: Sequence[Tensor] | None = None
    ) -> dict[str, Tensor]:
        """Return each loss, summed over the views."""
        densities = [self.density(view) for view in cells]
        losses = {}
        for name, loss in self.losses.items():
            if isinstance(loss, PointLoss):
                by_view = [loss(view, points, self.stride) for view in cells]
            else:
                by_view = [loss(density, target) for density in densities]
            losses[f"loss_{name}"] = torch.stack(by_view).sum()
        return losses


@MODELS.register_module()
class PatchHead(nn.Module):
    """Classifies which patches hold a head; the others' density is set to zero.

    Args:
        in_channels: The channels of the input feature.
        in_stride: Its stride.
        channels: The hidden channels.
        dropout: The channel dropout on them.
        threshold: The probability at which the gate opens.
        train_gate: `truth` opens the occupied patches and those on which the views disagree, as
            the released code does. `predicted` is the paper's Eq. 11.
        loss_weight: The weight of the patch classification loss.

    Raises:
        InputError: `train_gate` is unknown.
    """

    def __init__(
        self,
        in_channels: int,
        in_stride: int,
        channels: int = 256,
        dropout: float = 0.3,
        threshold: float = 0.5,
        train_gate: str = "truth",
        loss_weight: float = 10.0,
    ) -> None:
        super().__init__()
        if train_gate not in ("truth", "predicted"):
            raise InputError(f"train_gate={train_gate!r} is unknown; use 'truth' or 'predicted'.")
        self.stride, self.threshold = in_stride, threshold
        self.train_gate, self.loss_weight = train_gate, loss_weight
        self.hidden = conv_block(in_channels, channels)
        self.dropout = nn.Dropout2d(dropout)
        self.conv = nn.Conv2d(channels, 1, 1, bias=False)

    def forward(self, deepest: Tensor) -> Tensor:
        """Return logits, since cross-entropy on probabilities is unsafe in mixed precision."""
        hidden = self.dropout(self.hidden(deepest))
        with torch.autocast(hidden.device.type, enabled=False):
            return self.conv(hidden.float())

    def is_open(self, logits: Tensor) -> Tensor:
        """Return the gate: True for the patches that hold a head."""
        return logits.sigmoid() >= self.threshold

    def apply_gate(self, cells: Tensor, gate: Tensor, cell_stride: int) -> Tensor:
        """Return the cells, with zeros in the shut patches."""
        return cells * F.interpolate(gate.float(), scale_factor=self.stride // cell_stride)

    def loss(self, logits: Sequence[Tensor], target: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the loss summed over the views, and each view's training gate."""
        occupied = F.max_pool2d(target, self.stride) > 0
        losses = [F.binary_cross_entropy_with_logits(view, occupied.float()) for view in logits]
        gates = [self.is_open(view) for view in logits]
        if self.train_gate == "truth":
            gates = [occupied | (gates[0] != gates[-1])] * len(gates)
        return self.loss_weight * torch.stack(losses).sum(), gates
