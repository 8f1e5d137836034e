"""MMEngine's Runner, with safe checkpoints, a fixed total batch, and distributed runs on CPUs."""

import copy
import logging
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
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

from mmdgcl import compat, tasks
from mmdgcl.accel import optimize
from mmdgcl.checkpoint.description import describe_config, stored_classes
from mmdgcl.checkpoint.reading import guarding_mmengine
from mmdgcl.checkpoint.weights import load_state, misfit, read_weights
from mmdgcl.compat.launch import choose_device, init_process_group, worker_context
from mmdgcl.compat.patching import without_telemetry
from mmdgcl.config_tree import parts, type_name
from mmdgcl.continual.calls import unwrapped
from mmdgcl.engine.hooks.checkpoint import PlainCheckpointHook, SafeCheckpointHook
from mmdgcl.engine.hooks.run import EpochSeedHook, FiniteLossHook, MetricsFileHook
from mmdgcl.engine.loaders import per_process, with_holdout
from mmdgcl.engine.resume import prepare_to_resume, validation_digests
from mmdgcl.engine.stored_model import use_for_training
from mmdgcl.engine.work_dir import claimed, last_checkpoint
from mmdgcl.errors import InputError
from mmdgcl.evaluation.domains import bind_evaluator
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.class_names import find_class
from mmdgcl.models.detection.classes import keep_classes
from mmdgcl.registry import RUNNERS, naming_unregistered

_THEIR_HOOKS = ("runtime_info", "timer", "sampler_seed", "logger", "param_scheduler", "checkpoint")
_OUR_HOOKS = {
    "epoch_seed": EpochSeedHook,
    "finite_loss": FiniteLossHook,
    "metrics_file": MetricsFileHook,
    "plain_checkpoint": PlainCheckpointHook,
}
DEFAULT_HOOKS = (*_THEIR_HOOKS, *_OUR_HOOKS)
_started: Counter[str] = Counter()
# How MMEngine's long reports begin. They go to the log file, and not to the console.
_DUMPS = (
    *("\n" + "-" * 60 + "\nSystem environment", "Config:\n", "Hooks will be executed"),
    *("Distributed training is not used", "paramwise_options --"),
)


def _is_for_console(record: logging.LogRecord) -> bool:
    message = str(record.msg)
    return not (message.startswith(_DUMPS) or "is skipped since its requires_grad" in message)


def synchronise_norms(model: nn.Module) -> None:
    """Turn the BatchNorm layers that training updates into SyncBN.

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
    """MMEngine's Runner, with scores by domain, a total batch size, and safe checkpoints.

    `build_runner` and the commands use it by default. Its arguments are those of MMEngine's.
    """

    _has_loaded: bool
    _timestamp: str
    is_training = False
    resumed_from: str | None = None
    # Best checkpoints whose score was measured on another validation set.
    outdated: Sequence[Path] = ()

    @property
    def bare_model(self) -> nn.Module:
        """The model without its distributed wrapper."""
        return unwrapped(self)

    @property
    def description(self) -> dict[str, Any]:
        """The description of the model in training, with nothing measured for earlier weights."""
        trained = getattr(self.train_dataloader.dataset, "metainfo", {})
        return describe_config(self.cfg, trained.get("classes"))

    @cached_property
    def validation_digests(self) -> dict[str, str]:
        """A digest of each validation set's names and labels."""
        return validation_digests(self.val_loop)

    def setup_env(self, env_cfg: dict) -> None:
        self._uses_mmdet = tasks.needs_mmdet(self.cfg.get("model"), self.cfg.to_dict())
        compat.install(self._uses_mmdet, training=True)
        choose_device(env_cfg.get("mps", False))
        init_process_group(self.launcher, env_cfg.get("dist_cfg"))
        super().setup_env(env_cfg)
        # Runs that start in one second would share a log and a message hub, best score and all.
        second, name = self._timestamp, [""]
        while not name[0] or Path(self.work_dir, name[0]).exists():
            _started[second] += 1
            name[0] = second + f"_{_started[second]}" * (_started[second] > 1)
        dist.broadcast_object_list(name)
        self._timestamp = name[0]

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        logger = super().build_logger(*args, **kwargs)
        for handler in logger.handlers:
            if not isinstance(handler, logging.FileHandler):
                handler.addFilter(_is_for_console)
        return logger

    def build_model(self, model: Any) -> nn.Module:
        with guarding_mmengine(), without_telemetry():
            return super().build_model(model)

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
        if isinstance(saving, dict) and type_name(saving) == "CheckpointHook":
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
        if self._uses_mmdet and built.num_workers:
            built.multiprocessing_context = worker_context(built.multiprocessing_context)
        return built

    def build_val_loop(self, loop: Any) -> Any:
        return _bound(super().build_val_loop(loop))

    def build_test_loop(self, loop: Any) -> Any:
        return _bound(super().build_test_loop(loop))

    def dump_config(self) -> None:
        """Write the config beside the log, and into the work directory if that has none yet."""
        if dist.is_main_process():
            name = Path(self.cfg.filename or f"{self.timestamp}.py").name
            self._dumped = Path(self.log_dir, name)
            self.cfg.dump(str(self._dumped))
            if not Path(self.work_dir, name).exists():
                self._copy_config()

    def _copy_config(self) -> None:
        latest = Path(self.work_dir, self._dumped.name)
        if latest.resolve() != Path(self.cfg.filename or "").resolve():
            with atomic_path(latest) as partial:
                shutil.copyfile(self._dumped, partial)

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        super().call_hook(fn_name, **kwargs)
        # Only now is it certain that this run, and no other, trains in the work directory.
        if fn_name == "before_train" and dist.is_main_process():
            self._copy_config()

    def train(self) -> nn.Module:
        claim = claimed(self.work_dir) if dist.is_main_process() else nullcontext()
        with claim, naming_unregistered():
            self.logger.info(f"The config and the environment are in the log, in {self.log_dir}")
            if any(part.get("ignore_iof_thr", 0) > 0 for part in parts(self.cfg.get("model"))):
                self.logger.info(
                    "Unlike stock MMDetection, MaxIoUAssigner heeds the ignore regions of images "
                    "that have no objects."
                )
            self.is_training = True
            try:
                return super().train()
            finally:
                self.is_training = False

    def test(self) -> dict:
        with naming_unregistered():
            return super().test()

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
        with guarding_mmengine(), without_telemetry():
            if not self._load_from:
                return super()._init_model_weights()
            # A checkpoint replaces all other parts, so the backbone's download would be wasted.
            fresh = {name.partition(".")[0] for name in self._excluded}
            for name, part in self.bare_model.named_children():
                if name in fresh and hasattr(part, "init_weights"):
                    part.init_weights()  # type: ignore[operator]
                    for value in part.state_dict().values():
                        dist.broadcast(value)

    @property
    def _excluded(self) -> list[str]:
        """The layers that `load_from` leaves out, which it does only when training starts."""
        names = self.cfg.get("load_exclude") if self.is_training else None
        return [names] if isinstance(names, str) else list(names or ())

    def load_or_resume(self) -> None:
        """Resume from `resume`, a checkpoint or True for the last; or else load `load_from`."""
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
            prepare_to_resume(self, checkpoint, filename)
        elif self.is_training and self._uses_mmdet and not self._excluded:
            self._keep_trained_classes(checkpoint)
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

    def _keep_trained_classes(self, checkpoint: dict) -> None:
        """Cut a detector of many classes down to those of the training set, by their names."""
        known = stored_classes(checkpoint["meta"]) or ()
        wanted = getattr(self.train_dataloader.dataset, "metainfo", {}).get("classes") or ()
        kept: Any = [find_class(name, known) for name in wanted]
        if not kept or None in kept or len(kept) >= len(known):
            return
        state, shapes = checkpoint["state_dict"], self.bare_model.state_dict()
        if not misfit(shapes, state):
            return
        # Otherwise it is another model, which `load_state` reports.
        with suppress(InputError):
            checkpoint["state_dict"] = keep_classes(state, shapes, kept, len(known))
            self.logger.info(f"Training {', '.join(wanted)}, of the weights' {len(known)} classes")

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
    """Build a Runner, for `.train()` or `.test()`.

    Args:
        cfg: A config from `load_config`. If its `model` is None, `load_from` describes it.

    Returns:
        Our Runner, or that of the config's `runner_type`.

    Raises:
        InputError: The config has no model, or names a part that is not registered.
    """
    cfg = copy.deepcopy(cfg)
    use_for_training(cfg)
    if cfg.get("model") is None:
        raise InputError(f"{cfg.filename} has no `model`, and no `load_from` that describes one.")
    with naming_unregistered():
        return RUNNERS.build(cfg) if "runner_type" in cfg else Runner.from_cfg(cfg)
