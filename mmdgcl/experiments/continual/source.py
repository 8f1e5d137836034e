"""A source model that the user has trained already, with MMDetection or with this package."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmdgcl.checkpoint.description import check_description, describe, stored_classes
from mmdgcl.checkpoint.models import build_model
from mmdgcl.checkpoint.reading import DESCRIPTION_KEY
from mmdgcl.checkpoint.ready import BUNDLED, is_ready, weights_path
from mmdgcl.checkpoint.weights import load_state, misfit, read_weights
from mmdgcl.config_tree import parts
from mmdgcl.engine.config import load_config
from mmdgcl.engine.stored_model import use_for_training
from mmdgcl.errors import InputError
from mmdgcl.experiments.continual.plan import Plan
from mmdgcl.experiments.continual.stages import agreed, save_weights
from mmdgcl.experiments.store import digest
from mmdgcl.io.class_names import require_class
from mmdgcl.io.digests import file_digest
from mmdgcl.models.detection.classes import class_count, for_fine_tuning, keep_classes
from mmdgcl.tasks import is_counter

_KEYS = ("checkpoint", "config", "snapshot", "classes", "class_names")


def _names(value: Sequence[str] | str) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _class_names(source: Mapping[str, Any], meta: dict, count: int) -> list[str]:
    names = _names(source.get("class_names") or stored_classes(meta) or ())
    if len(names) != count:
        raise InputError(
            f"{source['checkpoint']} names {len(names)} classes, and the model has {count}. Give "
            "its config with --source-config, or list its classes as continual.source.class_names."
        )
    return names


def _own_model(plan: Plan, source: Mapping[str, Any], checkpoint: dict) -> dict | None:
    """The model that the source brings along, unless the plan's will do."""
    if source.get("config"):
        theirs = load_config(source["config"])
        if "model" not in theirs:
            raise InputError(f"{source['config']} has no `model`; give the checkpoint's config.")
        return {"_scope_": theirs.get("default_scope") or "mmdet", **theirs.model}
    name, described = source["checkpoint"], checkpoint["meta"].get(DESCRIPTION_KEY)
    if not described:
        return None
    # A ready detector's anchors may differ from the config's even where its weights fit.
    if name == BUNDLED or not is_ready(name):
        # As each stage's Runner will complete it.
        stage = Config(dict(model=plan.base.model, load_from=str(weights_path(name))))
        use_for_training(stage)
        model = build_model(stage.model, plan.base.get("default_scope"))
        if not misfit(model.state_dict(), checkpoint["state_dict"]):
            return None
    check_description(described, str(name))
    return {"_scope_": described["scope"], **described["model"]}


def adopt_source(plan: Plan, work_dir: Path) -> str:
    """Put the source's model and classes into the plan, and return the file of its weights."""
    source = plan.source or {}
    if not source.get("checkpoint") or source.keys() - set(_KEYS):
        raise InputError(
            f"continual.source has {list(source)}; it needs `checkpoint` (--source-checkpoint), "
            f"and may have {', '.join(_KEYS[1:])}."
        )
    # A ready model by its file, so that stages notice when an upgrade replaces it.
    path = str(weights_path(source["checkpoint"]))
    checkpoint, counts = read_weights(path), is_counter(plan.base.model)
    plan.base.model = _own_model(plan, source, checkpoint) or plan.base.model
    if is_counter(plan.base.model) != counts:
        theirs, ours = ("detector", "counter") if counts else ("counter", "detector")
        raise InputError(
            f"{source['checkpoint']} is a {theirs}, and the config trains a {ours}. Use "
            f"continual/{theirs} as the config."
        )
    if counts:
        return path

    names = _class_names(source, checkpoint["meta"], class_count(plan.base.model))
    wanted = _names(source.get("classes") or ())
    kept = sorted({require_class(name, names, path, "name one of those") for name in wanted})
    classes = [names[index] for index in kept] or names
    whole = plan.base.model
    plan.base.model = for_fine_tuning(whole, len(classes))
    plan.name_classes(classes)
    # MMEngine would put a weight that layers share, as in RTMDet's head, into several groups.
    if any(part.get("share_conv") for part in parts(whole)):
        (plan.base.optim_wrapper.get("paramwise_cfg") or {})["bypass_duplicate"] = True
    if classes == names:
        return path

    cut = work_dir / f"classes-{digest([file_digest(path), whole, kept])[:10]}.pth"
    if not agreed(cut.is_file()):
        state, scope = checkpoint["state_dict"], plan.base.get("default_scope")
        # The whole model first, so that a checkpoint of another model is refused as such.
        load_state(build_model(whole, scope), state, path)
        shapes = build_model(plan.base.model, scope).state_dict()
        meta = {DESCRIPTION_KEY: describe(plan.base.model, classes=classes)}
        save_weights(cut, keep_classes(state, shapes, kept, len(names)), meta)
    return str(cut)
