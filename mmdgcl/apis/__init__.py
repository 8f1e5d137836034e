"""Inferencers, export and whole experiments. Each is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmdgcl.apis.evaluate import evaluate_files
    from mmdgcl.apis.score import score_counter
    from mmdgcl.checkpoint.models import load_model
    from mmdgcl.engine.config import load_config
    from mmdgcl.engine.runner import build_runner
    from mmdgcl.experiments.continual.run import run_continual
    from mmdgcl.experiments.site.finetune import finetune_counter, finetune_detector
    from mmdgcl.inference.count import CountInferencer
    from mmdgcl.inference.detect import DetectInferencer
    from mmdgcl.inference.track import TrackInferencer

_MODULES = {
    "CountInferencer": "inference.count",
    "DetectInferencer": "inference.detect",
    "TrackInferencer": "inference.track",
    "build_runner": "engine.runner",
    "evaluate_files": "apis.evaluate",
    "finetune_counter": "experiments.site.finetune",
    "finetune_detector": "experiments.site.finetune",
    "load_config": "engine.config",
    "load_model": "checkpoint.models",
    "run_continual": "experiments.continual.run",
    "score_counter": "apis.score",
}
__all__ = [
    "CountInferencer",
    "DetectInferencer",
    "TrackInferencer",
    "build_runner",
    "evaluate_files",
    "finetune_counter",
    "finetune_detector",
    "load_config",
    "load_model",
    "run_continual",
    "score_counter",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"mmdgcl.{_MODULES[name]}"), name)
