"""LabelMe's JSON, a file for each image, which AnyLabeling and X-AnyLabeling write too."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from mmdgcl.errors import InputError
from mmdgcl.io.labels.document import Document, Format
from mmdgcl.io.labels.marks import XY, ImageLabels, join_groups, shape_marks, stated_size
from mmdgcl.io.typed_json import Pixels

VERSION = 1  # of what we add to the frames that we export
CHECKED_FLAG = "checked"
_KINDS = {
    "points": "point",
    "mask": "rectangle",
    **dict.fromkeys(("", "oriented_rectangle", "rotation", "quadrilateral"), "polygon"),
}


class Shape(Struct, gc=False):
    """One drawn shape."""

    points: list[XY]
    label: str = ""
    shape_type: str | None = None
    description: str | None = None
    group_id: int | str | None = None
    difficult: bool | None = None

    @property
    def kind(self) -> str:
        """Its type, in the words of `shape_marks`."""
        kind = " ".join((self.shape_type or "").split())
        return _KINDS.get(kind, kind)


class _Export(Struct):
    """What `write_predictions` adds under the key `mmdgcl`. LabelMe keeps it when it saves."""

    version: int
    predicted: str = ""  # the digest of the shapes as they were written


class LabelMeFile(Struct):
    """The parts of a LabelMe file that are read."""

    shapes: list[Shape] | None = None
    imagePath: str | None = None
    imageHeight: Pixels | None = None
    imageWidth: Pixels | None = None
    flags: Any = None
    mmdgcl: _Export | None = None


def digest(shapes: Iterable[Sequence[Sequence[float]]]) -> str:
    """Return a hash of the shapes' points, which changes when a user corrects any."""
    places = sorted(f"{x + 0.0:.1f},{y + 0.0:.1f}" for points in shapes for x, y in points)
    return hashlib.sha256(" ".join(places).encode()).hexdigest()[:16]


def is_uncorrected(file: LabelMeFile, path: Path) -> bool:
    """Return whether a file holds our own predictions, which no user has changed or ticked."""
    if file.mmdgcl is None:
        return False
    if file.mmdgcl.version != VERSION:
        raise InputError(f"{path}: has format version {file.mmdgcl.version}; upgrade mmdgcl.")
    ticked = isinstance(file.flags, dict) and file.flags.get(CHECKED_FLAG) is True
    return not ticked and file.mmdgcl.predicted == digest(s.points for s in file.shapes or [])


def _read(document: Document) -> list[ImageLabels]:
    file = document.decode(LabelMeFile, "LabelMe's `shapes`")
    grouped = []
    for shape in file.shapes or []:
        for mark in shape_marks(shape.label, shape.kind, shape.points):
            mark.difficult = bool(shape.difficult)
            grouped.append((shape.group_id if shape.group_id != "" else None, mark))
    size_hw = stated_size(file.imageHeight, file.imageWidth)
    labels = ImageLabels(document.path, None, size_hw, join_groups(grouped))
    labels.stated_name = file.imagePath or ""
    labels.uncorrected = is_uncorrected(file, document.path)
    return [labels]


FORMAT = Format("LabelMe JSON", lambda file: file.has("shapes") and not file.is_list, _read)
