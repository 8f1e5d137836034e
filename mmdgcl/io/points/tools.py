"""Head positions as labelling tools save them: LabelMe, COCO JSON and CVAT XML."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree
from msgspec import Struct

from mmdgcl.errors import InputError
from mmdgcl.io.class_names import is_mask
from mmdgcl.io.points.labelme import XY, LabelMeFile, is_uncorrected, outline
from mmdgcl.io.points.labels import PointLabels
from mmdgcl.io.typed_json import Pixels, check_size, decode, read_text

_HEAD_PART = re.compile(r"(?<![a-z])(head|nose|eye|ear)(?![a-z])")


class _Image(Struct, gc=False):
    id: int | str
    file_name: str
    height: Pixels | None = None
    width: Pixels | None = None


class _Annotation(Struct, gc=False):
    image_id: int | str
    category_id: int | str = ""
    keypoints: list[float] | None = None
    bbox: list[float] | None = None
    iscrowd: bool | None = None


class _Category(Struct, gc=False):
    id: int | str
    name: str = ""
    keypoints: list[str] | None = None


class _File(LabelMeFile):
    images: list[_Image] | None = None
    annotations: list[_Annotation] | None = None
    categories: list[_Category] | None = None


def read_point_json(path: Path) -> list[PointLabels]:
    expected = "LabelMe's `shapes`, or COCO's `images` and `annotations`"
    file = decode(read_text(path), _File, path, expected)
    if file.shapes is not None:
        # Not `imagePath`: it goes stale when the image and its labels are renamed together.
        labels = PointLabels(path, None, _size(file.imageHeight, file.imageWidth))
        labels.uncorrected = is_uncorrected(file, path)
        for shape in file.shapes:
            _add_shape(
                labels, shape.label, " ".join((shape.shape_type or "polygon").split()), shape.points
            )
        return [labels]
    if file.images is None or file.annotations is None:
        raise InputError(f"{path}: holds no labels; expected {expected}.")

    images = {
        str(i.id): PointLabels(path, i.file_name, _size(i.height, i.width)) for i in file.images
    }
    if len(images) < len(file.images):
        raise InputError(f"{path}: two images have one id; give each its own.")
    categories = {str(category.id): category for category in file.categories or []}
    for mark in file.annotations:
        if str(mark.image_id) not in images:
            raise InputError(f"{path}: a label is on image {mark.image_id!r}; add it to `images`.")
        key = str(mark.category_id)
        _add_coco(images[str(mark.image_id)], mark, categories.get(key) or _Category(key, key))
    return list(images.values())


def read_cvat(path: Path) -> list[PointLabels]:
    """The format that CVAT calls "CVAT for images 1.1"."""
    check_size(path)
    remedy = "export it as 'CVAT for images 1.1'"
    try:
        root = ElementTree.parse(path).getroot()
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: not whole, plain XML ({error}); {remedy}.") from None
    if root.tag != "annotations" or root.find("track") is not None or root.find("image") is None:
        raise InputError(f"{path}: not CVAT's labels of single images; {remedy}.")
    entries = []
    for image in root.iterfind("image"):
        try:
            size = _size(int(image.get("height") or 0), int(image.get("width") or 0))
            labels = PointLabels(path, image.attrib["name"], size)
            for shape in image:
                if shape.tag != "tag":
                    _add_shape(labels, shape.get("label", ""), shape.tag, _cvat_points(shape))
        except (KeyError, ValueError) as error:
            raise InputError(
                f"{path}: image {image.get('name')!r} has a bad or missing value ({error}); "
                f"{remedy}."
            ) from None
        entries.append(labels)
    return entries


def _size(height: int | None, width: int | None) -> tuple[int, int] | None:
    return (height, width) if height and width else None


def _cvat_points(shape: Element) -> list[XY]:
    if shape.tag == "box":
        pairs = [
            (shape.attrib[f"x{corner}"], shape.attrib[f"y{corner}"]) for corner in ("tl", "br")
        ]
    elif shape.tag == "ellipse":
        pairs = [(shape.attrib["cx"], shape.attrib["cy"])]
    else:
        pairs = [pair.partition(",")[::2] for pair in shape.get("points", "").split(";") if pair]
    return [(float(x), float(y)) for x, y in pairs]


def _add_shape(labels: PointLabels, name: str, kind: str, points: Sequence[XY]) -> None:
    """Each point is a head; a closed shape is one head, at its centre, unless it is a mask."""
    if is_mask(name) and (polygon := outline(kind, points)) is not None:
        labels.masks.append(polygon)
    elif is_mask(name) and kind not in ("point", "points"):
        labels.unusable[""] = f"the {kind} {name!r} is no polygon, rectangle or circle"
    elif not points:
        labels.unusable[name] = f"a {kind} has no position"
    elif kind in ("point", "points"):
        for x, y in points:
            labels.add(name, x, y)
    elif kind in ("circle", "ellipse"):
        labels.add(name, *points[0])
    elif kind in ("rectangle", "oriented_rectangle", "box", "polygon", "mask"):
        x, y = ((min(axis) + max(axis)) / 2 for axis in zip(*points, strict=True))
        labels.add(name, x, y)
    else:
        labels.unusable[name] = f"a {kind} may be one head or many"


def _add_coco(labels: PointLabels, mark: _Annotation, category: _Category) -> None:
    """An annotation is one person: at the head's keypoints, or else at the box's centre."""
    name, values, parts = category.name, mark.keypoints or [], category.keypoints or []
    keypoints = list(zip(values[::3], values[1::3], values[2::3], strict=False))
    if len(keypoints) > 1 and len(parts) == len(keypoints):
        keypoints = [
            k for k, part in zip(keypoints, parts, strict=True) if _HEAD_PART.search(part.lower())
        ]
    labelled = [(x, y) for x, y, visibility in keypoints if visibility > 0]
    if is_mask(name) and mark.bbox and len(mark.bbox) == 4:
        left, top, width, height = mark.bbox
        _add_shape(labels, name, "box", [(left, top), (left + width, top + height)])
    elif mark.iscrowd:
        labels.unusable[name] = "an `iscrowd` region stands for an unknown number of people"
    elif len(values) % 3 or (len(values) > 3 and len(values) != 3 * len(parts)):
        labels.unusable[name] = "`keypoints` is not x, y, v for each keypoint of its category"
    elif labelled:
        x, y = (sum(axis) / len(labelled) for axis in zip(*labelled, strict=True))
        labels.add(name, x, y)
    elif mark.bbox and len(mark.bbox) == 4 and any(mark.bbox):
        left, top, width, height = mark.bbox
        labels.add(name, left + width / 2, top + height / 2)
    else:
        labels.unusable[name] = "an annotation has neither a head keypoint nor a box"
