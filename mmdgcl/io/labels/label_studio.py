"""Label Studio's JSON and JSON-MIN exports, whose coordinates are percentages."""

import re
from collections import Counter
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from mmdgcl.errors import InputError
from mmdgcl.io.labels.document import Document, Format
from mmdgcl.io.labels.marks import (
    ImageLabels,
    Mark,
    corners,
    ellipse,
    shape_marks,
    stated_size,
    turned,
)
from mmdgcl.io.labels.matching import UPLOAD_PREFIX, is_image_name

Region = dict[str, Any]  # a result's `value`, with its image's size


class _Result(Struct):
    value: dict[str, Any] = {}
    id: str | int | None = None
    original_width: float | None = None
    original_height: float | None = None


class _Annotation(Struct):
    result: list[_Result] = []
    was_cancelled: bool | None = False
    ground_truth: bool | None = False


def _read(file: Document) -> list[ImageLabels]:
    tasks = file.records(dict[str, Any], "Label Studio's tasks")
    names = [_image_name(file, task.get("data", task)) for task in tasks]
    # The prefix that an upload gets is needed only to tell files of one name apart.
    uploads = Counter(UPLOAD_PREFIX.sub("", name) for name in set(names))
    entries = []
    for task, name in zip(tasks, names, strict=True):
        plain = UPLOAD_PREFIX.sub("", name)
        for regions in _versions(task):
            labels = ImageLabels(file.path, plain if uploads[plain] == 1 else name)
            for region in regions:
                labels.size_hw = stated_size(region["original_height"], region["original_width"])
                labels.marks += _marks(region, *labels.size_hw or (1, 1))
                labels.units = "pixels" if labels.size_hw else "fractions"
            entries.append(labels)
    return entries


def _image_name(file: Document, data: Any) -> str:
    for text in dict(data).values():
        address = unquote(str(text))
        local = re.search(r"local-files/?\?d=(.+)", address)
        name = local[1] if local else address.partition("?")[0].rpartition("/")[2]
        if is_image_name(name):
            return name
    raise InputError(
        f"{file.path}: a task of Label Studio names no image file; export photos only."
    )


def _versions(task: dict[str, Any]) -> list[list[Region]]:
    """Each annotator's regions. A task that nobody has submitted has no version."""
    if "data" not in task:  # JSON-MIN
        lists = (value for value in task.values() if isinstance(value, list))
        regions = [r for rs in lists for r in rs if isinstance(r, dict) and "original_width" in r]
        return [regions] if regions or task.get("annotation_id") else []
    listed = task.get("annotations") or task.get("completions") or []
    done = [a for a in msgspec.convert(listed, list[_Annotation]) if not a.was_cancelled]
    versions = []
    for annotation in [a for a in done if a.ground_truth] or done:
        # A region, its labels and its attributes may be several results with one id.
        by_id: dict[Any, Region] = {}
        for position, result in enumerate(annotation.result):
            size = dict(
                original_width=result.original_width, original_height=result.original_height
            )
            region = by_id.setdefault(result.id or position, size)
            region.update(result.value)
        versions.append([r for r in by_id.values() if r.keys() & {"x", "points", "rle"}])
    return versions


def _marks(region: Region, height: int, width: int) -> list[Mark]:
    names = (value[0] for key, value in region.items() if key.endswith("labels") and value)
    name, sx, sy = str(next(names, "")), width / 100, height / 100
    if "points" in region:
        return shape_marks(name, "polygon", [(x * sx, y * sy) for x, y in region["points"]])
    if "x" not in region:
        return [Mark(name, problem="a brush stroke may be one head or many")]
    at = region["x"] * sx, region["y"] * sy
    if "radiusX" in region:
        points = ellipse(at, region["radiusX"] * sx, region["radiusY"] * sy)
    elif "height" in region:
        points = corners((*at, region["width"] * sx, region["height"] * sy))
    else:
        return shape_marks(name, "point", [at])
    return shape_marks(name, "polygon", turned(points, region.get("rotation") or 0, at))


def _recognises(file: Document) -> bool:
    is_full = file.has("data", "annotations") or file.has("data", "completions")
    sized = (b'"original_width"' in bytes(value) for value in file.first.values())
    is_min = file.has("annotation_id") or (file.has("id") and any(sized))
    # JSON-MIN says little of a task that was skipped.
    is_min = is_min or (file.has("id", "image") and not file.has("annotations"))
    return is_full or (file.is_list and is_min)


FORMAT = Format("Label Studio JSON", _recognises, _read)
