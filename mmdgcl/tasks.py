"""What differs between counting and detection."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mmengine import registry as root

from mmdgcl import compat
from mmdgcl.config_tree import parts
from mmdgcl.errors import InputError
from mmdgcl.registry import MODELS


@dataclass(frozen=True)
class Task:
    """A kind of model.

    Attributes:
        name: What a model's class may state as its `task`.
        noun: The word for such a model, in messages.
        command: The command that runs it on photos.
        scope: The registry scope of a config that names none.
        has_pipeline: Whether its preprocessing includes a test pipeline, outside the model.
    """

    name: str
    noun: str
    command: str
    scope: str
    has_pipeline: bool


COUNTING = Task("counting", "counter", "count", "mmdgcl", has_pipeline=False)
DETECTION = Task("detection", "detector", "detect", "mmdet", has_pipeline=True)


def model_class(model: object) -> Any:
    """Return the class that a model's config names, or None. Nothing of the user's is imported."""
    kind = model.get("type") if isinstance(model, Mapping) else None
    if not isinstance(kind, str):
        return kind if callable(kind) else None
    MODELS.import_from_location()
    scope, _, name = kind.rpartition(".")
    # Ours first, and then those of any package that has been imported.
    for registry in (MODELS, root.MODELS, *root.MODELS.children.values()):
        if scope in ("", registry.scope) and name in registry.module_dict:
            return registry.module_dict[name]
    return getattr(sys.modules.get(scope), name, None)


def _known_task(model: Any) -> Task | None:
    if (found := model_class(model)) is None:
        return None
    for task in (COUNTING, DETECTION):
        if getattr(found, "task", None) == task.name:
            return task
    bases = [base.__module__ for base in getattr(found, "__mro__", ())]
    is_theirs = any(module.startswith("mmdet.") for module in bases)
    return DETECTION if is_theirs or any(parts(model, "DetDataPreprocessor")) else COUNTING


def task_of(model: object) -> Task:
    """Return the task of a model's config.

    A class may say it, as `task = "counting"` or `"detection"`. Otherwise a detector is what
    derives from a class of MMDetection's or uses its preprocessor, and a counter is all else.

    Raises:
        InputError: There is no model, or its type is not registered.
    """
    if not (isinstance(model, Mapping) and model.get("type")):
        raise InputError("The config has no `model` with a `type`; give a model's config.")
    if _known_task(model) is None:
        compat.install()
    if (task := _known_task(model)) is None:
        raise InputError(
            f"model.type is {model['type']!r}, which is not a registered part. If it is your own, "
            "import the module that registers it first, with `custom_imports` in a config."
        )
    return task


def is_counter(model: object) -> bool:
    """Return whether a model's config is a counter's; False for None. See `task_of`."""
    return model is not None and task_of(model) is COUNTING


def require(task: Task, model: object, source: object) -> None:
    """Raise `InputError`, with the right command, unless a model's config is for `task`."""
    if (found := task_of(model)) is not task:
        raise InputError(
            f"{source} is a {found.noun}, not a {task.noun}; use `mmdgcl {found.command}`."
        )


def needs_mmdet(model: object, config: object = None) -> bool:
    """Return whether MMDetection must be imported for a model, or for the rest of its config."""
    return _known_task(model) is not COUNTING or any(
        part.get("_scope_") == "mmdet"
        or part.get("default_scope") == "mmdet"
        or str(part.get("type")).startswith("mmdet.")
        for part in parts([model, config])
    )


def prepare(model: object) -> None:
    """Patch the mm* packages for a model's config. Most counters do not import MMDetection."""
    compat.install(detection=needs_mmdet(model))
