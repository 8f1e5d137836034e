"""Patches, applied on import, after which MMDetection's inference API reads our configs.

That API wants `test_dataloader.dataset`, where ours have `domains`, or no test loader at all.
"""

import copy
from typing import Any

from mmdet.apis import DetInferencer
from mmengine.config import ConfigDict

from mmdgcl.config_tree import pipeline_of, type_name

_init_visualizer = DetInferencer._init_visualizer


def _missing(self: ConfigDict, name: str) -> Any:
    """Answer for the two missing keys. Nothing is stored, and `get` and `in` do not see them."""
    pipeline = None
    if name == "dataset":
        pipeline = pipeline_of(self.get("domains"))
    elif name == "test_dataloader":
        pipeline = pipeline_of(self.get("val_dataloader")) or self.get("test_pipeline")
    if not pipeline or type_name(pipeline[-1]) != "PackDetInputs":
        raise KeyError(name)
    load, *steps = copy.deepcopy(pipeline)
    if type_name(load) == "LoadUprightImage":
        load["type"] = "LoadImageFromFile"
    dataset = {
        "type": "mmdet.BaseDetDataset",
        "metainfo": {"palette": "random"},
        "pipeline": [load, *steps],
    }
    return ConfigDict(dataset if name == "dataset" else {"dataset": dataset})


def _with_a_visualizer_of_boxes(self: DetInferencer, cfg: Any) -> Any:
    if type_name(cfg.get("visualizer") or {}) in ("", "Visualizer"):
        cfg = ConfigDict(visualizer={"type": "mmdet.DetLocalVisualizer"})
    return _init_visualizer(self, cfg)


ConfigDict.__missing__ = _missing
DetInferencer._init_visualizer = _with_a_visualizer_of_boxes
