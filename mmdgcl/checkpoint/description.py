"""A model's description: the plain data from which a checkpoint rebuilds its own model.

Version 1 is a dict of `version`, `model` (the config's, less what only initialises it), `scope`,
`classes` and, for detectors, `test_pipeline`. A counter's preprocessing is part of its `model`.
Two optional keys state what was measured for exactly these weights: `count_range`, the
numbers behind a count's range, and `min_score`, a detector's default score threshold.

A description comes from a stranger's file. `Registry.get` imports any dotted name, and some of
MMDetection's parts open or evaluate their text arguments, so all of it is checked before use.
"""

import copy
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from mmengine import registry as root
from mmengine.config import Config, ConfigDict
from mmengine.registry import registry as lookup
from torch import nn

from mmdgcl import tasks
from mmdgcl.checkpoint.reading import DESCRIPTION_KEY
from mmdgcl.compat.patching import in_scope, overridden
from mmdgcl.config_tree import pipeline_of, type_name, walk
from mmdgcl.errors import InputError
from mmdgcl.registry import MODELS

VERSION = 1
_SCOPES = ("mmdgcl", "mmdet", "mmengine")
_INITIALISING = ("init_cfg", "pretrained", "backend_args", "file_client_args")
# Arguments that name something to open or download.
_OUTSIDE = re.compile(
    "(^|_)(config|ckpt|checkpoint|path|file|filename|filepath|url|pretrained|init_cfg|import"
    "|language)s?(_|$)"
)
# MMCV looks these up by name outside the registries.
_OPS = ("nms", "soft_nms", "RoIAlign", "RoIPool")
_WORD = re.compile(r"[\w-]*")
# Detectors for LVIS name 1,203 classes. A pickle can also refer to itself without end.
MAX_ITEMS, MAX_DEPTH = 200_000, 32


@MODELS.register_module()
class MissingLoss(nn.Module):
    """Stands in for a loss that is not registered, in a model that only predicts.

    Args:
        name: The loss's type, for the error that calling it gives.
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def forward(self, *args: Any, **kwargs: Any) -> None:
        raise InputError(
            f"Training needs the loss {self.name}; import the module that registers it first."
        )


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items() if key not in _INITIALISING}
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return getattr(value, "__name__", repr(value))


def describe(
    model: Mapping[str, Any],
    scope: str = "mmdgcl",
    classes: Any = None,
    test_pipeline: Any = None,
) -> dict[str, Any]:
    """Return the description of a model's config, as plain data."""
    # MMDetection's users write ("person") for ("person",).
    classes = [classes] if isinstance(classes, str) else classes
    parts = {"model": model, "scope": scope, "classes": classes, "test_pipeline": test_pipeline}
    return {"version": VERSION, **_plain(parts)}


def stored_classes(meta: Mapping[str, Any]) -> Any:
    """Return the class names in a checkpoint's `meta`, ours or MMDetection's, or None."""
    homes = (meta.get("dataset_meta"), meta.get(DESCRIPTION_KEY))
    found = [home.get("classes") for home in homes if isinstance(home, Mapping)]
    # MMDetection 2, whose checkpoints fill its model zoo, wrote `CLASSES`.
    return next(filter(None, [*found, meta.get("CLASSES")]), None)


def describe_config(cfg: Config, classes: Any = None) -> dict[str, Any]:
    """Return the description of a config's model, with the names of its classes."""
    loaders = [cfg.get("test_dataloader"), cfg.get("val_dataloader")]
    pipeline = pipeline_of(loaders) or cfg.get("test_pipeline")
    task = tasks.task_of(cfg.model)
    scope = cfg.get("default_scope") or task.scope
    return describe(cfg.model, scope, classes, pipeline if task.has_pipeline else None)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def check_extras(description: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Return the optional keys that a description has, or raise `InputError` for a bad one."""
    spread, score = description.get("count_range"), description.get("min_score")
    if spread is not None and not (
        isinstance(spread, dict)
        and all(isinstance(key, str) and _is_number(value) for key, value in spread.items())
    ):
        raise InputError(f"The count_range of {source} is not a flat dict of finite numbers.")
    if score is not None and not (_is_number(score) and 0 <= score <= 1):
        raise InputError(f"The min_score of {source} is not a number from 0 to 1.")
    return {key: description[key] for key in ("count_range", "min_score") if key in description}


def _is_registered(name: Any, registries: tuple[root.Registry, ...], scopes: list[str]) -> bool:
    if not isinstance(name, str):
        return False
    scope, _, bare = name.rpartition(".")
    for parent in registries:
        for each in [scope] if scope else scopes:
            registry = parent if each == "mmengine" else parent.children.get(each)
            if registry is not None:
                registry.import_from_location()
                if bare in registry.module_dict:
                    return True
    return name in _OPS


def _reaches_outside(key: Any, item: Any) -> bool:
    # A number or a switch names nothing, though `pretrained=True` downloads.
    is_harmless = isinstance(item, int | float) and "pretrained" not in str(key)
    return bool(_OUTSIDE.search(str(key))) and item not in (None, False) and not is_harmless


def buildable(description: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of a description in which each unregistered loss is a `MissingLoss`."""
    description = copy.deepcopy(description)
    scopes = [scope for scope in _SCOPES if scope != "mmdet" or "mmdet.models" in sys.modules]
    for path, part in walk(description["model"]):
        # MMDetection's heads also ask `loss_cls` how to turn logits into scores.
        is_loss = any(key.startswith("loss") and key != "loss_cls" for key in path)
        kind = part.get("type") if is_loss and isinstance(part, dict) else None
        is_word = isinstance(kind, str) and kind.isidentifier()
        if is_word and not _is_registered(kind, (root.MODELS, root.TASK_UTILS), scopes):
            part.clear()
            part.update(type="mmdgcl.MissingLoss", name=kind)
    return description


def _check(
    value: Any, where: str, registries: tuple[root.Registry, ...], scopes: list[str]
) -> None:
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            _check(item, f"{where}[{index}]", registries, scopes)
    elif isinstance(value, Mapping):
        if value.get("_scope_") in _SCOPES:
            scopes = [value["_scope_"], "mmengine"]
        for key, item in value.items():
            at = f"{where}.{key}"
            if key == "type":
                if not _is_registered(item, registries, scopes):
                    raise InputError(
                        f"{at} is {item!r}, which is not a registered part. If it is your own, "
                        "import the module that registers it first"
                    )
            elif key == "_scope_" and item not in _SCOPES:
                raise InputError(f"{at} would import {item!r}")
            elif _reaches_outside(key, item):
                raise InputError(f"{at} would open something outside the checkpoint")
            elif key == "name" and type_name(value) == "TimmBackbone":
                # timm's names hold a dot before the tag.
                _check(str(item).split("."), at, registries, scopes)
            else:
                _check(item, at, registries, scopes)
    elif isinstance(value, str):
        if not _WORD.fullmatch(value):
            raise InputError(f"{where} is {value!r}, which could be a path, an address or code")
    elif not (value is None or isinstance(value, bool | int | float)):
        raise InputError(f"{where} is not plain data")


def _is_bounded(description: Any) -> bool:
    level, room = [description], MAX_ITEMS
    for _ in range(MAX_DEPTH):
        groups = [item for item in level if isinstance(item, Mapping | list | tuple)]
        if (room := room - sum(map(len, groups))) < 0:
            return False
        level = [x for g in groups for x in (g.values() if isinstance(g, Mapping) else g)]
    return not level


def check_description(description: Any, source: str) -> None:
    """Raise `InputError` unless it is safe to build; `source` names the file in messages."""
    if not isinstance(description, dict) or not isinstance(description.get("model"), dict):
        raise InputError(
            f"{source} does not describe its model. Give its config, with --config or as in "
            "`mmdgcl test CONFIG CHECKPOINT`."
        )
    if description.get("version") != VERSION:
        raise InputError(
            f"{source} has format version {description.get('version')!r}, and this release reads "
            f"version {VERSION}. Upgrade mmdgcl."
        )
    check_extras(description, source)
    scope = description.get("scope")
    try:
        if scope not in _SCOPES:
            raise InputError(f"its scope would import {scope!r}")
        if not _is_bounded(description):
            raise InputError("its description is larger than any model's")
        classes = description.get("classes") or ()
        if not (isinstance(classes, list | tuple) and all(isinstance(c, str) for c in classes)):
            raise InputError("its classes are not a list of names")
        tasks.prepare(description["model"])
        scopes = [scope, "mmengine"]
        _check(buildable(description)["model"], "model", (root.MODELS, root.TASK_UTILS), scopes)
        _check(description.get("test_pipeline"), "test_pipeline", (root.TRANSFORMS,), scopes)
    except InputError as error:
        raise InputError(f"{source} was not opened: {error}.") from None


@contextmanager
def building(description: dict[str, Any], source: object) -> Iterator[None]:
    """Give the context in which to build the parts of a checked description."""
    try:
        # Some parts look a name up that is not under `type`, and a registry would import it.
        with (
            in_scope(description["scope"]),
            overridden(lookup, "get_object_from_string", lambda name: None),
        ):
            yield
    except Exception as error:  # The parts check their arguments each in its own way.
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise InputError(
            f"{source} describes a part that cannot be built ({cause}). Upgrade mmdgcl, or use "
            "the file with its config."
        ) from error


def build_described(description: Any, source: str) -> nn.Module:
    """Build the described model, with no weights loaded and nothing downloaded."""
    check_description(description, source)
    with building(description, source):
        # MMDetection's models read their settings as attributes.
        return MODELS.build(ConfigDict(buildable(description)["model"]))
