"""Training with BatchNorm as it behaves in prediction."""

from collections.abc import Sequence
from typing import Any

from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import nn

from mmdgcl.continual.layers import running_norms
from mmdgcl.registry import HOOKS


@HOOKS.register_module()
class FreezeNormHook(Hook):
    """Freezes the running statistics of normalisation layers, and normalises by them.

    With batch statistics a crop's count depends on the other crops of its step. The last steps
    then fit the very function that is used in prediction.

    Args:
        after: The share of the steps that passes first; 1 never freezes.
    """

    def __init__(self, after: float = 0.0) -> None:
        self.after = after
        self._norms: Sequence[nn.Module] = ()

    def before_train(self, runner: Runner) -> None:
        self._norms = running_norms(runner.model)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if runner.iter < self.after * runner.max_iters:
            return
        # The loop calls `model.train()` again after each epoch and each validation.
        for norm in self._norms:
            if norm.training:
                norm.training = False
                for buffer in norm.buffers():
                    dist.broadcast(buffer)
