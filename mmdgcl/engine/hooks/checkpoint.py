"""Checkpoints that hold plain data, and that outlive a kill, a full disk or a new run."""

import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import dist
from mmengine.hooks import CheckpointHook, Hook
from mmengine.runner import EpochBasedTrainLoop, Runner
from mmengine.utils import apply_to

from mmdgcl.checkpoint.reading import DESCRIPTION_KEY
from mmdgcl.compat.patching import replaced
from mmdgcl.engine.resume import VALIDATION_KEY
from mmdgcl.engine.work_dir import LAST_CHECKPOINT, METRICS, last_checkpoint, set_aside
from mmdgcl.errors import InputError
from mmdgcl.io.atomic import PARTIAL_PREFIX, atomic_path
from mmdgcl.suggestions import suggest


class PlainCheckpointHook(Hook):
    """Adds the model's description to a checkpoint, and leaves only tensors and plain data."""

    priority = "LOWEST"

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        hub = checkpoint["message_hub"]
        # The log's history is in the log; here it would be pickled objects.
        hub["log_scalars"] = {}
        hub["resumed_keys"] = dict.fromkeys(hub["runtime_info"], True)
        for key in ("meta", "message_hub", "param_schedulers"):
            if key in checkpoint:
                checkpoint[key] = apply_to(
                    checkpoint[key], lambda x: isinstance(x, np.generic), lambda x: x.item()
                )
        if isinstance(runner.cfg.get("model"), dict):
            checkpoint["meta"][DESCRIPTION_KEY] = runner.description
        checkpoint["meta"][VALIDATION_KEY] = runner.validation_digests


def _is_for_users(record: logging.LogRecord) -> bool:
    """MMEngine's hook warns about its own use of two classes, which no user can change."""
    return not str(record.msg).startswith(('"FileClient" will be', '"HardDiskBackend" is'))


class SafeCheckpointHook(CheckpointHook):
    """Stands in for MMEngine's hook, which deletes a checkpoint before it writes the next."""

    _prepared = False

    def before_run(self, runner: Runner) -> None:
        self._prepared = False

    def before_train(self, runner: Runner) -> None:
        self._prepare(runner)
        if runner.iter and self._ended_before_validating(runner):
            runner.val_loop.run()

    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any]) -> None:
        # Outside training there is no best checkpoint.
        if not runner.is_training:
            return
        # Another hook may validate before this one's turn in `before_train`.
        self._prepare(runner)
        for key in self.save_best or ():
            if metrics and key not in (*metrics, "auto"):
                raise InputError(
                    f"save_best is {key!r}, which is no score. {suggest(key, metrics)}"
                )
        with self._deleting_last(runner):
            super().after_val_epoch(runner, metrics)

    def _save_checkpoint(self, runner: Runner) -> None:
        with self._deleting_last(runner):
            super()._save_checkpoint(runner)

    @contextmanager
    def _deleting_last(self, runner: Runner) -> Iterator[None]:
        doomed: list[str] = []
        with replaced(self.file_backend, "remove", doomed.append):
            yield
        # A step that is validated twice writes its best checkpoint under the same name.
        info = runner.message_hub.runtime_info
        best = {info[key] for key in info if key.startswith("best_ckpt")}
        for path in set(doomed) - best:
            self.file_backend.remove(path)

    def _prepare(self, runner: Runner) -> None:
        if self._prepared:
            return
        self._prepared = True
        runner.logger.addFilter(_is_for_users)
        super().before_train(runner)
        if runner.resumed_from:
            # MMEngine records a new best in the last checkpoint only if it knows of one.
            self.last_ckpt = runner.resumed_from
        # Every process has read its first weights before any file moves.
        dist.barrier()
        if dist.is_main_process():
            for partial in Path(self.out_dir).glob(f"{PARTIAL_PREFIX}*"):
                if partial.name.endswith((".pth", METRICS)):
                    partial.unlink()
            last = last_checkpoint(runner.work_dir)
            if not (runner.resumed_from and last and last.samefile(runner.resumed_from)):
                self._set_aside_earlier_run(runner)
            elif runner.outdated:
                aside = set_aside(runner.outdated, Path(self.out_dir, f"before_{runner.timestamp}"))
                runner.logger.warning(
                    f"The validation has changed, so the best score starts anew. The best "
                    f"checkpoint so far is now in {aside}."
                )

    def _set_aside_earlier_run(self, runner: Runner) -> None:
        patterns = (
            "epoch_*.pth",
            "iter_*.pth",
            "best_*.pth",
            re.sub("{.*}", "*", self.filename_tmpl),
        )
        earlier = {path for pattern in patterns for path in Path(self.out_dir).glob(pattern)}
        records = [Path(runner.work_dir, name) for name in (METRICS, LAST_CHECKPOINT)]
        earlier.update(filter(Path.exists, records))
        if not earlier:
            return
        aside = set_aside(earlier, Path(self.out_dir, f"before_{runner.timestamp}"))
        runner.logger.warning(
            f"Moved the earlier run's results to {aside}; --resume continues one."
        )
        # A run that goes back to an earlier checkpoint keeps that one, and its best so far.
        info = runner.message_hub.runtime_info
        needed = [runner.resumed_from, *(info[k] for k in info if k.startswith("best_ckpt"))]
        for path in earlier:
            if os.path.realpath(path) in map(os.path.realpath, filter(None, needed)):
                with atomic_path(path) as partial:
                    shutil.copyfile(aside / path.name, partial)

    def _ended_before_validating(self, runner: Runner) -> bool:
        """An epoch's checkpoint is written before its validation, and the scores after it."""
        loop = runner.train_loop
        if not isinstance(loop, EpochBasedTrainLoop) or runner.val_loop is None:
            return False
        loop._decide_current_val_interval()
        due = loop.epoch % loop.val_interval == 0 or loop.epoch == loop.max_epochs
        answer = [due and loop.epoch >= loop.val_begin]
        scores = Path(runner.work_dir, METRICS)
        if dist.is_main_process() and scores.is_file() and (last := last_checkpoint(scores.parent)):
            answer[0] &= scores.stat().st_mtime < last.stat().st_mtime
        dist.broadcast_object_list(answer)
        return answer[0]
