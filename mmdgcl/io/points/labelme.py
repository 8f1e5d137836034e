"""Predicted heads, written as LabelMe files for a user to correct."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.labels.labelme import CHECKED_FLAG, VERSION, digest


def write_predictions(
    image: Path, size_hw: tuple[int, int], heads_xy: np.ndarray, masks: Sequence[np.ndarray] = ()
) -> None:
    """Write the file that LabelMe opens with `image`."""
    drawn = [("head", "point", xy[None]) for xy in heads_xy]
    drawn += [("ignore", "polygon", xy) for xy in masks]
    shapes: list[dict[str, Any]] = [
        {
            "label": label,
            "points": xy.astype(float).round(1).tolist(),
            "group_id": None,
            "shape_type": kind,
            "flags": {},
        }
        for label, kind, xy in drawn
    ]
    content = {
        "version": "5.0.0",
        "flags": {CHECKED_FLAG: False},
        "shapes": shapes,
        "imagePath": image.name,
        "imageData": None,
        "imageHeight": size_hw[0],
        "imageWidth": size_hw[1],
        "mmdgcl": {"version": VERSION, "predicted": digest(s["points"] for s in shapes)},
    }
    with atomic_path(image.with_suffix(".json")) as partial:
        partial.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
