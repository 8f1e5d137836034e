"""The layout of `facebook/detr-resnet-50` on the hub, and how it maps to MMDetection's DETR."""

import re
from typing import Any

import torch
from mmengine.config import Config
from torch import Tensor

from mmdgcl import compat
from mmdgcl.checkpoint.description import describe
from mmdgcl.compat.config_packages import find_packaged

_RENAMES = {
    r"^model\.backbone\.conv_encoder\.model": "backbone",
    r"^model\.input_projection": "neck.convs.0.conv",
    r"^model\.query_position_embeddings": "query_embedding",
    r"^model\.decoder\.layernorm": "decoder.post_norm",
    r"^model\.": "",
    r"self_attn_layer_norm": "norms.0",
    r"encoder_attn_layer_norm": "norms.1",
    r"^(encoder.*)final_layer_norm": r"\1norms.1",
    r"final_layer_norm": "norms.2",
    r"self_attn": "self_attn.attn",
    r"encoder_attn": "cross_attn.attn",
    r"fc1": "ffn.layers.0.0",
    r"fc2": "ffn.layers.1",
    r"^class_labels_classifier": "bbox_head.fc_cls",
    r"^bbox_predictor\.layers\.0": "bbox_head.reg_ffn.layers.0.0",
    r"^bbox_predictor\.layers\.1": "bbox_head.reg_ffn.layers.1",
    r"^bbox_predictor\.layers\.2": "bbox_head.fc_reg",
}
# The classifier has a row for each COCO id from 0 to 90, and then the background's. These ids
# have no images, and were never a target.
_UNUSED_IDS = (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
_TEST_PIPELINE = [
    {"type": "LoadImageFromFile"},
    # Pillow's filter is the reference's; OpenCV's does not antialias.
    {"type": "Resize", "scale": (1333, 800), "keep_ratio": True, "backend": "pillow"},
    {
        "type": "PackDetInputs",
        "meta_keys": ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor"),
    },
]


def is_hub_detr(state: dict[str, Tensor]) -> bool:
    """Return whether the keys are those of a DETR of the `transformers` package."""
    return "model.query_position_embeddings.weight" in state


def _our_key(key: str) -> str:
    for theirs, ours in _RENAMES.items():
        key = re.sub(theirs, ours, key)
    return key


def convert_hub_detr(state: dict[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the weights under MMDetection's keys, and the description of their model."""
    compat.install()
    from mmdet.datasets import CocoDataset

    ours = {_our_key(key): value for key, value in state.items()}
    for key in [key for key in ours if ".q_proj." in key]:
        stacked = torch.cat([ours.pop(key.replace("q_proj", f"{x}_proj")) for x in "qkv"])
        ours[key.replace("q_proj.", "in_proj_")] = stacked
    rows = [row for row in range(92) if row not in _UNUSED_IDS]
    for key in ("bbox_head.fc_cls.weight", "bbox_head.fc_cls.bias"):
        ours[key] = ours[key][rows]
    model = Config.fromfile(find_packaged("mmdet::detr/detr_r50_8xb2-150e_coco.py")).model
    return ours, describe(model, "mmdet", CocoDataset.METAINFO["classes"], _TEST_PIPELINE)
