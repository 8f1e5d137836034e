"""The whole experiment: a source model, and each method's fine-tunes through the new domains."""

import copy
import logging
import time
from dataclasses import replace
from pathlib import Path

from mmengine import dist
from mmengine.config import Config
from mmengine.logging import print_log

from mmdgcl import compat
from mmdgcl.apis.continual_stages import Busy, Stages, check_hooks, save_snapshot
from mmdgcl.compat.launch import init_process_group
from mmdgcl.continual.importance_pass import check_options
from mmdgcl.continual.snapshot import Snapshot, check_decay, check_same_estimator
from mmdgcl.errors import InputError
from mmdgcl.experiments.continual.history import StageResult
from mmdgcl.experiments.continual.plan import AUTO, SOURCE, Plan, hooks_of, without_average
from mmdgcl.experiments.continual.report import ContinualResult
from mmdgcl.experiments.continual.source import adopt_source
from mmdgcl.tasks import is_counter

__all__ = ["ContinualResult", "run_continual", "save_snapshot"]

Job = tuple[str, int]


class _Experiment:
    def __init__(self, plan: Plan, work_dir: Path) -> None:
        self.plan, self.stages = plan, Stages(work_dir, plan.metrics[0])
        self.trained = adopt_source(plan, work_dir) if plan.source else None
        self.sources: dict[int, StageResult] = {}
        self.failures: list[Exception] = []

    def check_ahead(self) -> None:
        """Find now the mistakes that would otherwise show after hours of source training."""
        plan, seed = self.plan, self.plan.seeds[0]
        try:
            options = dict(plan.snapshot)
            check_decay(options.pop("decay", 1.0))
            check_options(**options)
            for stage in range(len(plan.learnt)):
                self.stages.labels(plan.source_config(seed, stage))
            for method in plan.methods:
                check_hooks(plan.method_config(method, seed))
        except TypeError as error:
            raise InputError(f"The `continual` section has a wrong setting: {error}.") from error

    def source(self, seed: int) -> StageResult:
        if seed not in self.sources and self.trained:
            # Its scores do not depend on the seed.
            scored = self.plan.source_config(self.plan.seeds[0])
            scored.load_from = self.trained
            self.sources = dict.fromkeys(self.plan.seeds, self.stages.score(SOURCE, scored))
        elif seed not in self.sources:
            self.sources[seed] = self.stages.train(SOURCE, self.plan.source_config(seed))
        return self.sources[seed]

    def _snapshot(self, tuned: Config, stage: int, hook: dict, earlier: str | None) -> str:
        """Of the weights that `tuned` starts from, on the domain that they last learnt."""
        given = (self.plan.source or {}).get("snapshot")
        if stage == 1 and given:
            path = Path(given).expanduser()
            if "estimator" in hook:
                check_same_estimator(Snapshot.load(path).estimator, hook["estimator"])
            return str(path)
        old = self.plan.source_config(tuned.randomness.seed, stage - 1)
        # On the fine-tune's model, which may train other layers than the source's did.
        old.model, old.load_from = copy.deepcopy(tuned.model), tuned.load_from
        own = {
            key: hook[key] for key in ("estimator", "max_images", "seed", "decay") if key in hook
        }
        options = {**self.plan.snapshot, **own, "earlier": earlier}
        if earlier is None:
            options.pop("decay", None)
        return self.stages.snapshot(old, options)

    def sequence(self, method: str, seed: int) -> StageResult:
        """One method through all the new domains."""
        done = [self.source(seed)]
        snapshots: dict[int, str] = {}
        for stage in range(1, len(self.plan.learnt)):
            cfg = self.plan.method_config(method, seed, stage)
            cfg.load_from = done[-1].checkpoint
            for index, hook in enumerate(hooks_of(cfg)):
                if hook.get("snapshot") == AUTO:
                    snapshots[index] = self._snapshot(cfg, stage, hook, snapshots.get(index))
                    hook["snapshot"] = snapshots[index]
            name = method if stage == 1 else f"{method}.{stage}"
            # Methods that differ only in how they average share one fine-tune.
            if average := without_average(cfg):
                tuned = self.stages.train(f"{name}.unaveraged", cfg)
                done.append(self.stages.average(name, cfg, average, tuned))
            else:
                done.append(self.stages.train(name, cfg))
        return replace(done[-1], earlier=done[1:-1])

    def _attempt(self, job: Job) -> StageResult | None:
        self.source(job[1])
        try:
            return self.sequence(*job)
        except Exception as error:
            # One process cannot go on alone while the others wait for it.
            if isinstance(error, Busy) or dist.is_distributed():
                raise
            print_log(f"{job[0]} failed: {error!r}. The others go on.", "current", logging.ERROR)
            self.failures.append(error)
            return None

    def run(self) -> dict[Job, StageResult | None]:
        """Each method in its turn, passing over what another command is running."""
        jobs = [(name, seed) for name in self.plan.methods for seed in self.plan.seeds_of(name)]
        done: dict[Job, StageResult | None] = {}
        announced = None
        while todo := [job for job in jobs if job not in done]:
            ran, busy = self.stages.ran, None
            for job in todo:
                try:
                    done[job] = self._attempt(job)
                except Busy as stage:
                    busy = str(stage)
                if self.stages.ran > ran:
                    break
            if busy and self.stages.ran == ran:
                if busy != announced:
                    print_log(f"Waiting for another command to finish {busy}", "current")
                announced = busy
                time.sleep(2)
        return done


def run_continual(cfg: Config) -> ContinualResult:
    """Run what `cfg.continual` asks for and is not finished yet, and write the results.

    If a method fails, the others' results are written before its error is raised. Under a launcher
    every process must call this.
    """
    plan = Plan.from_config(cfg)
    init_process_group(cfg.get("launcher", "none"), cfg.get("env_cfg", {}).get("dist_cfg"))
    experiment = _Experiment(plan, Path(cfg.work_dir).resolve())
    if not is_counter(plan.base.model):
        compat.install()
    experiment.check_ahead()
    done = experiment.run()

    stages = {
        SOURCE: [experiment.sources[seed] for seed in plan.seeds if seed in experiment.sources]
    }
    for method in plan.methods:
        runs = [done[method, seed] for seed in plan.seeds_of(method)]
        if all(runs):
            stages[method] = list(filter(None, runs))
    seeds = list(plan.seeds)[: len(stages[SOURCE])]
    work_dir = experiment.stages.work_dir
    result = ContinualResult(plan.learnt, list(plan.metrics), seeds, stages, work_dir)
    if dist.is_main_process():
        result.write()
    if experiment.failures:
        raise experiment.failures[0]
    return result
