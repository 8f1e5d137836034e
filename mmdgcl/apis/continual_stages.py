"""The stages of a continual run. Each lives in a folder named after all that it depends on.

A changed config, label, image size or first weight therefore gives a new folder: nothing stale is
reused, nothing is overwritten, and runs that share a stage train it once.
"""

import copy
import functools
import gc
import hashlib
import inspect
import json
import os
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from mmengine import dist
from mmengine.config import Config
from mmengine.logging import print_log
from mmengine.registry import DefaultScope

from mmdgcl.apis.runs import build_runner
from mmdgcl.checkpoint.reading import DESCRIPTION_KEY
from mmdgcl.checkpoint.weights import read_weights
from mmdgcl.compat import config_text
from mmdgcl.continual.importance_pass import take_snapshot
from mmdgcl.continual.snapshot import Snapshot, check_decay, check_same_estimator
from mmdgcl.engine.runner import Runner
from mmdgcl.errors import InputError
from mmdgcl.experiments.continual.history import HISTORY, VERSION, HistoryHook, StageResult
from mmdgcl.experiments.continual.plan import hooks_of
from mmdgcl.functional.importance import DEFAULT_ESTIMATOR
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.digests import file_digest
from mmdgcl.registry import DATASETS, HOOKS

WEIGHTS, SNAPSHOT = "final.pth", "snapshot.safetensors"
# Settings that cannot change a stage's result.
_INCIDENTAL = (
    *("work_dir", "launcher", "resume", "log_level", "log_processor", "visualizer"),
    "custom_imports",
)


class Busy(Exception):
    """Another command is running this stage."""


def _as_data(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return getattr(value, "__qualname__", None) or str(value)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_as_data).encode()).hexdigest()


def label_digest(dataset_cfg: dict, scope: str) -> str:
    """Of the labels as the data set reads them, whatever their format, and the images' sizes."""
    with DefaultScope.overwrite_default_scope(scope):
        dataset = DATASETS.build(copy.deepcopy(dataset_cfg))
    infos = map(dataset.get_data_info, range(len(dataset)))
    return digest([digest([info, os.path.getsize(info["img_path"])]) for info in infos])


def _own_code(hook: Mapping[str, Any]) -> str | None:
    """The file of a user's hook, which is as much a part of their method as its settings."""
    kind = HOOKS.get(hook["type"]) if isinstance(hook["type"], str) else hook["type"]
    ours = kind is None or kind.__module__.partition(".")[0] in ("mmdgcl", "mmengine", "mmdet")
    return None if ours else getattr(inspect.getmodule(kind), "__file__", None)


def exists_for_all(path: Path) -> bool:
    """The first process's answer, so that all take the same branch."""
    answer = [path.is_file()]
    dist.broadcast_object_list(answer)
    return answer[0]


def save_snapshot(
    cfg: Config,
    checkpoint: str | os.PathLike[str],
    out: str | os.PathLike[str],
    earlier: str | os.PathLike[str] | None = None,
    decay: float = 1.0,
    **options: Any,
) -> None:
    """Take the snapshot of a checkpoint on the config's training data.

    `earlier` is the snapshot of the domains before, whose importance it takes over, times `decay`.
    `options` are `estimator`, `max_images` and `seed`.
    """
    cfg = copy.deepcopy(cfg)
    if not (cfg.get("train_dataloader") or {}).get("dataset"):
        raise InputError("The config has no train_dataloader.dataset to take the snapshot on.")
    check_decay(decay)
    if before := earlier and Snapshot.load(earlier):
        check_same_estimator(before.estimator, options.get("estimator", DEFAULT_ESTIMATOR))
    cfg.load_from, cfg.resume = os.fspath(checkpoint), False
    # Images go one at a time, so any number of processes will do.
    cfg.train_dataloader.batch_size = 1
    cfg.default_hooks, cfg.custom_hooks = None, None
    runner = _runner(cfg)
    runner.load_or_resume()
    loader = runner.build_dataloader(cfg.train_dataloader)
    snapshot = take_snapshot(runner.bare_model, loader, **options)
    if dist.is_main_process():
        (snapshot.after(before, decay) if before else snapshot).save(out)
    dist.barrier()


def _runner(cfg: Config) -> Runner:
    # MMEngine names its logger and message hub by the second, and stages can be quicker.
    cfg.experiment_name = f"{Path(cfg.work_dir).name}_{uuid.uuid4().hex[:8]}"
    config_text.install()
    return build_runner(cfg)


class Stages:
    """Runs, resumes or reuses stages under `work_dir`. `error` is the score that is resampled."""

    def __init__(self, work_dir: Path, error: str) -> None:
        self.work_dir, self.error = work_dir, error
        self.ran = 0
        self._labels: dict[str, str] = {}
        self._file_digest = functools.cache(file_digest)

    def _content(self, path: Any) -> Any:
        """Files count by their content, so the work directory can move."""
        return self._file_digest(path) if isinstance(path, str) and os.path.isfile(path) else path

    def labels(self, cfg: Config) -> list[str]:
        """Digests of every data set of a stage. A missing set raises here, before any training."""
        datasets = [cfg.train_dataloader.dataset, *cfg.val_dataloader.domains.values()]
        for hook in hooks_of(cfg):
            old = hook.get("old_data")
            datasets += [
                d for d in (old if isinstance(old, list) else [old]) if isinstance(d, dict)
            ]
        for dataset in datasets:
            if (key := digest(dataset)) not in self._labels:
                self._labels[key] = label_digest(dataset, cfg.get("default_scope", "mmengine"))
        return [self._labels[digest(dataset)] for dataset in datasets]

    def _key(self, cfg: Config, extra: Any) -> str:
        settings = {k: v for k, v in cfg.to_dict().items() if k not in _INCIDENTAL}
        settings["load_from"] = self._content(settings.get("load_from"))
        for hook in hooks_of(settings):
            hook.update(snapshot=self._content(hook.get("snapshot")))
            hook.update(code=self._content(_own_code(hook)))
        key = digest([VERSION, settings, self.labels(cfg), self.error, extra])
        return f"seed{cfg.randomness.seed}-{key[:10]}"

    def _once(
        self, name: str, cfg: Config, extra: Any, marker: str, work: Callable[[Config], None]
    ) -> Path:
        """The stage's folder. `work` writes `marker` last; it runs unless that is there."""
        key = self._key(cfg, extra)

        def look() -> tuple[Path, bool]:
            folder = next(self.work_dir.glob(f"*-{key}"), self.work_dir / f"{name}-{key}")
            return folder, (folder / marker).is_file()

        with ExitStack() as held:
            found: list[Any] = [look() if dist.is_main_process() else None]
            if dist.is_main_process() and not found[0][1]:
                (locks := self.work_dir / ".locks").mkdir(parents=True, exist_ok=True)
                try:
                    held.enter_context(FileLock(locks / key, timeout=0))
                    found = [look()]
                except Timeout:
                    found = [None]
            dist.broadcast_object_list(found)
            if found[0] is None:
                raise Busy(f"{name}-{key}")
            folder, finished = found[0]
            if dist.is_main_process():
                print_log(f"{'Reusing' if finished else 'Running'} {folder}", logger="current")
            if not finished:
                self.ran += 1
                cfg = copy.deepcopy(cfg)
                cfg.work_dir = str(folder)
                work(cfg)
                dist.barrier()
                # A Runner is full of cycles, and holds a model and cached images.
                gc.collect()
        return folder

    def train(self, name: str, cfg: Config) -> StageResult:
        def work(cfg: Config) -> None:
            cfg.resume = True
            runner = _runner(cfg)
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
        runner = _runner(cfg)
        runner.register_hook(HistoryHook(Path(cfg.work_dir), self.error, epoch), "LOW")
        runner.test()

    def score(self, name: str, cfg: Config) -> StageResult:
        """The stage of a model that is already trained, whose weights are `cfg.load_from`."""
        return StageResult.read(self._once(name, cfg, "scored", HISTORY, self._test), cfg.load_from)

    def average(self, name: str, cfg: Config, hook: dict, tuned: StageResult) -> StageResult:
        """What the `AverageHook` would have made of the fine-tune `cfg`, without training again."""

        def work(cfg: Config) -> None:
            path = Path(cfg.work_dir, WEIGHTS)
            averager, new = HOOKS.build(_settings(hook)), read_weights(tuned.checkpoint)
            averager.prepare(read_weights(cfg.load_from)["state_dict"])
            meta = {k: v for k, v in new["meta"].items() if k in (DESCRIPTION_KEY, "dataset_meta")}
            if dist.is_main_process():
                with atomic_path(path) as partial, partial.open("wb") as file:
                    state = averager.averaged(new["state_dict"])
                    torch.save({"state_dict": state, "meta": meta}, file)
            dist.barrier()
            cfg.load_from = str(path)
            self._test(cfg, tuned.scores["epoch"])

        extra = [self._content(tuned.checkpoint), {k: self._content(v) for k, v in hook.items()}]
        folder = self._once(name, cfg, extra, HISTORY, work)
        return StageResult.read(folder, str(folder / WEIGHTS))

    def snapshot(self, cfg: Config, options: Mapping[str, Any]) -> str:
        """Of `cfg.load_from`; `options` are those of `save_snapshot`."""

        def work(cfg: Config) -> None:
            out = Path(cfg.work_dir, SNAPSHOT)
            save_snapshot(cfg, cfg.load_from, out, **{"seed": cfg.randomness.seed, **options})

        extra = ["snapshot", {key: self._content(value) for key, value in options.items()}]
        return str(self._once("snapshot", cfg, extra, SNAPSHOT, work) / SNAPSHOT)


def _settings(hook: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in hook.items() if key != "priority"}


def check_hooks(cfg: Config) -> None:
    """Build each hook, so that a wrong setting shows before any training."""
    with DefaultScope.overwrite_default_scope(cfg.get("default_scope", "mmengine")):
        for hook in hooks_of(cfg):
            try:
                HOOKS.build(copy.deepcopy(_settings(hook)))
            except KeyError as error:
                raise InputError(
                    f"There is no hook {hook['type']!r}. If it is your own, name its module in "
                    "the config's custom_imports."
                ) from error
