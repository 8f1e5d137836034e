"""What the hooks against catastrophic forgetting have in common."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mmengine.hooks import EMAHook
from mmengine.optim import OptimWrapperDict
from mmengine.runner import Runner
from torch import Tensor
from torch.optim import Optimizer

from mmdgcl.checkpoint.weights import load_state, read_weights
from mmdgcl.compat.checkpointing import use_non_reentrant_checkpoints
from mmdgcl.continual.calls import unwrapped
from mmdgcl.continual.snapshot import Snapshot, carried_by
from mmdgcl.engine.hooks.freeze_norm import FreezeNormHook
from mmdgcl.errors import InputError
from mmdgcl.io.digests import file_digest


def optimizers_of(runner: Runner) -> list[Optimizer]:
    """Return the Runner's torch optimizers."""
    wrapper = runner.optim_wrapper
    wrappers = wrapper.values() if isinstance(wrapper, OptimWrapperDict) else [wrapper]
    return [each.optimizer for each in wrappers]


def ema_hooks(runner: Runner) -> list[EMAHook]:
    """Return the hooks whose moving average replaces the weights in checkpoints."""
    return [hook for hook in runner.hooks if isinstance(hook, EMAHook)]


def new_layers(runner: Runner) -> tuple[str, ...]:
    """Return the prefixes of the layers that `load_from` leaves out."""
    prefixes = runner.cfg.get("load_exclude") or ()
    return (prefixes,) if isinstance(prefixes, str) else tuple(prefixes)


class FineTuneHook(FreezeNormHook):
    """The base of the hooks against forgetting, which gives them the old model.

    That comes from the file `load_from`, since after a resume the live weights are no longer the
    old ones.

    Args:
        freeze_norm: Keep the running statistics of normalisation layers, which no loss can protect.
    """

    priority = "NORMAL"

    def __init__(self, freeze_norm: bool = True) -> None:
        super().__init__(after=0.0 if freeze_norm else 1.0)

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        use_non_reentrant_checkpoints(unwrapped(runner))

    def source(self, runner: Runner) -> str:
        """Return `load_from`, or raise `InputError` if it is not set."""
        if not runner._load_from:
            raise InputError(f"{type(self).__name__} needs the old weights; set `load_from`.")
        return runner._load_from

    def old_weights(self, runner: Runner) -> dict[str, Tensor]:
        """Read the weights that the fine-tune started from.

        Args:
            runner: The Runner that the hook is called with.

        Returns:
            The state dict of `load_from`, without the layers in `load_exclude`.

        Raises:
            InputError: The config has no `load_from`.
        """
        state, new = read_weights(self.source(runner))["state_dict"], new_layers(runner)
        return {name: value for name, value in state.items() if not name.startswith(new)}

    def old_model(self, runner: Runner) -> Any:
        """Build the model that the fine-tune started from.

        Args:
            runner: The Runner that the hook is called with.

        Returns:
            A copy of the model with the weights of `load_from`.

        Raises:
            InputError: The config has no `load_from`.
        """
        model = copy.deepcopy(unwrapped(runner))
        # The terms that other hooks add to the loss are not the old model's.
        model._forward_hooks.clear()
        new = {k: v for k, v in model.state_dict().items() if k.startswith(new_layers(runner))}
        load_state(model, self.old_weights(runner) | new, runner._load_from)
        return model

    def require_term(self, name: str, outputs: dict | None) -> None:
        """Raise `InputError` unless a step's losses hold the term `name`."""
        if not outputs or name not in outputs:
            raise InputError(
                f"The step ran without {name}. {type(self).__name__} needs a model whose "
                "train_step calls model(inputs, data_samples, mode='loss') and returns its losses."
            )

    def positive(self, name: str, value: Any, below: float = math.inf) -> float:
        """Return a setting's value, or raise `InputError` unless it is between 0 and `below`."""
        if not (isinstance(value, int | float) and 0 < value < below):
            limit = f" and under {below:g}" * (below < math.inf)
            raise InputError(
                f"{type(self).__name__}'s {name} is {value!r}; give a number above 0{limit}."
            )
        return value


class SnapshotHook(FineTuneHook):
    """The base of the hooks that train under a snapshot. A run resumes only under the same one.

    Args:
        snapshot: Its file.
        exclude: Prefixes of the weights to leave free, beside those in `load_exclude`.
        freeze_norm: Keep the running statistics of normalisation layers.
    """

    META_KEY = "ewc_snapshot"

    def __init__(
        self, snapshot: str | None, exclude: Sequence[str] | str, freeze_norm: bool
    ) -> None:
        super().__init__(freeze_norm)
        self.snapshot = snapshot
        self.exclude = [exclude] if isinstance(exclude, str) else list(exclude)
        self._digest: str | None = None
        self._loaded_digest: str | None = None

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self._loaded_digest = checkpoint.get("meta", {}).get(self.META_KEY)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if self._digest:
            checkpoint["meta"][self.META_KEY] = self._digest

    def free(self, runner: Runner) -> list[str]:
        """Return the prefixes of the weights that the hook leaves alone."""
        names = [name for name, _ in unwrapped(runner).named_parameters()]
        new = [p for p in new_layers(runner) if any(name.startswith(p) for name in names)]
        return [*self.exclude, *new]

    def given_or_carried(self, runner: Runner) -> Snapshot:
        """Read `snapshot` or, without one, the snapshot that `load_from` carries."""
        if not self.snapshot:
            if (carried := carried_by(self.source(runner))) is None:
                raise InputError(
                    f"{runner._load_from} carries no input moments. Take them with `mmdgcl "
                    f"snapshot CONFIG CHECKPOINT`, and give {type(self).__name__} that `snapshot`."
                )
            self.snapshot = str(carried)
        return Snapshot.load(self.snapshot)

    @contextmanager
    def fitting(self, runner: Runner, snapshot: Snapshot) -> Iterator[None]:
        """Name the snapshot in the block's errors, and refuse to resume under another."""
        self._digest = file_digest(self.snapshot) if self.snapshot else snapshot.estimator
        # Some backbones freeze their stages only here.
        unwrapped(runner).train()
        try:
            yield
            if runner.iter > 0 and self._loaded_digest != self._digest:
                raise InputError(
                    "the resumed checkpoint was not trained with it. Restore the snapshot that "
                    "the run began with, or start in a new work directory."
                )
        except InputError as error:
            source = self.snapshot or f"of {runner._load_from}"
            raise InputError(f"The snapshot {source} does not fit: {error}") from None
