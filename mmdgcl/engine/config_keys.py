"""Checks the keys of `--cfg-options`, since MMEngine adds a mistyped one without a word."""

import inspect
import logging
from collections.abc import Mapping
from typing import Any

from mmengine import registry as root
from mmengine.runner import EpochBasedTrainLoop, IterBasedTrainLoop, LogProcessor, Runner
from torch.utils.data import DataLoader

from mmdgcl import tasks
from mmdgcl.config_tree import walk
from mmdgcl.engine.runner import DEFAULT_HOOKS
from mmdgcl.errors import InputError
from mmdgcl.suggestions import nearest, suggest

logger = logging.getLogger(__name__)


def _arguments(part: Any) -> set[str]:
    """The keywords that a function or class takes, through the `**kwargs` of its bases."""
    makers = [part]
    if inspect.isclass(part):
        makers = [vars(base)["__init__"] for base in part.__mro__[:-1] if "__init__" in vars(base)]
    names = set()
    for maker in makers:
        parameters = inspect.signature(maker).parameters.values()
        names |= {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    return names - {"self"}


_TOP_LEVEL = _arguments(Runner) - {"cfg"} | {
    *("activation_checkpointing", "compile", "custom_imports", "efficient_conv_bn_eval"),
    *("find_unused_parameters", "model_wrapper_cfg", "runner_type", "sync_bn"),
    *("tta_model", "tta_pipeline"),
    *("continual", "holdout", "load_exclude", "optimize", "stored_preprocessing"),
}
_LOADER = _arguments(DataLoader) | {"domains", "num_batch_per_epoch", "total_batch_size"}
# What a section takes besides the arguments of its `type`, if it has one.
_SECTIONS = {
    "train_dataloader": _LOADER,
    "val_dataloader": _LOADER,
    "test_dataloader": _LOADER,
    "train_cfg": _arguments(EpochBasedTrainLoop) | _arguments(IterBasedTrainLoop) | {"by_epoch"},
    "optim_wrapper": {
        *("accumulative_counts", "clip_grad", "constructor", "dtype", "loss_scale"),
        *("optimizer", "paramwise_cfg"),
    },
    "auto_scale_lr": {"enable", "base_batch_size"},
    "env_cfg": {"cudnn_benchmark", "dist_cfg", "mp_cfg", "mps", "resource_limit"},
    "holdout": {"by", "fraction", "part", "seed", "train_list", "val_list"},
    "log_processor": _arguments(LogProcessor),
    "randomness": _arguments(Runner.set_randomness),
}
# MMEngine takes these out before it builds a part.
_ANYWHERE = {"type", "_scope_", "_delete_", "priority", "convert_to_iter_based"}
# The nearest of these names above a `type` says in which registries it lies.
_REGISTRIES = {
    "model": (root.MODELS, root.TASK_UTILS),
    "pipeline": (root.TRANSFORMS,),
    "dataset": (root.DATASETS,),
    "domains": (root.DATASETS,),
    "sampler": (root.DATA_SAMPLERS,),
    "batch_sampler": (root.DATA_SAMPLERS,),
    "optim_wrapper": (root.OPTIM_WRAPPERS,),
    "optimizer": (root.OPTIMIZERS,),
    "param_scheduler": (root.PARAM_SCHEDULERS,),
    "default_hooks": (root.HOOKS,),
    "custom_hooks": (root.HOOKS,),
    **{f"{mode}_cfg": (root.LOOPS, root.TASK_UTILS) for mode in ("train", "val", "test")},
    **{f"{mode}_evaluator": (root.METRICS,) for mode in ("val", "test")},
}


def _parts(path: list[str], cfg: Mapping[str, Any]) -> dict[str, Any]:
    """Return the classes that a `type` at this place may name, without and with a scope."""
    scopes = ["mmdgcl"]
    tasks.prepare(cfg.get("model"))
    if tasks.needs_mmdet(cfg.get("model")):
        scopes.insert(0, "mmdet")
    parts = {}
    for parent in next((_REGISTRIES[name] for name in reversed(path) if name in _REGISTRIES), ()):
        for registry in (parent, *map(parent.children.get, scopes)):
            if registry is not None:
                registry.import_from_location()
                for name, part in registry.module_dict.items():
                    parts[name] = parts[f"{registry.scope}.{name}"] = part
    return parts


def _child(node: Any, name: str) -> tuple[bool, Any]:
    if isinstance(node, Mapping):
        return name in node, node.get(name)
    found = isinstance(node, list | tuple) and name.isdecimal() and int(name) < len(node)
    return found, node[int(name)] if found else None


def _check_top_level(key: str, before: Mapping[str, Any]) -> None:
    """Refuse a name that nothing reads, such as a variable that only built the config."""
    name, _, rest = key.partition(".")
    used = list(walk({k: v for k, v in before.items() if k in _TOP_LEVEL}))
    if name not in before:
        places = [".".join(path) + key.removeprefix(name) for path, _ in used if name in path[-1:]]
        near = nearest(name, _TOP_LEVEL, cutoff=0.75)
        meant = places[:3] or ([near + key.removeprefix(name)] if near else [])
        hint = f"Did you mean {' or '.join(meant)}?" if meant else suggest(name, _TOP_LEVEL)
        raise InputError(f"--cfg-options: the config has no {name!r}. {hint}")
    value = before[name]

    def holds(other: Any) -> bool:
        if isinstance(value, str) and isinstance(other, str):
            return other.startswith(value)
        if isinstance(value, Mapping) and isinstance(other, Mapping):
            return 2 * sum(k in other and other[k] == v for k, v in value.items()) > len(value)
        return type(other) is type(value) and other == value

    paths = [path for path, other in used if value and holds(other)]
    paths = [path for path in paths if name in path[-1:]] or paths
    if places := [".".join([*path, rest]).rstrip(".") for path in paths]:
        raise InputError(
            f"--cfg-options: {name!r} is a variable that the config has already used, so setting "
            f"it would change nothing. Did you mean {' or '.join(places[:3])}?"
        )
    logger.warning(f"--cfg-options: {key} is no setting of MMEngine's, and may change nothing.")


def _check_new(path: list[str], name: str, old: Any, new: Any, cfg: Mapping[str, Any]) -> None:
    """Check the key `name`, which is in the node `new` at `path` and was not in `old`."""
    where, value = ".".join(path), new[name]
    part = _parts(path, cfg).get(new["type"]) if isinstance(new.get("type"), str) else None
    section = _SECTIONS.get(path[-1], set()) if "model" not in path else set()
    known = section | (_arguments(part) if part else set())
    if name in known | _ANYWHERE or (where == "default_hooks" and name in DEFAULT_HOOKS):
        return
    siblings = known | set(old or ())
    near = nearest(name, siblings, cutoff=0.8)
    # A whole new part, such as a hook, a domain or a method, may have any name.
    is_whole = any(inner[-1:] == ("type",) for inner, _ in walk(value))
    if (is_whole and not known) or (where == "continual.methods" and value and not near):
        return
    if known or near or where == "default_hooks":
        hint = suggest(name, siblings, f"{where}.")
        raise InputError(f"--cfg-options: {where} has no {name!r}. {hint}")
    # The `continual` section is checked by the command that reads it.
    if where != "continual":
        logger.warning(f"--cfg-options: {where} had no {name!r}; it is added unchecked.")


def _check_value(path: list[str], old: Any, new: Any, cfg: Mapping[str, Any]) -> None:
    key = ".".join(path)
    # A name with a dot may be any importable class.
    is_known_scope = cfg.get("default_scope") in ("mmdgcl", "mmdet")
    if is_known_scope and path[-1] == "type" and isinstance(new, str) and "." not in new:
        names = [name for name in _parts(path, cfg) if "." not in name]
        if new not in names and (near := nearest(new, names, cutoff=0.8)):
            raise InputError(
                f"--cfg-options: {key} is {new!r}, which is unknown. Did you mean {near}?"
            )
    if type(old) in (int, float) and isinstance(new, str) and new != "dynamic":
        raise InputError(f"--cfg-options: {key} is {new!r}; give a number, such as {old}.")


def check_key(key: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """Raise if `key` is a likely mistake, and warn if nothing shows that it is right.

    `before` and `after` are the config without and with all the options.
    """
    path = key.split(".")
    if path[0] not in _TOP_LEVEL:
        return _check_top_level(key, before)
    old: Any = before.get(path[0])
    new: Any = after[path[0]]
    for depth, name in enumerate(path[1:], 1):
        # A continual stage's settings lie over the whole config's.
        is_stage = path[:depth] == ["continual", "finetune"] or (
            path[:2] == ["continual", "methods"] and depth == 3
        )
        if is_stage:
            return check_key(".".join(path[depth:]), _over(old, before), _over(new, after))
        existed, child = _child(old, name)
        if not existed and isinstance(new, Mapping) and name in new:
            _check_new(path[:depth], name, old, new, after)
        old, new = child, _child(new, name)[1]
    return _check_value(path, old, new, after)


def _over(changes: Any, base: Any) -> Any:
    if not (isinstance(changes, Mapping) and isinstance(base, Mapping)):
        return base if changes is None else changes
    return {**base, **{key: _over(value, base.get(key)) for key, value in changes.items()}}
