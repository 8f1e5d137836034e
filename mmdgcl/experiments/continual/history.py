"""A stage's scores, and the files that keep them."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmdgcl.experiments.store import read_record, write_record
from mmdgcl.functional.metrics.resampling import draw_images

HISTORY = "history.json"


@dataclass
class StageResult:
    """One finished stage."""

    checkpoint: str
    history: list[dict[str, float]]
    """After each validation, `epoch` and each `DOMAIN/metric`."""
    draws: dict[str, list[float]] = field(default_factory=dict)
    """For each domain, the last error on each bootstrap sample."""
    earlier: list["StageResult"] = field(default_factory=list)
    """The fine-tunes between the source model and this one."""

    @property
    def scores(self) -> dict[str, float]:
        """The last scores."""
        return self.history[-1]

    @classmethod
    def read(cls, folder: Path, checkpoint: str = "") -> "StageResult":
        """Read a stage's scores so far."""
        record = read_record(folder / HISTORY, "history")
        return cls(checkpoint, record.get("history", []), record.get("draws", {}))


def plain_scores(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Return a loop's numbers without their own intervals, which cannot be averaged or paired."""
    ends = {f"{key}_{end}" for key in metrics for end in ("low", "high")}
    return {k: float(v) for k, v in metrics.items() if isinstance(v, Real) and k not in ends}


class BootstrapHook(Hook):
    """Gives each domain's scores on bootstrap samples of its images, the same for every model."""

    def __init__(self) -> None:
        self._results: dict[str, list[tuple[Any, list]]] = {}

    def keep_results(self, loop: Any, batch_idx: int) -> None:
        """Keep a domain's results at its last batch, before its metrics forget them."""
        if hasattr(loop, "domain") and batch_idx + 1 == len(loop.dataloader):
            images = len(loop.dataloader.dataset)
            self._results[loop.domain] = [
                (metric, dist.collect_results(metric.results, images, metric.collect_device))
                for metric in loop.evaluator.metrics
            ]

    def after_test_iter(self, runner: Runner, batch_idx: int, *_: Any, **__: Any) -> None:
        self.keep_results(runner.test_loop, batch_idx)

    def draws(self) -> dict[str, list[float]]:
        """Return the samples of each `DOMAIN/metric` that has them, on the first process."""
        draws = {}
        for domain, kept in self._results.items():
            for metric, results in kept:
                if results and hasattr(metric, "resample"):
                    counts = draw_images(len(results), zlib.crc32(domain.encode(errors="replace")))
                    prefix = "/".join(filter(None, (domain, metric.prefix)))
                    for key, found in metric.resample(results, counts).items():
                        draws[f"{prefix}/{key}"] = found.round(3).tolist()
        return draws


class HistoryHook(BootstrapHook):
    """Keeps each validation's scores on disk, through interruptions; or a test's, as of `epoch`."""

    def __init__(self, folder: Path, error: str, epoch: float = 0.0) -> None:
        super().__init__()
        self.folder, self.error, self.epoch = folder, error, epoch
        self.history = StageResult.read(folder).history

    @staticmethod
    def _epoch(runner: Runner) -> float:
        return runner.iter / len(runner.train_dataloader)

    def _record(self, epoch: float, metrics: Mapping[str, Any] | None) -> None:
        self.history.append({"epoch": epoch, **plain_scores(metrics or {})})
        if dist.is_main_process():
            every = self.draws()
            draws = {d: every[key] for d in self._results if (key := f"{d}/{self.error}") in every}
            write_record(self.folder / HISTORY, None, history=self.history, draws=draws)

    def before_train(self, runner: Runner) -> None:
        self.history = [row for row in self.history if row["epoch"] <= self._epoch(runner)]
        # A checkpoint is written before its epoch is scored, and the run may have ended between.
        if runner.iter:
            self.after_train(runner)

    def after_val_iter(self, runner: Runner, batch_idx: int, *_: Any, **__: Any) -> None:
        if runner.iter == runner.max_iters:
            self.keep_results(runner.val_loop, batch_idx)

    def after_val_epoch(self, runner: Runner, metrics: dict | None = None) -> None:
        self._record(self._epoch(runner), metrics)

    def after_test_epoch(self, runner: Runner, metrics: dict | None = None) -> None:
        self._record(self.epoch, metrics)

    def after_train(self, runner: Runner) -> None:
        if not self.history or self.history[-1]["epoch"] != self._epoch(runner):
            runner.val_loop.run()
