"""Child registries of MMEngine's, in the scope `mmdgcl`.

`locations` are imported on the first look-up. Every root registry that the Runner touches has a
child here, since MMEngine warns about each one that is missing.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from mmengine import registry as root
from mmengine.registry import Registry

from mmdgcl.errors import InputError


def _child(parent: Registry, *locations: str) -> Registry:
    modules = [f"mmdgcl.{location}" for location in locations or ["registry"]]
    return Registry(parent.name, parent=parent, scope="mmdgcl", locations=modules)


RUNNERS = _child(root.RUNNERS, "engine.runner")
LOOPS = _child(root.LOOPS, "engine.loops")
HOOKS = _child(root.HOOKS, "engine.hooks")
DATASETS = _child(root.DATASETS, "datasets")
DATA_SAMPLERS = _child(root.DATA_SAMPLERS, "datasets")
TRANSFORMS = _child(root.TRANSFORMS, "datasets")
MODELS = _child(root.MODELS, "models")
MODEL_WRAPPERS = _child(root.MODEL_WRAPPERS)
WEIGHT_INITIALIZERS = _child(root.WEIGHT_INITIALIZERS)
TASK_UTILS = _child(root.TASK_UTILS)
OPTIMIZERS = _child(root.OPTIMIZERS)
OPTIM_WRAPPERS = _child(root.OPTIM_WRAPPERS, "engine.optim")
OPTIM_WRAPPER_CONSTRUCTORS = _child(root.OPTIM_WRAPPER_CONSTRUCTORS)
PARAM_SCHEDULERS = _child(root.PARAM_SCHEDULERS, "engine.optim")
METRICS = _child(root.METRICS, "evaluation.metrics")
EVALUATOR = _child(root.EVALUATOR)
VISUALIZERS = _child(root.VISUALIZERS)
VISBACKENDS = _child(root.VISBACKENDS)
LOG_PROCESSORS = _child(root.LOG_PROCESSORS)
FUNCTIONS = _child(root.FUNCTIONS)


@contextmanager
def naming_unregistered() -> Iterator[None]:
    """Turn MMEngine's `KeyError` for a `type` that no registry has into an `InputError`."""
    try:
        yield
    except KeyError as error:
        if not (found := re.search(r"(\S+) is not in the \S*?(\w[\w ]*) registry", str(error))):
            raise
        name = found[1].lstrip("'\"")
        raise InputError(
            f"{name} is not a registered {found[2]}. Check its spelling and its scope, as in "
            "`mmdet.Resize`; if it is your own, name its module in the config's `custom_imports`."
        ) from error
