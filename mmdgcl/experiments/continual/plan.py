"""Turns a config's `continual` section into one ordinary training config for each stage."""

import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from itertools import pairwise
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmdgcl.compat.patching import in_scope
from mmdgcl.config_tree import parts
from mmdgcl.continual.snapshot import carried_by
from mmdgcl.engine.hooks import (
    AverageHook,
    EWCHook,
    MergeHook,
    ProjectHook,
    PseudoLabelHook,
    ReplayHook,
)
from mmdgcl.engine.hooks.fine_tune import FineTuneHook
from mmdgcl.engine.loaders import build_dataset, with_holdout
from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.experiments.store import hooks_of
from mmdgcl.registry import HOOKS
from mmdgcl.tasks import is_counter

SOURCE = "source"
PLAIN = "plain"
# A hook's `snapshot` or `old_data` with this value is filled in for each stage.
AUTO = "auto"
HELD_OUT = "_held_out"
_FORMATS = ("png", "pdf", "svg")


def hook_class(hook: dict) -> type:
    """Return the class that a hook's config names, or `object` if it is another package's."""
    kind = hook.get("type")
    if isinstance(kind, str):
        name = kind.removeprefix("mmdgcl.")
        kind = HOOKS.module_dict.get(name) or HOOKS.root.module_dict.get(name)
    return kind if isinstance(kind, type) else object


def build_hook(hook: dict) -> Any:
    """Build a hook outside a Runner."""
    return HOOKS.build({k: copy.deepcopy(v) for k, v in hook.items() if k != "priority"})


def needs_moments(hook: dict) -> bool:
    """Return whether a hook works from a snapshot's input moments, without its importances."""
    return issubclass(hook_class(hook), ProjectHook | MergeHook)


def _is_method(hook: dict) -> bool:
    """Whether it is one of our hooks against forgetting, or derives from one."""
    ours = next((c for c in hook_class(hook).__mro__ if c.__module__.startswith("mmdgcl.")), object)
    return issubclass(ours, FineTuneHook) and ours not in (FineTuneHook, PseudoLabelHook)


def without_average(cfg: Config) -> dict | None:
    """Take the `AverageHook` out of `default_hooks`, leaving training as it would be with it."""
    for name, hook in (cfg.get("default_hooks") or {}).items():
        # Not a subclass, which may change training too.
        if isinstance(hook, dict) and hook_class(hook) is AverageHook:
            del cfg.default_hooks[name]
            if hook.get("freeze_norm", True):
                cfg.default_hooks.freeze_norm = dict(type="mmdgcl.FreezeNormHook", after=0.0)
            return hook
    return None


def without_merge(cfg: Config) -> dict | None:
    """Take the `MergeHook` out of `default_hooks`, if a `ProjectHook` trains as both would."""
    hooks = {k: v for k, v in (cfg.get("default_hooks") or {}).items() if isinstance(v, dict)}
    named = {hook_class(hook): name for name, hook in hooks.items()}
    if MergeHook in named and ProjectHook in named:
        merge, project = hooks[named[MergeHook]], hooks[named[ProjectHook]]
        if all(
            merge.get(key) == project.get(key) for key in ("snapshot", "exclude", "freeze_norm")
        ):
            return cfg.default_hooks.pop(named[MergeHook])
    return None


def _listed(value: Any) -> list:
    return list(dict.fromkeys([value] if isinstance(value, int | str) else value))


@dataclass
class Plan:
    """The `continual` section; docs/continual.md describes each key."""

    base: Config
    order: Sequence[str] = ()
    domains: dict[str, dict] = field(default_factory=dict)
    folder: dict | None = None
    holdout: dict | None = None
    source: dict | None = None
    weights_alone: bool = False
    snapshot: dict = field(default_factory=dict)
    finetune: dict = field(default_factory=dict)
    methods: dict[str, dict] = field(default_factory=dict)
    only: Sequence[str] = ()
    seeds: Sequence[int] = (0,)
    first_seed_only: Sequence[str] = ()
    metrics: Sequence[str] = ()
    plot_formats: Sequence[str] = ("png",)

    @classmethod
    def from_config(cls, cfg: Config, shuffle: bool = False) -> "Plan":
        """Read and check a config's `continual` section.

        Args:
            cfg: The whole config.
            shuffle: Split by a shuffle wherever a `holdout` does not say how.

        Raises:
            InputError: It is missing or has a mistake.
        """
        base = copy.deepcopy(cfg)
        section = base.pop("continual", None)
        if not section:
            raise InputError(
                f"{cfg.filename or 'The config'} has no `continual` section. Start from "
                "continual/detector or continual/counter."
            )
        known = [item.name for item in fields(cls)[1:]]
        if unknown := sorted(section.keys() - set(known)):
            raise InputError(f"`continual` has no key {unknown[0]!r}; it takes {', '.join(known)}.")
        if own := list(filter(_is_method, hooks_of(base))):
            raise InputError(
                f"The config has a {own[0]['type']} of its own, which would reach every stage. "
                "Move it into continual.methods."
            )
        # Left in, a change to one method's variable would start every stage anew.
        for name in [name for name in base if any(map(_is_method, parts(base[name])))]:
            base.pop(name)
        plan = cls(base, **section)
        plan.order = [plan.order] if isinstance(plan.order, str) else list(map(str, plan.order))
        plan.weights_alone = plan.weights_alone or len(plan.order) == 1
        plan.seeds, plan.metrics = _listed(plan.seeds), _listed(plan.metrics)
        plan.plot_formats = _listed(plan.plot_formats)
        plan._choose_methods()
        plan._check()
        names = plan._names()
        plan.domains = {name: plan._domain(entry, shuffle) for entry, name in names.items()}
        plan.order = [names[entry] for entry in plan.order]
        return plan

    @property
    def learnt(self) -> list[str | None]:
        """The domain of each stage. The source's is None if only its weights are at hand."""
        return [None, *self.order] if self.weights_alone else [*self.order]

    def seeds_of(self, method: str) -> Sequence[int]:
        """Return the seeds that a method runs under."""
        return self.seeds[:1] if method in self.first_seed_only else self.seeds

    def given_snapshot(self, hook: dict) -> str | None:
        """Return the file that stands in for the source's images, for a hook, if there is one."""
        source = self.source or {}
        if source.get("snapshot"):
            return os.path.expanduser(source["snapshot"])
        carries = self.weights_alone and needs_moments(hook)
        return str(carried_by(source["checkpoint"]) or "") or None if carries else None

    def _choose_methods(self) -> None:
        methods = {name: value for name, value in self.methods.items() if value is not None}
        self.first_seed_only = _listed(self.first_seed_only)
        if unknown := [name for name in _listed(self.only) if name not in methods]:
            raise InputError(
                f"There is no method {unknown[0]!r}; choose from {', '.join(methods)}."
            )
        self.methods = {name: methods[name] for name in _listed(self.only) or methods}

    def _check(self) -> None:
        if not self.order or any(a == b for a, b in pairwise(self.order)):
            raise InputError(
                f"continual.order is {self.order!r}; name the domains from the old to the newest, "
                "none twice in a row."
            )
        if self.weights_alone and not self.source:
            raise InputError(
                "There is no old domain to train a source model on; name it first in --domains, "
                "or give its weights with --source-checkpoint."
            )
        for key in ("methods", "seeds", "metrics"):
            if not getattr(self, key):
                raise InputError(f"continual.{key} is empty; give at least one.")
        if not self.plot_formats or set(self.plot_formats) - set(_FORMATS):
            raise InputError(f"continual.plot_formats takes one or more of {', '.join(_FORMATS)}.")
        for name in self.methods:
            if name in (SOURCE, "snapshot") or Path(name).name != name:
                raise InputError(f"A method cannot be called {name!r}; rename it.")
        for key in ("model", "train_dataloader", "val_dataloader", "val_evaluator", "val_cfg"):
            if self.base.get(key) is None:
                raise InputError(f"The config has no `{key}`, which every stage needs; add it.")
        if self.base.get("load_from") and self.source:
            raise InputError("Both load_from and continual.source give first weights; drop one.")

    def _names(self) -> dict[str, str]:
        """Each entry of `order` with its name in reports, which for a folder is the last part."""
        names = {entry: Path(os.path.abspath(entry)).name for entry in self.order}
        if len(set(names.values())) == len(names):
            return names
        return {entry: f"{n}_{name}" for n, (entry, name) in enumerate(names.items(), 1)}

    def _domain(self, entry: str, shuffle: bool) -> dict:
        if entry in self.domains:
            domain = copy.deepcopy(self.domains[entry])
        elif self.folder:
            places = [Path(entry).expanduser(), Path(os.environ.get("MMDGCL_DATA", "data"), entry)]
            root = next((place for place in places if place.is_dir()), None)
            if root is None:
                raise MissingDataError(
                    f"There is no folder {' or '.join(dict.fromkeys(map(str, places)))}. Give "
                    f"--domains {' or '.join(['folders of labelled images', *self.domains])}."
                )
            domain = {
                part: {**copy.deepcopy(dataset), "data_root": str(root.resolve())}
                for part, dataset in self.folder.items()
            }
        else:
            raise InputError(f"There is no domain {entry!r}; the config has {list(self.domains)}.")
        if set(domain) != {"train", "val"}:
            raise InputError(f"The domain {entry!r} needs two data sets, `train` and `val`.")
        way = {"by": "shuffle"} if shuffle else {}
        with_holdout(domain, way)
        if not self.holdout:
            return domain
        split, train = {**way, **self.holdout}, domain["train"]
        part = "held_out" if split.pop("beside_val", False) else "val"
        kept, held = self._split(train, split)
        testing = dict(pipeline=domain["val"]["pipeline"], test_mode=True)
        return {**domain, "train": {**train, **kept}, part: {**train, **testing, **held}}

    def _split(self, train: dict, split: dict) -> list[dict]:
        """The settings that cut a training set down to its kept and its held-out part."""
        if not train.get("holdout"):
            return [dict(holdout={**split, "part": part}) for part in ("train", "val")]
        # Its own `holdout` has made the reported set, so this is a second split of the rest.
        with in_scope(self.base.get("default_scope", "mmengine")):
            images = build_dataset(train, self.base.get("holdout"))
        sides = images.split_again(
            split.get("fraction", 0.2), split.get("seed", 0), split.get("by")
        )
        return [dict(indices=side) for side in sides]

    def name_classes(self, classes: Sequence[str]) -> None:
        """Make every data set number its labels as the source model does."""
        for part in list(parts(self.domains)):
            if "ann_file" in part or "data_prefix" in part:
                part["metainfo"] = {**(part.get("metainfo") or {}), "classes": tuple(classes)}

    def source_config(self, seed: int, stage: int = 0) -> Config:
        """Return the config that trains without any method on the domain of a stage."""
        cfg = copy.deepcopy(self.base)
        cfg.merge_from_dict({"randomness.seed": seed})
        domains = copy.deepcopy(self.domains)
        cfg.train_dataloader.dataset = domains[self.learnt[stage] or self.order[0]]["train"]
        cfg.val_dataloader.domains = {
            name + suffix: sets[part]
            for part, suffix in (("val", ""), ("held_out", HELD_OUT))
            for name, sets in domains.items()
            if part in sets
        }
        cfg.test_dataloader = copy.deepcopy(cfg.val_dataloader)
        cfg.test_evaluator = copy.deepcopy(cfg.val_evaluator)
        cfg.test_cfg = {**cfg.val_cfg, "type": "mmdgcl.DomainTestLoop"}
        return cfg

    def method_config(self, method: str, seed: int, stage: int = 1) -> Config:
        """Return one fine-tune of a method, still without its first weights and snapshots."""
        cfg = self.source_config(seed, stage)
        guard = {"default_hooks.pseudo_labels.type": "mmdgcl.PseudoLabelHook"}
        for change in ({} if is_counter(cfg.model) else guard, self.finetune, self.methods[method]):
            cfg.merge_from_dict(copy.deepcopy(change))
        for hook in hooks_of(cfg):
            is_ewc = issubclass(hook_class(hook), EWCHook) and not hook.get("from_weights")
            if is_ewc or needs_moments(hook):
                hook.setdefault("snapshot", AUTO)
            if issubclass(hook_class(hook), ReplayHook):
                hook.setdefault("old_data", AUTO)
                hook.setdefault("seed", seed)
            no_snapshot = hook.get("snapshot") == AUTO and not self.given_snapshot(hook)
            if self.weights_alone and (no_snapshot or hook.get("old_data") == AUTO):
                raise InputError(
                    f"The method {method!r} needs the old images, and there are only weights. "
                    "Name the old domain first in --domains, or leave the method out, as in "
                    "--methods plain average."
                )
            if hook.get("old_data") == AUTO:
                old = [d for d in _listed(self.order[:stage]) if d != self.order[stage]]
                hook["old_data"] = [copy.deepcopy(self.domains[name]["train"]) for name in old]
        return cfg
