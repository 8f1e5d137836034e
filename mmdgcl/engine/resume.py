"""Fitting a checkpoint's training state to the run that resumes it, whose config may differ."""

import ast
import hashlib
import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.optim import OptimWrapperDict
from mmengine.runner import EpochBasedTrainLoop, Runner

from mmdgcl.errors import InputError

# In a checkpoint's `meta`: a digest of each validation set.
VALIDATION_KEY = "mmdgcl_validation"


def _settings(text: Any) -> dict[str, str]:
    """The top-level settings in a config's text, which is parsed and never run."""
    try:
        lines = [line for line in ast.parse(text).body if isinstance(line, ast.Assign)]
        return {ast.unparse(line.targets[0]): ast.unparse(line.value) for line in lines}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return {}


def _digest(dataset: Any) -> str:
    digest = hashlib.sha256()
    for index in range(len(dataset) if hasattr(dataset, "get_data_info") else 0):
        # Without the folders, since the data may have been moved.
        info = {
            key: os.path.basename(value) if isinstance(value, str | Path) else value
            for key, value in dataset.get_data_info(index).items()
        }
        plain = json.dumps(info, default=lambda x: x.tolist() if hasattr(x, "tolist") else None)
        digest.update(plain.encode())
    return digest.hexdigest()


def validation_digests(loop: Any) -> dict[str, str]:
    """Return a digest of each validation set's names and labels, under its scores' prefix."""
    if loop is None:
        return {}
    if not hasattr(loop, "dataloaders"):
        return {"": _digest(loop.dataloader.dataset)}
    return {f"{name}/": _digest(loader.dataset) for name, loader in loop.dataloaders.items()}


def _replay_schedule(runner: Runner, checkpoint: dict, epochs: int, steps: int) -> None:
    """Put in the state that this run's own rates and schedule have after so much training."""
    wrapper, built = runner.optim_wrapper, runner.param_schedulers or []
    groups = built if isinstance(built, dict) else {"": built}
    schedulers = [s for group in groups.values() for s in group]
    # One that follows a score has no place in a schedule, and starts anew.
    timed = [s for s in schedulers if not getattr(s, "need_val_args", False)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of `scheduler.step")
        for step in range(1, steps + 1):
            ends_epoch = epochs and step % (steps // epochs) == 0
            for by_epoch in (False, True) if ends_epoch else (False,):
                for scheduler in timed:
                    if scheduler.by_epoch == by_epoch:
                        scheduler.step()
    states = {name: [s.state_dict() for s in group] for name, group in groups.items()}
    checkpoint["param_schedulers"] = states if isinstance(built, dict) else states[""]
    stored, fresh = checkpoint["optimizer"], wrapper.state_dict()
    several = isinstance(wrapper, OptimWrapperDict)
    for old, new in [(stored[k], fresh[k]) for k in fresh] if several else [(stored, fresh)]:
        layouts = [[(g["params"], "betas" in g) for g in s["param_groups"]] for s in (old, new)]
        if layouts[0] != layouts[1]:
            raise InputError(
                "The checkpoint has another kind of optimizer, or other groups of parameters. "
                "Leave out --resume, and start from its weights with --cfg-options load_from=FILE."
            )
        old.update({k: new[k] for k in ("param_groups", "base_param_settings") if k in new})


def _keep_best(runner: Any, checkpoint: dict, folder: Path, changed: set[str]) -> None:
    info, stored = checkpoint["message_hub"]["runtime_info"], checkpoint["meta"].get(VALIDATION_KEY)
    if isinstance(stored, Mapping):
        now = runner.validation_digests
        other = [name for name in {*stored, *now} if stored.get(name) != now.get(name)]
    else:  # MMDetection's checkpoints, and our first release's.
        other = [""] * bool(changed & {"val_dataloader", "holdout"})
    other += [""] * ("val_evaluator" in changed)
    for key in [key for key in info if key.startswith("best_ckpt")]:
        # CheckpointHook deletes the best checkpoint when it is beaten: never another run's.
        own = folder / Path(str(info.pop(key))).name
        is_own = own.name.startswith("best_") and own.is_file()
        if is_own and not own.name.startswith(tuple(f"best_{n.replace('/', '_')}" for n in other)):
            info[key] = str(own)
            continue
        info.pop(key.replace("ckpt", "score", 1), None)
        if is_own:
            runner.outdated = [*runner.outdated, own]


def prepare_to_resume(runner: Any, checkpoint: dict, filename: str) -> None:
    """Change a checkpoint, in memory, so that MMEngine's `resume` does what the config asks.

    The optimizer's settings and the schedule are the config's, and the best score so far counts
    only if it was measured on the same validation set.

    Raises:
        InputError: It holds no training state, or that of another optimizer.
    """
    hub, meta = checkpoint.get("message_hub"), checkpoint["meta"]
    if not ("optimizer" in checkpoint and isinstance(hub, dict) and "iter" in meta):
        raise InputError(
            f"{filename} holds no training state to resume. Resume from an epoch_N.pth, or "
            "start from these weights with --cfg-options load_from=FILE."
        )
    before, now = _settings(meta.get("cfg")), _settings(runner.cfg.pretty_text)
    changed = {name for name in {*before, *now} if before.get(name) != now.get(name)}
    if runner.is_training:
        epochs = meta["epoch"] if isinstance(runner.train_loop, EpochBasedTrainLoop) else 0
        steps = epochs * len(runner.train_dataloader) if epochs else meta["iter"]
        # MMEngine would restore the old rate, and schedules that end where the old run did.
        if changed & {"optim_wrapper", "param_scheduler", "train_cfg", "auto_scale_lr"} or (
            steps != meta["iter"]
        ):
            _replay_schedule(runner, checkpoint, epochs, steps)
            rate = next(iter(runner.optim_wrapper.get_lr().values()))[0]
            runner.logger.info(
                f"Resuming on this config's schedule, at a learning rate of {rate:g}"
            )
        folder = runner.work_dir if isinstance(runner._resume, str) else Path(filename).parent
        _keep_best(runner, checkpoint, Path(folder), changed)
    hub["log_scalars"] = {}
    hub["resumed_keys"] = dict.fromkeys(hub["runtime_info"], True)
