"""Losses on the head points themselves. `DensityHead` gives them its cells, not the density."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmdgcl.functional.point_losses import bayesian_loss, transport_loss, variation_loss
from mmdgcl.registry import MODELS


class PointLoss(nn.Module):
    """The mean over crops of `of_crop`, in float32."""

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def of_crop(self, cells: Tensor, points_xy: Tensor, stride: int) -> Tensor:
        raise NotImplementedError

    def forward(self, cells: Tensor, points: Sequence[Tensor], stride: int) -> Tensor:
        """`cells` is (batch, 1, rows, columns); `points` holds each crop's (heads, 2)."""
        with torch.autocast(cells.device.type, enabled=False):
            crops = zip(cells[:, 0].float(), points, strict=True)
            losses = [self.of_crop(crop, heads, stride) for crop, heads in crops]
        return self.loss_weight * torch.stack(losses).mean()


@MODELS.register_module()
class BayesianLoss(PointLoss):
    """The Bayesian loss (Ma et al., ICCV 2019), which asks for an expected count of one a head.

    Args:
        sigma: The standard deviation of each head's Gaussian likelihood, in pixels.
        margin: Cells more than half this many pixels from every head are background. None leaves
            the background out.
        loss_weight: The weight of this loss in the total.
    """

    def __init__(
        self, sigma: float = 8.0, margin: float | None = 96.0, loss_weight: float = 1.0
    ) -> None:
        super().__init__(loss_weight)
        self.sigma, self.margin = sigma, margin

    def of_crop(self, cells: Tensor, points_xy: Tensor, stride: int) -> Tensor:
        return bayesian_loss(cells, points_xy, stride, self.sigma, self.margin)


@MODELS.register_module()
class DMCountLoss(PointLoss):
    """DM-Count's loss (Wang et al., NeurIPS 2020).

    It adds the count's error, optimal transport to the heads, and total variation. The predicted
    density must not be negative.

    Args:
        transport_weight: The weight of the optimal transport term.
        variation_weight: The weight of the total variation term.
        entropy: The transport's entropic regularisation, in squared pixels.
        iterations: The number of Sinkhorn iterations.
        loss_weight: The weight of this loss in the total.
    """

    def __init__(
        self,
        transport_weight: float = 0.1,
        variation_weight: float = 0.01,
        entropy: float = 10.0,
        iterations: int = 100,
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__(loss_weight)
        self.transport_weight, self.variation_weight = transport_weight, variation_weight
        self.entropy, self.iterations = entropy, iterations

    def of_crop(self, cells: Tensor, points_xy: Tensor, stride: int) -> Tensor:
        transport = transport_loss(cells, points_xy, stride, self.entropy, self.iterations)
        return (
            (cells.sum() - len(points_xy)).abs()
            + self.transport_weight * transport
            + self.variation_weight * variation_loss(cells, points_xy, stride)
        )
