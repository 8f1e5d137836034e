"""Distillation from the old model, on the new images."""

from typing import Any

import torch
from mmengine.runner import Runner
from torch import nn

from mmdgcl.continual.calls import call_arguments, is_loss_call, unwrapped
from mmdgcl.continual.outputs import adapter_for
from mmdgcl.engine.hooks.fine_tune import FineTuneHook, new_layers
from mmdgcl.errors import InputError
from mmdgcl.functional.retention import relative_distance
from mmdgcl.registry import HOOKS


@HOOKS.register_module()
class DistillHook(FineTuneHook):
    """Limits forgetting by knowledge distillation.

    It adds `loss_distill`, which keeps predictions and features near those of `load_from`.

    Args:
        strength: The term is this, times the step's own loss, times the outputs' relative distance.
        freeze_norm: Keep the running statistics of normalisation layers.
    """

    def __init__(self, strength: float = 0.3, freeze_norm: bool = True) -> None:
        super().__init__(freeze_norm)
        self.strength = self.positive("strength", strength)

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        model: Any = unwrapped(runner)
        if new_layers(runner):
            raise InputError(
                "DistillHook needs the whole old model, and `load_exclude` leaves layers out; use "
                "EWCHook, ProjectHook or AverageHook."
            )
        teacher = self.old_model(runner).eval().requires_grad_(False)
        # Some heads scale their outputs by the mode. Their layers stay as in prediction.
        for part in teacher.children():
            part.training = hasattr(part, "prior_generator")
        # In prediction a convolution takes a quicker way, which rounds otherwise than the model's.
        for layer in teacher.modules():
            layer.training |= isinstance(layer, nn.Conv2d)
        adapter = adapter_for(model)
        trunk = adapter.trunk(model)
        kept: list[Any] = []

        def keep_first(module: nn.Module, args: tuple, result: Any) -> None:
            # A copy of the model carries this hook too.
            if module is trunk and not kept:
                kept.append(result)

        def add_term(_: nn.Module, args: tuple, kwargs: dict, losses: Any) -> Any:
            if not is_loss_call(args, kwargs):
                return None
            inputs, samples = call_arguments(args, kwargs)
            with torch.no_grad():
                old = adapter(teacher, inputs, samples)
                own, _log = model.parse_losses({k: v for k, v in losses.items() if k != "loss_ewc"})
            new = adapter.after_trunk(model, kept.pop() if kept else inputs, samples, old.regions)
            distance = relative_distance(
                new.predictions + new.features, old.predictions + old.features
            )
            return {**losses, "loss_distill": self.strength * own.detach().abs() * distance}

        self._handles = [
            model.register_forward_pre_hook(lambda *_: kept.clear()),
            model.register_forward_hook(add_term, with_kwargs=True),
        ]
        if trunk is not None:
            self._handles.append(trunk.register_forward_hook(keep_first))

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: dict | None = None
    ) -> None:
        self.require_term("loss_distill", outputs)

    def after_train(self, runner: Runner) -> None:
        for handle in self._handles:
            handle.remove()
