"""Test-time augmentation: each image is also seen mirrored."""

from dataclasses import replace
from typing import Any

from mmengine.config import Config
from mmengine.model import BaseTTAModel

from mmdgcl import tasks
from mmdgcl.config_tree import parts, type_name
from mmdgcl.errors import InputError
from mmdgcl.registry import MODELS

_META_KEYS = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor")


@MODELS.register_module()
class FlipCountTTA(BaseTTAModel):
    """Averages a counter's density maps of an image and of its mirror image."""

    def test_step(self, data: dict[str, Any]) -> list[Any]:
        mirrored = {
            "inputs": [image.flip(-1) for image in data["inputs"]],
            "data_samples": [sample.clone() for sample in data["data_samples"]],
        }
        views = map(self.module.test_step, (data, mirrored))
        return self.merge_preds(list(zip(*views, strict=True)))

    def merge_preds(self, data_samples_list: list[Any]) -> list[Any]:
        for plain, mirrored in data_samples_list:
            plain.pred_count = (plain.pred_count + mirrored.pred_count) / 2
            if "pred_map" in plain:
                # The padding is centred, so the two grids agree to within a pixel.
                cells = (plain.pred_map.cells + mirrored.pred_map.cells.flip(-1)) / 2
                plain.pred_map = replace(plain.pred_map, cells=cells)
        return [plain for plain, _ in data_samples_list]


def _with_flip(pipeline: list[Any]) -> list[Any]:
    *steps, pack = pipeline
    if type_name(pack) != "PackDetInputs":
        raise InputError("--tta needs a test pipeline that ends in PackDetInputs, or tta_pipeline.")
    keys = (*pack.get("meta_keys", _META_KEYS), "flip", "flip_direction")
    # MMDetection's merging returns the first view's sample, so that one is the plain image.
    flips = [{"type": "mmdet.RandomFlip", "prob": chance} for chance in (0.0, 1.0)]
    # Padding comes after the flip, which is undone about the original image's width.
    pads = [[step] for step in steps if type_name(step) == "Pad"]
    views = {"type": "TestTimeAug", "transforms": [flips, *pads, [{**pack, "meta_keys": keys}]]}
    return [*(step for step in steps if type_name(step) != "Pad"), views]


def add_tta(cfg: Config) -> None:
    """Make a config test with its `tta_model` and `tta_pipeline`, by default a horizontal flip."""
    model = {"type": FlipCountTTA.__name__, "_scope_": "mmdgcl"}
    if tasks.task_of(cfg.model).has_pipeline:
        merging = {"nms": {"type": "nms", "iou_threshold": 0.5}, "max_per_img": 1000}
        model = {"type": "mmdet.DetTTAModel", "tta_cfg": merging}  # type: ignore[dict-item]
    for part in list(parts(cfg.test_dataloader)):
        if part.get("pipeline") and (cfg.get("tta_pipeline") or "tta_cfg" in model):
            part["pipeline"] = cfg.get("tta_pipeline") or _with_flip(part["pipeline"])
    hook = {"type": "PrepareTTAHook", "tta_cfg": cfg.get("tta_model") or model}
    cfg.merge_from_dict({"default_hooks.tta": hook})
