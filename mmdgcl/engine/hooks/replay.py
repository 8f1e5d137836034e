"""Replay of a few old images."""

import copy
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import dist
from mmengine.runner import Runner
from torch import Tensor

from mmdgcl.engine.hooks.fine_tune import FineTuneHook
from mmdgcl.engine.loaders import with_holdout
from mmdgcl.errors import InputError
from mmdgcl.functional.retention import memory_indices
from mmdgcl.registry import DATASETS, HOOKS


def _joined(batch: Any, more: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _joined(value, more[key]) for key, value in batch.items()}
    return torch.cat([batch, more]) if isinstance(batch, Tensor) else [*batch, *more]


def _build(entry: Any, runner: Runner) -> Any:
    if isinstance(entry, str | os.PathLike):
        like = (runner.cfg.get("train_dataloader") or {}).get("dataset") or {}
        if "data_root" not in like:
            raise InputError(
                f"The training set has no `data_root` to replace with {entry}; give ReplayHook's "
                "old_data as a data set's config."
            )
        entry = {key: value for key, value in like.items() if key != "holdout"} | {
            "data_root": os.fspath(entry)
        }
    if isinstance(entry, Mapping):
        return DATASETS.build(with_holdout(copy.deepcopy(entry), runner.cfg.get("holdout")))
    return entry


@HOOKS.register_module()
class ReplayHook(FineTuneHook):
    """Limits forgetting by experience replay (rehearsal).

    It adds images from a small memory of the old data to every step.

    Args:
        old_data: For each old domain a data set's config, or a folder laid out as the new one is.
        size: The images in the memory, over all domains. None keeps all, which is joint training.
        ratio: Old images in a step for each new one; at least one on each process.
        seed: Chooses the memory.
        freeze_norm: Keep the running statistics of normalisation layers.

    Raises:
        InputError: There is no `old_data`, or `size` is less than one image for each old domain.
    """

    def __init__(
        self,
        old_data: Any = None,
        size: int | None = 16,
        ratio: float = 0.5,
        seed: int = 0,
        freeze_norm: bool = True,
    ) -> None:
        super().__init__(freeze_norm)
        if not old_data:
            raise InputError("ReplayHook has no old images; give their folder as its `old_data`.")
        self.old_data = old_data if isinstance(old_data, list | tuple) else [old_data]
        if size is not None and not (isinstance(size, int) and size >= len(self.old_data)):
            raise InputError(
                f"ReplayHook's size is {size!r}; give a whole number, at least one image for each "
                "old domain."
            )
        self.size, self.ratio, self.seed = size, self.positive("ratio", ratio), seed
        self.memory: Sequence[tuple[Any, int]] = ()

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        datasets = [_build(entry, runner) for entry in self.old_data]
        if not all(map(len, datasets)):
            raise InputError("One of ReplayHook's old_data has no images; check its config.")
        chosen = memory_indices(list(map(len, datasets)), self.size, self.seed)
        self.memory = [(d, i) for d, kept in zip(datasets, chosen, strict=True) for i in kept]
        if dist.is_main_process():
            paths = [d.get_data_info(i)["img_path"] for d, i in self.memory]
            listing = Path(runner.work_dir, "replay_memory.txt")
            listing.write_text("".join(f"{path}\n" for path in paths), encoding="utf-8")
            runner.logger.info(f"Replaying the {len(paths)} old images that {listing} lists.")

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        super().before_train_iter(runner, batch_idx)
        count = max(round(self.ratio * len(data_batch["inputs"])), 1)
        # By the step's number, so that a resumed run draws what an unbroken one would.
        rng = np.random.default_rng([runner.seed, runner.rank, runner.iter])
        drawn = rng.choice(len(self.memory), count, replace=count > len(self.memory))
        samples = [dataset[index] for dataset, index in (self.memory[i] for i in drawn)]
        # In place, since the loop goes on with this very dict.
        data_batch.update(_joined(data_batch, runner.train_dataloader.collate_fn(samples)))
