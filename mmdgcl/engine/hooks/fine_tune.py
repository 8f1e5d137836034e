"""What the hooks against forgetting have in common."""

import copy
import math
from collections.abc import Sequence
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor, nn

from mmdgcl.checkpoint.weights import load_state, read_weights
from mmdgcl.continual.calls import unwrapped
from mmdgcl.continual.importance_pass import running_norms
from mmdgcl.errors import InputError


class FineTuneHook(Hook):
    """Keeps the running statistics of normalisation layers, which no loss can protect.

    It also gives the old model, from the file `load_from`: after a resume the live weights are no
    longer the old ones.
    """

    priority = "NORMAL"

    def __init__(self, freeze_norm: bool = True) -> None:
        self.freeze_norm = freeze_norm
        self._norms: Sequence[nn.Module] = ()

    def before_train(self, runner: Runner) -> None:
        self._norms = running_norms(unwrapped(runner)) if self.freeze_norm else ()

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        # The loop calls `model.train()` again after each epoch and each validation.
        for norm in self._norms:
            norm.training = False

    def old_weights(self, runner: Runner) -> dict[str, Tensor]:
        if not runner._load_from:
            raise InputError(f"{type(self).__name__} needs the old weights; set `load_from`.")
        return read_weights(runner._load_from)["state_dict"]

    def old_model(self, runner: Runner) -> Any:
        model = copy.deepcopy(unwrapped(runner))
        # The terms that other hooks add to the loss are not the old model's.
        model._forward_hooks.clear()
        load_state(model, self.old_weights(runner), runner._load_from)
        return model

    def require_term(self, name: str, outputs: dict | None) -> None:
        if not outputs or name not in outputs:
            raise InputError(
                f"The step ran without {name}. {type(self).__name__} needs a model whose "
                "train_step calls model(inputs, data_samples, mode='loss') and returns its losses."
            )

    def positive(self, name: str, value: Any, below: float = math.inf) -> float:
        if not (isinstance(value, int | float) and 0 < value < below):
            limit = f" and under {below:g}" * (below < math.inf)
            raise InputError(
                f"{type(self).__name__}'s {name} is {value!r}; give a number above 0{limit}."
            )
        return value
