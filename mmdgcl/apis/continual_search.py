"""The search for lambda, or for any other setting of a method, on held-out training images."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import dist
from mmengine.config import Config

from mmdgcl.engine.hooks import (
    AverageHook,
    DistillHook,
    EWCHook,
    MergeHook,
    ProjectHook,
    ReplayHook,
)
from mmdgcl.errors import InputError
from mmdgcl.experiments.continual.plan import PLAIN, Plan, hook_class
from mmdgcl.experiments.continual.report import save_tradeoff
from mmdgcl.experiments.continual.result import ContinualResult
from mmdgcl.experiments.continual.run import run_continual
from mmdgcl.experiments.store import Store, write_record
from mmdgcl.visualization.figure import SUFFIXES

# The setting that each hook is searched by, and its values.
_GRIDS = {
    EWCHook: ("strength", (1e2, 1e3, 1e4, 1e5, 1e6)),
    DistillHook: ("strength", (0.03, 0.1, 0.3, 1, 3)),
    AverageHook: ("share", (0.1, 0.2, 0.3, 0.4, 0.5)),
    ProjectHook: ("damping", (0.03, 0.1, 0.3, 1, 3)),
    MergeHook: ("strength", (0.1, 0.3, 1, 3)),
    ReplayHook: ("ratio", (0.25, 0.5, 1)),
}


@dataclass
class SearchResult:
    """What a search found.

    Attributes:
        run: The scores of `plain` and of each value, on the held-out images.
        option: The choice, as `--cfg-options` takes it.
        enough_gain: False if no value kept the gain asked for; the one that kept most is chosen.
    """

    run: ContinualResult
    option: str
    enough_gain: bool


def _choose(run: ContinualResult, names: Sequence[str], keep_gain: float) -> tuple[str, bool]:
    """The least forgetting among those that keep `keep_gain` percent of `plain`'s gain."""
    effects: dict[str, Any] = {name: run.effect(name) for name in names}
    for share, measure, remedy in (
        ("gain_kept", "gain", "Train for longer, or"),
        ("forgetting_removed", "forgetting", f"Use {PLAIN}; to look for a smaller effect,"),
    ):
        if any(effect[share] is None for effect in effects.values()):
            raise InputError(
                f"No value is chosen: on the held-out images, plain fine-tuning's {measure} is "
                f"{run.estimates(PLAIN)[measure].text()}, which is none or within the noise. "
                f"{remedy} hold out more with --holdout. The scores are in {run.work_dir}."
            )
    if enough := [name for name in names if effects[name]["gain_kept"] >= keep_gain]:
        return min(enough, key=lambda name: effects[name]["forgetting"]), True
    return max(names, key=lambda name: effects[name]["gain_kept"]), False


def _grid(plan: Plan, method: str, setting: str | None) -> tuple[str, Sequence[float]]:
    """The method's first searchable setting, or the given one, and its usual values."""
    hooks = plan.method_config(method, plan.seeds[0]).get("default_hooks") or {}
    grids = {
        f"default_hooks.{name}.{key}": values
        for kind, (key, values) in _GRIDS.items()
        for name, hook in hooks.items()
        if isinstance(hook, dict) and hook_class(hook) is kind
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
    """Choose a method's setting on held-out training images, in `WORK_DIR/search`.

    It runs `plain` and the method at each value, and reads no `val` set.

    Args:
        cfg: A config with a `continual` section.
        method: One of its methods.
        setting: The key to vary, within the method; by default its hook's strength or share.
        values: Those to try; by default a wide grid.
        keep_gain: The percentage of plain fine-tuning's gain that the choice must keep.

    Returns:
        The value that forgets least among those that keep enough of the gain.

    Raises:
        InputError: Plain fine-tuning's forgetting or gain cannot be told from noise.
    """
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
    files = [method + suffix for suffix in (".json", *SUFFIXES)]
    try:
        chosen, enough = _choose(run, list(names), keep_gain)
    except InputError:
        if dist.is_main_process():
            # An earlier search's choice must not stay beside these scores.
            with Store(run.work_dir).reporting(*files) as folder:
                save_tradeoff(run, folder / method, plan.plot_formats)
        raise
    option = f"continual.methods.{method}.{setting}={names[chosen]:g}"
    if dist.is_main_process():
        trials = [dict(value=value, **run.effect(name)) for name, value in names.items()]
        with Store(run.work_dir).reporting(*files) as folder:
            write_record(folder / files[0], option=option, enough_gain=enough, trials=trials)
            save_tradeoff(run, folder / method, plan.plot_formats, chosen)
    return SearchResult(run, option, enough)
