"""Pascal VOC's XML, a file for each image, with roLabelImg's and the LabelMe site's shapes."""

import math
from xml.etree.ElementTree import Element

from mmdgcl.io.labels.document import Document, Format
from mmdgcl.io.labels.marks import (
    XY,
    ImageLabels,
    bounding_box,
    corners,
    mean_point,
    shape_marks,
    stated_size,
    turned,
)


def _read(file: Document) -> list[ImageLabels]:
    root = file.root
    size_hw = stated_size(*(float(_text(root, f"size/{key}") or 0) for key in ("height", "width")))
    labels = ImageLabels(file.path, None, size_hw, stated_name=_text(root, "filename"))
    for thing in root.iterfind("object"):
        if _is_set(thing, "deleted"):
            continue
        points = _points(thing)
        kind = "point" if len(points) == 1 else "polygon" if points else "shape"
        (mark,) = shape_marks(_text(thing, "name"), kind, points)
        mark.difficult = _is_set(thing, "difficult")
        for part in thing.iterfind("part"):
            if _text(part, "name") == "head":
                mark.head = mean_point(_points(part))
        labels.marks.append(mark)
    return [labels]


def _text(element: Element, key: str) -> str:
    return (element.findtext(key) or "").strip()


def _is_set(element: Element, key: str) -> bool:
    return _text(element, key).lower() in ("1", "true")


def _points(thing: Element) -> list[XY]:
    def numbers(element: Element, keys: str) -> list[float]:
        return [float(_text(element, key)) for key in keys.split()]

    if (box := thing.find("bndbox")) is not None:
        return corners(bounding_box([numbers(box, "xmin ymin"), numbers(box, "xmax ymax")]))
    if (box := thing.find("robndbox")) is not None:
        x, y, width, height, angle = numbers(box, "cx cy w h angle")
        return turned(corners((x - width / 2, y - height / 2, width, height)), math.degrees(angle))
    points = (numbers(point, "x y") for point in (*thing.iter("pt"), *thing.iterfind("point")))
    return [(x, y) for x, y in points]


FORMAT = Format("Pascal VOC XML", lambda file: file.root.tag == "annotation", _read)
