"""Combining the old and the new weights after training: by averaging, or by input moments."""

from collections.abc import Callable, Mapping, Sequence

from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor, nn

from mmdgcl.continual.calls import unwrapped
from mmdgcl.continual.importance_pass import check_options, take_snapshot
from mmdgcl.continual.layers import trained_weights
from mmdgcl.continual.snapshot import NO_IMPORTANCE, Snapshot
from mmdgcl.engine.hooks.fine_tune import SnapshotHook, ema_hooks
from mmdgcl.engine.hooks.project import hold_still
from mmdgcl.errors import InputError
from mmdgcl.functional.retention import average_weights, weight_merger, with_tied
from mmdgcl.registry import HOOKS

_LIVE = "unaveraged_state_dict"
State = Mapping[str, Tensor]


class _Combine(Hook):
    """Swaps the combined weights in after an `EMAHook` has swapped in its own."""

    priority = "BELOW_NORMAL"

    def __init__(self, combine: Callable[[State], dict[str, Tensor]]) -> None:
        self.combine, self.active = combine, True
        self.live: State = {}

    def replace(self, model: nn.Module) -> State:
        live = {name: value.clone() for name, value in model.state_dict().items()}
        model.load_state_dict(self.combine(live))
        return live

    def before_val_epoch(self, runner: Runner) -> None:
        if self.active:
            self.live = self.replace(unwrapped(runner))

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if self.active:
            if "optimizer" in checkpoint:
                checkpoint[_LIVE] = checkpoint["state_dict"]
            checkpoint["state_dict"] = self.combine(checkpoint["state_dict"])


class _CombiningHook(SnapshotHook):
    """Trains on its own weights, but validates, saves and ends with `averaged` of them."""

    # Before an `EMAHook` swaps its weights out, and before a snapshot is taken at the end.
    priority = "ABOVE_NORMAL"
    _combine: _Combine | None = None

    def averaged(self, new: State) -> dict[str, Tensor]:
        """Return the state dict that takes the place of `new`."""
        raise NotImplementedError

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        if sum(isinstance(hook, _CombiningHook) for hook in runner.hooks) > 1:
            raise InputError("AverageHook and MergeHook both replace the saved weights; drop one.")
        self._combine = _Combine(self.averaged)
        runner.register_hook(self._combine)

    def after_val_epoch(self, runner: Runner, metrics: dict | None = None) -> None:
        if self._combine and self._combine.live:
            unwrapped(runner).load_state_dict(self._combine.live)
            self._combine.live = {}

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        super().after_load_checkpoint(runner, checkpoint)
        if runner._resume and _LIVE in checkpoint:
            checkpoint["state_dict"] = checkpoint[_LIVE]

    def after_train(self, runner: Runner) -> None:
        assert self._combine is not None
        for model in (unwrapped(runner), *(hook.ema_model.module for hook in ema_hooks(runner))):
            self._combine.replace(model)
        self._combine.active = False


@HOOKS.register_module()
class AverageHook(_CombiningHook):
    """Limits forgetting by weight averaging.

    It trains as usual, but validates, saves and ends with an average of `load_from` and the model.

    Args:
        share: The old weights' share.
        snapshot: With it, weights that matter more to the old data keep a larger share.
        freeze_norm: Keep the running statistics of normalisation layers.
    """

    def __init__(
        self, share: float = 0.3, snapshot: str | None = None, freeze_norm: bool = True
    ) -> None:
        super().__init__(snapshot, (), freeze_norm)
        self.share = self.positive("share", share, below=1)
        self._importance: dict[str, Tensor] | None = None

    def prepare(self, old: State, new_layers: Sequence[str] = ()) -> None:
        """Take the old weights, which lack those with a prefix in `new_layers`.

        Raises:
            InputError: The snapshot has no importances, or was taken from other weights.
        """
        self._old = old
        if self.snapshot:
            snapshot = Snapshot.load(self.snapshot)
            self._importance = with_tied(snapshot.importance, old)
            if not snapshot.importance:
                raise InputError(f"{self.snapshot} holds moments alone; use it with MergeHook.")
            for name, anchor in snapshot.anchors.items():
                same = name in old and old[name].shape == anchor.shape
                same = same and anchor.allclose(old[name].float(), rtol=1e-3, atol=1e-6)
                if not (same or name.startswith(tuple(new_layers))):
                    raise InputError(
                        f"The snapshot {self.snapshot} was taken from other weights ({name}). Set "
                        "`load_from` to the checkpoint of the snapshot."
                    )

    def averaged(self, new: State) -> dict[str, Tensor]:
        """Return the average of the old weights and the state dict `new`."""
        return average_weights(self._old, new, self.share, self._importance)

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        self.prepare(self.old_weights(runner), self.free(runner))
        self._importance = with_tied(self._importance or {}, unwrapped(runner).state_dict())


@HOOKS.register_module()
class MergeHook(_CombiningHook):
    """Limits forgetting by model merging, weighted by each layer's input moments.

    It keeps `change @ G_new (G_new + strength G_old)^-1` of each dense layer's change. G is a
    layer's input moments. Those on the new data are measured when training starts, with the weights
    of `load_from`. Trained weights without moments stay as they are.

    Args:
        snapshot: The file with the old moments; by default those that `load_from` carries.
        strength: How much each old domain counts beside the new one.
        exclude: Prefixes of the weights to train freely, such as a new head.
        max_images: The new images to measure on.
        seed: Chooses them.
        freeze_norm: Keep the running statistics of normalisation layers.
    """

    META_KEY = "merge_snapshot"

    def __init__(
        self,
        snapshot: str | None = None,
        strength: float = 0.5,
        exclude: Sequence[str] | str = (),
        max_images: int | None = 64,
        seed: int = 0,
        freeze_norm: bool = True,
    ) -> None:
        super().__init__(snapshot, exclude, freeze_norm)
        check_options(max_images=max_images)
        self.strength = self.positive("strength", strength)
        self.max_images, self.seed = max_images, seed

    def averaged(self, new: State) -> dict[str, Tensor]:
        """Return the merge of the old weights and the state dict `new`."""
        return self._merge(new)

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        hold_still(runner, self.measure(runner))

    def measure(self, runner: Runner) -> list[Tensor]:
        """Take the new data's moments, and return the trained weights that have no old ones."""
        snapshot, old = self.given_or_carried(runner), self.old_model(runner)
        with self.fitting(runner, snapshot):
            weights = trained_weights(unwrapped(runner), self.free(runner))
            state = old.state_dict()
            inputs = snapshot.moments_of({name: state[name] for name in weights})
        rank = max(len(moments.vectors) for moments in inputs.values())
        loader = runner.train_dataloader
        new = take_snapshot(old, loader, NO_IMPORTANCE, self.max_images, self.seed, rank)
        self._merge = weight_merger(state, inputs, new.inputs, self.strength)
        return [weight for name, weight in weights.items() if name not in inputs]
