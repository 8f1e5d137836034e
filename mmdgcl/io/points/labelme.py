"""LabelMe's files: the regions drawn in them, and predicted heads written for correction."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from mmdgcl.errors import InputError
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.typed_json import Pixels

XY = tuple[float, float]
VERSION = 1
CHECKED_FLAG = "checked"


class Shape(Struct, gc=False):
    points: list[XY]
    label: str = ""
    shape_type: str | None = None
    description: str | None = None


class Export(Struct):
    """What `write_predictions` adds under the key `mmdgcl`. LabelMe keeps it when it saves."""

    version: int
    predicted: str = ""  # the digest of the shapes as they were written


class LabelMeFile(Struct):
    shapes: list[Shape] | None = None
    imageHeight: Pixels | None = None
    imageWidth: Pixels | None = None
    flags: Any = None
    mmdgcl: Export | None = None


def outline(kind: str, points: Sequence[XY]) -> np.ndarray | None:
    """The (corners, 2) polygon of a shape; None if it encloses nothing."""
    xy = np.array(points, np.float64).reshape(-1, 2)
    if not (np.abs(xy) < 1e9).all():
        return None
    if kind in ("rectangle", "box") and len(xy) >= 2:
        (left, top), (right, bottom) = xy.min(0), xy.max(0)
        xy = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    elif kind == "circle" and len(xy) == 2:
        angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
        xy = xy[0] + np.hypot(*(xy[1] - xy[0])) * np.stack([np.cos(angles), np.sin(angles)], 1)
    elif kind not in ("polygon", "oriented_rectangle"):
        return None
    return xy if len(xy) >= 3 and np.linalg.matrix_rank(xy - xy[0]) == 2 else None


def is_uncorrected(file: LabelMeFile, path: Path) -> bool:
    """Whether it still holds the counter's own answer, which nobody has changed or confirmed."""
    if file.mmdgcl is None:
        return False
    if file.mmdgcl.version != VERSION:
        raise InputError(f"{path}: has format version {file.mmdgcl.version}; upgrade mmdgcl.")
    ticked = isinstance(file.flags, dict) and file.flags.get(CHECKED_FLAG) is True
    return not ticked and file.mmdgcl.predicted == _digest(s.points for s in file.shapes or [])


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
        "mmdgcl": {"version": VERSION, "predicted": _digest(s["points"] for s in shapes)},
    }
    with atomic_path(image.with_suffix(".json")) as partial:
        partial.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def _digest(shapes: Iterable[Sequence[Sequence[float]]]) -> str:
    places = sorted(f"{x + 0.0:.1f},{y + 0.0:.1f}" for points in shapes for x, y in points)
    return hashlib.sha256(" ".join(places).encode()).hexdigest()[:16]
