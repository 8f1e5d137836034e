"""Elastic weight consolidation as a hook, with MAS, plain L2 and the Kronecker-factored penalty."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine import dist
from mmengine.runner import Runner
from torch import Tensor, nn

from mmdgcl.continual.anchor import Anchor
from mmdgcl.continual.calls import is_loss_call, unwrapped
from mmdgcl.continual.importance_pass import (
    DEFAULT_RANK,
    check_options,
    scaled_on_new_images,
    take_snapshot,
)
from mmdgcl.continual.snapshot import Snapshot, check_decay, check_same_estimator
from mmdgcl.engine.hooks.fine_tune import SnapshotHook, ema_hooks, optimizers_of
from mmdgcl.errors import InputError
from mmdgcl.functional.importance import DEFAULT_ESTIMATOR
from mmdgcl.registry import HOOKS

DEFAULT_STRENGTH = 1e4
MIN_STRENGTH = 1e-3
UNIFORM, MAS = "uniform", "mas"
# A penalty below this share of the loss is reported as having no effect.
NEGLIGIBLE_SHARE = 1e-5


@HOOKS.register_module()
class EWCHook(SnapshotHook):
    """Limits catastrophic forgetting by elastic weight consolidation (EWC).

    It adds `loss_ewc` while fine-tuning, takes a snapshot when training ends, or both. Put it in
    `default_hooks`: a child config's `custom_hooks` would replace it without a word.

    Args:
        snapshot: The snapshot to stay close to.
        strength: Lambda, in units of the old loss's curvature.
        exclude: Prefixes of the weights to leave free, such as a new head.
        freeze_norm: Keep the running statistics of normalisation layers while fine-tuning.
        save_to: Where to write a snapshot on the training data, relative to the work directory.
        estimator: Of that snapshot's importances; `"none"` keeps input moments alone.
        max_images: Take it on a random subset of this size.
        seed: For that subset, augmentation and sampling.
        decay: With both files, the share of `snapshot`'s importance that `save_to` takes over.
        from_weights: Use no snapshot, but stay close to `load_from`. The estimator is then
            `uniform`, which is L2, or `mas`, which is measured on the new images.
        kronecker: Penalise dense layers by their Kronecker factors, and not by the diagonal.
        rank: The directions that `save_to` keeps of each layer's moments; 0 keeps none.

    Raises:
        InputError: The arguments contradict each other or leave nothing to do, or `strength` is too
            small to affect training.
    """

    def __init__(
        self,
        snapshot: str | None = None,
        strength: float = DEFAULT_STRENGTH,
        exclude: Sequence[str] | str = (),
        freeze_norm: bool = True,
        save_to: str | None = None,
        estimator: str = DEFAULT_ESTIMATOR,
        max_images: int | None = None,
        seed: int = 0,
        decay: float = 1.0,
        from_weights: bool = False,
        kronecker: bool = False,
        rank: int = DEFAULT_RANK,
    ) -> None:
        super().__init__(snapshot, exclude, freeze_norm and bool(snapshot or from_weights))
        if kronecker and from_weights:
            raise InputError("EWCHook's kronecker needs the factors in a `snapshot`; give one.")
        if from_weights and (snapshot or save_to or estimator not in (UNIFORM, MAS)):
            raise InputError(
                f"With from_weights, EWCHook takes estimator={UNIFORM!r} or {MAS!r}, and neither "
                "`snapshot` nor `save_to`."
            )
        if not (snapshot or save_to or from_weights):
            raise InputError(
                "EWCHook would do nothing: give `snapshot` to fine-tune with the penalty, "
                "`save_to` to take a snapshot when training ends, or from_weights=True."
            )
        if not (isinstance(strength, int | float) and MIN_STRENGTH <= strength < math.inf):
            raise InputError(
                f"EWCHook's strength is {strength!r}; it must be a number of at least "
                f"{MIN_STRENGTH}, since less cannot affect training. The paper's lambda is on "
                f"another scale; start from the default, {DEFAULT_STRENGTH:g}."
            )
        check_options(MAS if from_weights else estimator, max_images, seed, rank)
        check_decay(decay)
        self.strength, self.save_to, self.kronecker = strength, save_to, kronecker
        self.decay, self.from_weights = decay, from_weights
        self.pass_options: dict[str, Any] = dict(
            estimator=estimator, max_images=max_images, seed=seed, rank=0 if from_weights else rank
        )
        self._last_losses: tuple[Tensor, Tensor] | None = None

    def _read_or_measure(self, runner: Runner) -> Snapshot:
        snapshot = Snapshot.load(self.snapshot) if self.snapshot else None
        if snapshot is not None and snapshot.estimator != MAS:
            return snapshot
        old, loader = self.old_model(runner), runner.train_dataloader
        if snapshot is None and self.pass_options["estimator"] == MAS:
            snapshot = take_snapshot(old, loader, **self.pass_options)
        return scaled_on_new_images(old, loader, snapshot, self.pass_options["seed"])

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        # Not earlier: weights are loaded by now, and an EMA has made its copy of the model.
        if not (self.snapshot or self.from_weights):
            return
        model = unwrapped(runner)
        snapshot = self._read_or_measure(runner)
        if self.snapshot and self.save_to:
            # Read now, so that a mismatch shows before training.
            self._earlier = Snapshot.load(self.snapshot)
            check_same_estimator(self._earlier.estimator, self.pass_options["estimator"])
        with self.fitting(runner, snapshot):
            optimizers, free = optimizers_of(runner), self.free(runner)
            anchor = Anchor(model, optimizers, snapshot, self.strength, free, self.kronecker)
            if runner.iter == 0:
                anchor.check_unmoved()

        # No MMEngine hook fires between forward and backward. As a term of the loss dict, the
        # penalty is scaled, accumulated, averaged, clipped and logged like the others.
        def add_penalty(_: nn.Module, args: tuple, kwargs: dict, losses: Any) -> Any:
            return {**losses, "loss_ewc": anchor.penalty()} if is_loss_call(args, kwargs) else None

        self._handle = model.register_forward_hook(add_penalty, with_kwargs=True)
        runner.logger.info(
            f"EWC holds {sum(w.numel() for w in anchor.weights.values()):,} weights at strength "
            f"{self.strength:g} ({snapshot.estimator}, from {snapshot.images} images)."
        )

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: dict | None = None
    ) -> None:
        if not self._digest:
            return
        self.require_term("loss_ewc", outputs)
        # At the first step the weights are still at their anchors.
        if outputs and runner.iter > 0:
            self._last_losses = outputs["loss_ewc"].detach(), outputs["loss"].detach()

    def after_train_epoch(self, runner: Runner) -> None:
        if self._last_losses is not None:
            penalty, loss = map(float, self._last_losses)
            if penalty < NEGLIGIBLE_SHARE * abs(loss):
                runner.logger.warning(
                    f"loss_ewc is {penalty:.1e} beside a loss of {loss:.1e}, too small to affect "
                    "training. Raise EWCHook's strength."
                )

    def after_train(self, runner: Runner) -> None:
        if self._digest:
            self._handle.remove()
        if not self.save_to:
            return
        # A checkpoint's weights are the averaged ones, so those are what fine-tuning starts from.
        averages = ema_hooks(runner)
        for hook in averages:
            hook._swap_ema_parameters()
        try:
            taken = take_snapshot(unwrapped(runner), runner.train_dataloader, **self.pass_options)
        finally:
            for hook in averages:
                hook._swap_ema_parameters()
        if self.snapshot:
            taken = taken.after(self._earlier, self.decay)
        if dist.is_main_process():
            path = Path(runner.work_dir, self.save_to)
            # Once its images are gone, an earlier snapshot cannot be taken again.
            if path.is_file():
                path.rename(path.with_name(f"before_{runner.timestamp}_{path.name}"))
            taken.save(path)
            runner.logger.info(f"Saved the snapshot to {path}")
        dist.barrier()
