"""A source model that the user has trained already, with MMDetection or with this package."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine import dist

from mmdgcl import compat
from mmdgcl.apis.continual_stages import digest, exists_for_all
from mmdgcl.checkpoint.description import describe
from mmdgcl.checkpoint.reading import DESCRIPTION_KEY
from mmdgcl.checkpoint.weights import BUNDLED, BUNDLED_PATH, load_state, read_weights
from mmdgcl.engine.config import load_config
from mmdgcl.errors import InputError
from mmdgcl.experiments.continual.plan import Plan
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.class_names import require_class
from mmdgcl.io.digests import file_digest
from mmdgcl.models.detection.classes import class_count, for_fine_tuning, keep_classes
from mmdgcl.registry import MODELS
from mmdgcl.tasks import is_counter

_KEYS = ("checkpoint", "config", "snapshot", "classes", "class_names")


def _names(value: Sequence[str] | str) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _class_names(source: Mapping[str, Any], meta: dict, count: int) -> list[str]:
    stored = {**(meta.get(DESCRIPTION_KEY) or {}), **(meta.get("dataset_meta") or {})}
    names = _names(source.get("class_names") or stored.get("classes") or meta.get("CLASSES") or ())
    if len(names) != count:
        raise InputError(
            f"{source['checkpoint']} names {len(names)} classes, and the model has {count}. Give "
            "its config with --source-config, or list its classes as continual.source.class_names."
        )
    return names


def adopt_source(plan: Plan, work_dir: Path) -> str:
    """Put the source's model and classes into the plan, and return the file of its weights."""
    source = plan.source or {}
    if not source.get("checkpoint") or source.keys() - set(_KEYS):
        raise InputError(
            f"continual.source has {list(source)}; it needs `checkpoint` (--source-checkpoint), "
            f"and may have {', '.join(_KEYS[1:])}."
        )
    # The bundled counter by its file, so that stages notice when an upgrade replaces it.
    given = source["checkpoint"]
    path = str(BUNDLED_PATH if given == BUNDLED else Path(given).expanduser())
    checkpoint = read_weights(path)
    if source.get("config"):
        theirs = load_config(source["config"])
        if "model" not in theirs:
            raise InputError(f"{source['config']} has no `model`; give the checkpoint's config.")
        plan.base.model = {"_scope_": theirs.get("default_scope") or "mmdet", **theirs.model}
    if is_counter(plan.base.model):
        return path

    compat.install()
    names = _class_names(source, checkpoint["meta"], class_count(plan.base.model))
    wanted = _names(source.get("classes") or ())
    kept = sorted({require_class(name, names, path, "name one of those") for name in wanted})
    classes = [names[index] for index in kept] or names
    whole = plan.base.model
    plan.base.model = for_fine_tuning(whole, len(classes))
    plan.name_classes(classes)
    if classes == names:
        return path

    cut = work_dir / f"classes-{digest([file_digest(path), whole, kept])[:10]}.pth"
    if not exists_for_all(cut):
        state = checkpoint["state_dict"]
        # The whole model first, so that a checkpoint of another model is refused as such.
        load_state(MODELS.build(copy.deepcopy(whole)), state, path)
        shapes = MODELS.build(copy.deepcopy(plan.base.model)).state_dict()
        state = keep_classes(state, shapes, kept, len(names))
        meta = {DESCRIPTION_KEY: describe(plan.base.model, classes=classes)}
        if dist.is_main_process():
            with atomic_path(cut) as partial, partial.open("wb") as file:
                torch.save({"state_dict": state, "meta": meta}, file)
        dist.barrier()
    return str(cut)
