"""Supervisely's JSON, a file for each image: `ann/a.jpg.json` for `img/a.jpg`."""

from msgspec import Struct

from mmdgcl.io.labels.document import Document, Format
from mmdgcl.io.labels.marks import XY, ImageLabels, shape_marks, stated_size
from mmdgcl.io.typed_json import Pixels


class _Points(Struct):
    exterior: list[XY]


class _Object(Struct):
    classTitle: str
    geometryType: str = "polygon"
    points: _Points | None = None


class _Size(Struct):
    height: Pixels
    width: Pixels


class _File(Struct):
    size: _Size
    objects: list[_Object]


def _read(document: Document) -> list[ImageLabels]:
    file = document.decode(_File, "Supervisely's `size` and `objects`")
    labels = ImageLabels(document.path, None, stated_size(file.size.height, file.size.width))
    for each in file.objects:
        points = each.points.exterior if each.points else []
        kind = "point" if len(points) == 1 else each.geometryType
        labels.marks += shape_marks(each.classTitle, kind, points)
    return [labels]


FORMAT = Format("Supervisely JSON", lambda file: file.has("size", "objects"), _read)
