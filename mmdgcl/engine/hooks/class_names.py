"""Scoring a detector on a data set that numbers its classes in another way."""

from collections.abc import Sequence
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmdgcl.errors import InputError
from mmdgcl.io.class_names import find_class
from mmdgcl.registry import HOOKS


@HOOKS.register_module()
class ClassNamesHook(Hook):
    """Gives each box the test set's label for its class name, and drops the other classes' boxes.

    Args:
        classes: The names of the model's own classes, in its order.
    """

    # Before test-time augmentation wraps the model.
    priority = "HIGH"

    def __init__(self, classes: Sequence[str] | None) -> None:
        self.classes = classes or ()

    def before_test(self, runner: Runner) -> None:
        def relabel(model: Any, inputs: Any, samples: Any) -> None:
            names = runner.test_loop.dataloader.dataset.metainfo.get("classes") or self.classes
            labels = [find_class(name, names) for name in self.classes]
            if set(labels) == {None}:
                raise InputError(
                    f"The model knows none of the test set's classes, {list(names)[:10]}; give "
                    "them the model's names in the labels."
                )
            for sample in samples if labels else ():
                found = sample.pred_instances
                table = found.labels.new_tensor([-1 if at is None else at for at in labels])
                found.labels = table[found.labels]
                sample.pred_instances = found[found.labels >= 0]

        self._handle = runner.model.register_forward_hook(relabel)

    def after_test(self, runner: Runner) -> None:
        self._handle.remove()
