"""The whole experiment: a source model, and each method's fine-tunes through the new domains."""

import copy
import logging
import time
from dataclasses import replace
from pathlib import Path

from mmengine import dist
from mmengine.config import Config
from mmengine.logging import print_log

from mmdgcl import tasks
from mmdgcl.compat.launch import init_process_group, require_usable_gpus
from mmdgcl.config_tree import parts
from mmdgcl.continual.importance_pass import DEFAULT_RANK
from mmdgcl.continual.snapshot import Snapshot
from mmdgcl.experiments.continual.checks import check_ahead
from mmdgcl.experiments.continual.history import StageResult
from mmdgcl.experiments.continual.plan import (
    AUTO,
    SOURCE,
    Plan,
    needs_moments,
    without_average,
    without_merge,
)
from mmdgcl.experiments.continual.report import write_report
from mmdgcl.experiments.continual.result import ContinualResult
from mmdgcl.experiments.continual.source import adopt_source
from mmdgcl.experiments.continual.stages import SCORED, Stages, agreed
from mmdgcl.experiments.store import Busy, hooks_of

Job = tuple[str, int]


def _uses_moments(hook: dict) -> bool:
    return needs_moments(hook) or bool(hook.get("kronecker"))


class _Experiment:
    def __init__(self, plan: Plan, work_dir: Path) -> None:
        self.plan, self.stages = plan, Stages(work_dir, plan.metrics[0])
        self.trained = adopt_source(plan, work_dir) if plan.source else None
        self.sources: dict[int, StageResult] = {}
        self.failures: dict[Job, Exception] = {}

    def _source_config(self, seed: int) -> Config:
        # A trained source's scores do not depend on the seed.
        cfg = self.plan.source_config(self.plan.seeds[0] if self.trained else seed)
        if self.trained:
            cfg.load_from = self.trained
        return cfg

    def is_begun(self) -> bool:
        extra = SCORED if self.trained else None
        keys = (self.stages.key_of(self._source_config(seed), extra) for seed in self.plan.seeds)
        return agreed(any(map(self.stages.find, keys)))

    def source(self, seed: int) -> StageResult:
        if seed not in self.sources:
            stage = self.stages.score if self.trained else self.stages.train
            self.sources[seed] = stage(SOURCE, self._source_config(seed))
        return self.sources[seed]

    def _snapshot(self, tuned: Config, stage: int, hook: dict, earlier: str | None) -> str:
        """Of the weights that `tuned` starts from, on the domain that they last learnt."""
        if stage == 1 and (given := self.plan.given_snapshot(hook)):
            return given
        old = self.plan.source_config(tuned.randomness.seed, stage - 1)
        # On the fine-tune's model, which may train other layers than the source's did.
        old.model, old.load_from = copy.deepcopy(tuned.model), tuned.load_from
        keys = ("estimator", "max_images", "seed", "decay", "rank")
        own = {key: hook[key] for key in keys if key in hook}
        options = {**self.plan.snapshot, **own, "earlier": earlier}
        if earlier is None:
            options.pop("decay", None)
        # Moments take time, so they are measured only if some method uses them.
        methods = (self.plan.method_config(name, old.randomness.seed) for name in self.plan.methods)
        rank = DEFAULT_RANK * any(_uses_moments(each) for cfg in methods for each in hooks_of(cfg))
        path = self.stages.snapshot(old, options, rank)
        if _uses_moments(hook) and not Snapshot.load(path).inputs:
            return self.stages.snapshot(old, {"rank": rank, **options}, rank)
        return path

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
            # Methods that differ only in how they average or merge share one fine-tune.
            if average := without_average(cfg) or without_merge(cfg):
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
            self.failures[job] = error
            return None

    def run(self) -> dict[Job, StageResult | None]:
        """Run each method in its turn, skipping for now what another command is running."""
        jobs = [(name, seed) for name in self.plan.methods for seed in self.plan.seeds_of(name)]
        done: dict[Job, StageResult | None] = {}
        announced = None
        while todo := [job for job in jobs if job not in done]:
            ran, busy = len(self.stages.ran), None
            for job in todo:
                try:
                    done[job] = self._attempt(job)
                except Busy as stage:
                    busy = str(stage)
                if len(self.stages.ran) > ran:
                    break
            if busy and len(self.stages.ran) == ran:
                if busy != announced:
                    print_log(f"Waiting for another command to finish {busy}", "current")
                announced = busy
                time.sleep(2)
        return done

    def notes(self) -> list[str]:
        ran, met = len(self.stages.ran), len(self.stages.met)
        notes = [f"Ran {ran} of {met} stages, and skipped {met - ran} that had finished before."]
        for (method, seed), error in self.failures.items():
            notes.append(f"Left out {method}, which failed under seed {seed}: {error}")
        return notes


def run_continual(cfg: Config) -> ContinualResult:
    """Run what `cfg.continual` asks for and is not finished yet, and write the reports.

    Under a launcher, every process must call this.

    Args:
        cfg: A config with a `continual` section, from `load_config`.

    Returns:
        The scores of each stage, with `values(method, domain, metric)` and `effect(method)`.

    Raises:
        InputError: The config or the data has a mistake. If a method fails while it trains, the
            others finish and are reported before its error is raised.
    """
    plan = Plan.from_config(cfg)
    require_usable_gpus()
    init_process_group(cfg.get("launcher", "none"), cfg.get("env_cfg", {}).get("dist_cfg"))
    tasks.prepare(plan.base.model)
    work_dir = Path(cfg.work_dir).resolve()
    experiment = _Experiment(plan, work_dir)
    check_ahead(plan, experiment.stages)
    # Stages from before users' sets were split by name go on with their own split.
    splits = any(part.get("holdout") for part in parts(plan.domains))
    if splits and agreed(any(work_dir.glob(f"{SOURCE}-*"))) and not experiment.is_begun():
        earlier = _Experiment(Plan.from_config(cfg, shuffle=True), work_dir)
        experiment = earlier if earlier.is_begun() else experiment
    done = experiment.run()

    sources = [experiment.sources[seed] for seed in plan.seeds if seed in experiment.sources]
    stages = {SOURCE: sources}
    for method in plan.methods:
        runs = [done[method, seed] for seed in plan.seeds_of(method)]
        if all(runs):
            stages[method] = list(filter(None, runs))
    seeds, notes = list(plan.seeds)[: len(sources)], experiment.notes()
    result = ContinualResult(plan.learnt, list(plan.metrics), seeds, stages, work_dir, notes)
    if dist.is_main_process():
        write_report(result, plan.plot_formats)
    for error in experiment.failures.values():
        print_log("\n".join(notes), "current", logging.ERROR)
        raise error
    return result
