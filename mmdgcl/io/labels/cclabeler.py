"""CC Labeler's and NWPU-Crowd's JSON, a file for each image, and bare lists of x and y."""

import re

from msgspec import Struct

from mmdgcl.errors import InputError
from mmdgcl.io.labels.document import Document, Format
from mmdgcl.io.labels.marks import XY, ImageLabels, Mark, bounding_box

_Values = list[float] | dict[str, float]


class _Point(Struct):
    x: float
    y: float


class _File(Struct):
    points: list[XY | _Point]
    boxes: list[_Values] = []
    human_num: int | None = None
    img_id: str | int = ""


def _read(document: Document) -> list[ImageLabels]:
    expected = "`points`, each with x and y"
    if document.is_list:
        file = _File(document.decode(list[XY | _Point], expected))
    else:
        file = document.decode(_File, expected)
    marks = [Mark(head=(p.x, p.y) if isinstance(p, _Point) else p) for p in file.points]
    # Fewer boxes than points are only samples of the heads' size.
    if len(file.boxes) == len(marks) or not marks:
        marks = marks or [Mark() for _ in file.boxes]
        for mark, box in zip(marks, file.boxes, strict=True):
            if isinstance(box, dict):
                box = [value for _, value in sorted(box.items(), key=_corner_order)]
            mark.name, mark.box = "head", bounding_box([box[:2], box[2:]])
    if file.human_num not in (None, len(marks)):
        raise InputError(
            f"{document.path}: `human_num` is {file.human_num}, but {len(marks)} heads are marked; "
            "fix the one that is wrong."
        )
    return [ImageLabels(document.path, None, None, marks, "assumed", stated_name=str(file.img_id))]


def _corner_order(item: tuple[str, float]) -> tuple[bool, bool]:
    return item[0].endswith(("2", "max")), item[0].startswith("y")


def _recognises(file: Document) -> bool:
    if not file.is_list:
        return file.has("points")
    # An empty list is an empty scene only beside an image of its name, which pairing decides.
    return file.first.keys() == {"x", "y"} or bool(re.match(r"\s*\[\s*[\[\]]", file.text))


FORMAT = Format("CC Labeler JSON", _recognises, _read)
