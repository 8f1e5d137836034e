"""Validation and test loops that score each of several domains on its own."""

import copy
import numbers
from typing import Any

import torch
from mmengine import dist
from mmengine.device import get_device
from mmengine.runner import BaseLoop, Runner
from rich.console import Console
from rich.table import Table

from mmdgcl.accel.hardware import autocast
from mmdgcl.engine.loaders import build_domains
from mmdgcl.errors import InputError
from mmdgcl.evaluation.domains import bind_evaluator
from mmdgcl.evaluation.resampling import with_intervals
from mmdgcl.registry import LOOPS


def _cell(row: dict[str, Any], key: str) -> str:
    if not isinstance(row.get(key), numbers.Real):
        return "-"
    has_ends = f"{key}_low" in row
    return f"{row[key]:.2f}" + (
        f" [{row[key + '_low']:.2f}, {row[key + '_high']:.2f}]" if has_ends else ""
    )


def _table(scores: dict[str, dict[str, Any]], sizes: dict[str, int]) -> str:
    keys = dict.fromkeys(key for row in scores.values() for key in row)
    ends = {f"{key}_{end}" for key in keys for end in ("low", "high")}
    columns = [key for key in keys if key not in ends]
    caption = "In brackets: 95% bootstrap intervals" if ends & keys.keys() else None
    table = Table("domain", "images", *columns, caption=caption)
    for domain, row in scores.items():
        table.add_row(domain, str(sizes[domain]), *(_cell(row, key) for key in columns))
    console = Console(width=240, markup=False, color_system=None)
    with console.capture() as capture:
        console.print(table)
    return capture.get()


class _DomainLoop(BaseLoop):
    """`dataloader.domains` maps names to data sets; the loader's other settings are shared.

    Each domain gets its own copy of the evaluator, and its keys come out as `NAME/key`. A domain
    that is set to None is left out, and one that is not on disk is named and skipped.

    Args:
        runner: The Runner, which passes this and the next two.
        dataloader: The loader's config, with `domains` in place of `dataset`.
        evaluator: The config of the metrics.
        precision: `fp32`, `bf16` or `auto`.

    Raises:
        InputError: The loader names no domain.
    """

    MODE: str

    def __init__(
        self, runner: Runner, dataloader: dict[str, Any], evaluator: Any, precision: str = "fp32"
    ) -> None:
        shared = dict(dataloader)
        domains = {name: cfg for name, cfg in (shared.pop("domains", None) or {}).items() if cfg}
        if not domains or "dataset" in shared:
            raise InputError(
                f"Name the data sets in {self.MODE}_dataloader.domains, as domains=dict(NAME=...), "
                f"and not in {self.MODE}_dataloader.dataset."
            )
        self.dataloaders, self.skipped = build_domains(
            domains, lambda one: runner.build_dataloader({**shared, "dataset": one}, runner.seed)
        )
        self.evaluators = {}
        for name, loader in self.dataloaders.items():
            self.evaluators[name] = runner.build_evaluator(copy.deepcopy(evaluator))
            bind_evaluator(
                self.evaluators[name], loader.dataset, name if len(domains) > 1 else None
            )
            for metric in self.evaluators[name].metrics:
                # MMEngine's default gathers through a folder in the current one, which must be
                # writable and shared. What it calls "gpu" is the process group, gloo's too.
                if metric.collect_device == "cpu" and metric.collect_dir is None:
                    metric.collect_device = "gpu"
        self.domain = next(iter(self.dataloaders))
        super().__init__(runner, self.dataloaders[self.domain])
        runner.visualizer.dataset_meta = self.evaluator.dataset_meta
        self.precision = precision

    @property
    def evaluator(self) -> Any:
        return self.evaluators[self.domain]

    def score(self, size: int) -> dict[str, Any]:
        return self.evaluator.evaluate(size)

    def run(self) -> dict[str, Any]:
        runner, mode = self.runner, self.MODE
        runner.call_hook(f"before_{mode}")
        runner.call_hook(f"before_{mode}_epoch")
        runner.model.eval()
        # Each process has its own BatchNorm statistics; the first one's are those that are saved.
        for buffer in runner.model.buffers():
            dist.broadcast(buffer)
        scores, sizes = {}, {}
        for self.domain, self.dataloader in self.dataloaders.items():  # noqa: B020
            for index, batch in enumerate(self.dataloader):
                self.run_iter(index, batch)
            sizes[self.domain] = len(self.dataloader.dataset)
            scores[self.domain] = self.score(sizes[self.domain])
        metrics = {f"{name}/{k}": value for name, row in scores.items() for k, value in row.items()}
        runner.call_hook(f"after_{mode}_epoch", metrics=metrics)
        for name, why in self.skipped.items():
            runner.logger.warning(f"Skipped {name}. {why}")
        runner.logger.info(f"Scores on the {mode} sets:\n{_table(scores, sizes)}")
        runner.call_hook(f"after_{mode}")
        return metrics

    @torch.no_grad()
    def run_iter(self, index: int, batch: Any) -> None:
        runner, mode = self.runner, self.MODE
        runner.call_hook(f"before_{mode}_iter", batch_idx=index, data_batch=batch)
        with autocast(self.precision, get_device()):
            outputs = getattr(runner.model, f"{mode}_step")(batch)
        self.evaluator.process(data_samples=outputs, data_batch=batch)
        runner.call_hook(f"after_{mode}_iter", batch_idx=index, data_batch=batch, outputs=outputs)


@LOOPS.register_module()
class DomainValLoop(_DomainLoop):
    """Scores each set in `val_dataloader.domains`."""

    MODE = "val"


@LOOPS.register_module()
class DomainTestLoop(_DomainLoop):
    """Scores each set in `test_dataloader.domains`, with intervals as `KEY_low` and `KEY_high`."""

    MODE = "test"

    def score(self, size: int) -> dict[str, Any]:
        return with_intervals(self.evaluator, size)
