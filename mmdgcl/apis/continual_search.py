"""The search for lambda, or for any other setting of a method, on held-out training images."""

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmengine import dist
from mmengine.config import Config

from mmdgcl.errors import InputError
from mmdgcl.experiments.continual.plan import PLAIN, Plan, hooks_of
from mmdgcl.experiments.continual.report import ContinualResult
from mmdgcl.experiments.continual.run import run_continual
from mmdgcl.io.atomic import atomic_path
from mmdgcl.visualization.forgetting import plot_tradeoff

VERSION = 1
# The setting that each hook is searched by, and its values.
_GRIDS = {
    "EWCHook": ("strength", (1e2, 1e3, 1e4, 1e5, 1e6)),
    "DistillHook": ("strength", (0.03, 0.1, 0.3, 1, 3)),
    "AverageHook": ("share", (0.1, 0.2, 0.3, 0.4, 0.5)),
    "ReplayHook": ("ratio", (0.25, 0.5, 1)),
}


@dataclass
class SearchResult:
    run: ContinualResult
    option: str
    """The choice, as `--cfg-options` takes it."""
    enough_gain: bool
    """False if no value kept the gain that was asked for; the one that kept most is chosen."""


def choose(effects: Mapping[str, Mapping[str, float | None]], keep_gain: float) -> tuple[str, bool]:
    """The least forgetting among those that keep `keep_gain` percent of `plain`'s gain."""
    known = {
        name: (effect["forgetting"], effect["gain_kept"])
        for name, effect in effects.items()
        if effect["forgetting"] is not None and effect["gain_kept"] is not None
    }
    if not known:
        raise InputError(
            "On the held-out images plain fine-tuning gained nothing, or there is nobody to score, "
            "so nothing can be chosen. Train for longer, or hold out more with --holdout."
        )
    if enough := [name for name, (_, kept) in known.items() if kept >= keep_gain]:
        return min(enough, key=lambda name: known[name][0]), True
    return max(known, key=lambda name: known[name][1]), False


def _grid(plan: Plan, method: str, setting: str | None) -> tuple[str, Sequence[float]]:
    """The method's first searchable setting, or the given one, and its usual values."""
    hooks = plan.method_config(method, plan.seeds[0]).get("default_hooks") or {}
    grids = {
        f"default_hooks.{name}.{key}": values
        for kind, (key, values) in _GRIDS.items()
        for name, hook in hooks.items()
        if hooks_of({"custom_hooks": [hook]}, kind)
    }
    setting = setting or next(iter(grids), None)
    if setting is None:
        raise InputError(f"Name the setting of {method!r} to search, with --setting and --values.")
    return setting, grids.get(setting, ())


def search(
    cfg: Config,
    method: str = "ewc",
    setting: str | None = None,
    values: Sequence[float] = (),
    keep_gain: float = 90.0,
) -> SearchResult:
    """Runs `plain` and the method at each value in `WORK_DIR/search`. No `val` set is read."""
    cfg = copy.deepcopy(cfg)
    cfg.work_dir = str(Path(cfg.work_dir, "search"))
    if section := cfg.get("continual"):
        section.holdout = {"fraction": 0.25, **(section.get("holdout") or {}), "beside_val": False}
        section.only, section.first_seed_only = [method], []
    plan = Plan.from_config(cfg)
    if plan.weights_alone:
        raise InputError("A search measures forgetting, so name the old domain first in --domains.")
    setting, usual = _grid(plan, method, setting)
    names = {f"{method}_{value:g}": value for value in sorted(values or usual)}
    if not names:
        raise InputError(f"Give the values of {setting} to try, with --values.")
    methods = {PLAIN: cfg.continual.methods.get(PLAIN) or {}}
    for name, value in names.items():
        methods[name] = {**plan.methods[method], setting: value}
    cfg.continual.methods, cfg.continual.only = methods, []

    run = run_continual(cfg)
    effects = {name: run.effect(name) for name in names}
    chosen, enough = choose(effects, keep_gain)
    option = f"continual.methods.{method}.{setting}={names[chosen]:g}"
    if dist.is_main_process():
        trials = [dict(value=value, **effects[name]) for name, value in names.items()]
        record = dict(version=VERSION, option=option, enough_gain=enough, trials=trials)
        with atomic_path(run.work_dir / f"{method}.json") as partial:
            partial.write_text(json.dumps(record, indent=1), encoding="utf-8")
        points = {name: run.tradeoff(name) for name in run.stages}
        plot_tradeoff(points, run.label, run.work_dir / f"{method}.png", [PLAIN, *names], chosen)
    return SearchResult(run, option, enough)
