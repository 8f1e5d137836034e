"""What a run takes from its weights rather than from its config."""

import copy
import json
from typing import Any

from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.logging import print_log

from mmdgcl import tasks
from mmdgcl.checkpoint.description import build_described, buildable, building, describe
from mmdgcl.checkpoint.reading import DESCRIPTION_KEY
from mmdgcl.checkpoint.ready import is_ready
from mmdgcl.checkpoint.weights import read_weights
from mmdgcl.compat.patching import in_scope
from mmdgcl.config_tree import parts, type_name, walk
from mmdgcl.engine.config import apply_options, options_of
from mmdgcl.engine.loaders import build_dataset
from mmdgcl.engine.work_dir import last_checkpoint
from mmdgcl.errors import InputError
from mmdgcl.models.detection.classes import for_fine_tuning


def _settings(part: Any) -> Any:
    """A part's config in a form that compares equal after a trip through JSON."""
    if not part:
        return None
    plain = {**describe(part)["model"], "type": type_name(part), "_scope_": None}
    return json.loads(json.dumps(plain))


def _is_ours(model_class: Any) -> bool:
    return getattr(model_class, "__module__", "").startswith("mmdgcl.")


def _extends(stored: Any, model: Any) -> bool:
    """Whether the weights are those of one of our subclasses of the config's model."""
    theirs, ours = tasks.model_class(stored), tasks.model_class(model)
    return _is_ours(theirs) and ours in theirs.__mro__[1:]


def _checked_model(stored: Any, source: str) -> dict[str, Any]:
    # Built once under guard, since the Runner trusts its config.
    build_described(stored, source)
    return {"_scope_": stored["scope"], **buildable(stored)["model"]}


def _use_pipeline(cfg: Config, stored: dict[str, Any], source: str) -> None:
    """Give each test set the stored transforms, between its own loading and packing."""

    def is_own(step: Any) -> bool:
        return type_name(step).startswith(("Load", "Pack"))

    steps = [step for step in stored.get("test_pipeline") or () if not is_own(step)]
    with building(stored, source):
        Compose(copy.deepcopy(steps))
    steps = [{"_scope_": stored["scope"], **step} for step in steps]
    for part in list(parts(cfg.test_dataloader)) if steps else ():
        if part.get("pipeline"):
            first, *rest = filter(is_own, part["pipeline"])
            part["pipeline"] = [first, *steps, *rest]


def _use_preprocessor(cfg: Config, stored: dict[str, Any], source: str) -> None:
    theirs, ours = stored["model"].get("data_preprocessor"), cfg.model.get("data_preprocessor")
    if _settings(theirs) == _settings(ours):
        return
    if theirs is not None:
        theirs = _checked_model({**stored, "model": theirs, "test_pipeline": None}, source)
    cfg.model.data_preprocessor = theirs


def use_for_test(cfg: Config, weights: str) -> None:
    """Change a config so that it scores `weights` as `count` and `detect` run them.

    The preprocessor is the stored one. For a ready model, one derived from the bundled counter,
    or a config whose `model` is None, so is the whole model. `--cfg-options` come last.
    """
    meta = read_weights(weights)["meta"]
    stored, model = meta.get(DESCRIPTION_KEY), cfg.get("model")
    is_described = isinstance(stored, dict) and isinstance(stored.get("model"), dict)
    wanted = cfg.get("stored_preprocessing", True)
    configured = _settings((model or {}).get("data_preprocessor"))
    settings = {".".join(path): value for path, value in walk(cfg.to_dict())}
    reach = ("model.", "test_dataloader.")
    typed = {
        key: settings[key] for key in options_of(cfg) if key in settings and key.startswith(reach)
    }
    if model is None or (is_described and (is_ready(weights) or _extends(stored["model"], model))):
        cfg.model = _checked_model(stored, weights)
        if model is not None:
            tasks.require(tasks.task_of(model), cfg.model, weights)
            if not wanted:
                cfg.model.data_preprocessor = model.get("data_preprocessor")
        if tasks.task_of(cfg.model).has_pipeline:
            names = {"type": "mmdgcl.ClassNamesHook", "classes": stored.get("classes")}
            cfg.merge_from_dict({"default_hooks.class_names": names})
            if wanted:
                _use_pipeline(cfg, stored, weights)
    elif meta.get("published"):
        # The authors' two layouts are different models, and only their keys say which.
        for part in filter(None, map(model.get, ("neck", "density_head"))):
            part.upsampling = stored["model"]["neck"]["upsampling"]
    elif is_described and wanted:
        _use_preprocessor(cfg, stored, weights)
    apply_options(cfg, typed, check=False)
    if model and _settings(cfg.model.get("data_preprocessor")) != configured:
        print_log(
            f"Using the preprocessing stored in {weights}; --cfg-options "
            "stored_preprocessing=False keeps the config's.",
            "current",
        )


def use_for_training(cfg: Config) -> None:
    """Change a config so that it can train on from its `load_from`.

    A config whose `model` is None gets the stored one. A counter that starts from the bundled
    one, or from weights derived from it, gets the parts that it lacks.
    """
    model, resume, weights = cfg.get("model"), cfg.get("resume"), cfg.get("load_from")
    if resume:
        weights = resume if isinstance(resume, str) else last_checkpoint(cfg.work_dir) or weights
    if not weights or (model is not None and not _is_ours(tasks.model_class(model))):
        return
    try:
        stored = read_weights(weights)["meta"].get(DESCRIPTION_KEY)
    except InputError:
        if model is None:
            raise
        return  # The Runner says so when it needs the file, which may not be written yet.
    if model is None:
        cfg.model = _checked_model(stored, str(weights))
        if tasks.task_of(cfg.model) is tasks.DETECTION and cfg.get("train_dataloader"):
            with in_scope(cfg.get("default_scope")):
                dataset = build_dataset(cfg.train_dataloader.dataset, cfg.get("holdout"))
            cfg.model = for_fine_tuning(cfg.model, len(dataset.metainfo["classes"]))
    elif isinstance(stored, dict) and _extends(stored.get("model"), model):
        theirs = _checked_model(stored, str(weights))
        cfg.model = {**theirs, **model, "type": theirs["type"]}
