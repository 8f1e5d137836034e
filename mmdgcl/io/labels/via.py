"""The VGG Image Annotator's projects and exports: JSON of versions 1 to 3, and CSV."""

import csv
import io
import json
import math
from itertools import islice
from typing import Any

from msgspec import Struct

from mmdgcl.io.labels.document import Document, Format, keys_of
from mmdgcl.io.labels.marks import ImageLabels, Mark, corners, ellipse, shape_marks, turned

_EXPECTED = "VIA's `filename` and `regions` for each image"
_CLASS_KEYS = ("label", "class", "category", "type", "name")
# VIA 3 numbers its shapes, and lists their values in this order.
_SHAPES = {
    1: ("point", "cx", "cy"),
    2: ("rect", "x", "y", "width", "height"),
    3: ("circle", "cx", "cy", "r"),
    4: ("ellipse", "cx", "cy", "rx", "ry"),
}


class _Region(Struct):
    shape_attributes: dict[str, Any]
    region_attributes: dict[str, Any] = {}


class _Image(Struct):
    filename: str
    regions: list[_Region] | dict[str, _Region]


class _Project(Struct, rename={"images": "_via_img_metadata"}):
    images: dict[str, _Image]


def _read(file: Document) -> list[ImageLabels]:
    if file.kind == "text":
        images = _table(file)
    elif file.has("file", "metadata"):
        images = _version_3(file.decode(dict[str, dict[str, Any]], "a project of VIA 3"))
    elif file.has("_via_img_metadata"):
        images = file.decode(_Project, _EXPECTED).images
    elif file.is_list:
        images = {image.filename: image for image in file.records(_Image, _EXPECTED)}
    else:
        images = file.decode(dict[str, _Image], _EXPECTED)
    entries = []
    for image in images.values():
        regions = image.regions.values() if isinstance(image.regions, dict) else image.regions
        marks = [mark for region in regions for mark in _marks(region)]
        entries.append(ImageLabels(file.path, image.filename, None, marks))
    return entries


def _table(file: Document) -> dict[str, _Image]:
    regions: dict[str, list[_Region]] = {}
    separator = max(",;\t", key=file.lines[0].count if file.lines else file.text.count)
    start = file.text.rfind("\n", 0, file.text.index("region_shape_attributes")) + 1
    for row in islice(csv.reader(io.StringIO(file.text[start:]), delimiter=separator), 1, None):
        if any(row):
            shape, attributes = (dict(json.loads(cell or "{}")) for cell in (row[5], row[6]))
            regions.setdefault(row[0], []).extend([_Region(shape, attributes)] if shape else [])
    return {name: _Image(name, listed) for name, listed in regions.items()}


def _version_3(project: dict[str, dict[str, Any]]) -> dict[str, _Image]:
    regions: dict[str, list[_Region]] = {key: [] for key in project["file"]}
    for record in project["metadata"].values():
        if not record["xy"]:
            continue
        number, *values = record["xy"]
        name, *keys = _SHAPES.get(number, ("polygon" if number == 7 else "line",))
        shape = dict(zip(keys, values, strict=False), name=name)
        shape.update(all_points_x=values[::2], all_points_y=values[1::2])
        attributes = {}
        for key, value in dict(record["av"]).items():
            attribute = project["attribute"][key]
            attributes[attribute["aname"]] = dict(attribute["options"]).get(value, value)
        key = str(project["view"][str(record["vid"])]["fid_list"][0])
        regions[key].append(_Region(shape, attributes))
    return {key: _Image(str(project["file"][key]["fname"]), regions[key]) for key in regions}


def _marks(region: _Region) -> list[Mark]:
    shape, kind = region.shape_attributes, str(region.shape_attributes["name"])

    def numbers(keys: str) -> list[float]:
        return [float(shape[key]) for key in keys.split()]

    if kind == "point":
        points = [(float(shape["cx"]), float(shape["cy"]))]
    elif kind == "rect":
        points = corners(numbers("x y width height"))
    elif kind in ("circle", "ellipse"):
        points = ellipse(numbers("cx cy"), *numbers("r r" if kind == "circle" else "rx ry"))
        points = turned(points, math.degrees(shape.get("theta", 0)))
    else:
        pairs = zip(shape["all_points_x"], shape["all_points_y"], strict=True)
        points = [(float(x), float(y)) for x, y in pairs]
    kind = "polygon" if kind in ("rect", "circle", "ellipse") else kind
    return shape_marks(_class_name(region.region_attributes), kind, points)


def _class_name(attributes: dict[str, Any]) -> str:
    """VIA has no classes, only attributes that the user names: take the likeliest, or the only."""
    values = {key.lower(): value for key, value in attributes.items()}
    likely = [values[key] for key in _CLASS_KEYS if key in values]
    value = likely[0] if likely else next(iter(values.values())) if len(values) == 1 else ""
    if isinstance(value, dict):  # check boxes
        value = " ".join(key for key, ticked in value.items() if ticked)
    return str(value).strip()


def _recognises(file: Document) -> bool:
    if file.kind == "text":
        return "region_shape_attributes" in file.text[:2000]
    first = next(iter(file.first.values()), None)
    return (
        file.has("_via_img_metadata")
        or file.has("project", "file", "metadata")
        or (file.is_list and file.has("filename", "regions"))
        or (first is not None and {"filename", "regions"} <= set(keys_of(first)))
    )


FORMAT = Format("VIA", _recognises, _read)
