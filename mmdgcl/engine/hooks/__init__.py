"""Registered hooks."""

from mmdgcl.engine.hooks.average import AverageHook, MergeHook
from mmdgcl.engine.hooks.class_names import ClassNamesHook
from mmdgcl.engine.hooks.distill import DistillHook
from mmdgcl.engine.hooks.ewc import EWCHook
from mmdgcl.engine.hooks.freeze_norm import FreezeNormHook
from mmdgcl.engine.hooks.pictures import CountVisualizationHook
from mmdgcl.engine.hooks.project import ProjectHook
from mmdgcl.engine.hooks.pseudo_labels import PseudoLabelHook
from mmdgcl.engine.hooks.replay import ReplayHook

__all__ = [
    "AverageHook",
    "ClassNamesHook",
    "CountVisualizationHook",
    "DistillHook",
    "EWCHook",
    "FreezeNormHook",
    "MergeHook",
    "ProjectHook",
    "PseudoLabelHook",
    "ReplayHook",
]
