"""The layout of the MPCount authors' published checkpoints, and how it maps to ours."""

from typing import Any

from torch import Tensor

_PREFIXES = {
    "dec3.": "neck.levels.0.",
    "dec2.": "neck.levels.1.",
    "dec1.": "neck.levels.2.",
    "den_dec.0.": "neck.fuse.",
    "upsample1.upsample.": "neck.to_next.0.conv.",
    "upsample2.upsample.": "neck.to_next.1.conv.",
    "upsample3.upsample.": "neck.to_finest.1.conv.",
    "upsample4.upsample.": "neck.to_finest.0.conv.",
    "upsample_d.upsample.": "density_head.enlarge.conv.",
    "den_head.0.": "density_head.",
    "cls_head.0.": "patch_head.hidden.",
    "cls_head.2.": "patch_head.",
}
# Where each of their encoder stages starts in VGG's `features`.
_STAGE_STARTS = {"enc1": 0, "enc2": 23, "enc3": 33}


def is_published(state: dict[str, Tensor]) -> bool:
    """Return whether a state dict has the keys of the MPCount authors' weights."""
    return "mem" in state and "enc1.0.weight" in state


def _our_key(key: str) -> str:
    stage, _, rest = key.partition(".")
    index, _, name = rest.partition(".")
    if stage in _STAGE_STARTS and index.isdecimal():
        return f"backbone.features.{_STAGE_STARTS[stage] + int(index)}.{name}"
    for theirs, ours in _PREFIXES.items():
        if key.startswith(theirs):
            return ours + key.removeprefix(theirs)
    return key


def convert_published(state: dict[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the weights under our keys, and the config of the model that they belong to."""
    converted = {_our_key(key): value for key, value in state.items()}
    converted["memory.bank"] = converted.pop("mem")[0]
    learned = any(key.startswith("upsample") for key in state)
    upsampling = "learned" if learned else "bilinear"
    model = {
        "type": "CrowdCounter",
        "backbone": {"type": "VGG16BN"},
        "neck": {"type": "MPCountDecoder", "upsampling": upsampling},
        "memory": {"type": "AttentionMemory"},
        "density_head": {"type": "DensityHead", "losses": {}, "upsampling": upsampling},
        "patch_head": {"type": "PatchHead"},
    }
    return converted, model
