"""Instance selective whitening (Choi et al., CVPR 2021).

views  (batch, 2, 3, height, width) the same crops under different photometry
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from mmengine import dist
from torch import Tensor, nn

from mmdgcl.errors import InputError
from mmdgcl.functional.whitening import moments, most_sensitive
from mmdgcl.models.counting.counter import CrowdCounter
from mmdgcl.registry import MODELS


@MODELS.register_module()
class SelectiveWhiteningLoss(nn.Module):
    """Penalises the channel covariances that photometric augmentation changes most (ISW).

    Args:
        channels: Of each instance-normalised layer.
        start: The steps before the loss sets in.
        measure: Over the last so many of those, the two views' covariances are compared.
        share: Of the covariances, how many are whitened.
        loss_weight: The weight of this loss in the total.

    Raises:
        InputError: `measure` or `share` is out of range.
    """

    steps: Tensor

    def __init__(
        self,
        channels: Sequence[int],
        start: int = 90,
        measure: int = 15,
        share: float = 0.5,
        loss_weight: float = 0.6,
    ) -> None:
        super().__init__()
        if not (0 < measure <= start and 0 < share <= 1):
            raise InputError("Selective whitening needs 0 < measure <= start and 0 < share <= 1.")
        self.start, self.measure, self.share, self.loss_weight = start, measure, share, loss_weight
        self.register_buffer("steps", torch.tensor(0))
        for index, size in enumerate(channels):
            self.register_buffer(f"variance{index}", torch.zeros(size, size))

    @property
    def measuring(self) -> bool:
        return self.training and self.start - self.measure <= int(self.steps) < self.start

    def forward(self, first: Sequence[Tensor], second: Sequence[Tensor] = ()) -> Tensor:
        """Each layer's (batch, channels, channels) covariances; `second` if `measuring`."""
        variances = [self.get_buffer(f"variance{index}") for index in range(len(first))]
        for variance, one, other in zip(variances, first, second, strict=bool(second)):
            step = (one - other).detach().square().mean(0) / 4
            dist.all_reduce(step, "mean")
            variance += step / self.measure
        losses = [
            (covariance.abs().mean(0) * mask).sum() / mask.sum()
            for covariance, variance in zip(first, variances, strict=True)
            for mask in [most_sensitive(variance, self.share)]
        ]
        weight = self.loss_weight * (self.steps >= self.start)
        self.steps += self.training
        return weight * torch.stack(losses).mean()


@MODELS.register_module()
class SelectiveWhiteningCounter(CrowdCounter):
    """A counter that is trained with instance selective whitening (ISW).

    Args:
        loss_whitening: The config of the loss on the backbone's instance-normalised features.

    Raises:
        InputError: The backbone has no instance normalisation.
    """

    def __init__(self, loss_whitening: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._layers = [m for m in self.backbone.modules() if isinstance(m, nn.InstanceNorm2d)]
        if not self._layers:
            raise InputError(
                "Selective whitening needs instance normalisation; set model.backbone.norms to "
                "dict(type='IBN', affine=False)."
            )
        channels = [layer.num_features for layer in self._layers]
        self.loss_whitening = MODELS.build(loss_whitening, default_args={"channels": channels})

    @contextmanager
    def _covariances(self) -> Iterator[list[Tensor]]:
        """Collects each layer's, for the first view that passes."""
        found: list[Tensor] = []

        def collect(layer: nn.Module, inputs: Any, output: Tensor) -> None:
            if len(found) < len(self._layers):
                with torch.autocast(output.device.type, enabled=False):
                    found.append(moments(output.float().flatten(2))[1])

        with ExitStack() as hooks:
            for layer in self._layers:
                hooks.enter_context(layer.register_forward_hook(collect))
            yield found

    def loss(
        self, views: Tensor, target: Tensor, points: Sequence[Tensor] | None = None
    ) -> dict[str, Tensor]:
        if views.ndim != 5 or views.shape[1] != 2:
            raise InputError("Selective whitening compares two views; add SecondView to training.")
        second: list[Tensor] = []
        if self.loss_whitening.measuring:
            with torch.no_grad(), self._covariances() as second:
                self.extract(views[:, 1])
        with self._covariances() as first:
            losses = super().loss(views, target, points)
        return losses | {"loss_whitening": self.loss_whitening(first, second)}
