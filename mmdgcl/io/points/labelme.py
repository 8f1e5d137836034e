"""Predicted heads, written as LabelMe files for a user to correct, and their corrections."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.labels.labelme import CHECKED_FLAG, VERSION, LabelMeFile, digest, is_uncorrected
from mmdgcl.io.typed_json import decode, read_text


def write_predictions(
    image: Path, size_hw: tuple[int, int], heads_xy: np.ndarray, masks: Sequence[np.ndarray] = ()
) -> None:
    """Write the file that LabelMe opens with `image`."""
    shapes = [_shape("head", "point", xy[None]) for xy in heads_xy]
    shapes += [_shape("ignore", "polygon", xy) for xy in masks]
    ours = {"version": VERSION, "predicted": digest(shape["points"] for shape in shapes)}
    _write(image, _empty(image, size_hw) | {"shapes": shapes, "mmdgcl": ours})


def read_heads(image: Path) -> tuple[np.ndarray, bool]:
    """Return the (N, 2) points in an image's LabelMe file, and whether they are a user's.

    Raises:
        InputError: The file is not LabelMe's.
    """
    if not (path := image.with_suffix(".json")).exists():
        return np.zeros((0, 2)), False
    file = decode(read_text(path), LabelMeFile, path, "LabelMe's `shapes`")
    points = [xy for shape in file.shapes or [] if shape.kind == "point" for xy in shape.points]
    return np.reshape(points, (-1, 2)).astype(float), not is_uncorrected(file, path)


def write_corrections(image: Path, size_hw: tuple[int, int], heads_xy: np.ndarray) -> None:
    """Put these heads in place of the points in an image's LabelMe file, and tick it as checked."""
    path, content = image.with_suffix(".json"), _empty(image, size_hw)
    content |= json.loads(read_text(path)) if path.exists() else {}
    points = [s for s in content["shapes"] if s.get("shape_type") in ("point", "points")]
    others = [shape for shape in content["shapes"] if shape not in points]
    label = points[0].get("label", "head") if points else "head"
    content["shapes"] = [_shape(label, "point", xy[None]) for xy in heads_xy] + others
    _write(image, content | {"flags": (content["flags"] or {}) | {CHECKED_FLAG: True}})


def _shape(label: str, kind: str, xy: np.ndarray) -> dict[str, Any]:
    points = xy.astype(float).round(1).tolist()
    return {"label": label, "points": points, "group_id": None, "shape_type": kind, "flags": {}}


def _empty(image: Path, size_hw: tuple[int, int]) -> dict[str, Any]:
    return {
        "version": "5.0.0",
        "flags": {CHECKED_FLAG: False},
        "shapes": [],
        "imagePath": image.name,
        "imageData": None,
        "imageHeight": size_hw[0],
        "imageWidth": size_hw[1],
    }


def _write(image: Path, content: dict[str, Any]) -> None:
    with atomic_path(image.with_suffix(".json")) as partial:
        partial.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
