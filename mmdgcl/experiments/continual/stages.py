"""The stages of a continual run, each run once and kept in the run store."""

import copy
import gc
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import torch
from mmengine import dist
from mmengine.config import Config
from mmengine.logging import print_log

from mmdgcl.checkpoint.reading import DESCRIPTION_KEY
from mmdgcl.checkpoint.weights import read_weights
from mmdgcl.continual.importance_pass import take_snapshot
from mmdgcl.continual.snapshot import Snapshot, check_decay, check_same_estimator
from mmdgcl.engine.hooks import MergeHook
from mmdgcl.engine.runner import build_runner
from mmdgcl.experiments.continual.history import HISTORY, HistoryHook, StageResult
from mmdgcl.experiments.continual.plan import build_hook
from mmdgcl.experiments.store import Busy, Store, old_data_of
from mmdgcl.functional.importance import DEFAULT_ESTIMATOR
from mmdgcl.io.atomic import atomic_path

WEIGHTS, SNAPSHOT = "final.pth", "snapshot.safetensors"
# In the key of a stage that is not trained.
SCORED = "scored"


def agreed(answer: bool) -> bool:
    """Return the first process's answer, so that all take the same branch."""
    answers = [answer]
    dist.broadcast_object_list(answers)
    return answers[0]


def save_weights(path: Path, state: Mapping[str, Any], meta: Mapping[str, Any]) -> None:
    """Write a checkpoint on the first process, while the others wait."""
    if dist.is_main_process():
        with atomic_path(path) as partial, partial.open("wb") as file:
            torch.save({"state_dict": state, "meta": meta}, file)
    dist.barrier()


def snapshot_of(
    cfg: Config, earlier: str | os.PathLike[str] | None = None, decay: float = 1.0, **options: Any
) -> Snapshot:
    """Return the snapshot of `cfg.load_from` on the config's training data, after `earlier`."""
    cfg = copy.deepcopy(cfg)
    check_decay(decay)
    if before := earlier and Snapshot.load(earlier):
        check_same_estimator(before.estimator, options.get("estimator", DEFAULT_ESTIMATOR))
    # Images go one at a time, so any number of processes will do.
    cfg.train_dataloader.batch_size = 1
    cfg.default_hooks, cfg.custom_hooks, cfg.resume = None, None, False
    runner = build_runner(cfg)
    runner.load_or_resume()
    loader = runner.build_dataloader(cfg.train_dataloader)
    snapshot = take_snapshot(runner.bare_model, loader, **options)
    return snapshot.after(before, decay) if before else snapshot


class Stages(Store):
    """Runs, resumes or reuses the stages under `work_dir`.

    Args:
        error: The score that gets bootstrap samples.

    Attributes:
        ran: The folders of the stages that this command has run.
        met: Those, and the ones that it found finished.
    """

    def __init__(self, work_dir: Path, error: str) -> None:
        super().__init__(work_dir)
        self.error = error
        self.ran: set[Path] = set()
        self.met: set[Path] = set()

    def key_of(self, cfg: Config, extra: Any = None) -> str:
        """Return a stage's key. This reads its data sets, and so raises if one is faulty."""
        datasets = [cfg.train_dataloader.dataset, *cfg.val_dataloader.domains.values()]
        labels = [self.labels(dataset, cfg) for dataset in datasets + old_data_of(cfg)]
        return self.key(cfg.to_dict(), labels, self.error, extra)

    def _once(
        self, name: str, cfg: Config, extra: Any, marker: str, work: Callable[[Config], None]
    ) -> Path:
        """The stage's folder. `work` writes `marker` last; it runs unless that is there."""
        key = self.key_of(cfg, extra)

        def look() -> tuple[Path, bool]:
            folder = self.find(key) or self.work_dir / f"{name}-{key}"
            return folder, (folder / marker).is_file()

        with ExitStack() as held:
            found: list[Any] = [None]
            if dist.is_main_process():
                with suppress(Busy):
                    if not look()[1]:
                        held.enter_context(self.lock(key))
                    found = [look()]
            dist.broadcast_object_list(found)
            if found[0] is None:
                raise Busy(f"{name}-{key}")
            folder, finished = found[0]
            if dist.is_main_process() and not (finished and folder in self.met):
                print_log(f"{'Reusing' if finished else 'Running'} {folder}", logger="current")
            self.met.add(folder)
            if not finished:
                self.ran.add(folder)
                cfg = copy.deepcopy(cfg)
                cfg.work_dir = str(folder)
                work(cfg)
                dist.barrier()
                # A Runner is full of cycles, and holds a model and cached images.
                gc.collect()
        return folder

    def train(self, name: str, cfg: Config) -> StageResult:
        """Train and score a stage, from its last checkpoint if it was interrupted."""

        def work(cfg: Config) -> None:
            cfg.resume = True
            runner = build_runner(cfg)
            runner.register_hook(HistoryHook(Path(cfg.work_dir), self.error), "LOW")
            runner.train()
            runner.save_checkpoint(
                cfg.work_dir,
                WEIGHTS,
                save_optimizer=False,
                save_param_scheduler=False,
                meta=dict(epoch=runner.epoch, iter=runner.iter),
            )

        folder = self._once(name, cfg, None, WEIGHTS, work)
        return StageResult.read(folder, str(folder / WEIGHTS))

    def _test(self, cfg: Config, epoch: float = 0.0) -> None:
        cfg.resume = False
        runner = build_runner(cfg)
        runner.register_hook(HistoryHook(Path(cfg.work_dir), self.error, epoch), "LOW")
        runner.test()

    def score(self, name: str, cfg: Config) -> StageResult:
        """Score a model that is already trained, whose weights are `cfg.load_from`."""
        return StageResult.read(self._once(name, cfg, SCORED, HISTORY, self._test), cfg.load_from)

    def average(self, name: str, cfg: Config, hook: dict, tuned: StageResult) -> StageResult:
        """Score what `hook` would have made of the fine-tune `cfg`, without training again."""

        def work(cfg: Config) -> None:
            path = Path(cfg.work_dir, WEIGHTS)
            averager, new = build_hook(hook), read_weights(tuned.checkpoint)
            if isinstance(averager, MergeHook):
                cfg.resume = False
                (runner := build_runner(cfg)).load_or_resume()
                averager.measure(runner)
            else:
                averager.prepare(read_weights(cfg.load_from)["state_dict"])
            meta = {k: v for k, v in new["meta"].items() if k in (DESCRIPTION_KEY, "dataset_meta")}
            save_weights(path, averager.averaged(new["state_dict"]), meta)
            cfg.load_from = str(path)
            self._test(cfg, tuned.scores["epoch"])

        extra = [self.content(tuned.checkpoint), {k: self.content(v) for k, v in hook.items()}]
        folder = self._once(name, cfg, extra, HISTORY, work)
        return StageResult.read(folder, str(folder / WEIGHTS))

    def snapshot(self, cfg: Config, options: Mapping[str, Any], rank: int) -> str:
        """Return the file of `cfg.load_from`'s snapshot.

        Args:
            cfg: The stage's config.
            options: Those of `snapshot_of`.
            rank: The rank if `options` gives none. It is not in the key, so a finished stage may
                have another.
        """

        def work(cfg: Config) -> None:
            snapshot = snapshot_of(cfg, **{"seed": cfg.randomness.seed, "rank": rank, **options})
            if dist.is_main_process():
                snapshot.save(Path(cfg.work_dir, SNAPSHOT))

        extra = ["snapshot", {key: self.content(value) for key, value in options.items()}]
        return str(self._once("snapshot", cfg, extra, SNAPSHOT, work) / SNAPSHOT)
