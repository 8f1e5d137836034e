"""A stage's scores, and the files that keep them."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmdgcl.errors import InputError
from mmdgcl.evaluation.resampling import resampled
from mmdgcl.functional.metrics.resampling import draw_images
from mmdgcl.io.atomic import atomic_path

VERSION = 1
HISTORY = "history.json"


@dataclass
class StageResult:
    """One finished stage."""

    checkpoint: str
    history: list[dict[str, float]]
    """After each validation, `epoch` and each `DOMAIN/metric`."""
    draws: dict[str, list[float]] = field(default_factory=dict)
    """For each domain, the last error on resampled images."""
    earlier: list["StageResult"] = field(default_factory=list)
    """The fine-tunes between the source model and this one."""

    @property
    def scores(self) -> dict[str, float]:
        return self.history[-1]

    @classmethod
    def read(cls, folder: Path, checkpoint: str = "") -> "StageResult":
        path = folder / HISTORY
        if not path.is_file():
            return cls(checkpoint, [])
        try:
            record = json.loads(path.read_text())
            if record["version"] == VERSION:
                return cls(checkpoint, record["history"], record.get("draws", {}))
        except (ValueError, KeyError, TypeError):
            pass
        raise InputError(f"{path} is damaged or of another version; delete {folder} to redo it.")


class HistoryHook(Hook):
    """Keeps each validation's scores on disk, through interruptions; or a test's, as of `epoch`."""

    def __init__(self, folder: Path, error: str, epoch: float = 0.0) -> None:
        self.folder, self.error, self.epoch = folder, error, epoch
        self.history = StageResult.read(folder).history
        self.draws: dict[str, list[float]] = {}

    @staticmethod
    def _epoch(runner: Runner) -> float:
        return runner.iter / len(runner.train_dataloader)

    def _resample(self, loop: Any, batch_idx: int) -> None:
        """At a domain's last batch, before its metrics forget their results."""
        if not hasattr(loop, "domain") or batch_idx + 1 < len(loop.dataloader):
            return
        images = len(loop.dataloader.dataset)
        counts = draw_images(images, zlib.crc32(loop.domain.encode(errors="replace")))
        for metric in loop.evaluator.metrics:
            results = dist.collect_results(metric.results, images, metric.collect_device)
            found = resampled(metric, results, self.error, counts) if results else None
            if found is not None:
                self.draws[loop.domain] = found.round(3).tolist()

    def _record(self, epoch: float, metrics: Mapping[str, Any] | None) -> None:
        numbers = {k: float(v) for k, v in (metrics or {}).items() if isinstance(v, Real)}
        self.history.append({"epoch": epoch, **numbers})
        if dist.is_main_process():
            record = dict(version=VERSION, history=self.history, draws=self.draws)
            with atomic_path(self.folder / HISTORY) as partial:
                partial.write_text(json.dumps(record))

    def before_train(self, runner: Runner) -> None:
        self.history = [row for row in self.history if row["epoch"] <= self._epoch(runner)]
        # A checkpoint is written before its epoch is scored, and the run may have ended between.
        if runner.iter:
            self.after_train(runner)

    def after_val_iter(self, runner: Runner, batch_idx: int, *_: Any, **__: Any) -> None:
        if runner.iter == runner.max_iters:
            self._resample(runner.val_loop, batch_idx)

    def after_test_iter(self, runner: Runner, batch_idx: int, *_: Any, **__: Any) -> None:
        self._resample(runner.test_loop, batch_idx)

    def after_val_epoch(self, runner: Runner, metrics: dict | None = None) -> None:
        self._record(self._epoch(runner), metrics)

    def after_test_epoch(self, runner: Runner, metrics: dict | None = None) -> None:
        self._record(self.epoch, metrics)

    def after_train(self, runner: Runner) -> None:
        if not self.history or self.history[-1]["epoch"] != self._epoch(runner):
            runner.val_loop.run()
