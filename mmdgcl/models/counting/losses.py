"""Losses. Those on density take (batch, 1, height, width) people per pixel, and its target."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmdgcl.registry import MODELS


def _block_counts(density: Tensor, block: int) -> Tensor:
    # On a GPU, pooling would add up each large block in a single thread.
    height, width = density.shape[-2:]
    if height % block or width % block:
        density = F.pad(density, (0, -width % block, 0, -height % block))
    return density.unflatten(-1, (-1, block)).unflatten(-3, (-1, block)).sum((-3, -1))


def _crop_weights(density: Tensor, power: float, floor: float) -> Tensor:
    """Weights that keep dense crops from drowning out sparse ones.

    They follow the prediction: weights that followed the labels would favour undercounting.
    """
    return (density.detach().sum((1, 2, 3)) + floor) ** -power


@MODELS.register_module()
class DensityMSELoss(nn.Module):
    """MPCount's loss: the mean squared error of the density map.

    Args:
        scale: Both density maps are multiplied by this first.
        loss_weight: The weight of this loss in the total.
    """

    def __init__(self, scale: float = 1000.0, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.scale, self.loss_weight = scale, loss_weight

    def forward(self, density: Tensor, target: Tensor) -> Tensor:
        return self.loss_weight * F.mse_loss(density * self.scale, target * self.scale)


class _BlockLoss(nn.Module):
    """An error of the counts in square blocks, summed over a crop and averaged over `blocks`.

    Args:
        blocks: The blocks' sides, in pixels.
        balance: A crop that is predicted to hold n people is weighted by `(n + floor) ** -balance`.
        floor: See `balance`.
        loss_weight: The weight of this loss in the total.
    """

    def __init__(
        self,
        blocks: Sequence[int],
        balance: float = 0.5,
        floor: float = 5.0,
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__()
        self.blocks, self.balance, self.floor = blocks, balance, floor
        self.loss_weight = loss_weight

    def error(self, predicted: Tensor, true: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, density: Tensor, target: Tensor) -> Tensor:
        errors = [
            self.error(_block_counts(density, block), _block_counts(target, block)).sum((1, 2, 3))
            for block in self.blocks
        ]
        weights = _crop_weights(density, self.balance, self.floor)
        return self.loss_weight * (torch.stack(errors) * weights).mean()


@MODELS.register_module()
class BlockPoissonLoss(_BlockLoss):
    """Half the Poisson deviance of the counts in square blocks.

    Its minimum is at the expected count, so uncertain heads are not undercounted.
    """

    def error(self, predicted: Tensor, true: Tensor) -> Tensor:
        return predicted - true + torch.xlogy(true, true) - true * (predicted + 1e-8).log()


@MODELS.register_module()
class BlockL1Loss(_BlockLoss):
    """The absolute error of the counts in square blocks.

    Its minimum is at the median count, so it suits large blocks only.
    """

    def error(self, predicted: Tensor, true: Tensor) -> Tensor:
        return (predicted - true).abs()


@MODELS.register_module()
class AttentionConsistencyLoss(nn.Module):
    """The mean squared difference between two views' attention over the memory.

    Args:
        loss_weight: The weight of this loss in the total.
    """

    def __init__(self, loss_weight: float = 10.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return self.loss_weight * F.mse_loss(first, second)
