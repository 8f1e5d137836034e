"""The projected update: training that keeps off the directions that the old data used."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from mmengine.runner import Runner
from torch import Tensor
from torch.optim import Optimizer

from mmdgcl.continual.calls import unwrapped
from mmdgcl.continual.layers import trained_weights
from mmdgcl.engine.hooks.fine_tune import SnapshotHook, optimizers_of
from mmdgcl.functional.moments import Moments, projected
from mmdgcl.registry import HOOKS


def hold_still(runner: Runner, weights: Sequence[Tensor]) -> None:
    """Keep the Runner's optimizers from moving `weights`.

    It is too late to freeze them: DDP already expects their gradients.
    """

    def drop_gradients(*_: Any) -> None:
        for weight in weights:
            weight.grad = None

    for optimizer in optimizers_of(runner):
        optimizer.register_step_pre_hook(drop_gradients)


@HOOKS.register_module()
class ProjectHook(SnapshotHook):
    """Limits forgetting by gradient projection.

    It multiplies each step of a dense layer by `t (G + t I)^-1`, where G is its input moments.
    Trained weights without moments, such as biases, norms and depthwise layers, stay as they are.

    Args:
        snapshot: The file with the moments; by default those that `load_from` carries.
        damping: `t`, as a multiple of one domain's mean eigenvalue. Lower forgets less and learns
            more slowly.
        rate_factor: Lengthens the projected steps, as a higher learning rate would, since the
            projection takes most of each away.
        exclude: Prefixes of the weights to train freely, such as a new head.
        freeze_norm: Keep the running statistics of normalisation layers.
    """

    META_KEY = "project_snapshot"

    def __init__(
        self,
        snapshot: str | None = None,
        damping: float = 0.3,
        rate_factor: float = 5.0,
        exclude: Sequence[str] | str = (),
        freeze_norm: bool = True,
    ) -> None:
        super().__init__(snapshot, exclude, freeze_norm)
        self.damping = self.positive("damping", damping)
        self.rate_factor = self.positive("rate_factor", rate_factor)

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        snapshot = self.given_or_carried(runner)
        with self.fitting(runner, snapshot):
            weights = trained_weights(unwrapped(runner), self.free(runner))
            inputs = snapshot.moments_of(weights, unmoved=runner.iter == 0)
        hold_still(runner, [weight for name, weight in weights.items() if name not in inputs])
        # In units of one domain's mean, so that a further domain does not loosen the earlier ones.
        moments: dict[Tensor, Moments] = {
            weights[name]: m.scaled(snapshot.domains / m.mean).to(weights[name].float())
            for name, m in inputs.items()
        }
        # Around the optimizer's own step, so that its adaptive rates, momentum and decay are
        # projected too, and loss scaling and accumulation need no care.
        for optimizer in optimizers_of(runner):
            own = (weight for group in optimizer.param_groups for weight in group["params"])
            before = {weight: torch.empty_like(weight) for weight in own if weight in moments}
            optimizer.register_step_pre_hook(partial(self._remember, before))
            optimizer.register_step_post_hook(partial(self._project, before, moments))
        runner.logger.info(
            f"Projecting the steps of {len(inputs)} layers at damping {self.damping:g} (from "
            f"{snapshot.images} images); {len(weights) - len(inputs)} other tensors stay fixed."
        )

    @torch.no_grad()
    def _remember(self, before: dict[Tensor, Tensor], *_: Any) -> None:
        for weight, value in before.items():
            value.copy_(weight)

    @torch.no_grad()
    def _project(
        self, before: dict[Tensor, Tensor], moments: dict[Tensor, Moments], _: Optimizer, *__: Any
    ) -> None:
        for weight, value in before.items():
            with torch.autocast(weight.device.type, enabled=False):
                step = projected((weight - value).flatten(1).float(), moments[weight], self.damping)
            weight.copy_(value).add_(step.view(weight.shape), alpha=self.rate_factor)
