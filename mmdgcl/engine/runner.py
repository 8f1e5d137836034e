"""MMEngine's Runner, with safe checkpoints, a fixed total batch, and distributed runs on CPUs."""

import copy
import os
import shutil
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import mmengine
import torch
from mmengine import dist
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from mmengine.runner import TestLoop, ValLoop
from timm.layers import convert_sync_batchnorm
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.data import DataLoader

from mmdgcl import tasks
from mmdgcl.accel import optimize
from mmdgcl.checkpoint import reading
from mmdgcl.checkpoint.description import describe_config
from mmdgcl.checkpoint.weights import load_state, read_weights
from mmdgcl.compat import config_text
from mmdgcl.compat.launch import init_process_group
from mmdgcl.compat.patching import without_telemetry
from mmdgcl.continual.calls import unwrapped
from mmdgcl.engine.hooks.checkpoint import PlainCheckpointHook, SafeCheckpointHook
from mmdgcl.engine.hooks.run import EpochSeedHook, FiniteLossHook, MetricsFileHook
from mmdgcl.engine.loaders import per_process, with_holdout
from mmdgcl.engine.work_dir import claimed, last_checkpoint
from mmdgcl.errors import InputError
from mmdgcl.evaluation.domains import bind_evaluator
from mmdgcl.io.atomic import atomic_path
from mmdgcl.registry import RUNNERS

_THEIR_HOOKS = ("runtime_info", "timer", "sampler_seed", "logger", "param_scheduler", "checkpoint")
_OUR_HOOKS = {
    "epoch_seed": EpochSeedHook,
    "finite_loss": FiniteLossHook,
    "metrics_file": MetricsFileHook,
    "plain_checkpoint": PlainCheckpointHook,
}
DEFAULT_HOOKS = (*_THEIR_HOOKS, *_OUR_HOOKS)
_started: Counter[str] = Counter()


def synchronise_norms(model: nn.Module) -> None:
    """Turns the BatchNorm layers that training updates into SyncBN.

    MMEngine's conversion would drop the activations inside timm's layers. Frozen layers stay,
    since a backbone that holds them by reference would not know their replacements.
    """
    for parent in list(model.train().modules()):
        for name, child in parent.named_children():
            if isinstance(child, _BatchNorm) and child.training:
                setattr(parent, name, convert_sync_batchnorm(child))


def _bound(loop: Any) -> Any:
    """Show the metrics of MMEngine's own loops their data set, as ours do for each domain."""
    if isinstance(loop, ValLoop | TestLoop):
        bind_evaluator(loop.evaluator, loop.dataloader.dataset)
    return loop


@RUNNERS.register_module()
class Runner(mmengine.runner.Runner):
    """See docs/training.md for what differs from MMEngine's."""

    _has_loaded: bool
    _timestamp: str
    is_training = False
    resumed_from: str | None = None

    @property
    def bare_model(self) -> nn.Module:
        return unwrapped(self)

    @property
    def description(self) -> dict[str, Any]:
        """The description of the model in training, with nothing measured for earlier weights."""
        trained = getattr(self.train_dataloader.dataset, "metainfo", {})
        return describe_config(self.cfg, trained.get("classes"))

    def setup_env(self, env_cfg: dict) -> None:
        reading.install()
        config_text.install()
        init_process_group(self.launcher, env_cfg.get("dist_cfg"))
        super().setup_env(env_cfg)
        # Runners that start in one second would share a log and a message hub, best score and all.
        _started[self._timestamp] += 1
        if (number := _started[self._timestamp]) > 1:
            self._timestamp += f"_{number}"
        tasks.prepare(self.cfg.get("model"))

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        sync_bn = self.cfg.pop("sync_bn", None)
        on_cpu = get_device() == "cpu"
        optimize(model.to(get_device()), enabled=self.cfg.get("optimize", True))
        if self.distributed and on_cpu:
            # torch has no SyncBN on the CPU, and DDP takes no device there.
            model = revert_sync_batchnorm(model)
            model_wrapper_cfg = {
                "type": MMDistributedDataParallel.__name__,
                "broadcast_buffers": False,
                "find_unused_parameters": self.cfg.get("find_unused_parameters", False),
                **(model_wrapper_cfg or {}),
                "device_ids": None,
            }
        elif self.distributed and sync_bn:
            synchronise_norms(model)
        wrapped = super().wrap_model(model_wrapper_cfg, model)
        if sync_bn:
            self.cfg.sync_bn = sync_bn
        return wrapped

    def register_default_hooks(self, hooks: dict | None = None) -> None:
        hooks = {
            **{name: hook() for name, hook in _OUR_HOOKS.items()},
            "checkpoint": {"type": "CheckpointHook", "interval": 1},
            **(hooks or {}),
        }
        saving = hooks["checkpoint"]
        if isinstance(saving, dict) and str(saving.get("type")).split(".")[-1] == "CheckpointHook":
            hooks["checkpoint"] = {**saving, "type": SafeCheckpointHook}
        # MMEngine lets None remove only its own default hooks.
        super().register_default_hooks({k: v for k, v in hooks.items() if v or k in _THEIR_HOOKS})

    def build_dataloader(  # type: ignore[override]
        self, dataloader: DataLoader | dict, seed: int | None = None, diff_rank_seed: bool = False
    ) -> DataLoader:
        if isinstance(dataloader, dict):
            dataloader = per_process(copy.deepcopy(dataloader), self.world_size)
            dataloader = with_holdout(dataloader, self.cfg.get("holdout"))
        built = super().build_dataloader(dataloader, seed, diff_rank_seed)
        if not len(built):
            raise InputError("A data set has no images, or fewer than a batch; check its config.")
        return built

    def build_val_loop(self, loop: Any) -> Any:
        return _bound(super().build_val_loop(loop))

    def build_test_loop(self, loop: Any) -> Any:
        return _bound(super().build_test_loop(loop))

    def dump_config(self) -> None:
        """Beside the log, and as in MMEngine in the work directory, unless it came from there."""
        if dist.is_main_process():
            name = Path(self.cfg.filename or f"{self.timestamp}.py").name
            kept, latest = Path(self.log_dir, name), Path(self.work_dir, name)
            self.cfg.dump(str(kept))
            if latest.resolve() != Path(self.cfg.filename or "").resolve():
                with atomic_path(latest) as partial:
                    shutil.copyfile(kept, partial)

    def train(self) -> nn.Module:
        with claimed(self.work_dir) if dist.is_main_process() else nullcontext():
            self.is_training = True
            try:
                return super().train()
            finally:
                self.is_training = False

    def _checkpoint_to_resume(self) -> str | None:
        if isinstance(self._resume, str):
            return self._resume
        last = [last_checkpoint(self.work_dir) if self._resume else None]
        # A process that cannot see the first one's checkpoint must fail, not start anew.
        dist.broadcast_object_list(last)
        return None if last[0] is None else str(last[0])

    def _init_model_weights(self) -> None:
        if self._has_loaded or self._checkpoint_to_resume():
            return
        with without_telemetry():
            if not self._load_from:
                return super()._init_model_weights()
            # A checkpoint replaces all other parts, so the backbone's download would be wasted.
            fresh = {name.partition(".")[0] for name in self._excluded}
            for name, part in self.bare_model.named_children():
                if name in fresh and hasattr(part, "init_weights"):
                    part.init_weights()
                    for value in part.state_dict().values():
                        dist.broadcast(value)

    @property
    def _excluded(self) -> list[str]:
        """The layers that `load_from` leaves out, which it does only when training starts."""
        names = self.cfg.get("load_exclude") if self.is_training else None
        return [names] if isinstance(names, str) else list(names or ())

    def load_or_resume(self) -> None:
        """`resume` is a checkpoint, or True for the last one and, failing that, `load_from`."""
        if self._has_loaded:
            return
        last = self._checkpoint_to_resume()
        if last:
            self.resume(last)
            self.resumed_from = os.path.expanduser(last)
            return
        self._resume = False
        if self._load_from:
            self.load_checkpoint(self._load_from)

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict:
        checkpoint = read_weights(filename)
        if self._resume:
            self._prepare_to_resume(checkpoint, filename)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        load_state(
            self.bare_model,
            checkpoint["state_dict"],
            filename,
            () if self._resume else self._excluded,
        )
        self._has_loaded = True
        self.logger.info(f"Loaded the weights in {filename}")
        return checkpoint

    def _prepare_to_resume(self, checkpoint: dict, filename: str) -> None:
        hub, meta = checkpoint.get("message_hub"), checkpoint["meta"]
        if not ("optimizer" in checkpoint and isinstance(hub, dict) and "iter" in meta):
            raise InputError(
                f"{filename} holds no training state to resume. Resume from an epoch_N.pth, or "
                "start from these weights with --cfg-options load_from=FILE."
            )
        hub["log_scalars"] = {}
        info = hub["runtime_info"]
        # CheckpointHook deletes the best checkpoint when it is beaten: never another run's.
        folder = self.work_dir if isinstance(self._resume, str) else Path(filename).parent
        for key in [key for key in info if key.startswith("best_ckpt")]:
            own = Path(folder, Path(str(info.pop(key))).name)
            if own.name.startswith("best_") and own.is_file():
                info[key] = str(own)
            else:
                info.pop(key.replace("ckpt", "score", 1), None)
        hub["resumed_keys"] = dict.fromkeys(info, True)

    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        state = self.bare_model.state_dict()
        if not all(torch.isfinite(value).all() for value in state.values()):
            raise InputError(
                f"The weights are not finite at step {self.iter}, so {filename} was not saved. "
                "Lower the learning rate, or train without --amp."
            )
        if dist.is_main_process():
            with atomic_path(os.path.join(out_dir, filename)) as partial:
                super().save_checkpoint(out_dir, partial.name, *args, **kwargs)


def build_runner(cfg: Config) -> Runner:
    """Build the Runner of a config from `load_config`: ours, or that of its `runner_type`."""
    return RUNNERS.build(cfg) if "runner_type" in cfg else Runner.from_cfg(cfg)
