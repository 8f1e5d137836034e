"""Apple Create ML's JSON, as RectLabel, LabelImg and Roboflow write it. A box is by its centre."""

from msgspec import Struct

from mmdgcl.io.labels.document import Document, Format
from mmdgcl.io.labels.marks import ImageLabels, Mark


class _Box(Struct):
    x: float
    y: float
    width: float
    height: float


class _Annotation(Struct):
    label: str
    coordinates: _Box


class _Image(Struct):
    image: str = ""
    imagefilename: str = ""
    annotations: list[_Annotation] = []
    annotation: list[_Annotation] = []


def _read(file: Document) -> list[ImageLabels]:
    entries = []
    for image in file.records(_Image, "Create ML's `image` and `annotations`"):
        labels = ImageLabels(file.path, image.image or image.imagefilename)
        for each in image.annotations or image.annotation:
            x, y, width, height = (getattr(each.coordinates, key) for key in _Box.__struct_fields__)
            labels.marks.append(Mark(each.label, (x - width / 2, y - height / 2, width, height)))
        entries.append(labels)
    return entries


def _recognises(file: Document) -> bool:
    named = file.has("image") or file.has("imagefilename")
    return file.is_list and named and (file.has("annotations") or file.has("annotation"))


FORMAT = Format("Create ML JSON", _recognises, _read)
