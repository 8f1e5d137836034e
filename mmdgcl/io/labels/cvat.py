"""The XML that CVAT calls "CVAT for images 1.1", of a task or of a whole project."""

from xml.etree.ElementTree import Element

from mmdgcl.io.labels.coco import HEAD_PART
from mmdgcl.io.labels.document import Document, Format
from mmdgcl.io.labels.marks import (
    XY,
    ImageLabels,
    Mark,
    bounding_box,
    corners,
    ellipse,
    join_groups,
    mean_point,
    shape_marks,
    stated_size,
    turned,
)


def _read(file: Document) -> list[ImageLabels]:
    images, entries = file.root.findall("image"), []
    # A project's export keeps each subset's images in a folder of its own.
    in_subsets = len({image.get("subset") for image in images}) > 1
    for image in images:
        name = image.attrib["name"]
        if in_subsets and image.get("subset"):
            name = f"{image.get('subset')}/{name}"
        marks = join_groups(
            (None if shape.get("group_id") == "0" else shape.get("group_id"), mark)
            for shape in image
            if shape.tag != "tag"
            for mark in _marks(shape)
        )
        size_hw = stated_size(float(image.get("height") or 0), float(image.get("width") or 0))
        entries.append(ImageLabels(file.path, name, size_hw, marks))
    return entries


def _marks(shape: Element) -> list[Mark]:
    def numbers(keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys.split()]

    name, kind = shape.get("label", ""), "polygon"
    if shape.tag == "skeleton":
        seen = [part for part in shape.iterfind("points") if part.get("outside") != "1"]
        of_head = [part for part in seen if HEAD_PART.search(part.get("label", ""))]
        if head := mean_point([xy for part in of_head for xy in _points(part)]):
            return [Mark(name, head=head)]
        return [Mark(name, problem="a skeleton has no head, nose, eye or ear")]
    if shape.tag == "box":
        points = corners(bounding_box([numbers("xtl ytl"), numbers("xbr ybr")]))
    elif shape.tag == "mask":
        points = corners(numbers("left top width height"))
    elif shape.tag == "ellipse":
        points = ellipse(numbers("cx cy"), *numbers("rx ry"))
    else:
        kind, points = "point" if shape.tag == "points" else shape.tag, _points(shape)
    return shape_marks(name, kind, turned(points, float(shape.get("rotation") or 0)))


def _points(shape: Element) -> list[XY]:
    pairs = (pair.split(",") for pair in shape.get("points", "").split(";") if pair)
    return [(float(x), float(y)) for x, y in pairs]


FORMAT = Format("CVAT XML", lambda file: file.root.tag == "annotations", _read)
