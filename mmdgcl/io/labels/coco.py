"""COCO JSON with boxes, keypoints or polygons, and the dialect of CityPersons' `val_gt.json`."""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from mmdgcl.errors import InputError
from mmdgcl.io.boxes import Box, ImageId
from mmdgcl.io.class_names import PERSON, is_mask
from mmdgcl.io.labels.document import Document, Format
from mmdgcl.io.labels.marks import (
    ImageLabels,
    Mark,
    bounding_box,
    corners,
    mean_point,
    outline,
    stated_size,
    turned,
    visible_part,
)
from mmdgcl.io.typed_json import Pixels

HEAD_PART = re.compile(r"(?<![a-z])(head|nose|eye|ear)(?![a-z])", re.IGNORECASE)
_Flag = bool | float | None


class _Image(Struct, gc=False):
    id: ImageId
    file_name: str = ""
    im_name: str = ""
    height: Pixels | None = None
    width: Pixels | None = None


class _Annotation(Struct, gc=False):
    image_id: ImageId
    category_id: int | str = 1
    bbox: tuple[float, ...] | None = None
    keypoints: list[float] | None = None
    segmentation: Raw = Raw(b"null")  # large, and seldom needed
    iscrowd: _Flag = None
    ignore: _Flag = None
    height: float | None = None
    vis_ratio: float | None = None
    vis_bbox: Box | None = None
    attributes: Any = None  # CVAT's


class _Category(Struct, gc=False):
    id: int | str
    name: str = ""
    keypoints: list[str] | None = None


class _File(Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] | None = None


def _read(document: Document) -> list[ImageLabels]:
    path = document.path
    file = document.decode(_File, "COCO's `images`, `annotations` and `categories`")
    categories = file.categories or [
        _Category(key, PERSON if key == "1" else key)
        for key in dict.fromkeys(str(each.category_id) for each in file.annotations) or ["1"]
    ]
    index = {str(category.id): i for i, category in enumerate(categories)}
    names = [category.name or str(category.id) for category in categories]
    masks = list(map(is_mask, names))
    numbered = all(re.fullmatch("-?[0-9]{1,18}", key) for key in index)
    ids = [int(category.id) for category in categories] if numbered else []
    images: dict[str, ImageLabels] = {}
    for image in file.images:
        if str(image.id) in images:
            raise InputError(f"{path}: two images have the id {image.id!r}; give each its own.")
        name = image.file_name or image.im_name or str(image.id)
        images[str(image.id)] = ImageLabels(
            *(path, name, stated_size(image.height, image.width), [], "assumed", image.id),
            classes=names,
            category_ids=ids,
            raw_boxes=True,
        )
    for number, each in enumerate(file.annotations):
        labels, kind = images.get(str(each.image_id)), index.get(str(each.category_id))
        if labels is None:
            raise InputError(f"{path}: a label is on image {each.image_id!r}; add it to `images`.")
        if kind is None:
            raise InputError(
                f"{path}: a label has category {each.category_id!r}; add it to `categories`."
            )
        if each.bbox and len(each.bbox) != 4:
            raise InputError(f"{path}: annotations[{number}].bbox is not four numbers; fix it.")
        mark = Mark(names[kind], each.bbox or None, category=kind)  # type: ignore[arg-type]
        _add_extent(mark, each, masks[kind])
        _add_head(mark, each, categories[kind].keypoints or [])
        labels.marks.append(mark)
    return list(images.values())


def _add_extent(mark: Mark, each: _Annotation, masked: bool) -> None:
    polygons = []
    if (masked or not mark.box) and bytes(each.segmentation).startswith(b"["):
        parts = msgspec.json.decode(each.segmentation, type=list[list[float]])
        polygons = [list(zip(part[::2], part[1::2], strict=True)) for part in parts if part]
    degrees = each.attributes.get("rotation") if isinstance(each.attributes, dict) else 0
    if mark.box and not polygons and degrees and isinstance(degrees, int | float):
        polygons, mark.box = [turned(corners(mark.box), degrees)], None
    if polygons and not mark.box:
        mark.box = bounding_box(xy for polygon in polygons for xy in polygon)
    if masked and len(polygons) == 1:
        mark.outline = outline("polygon", polygons[0])
    mark.ignore, mark.difficult, mark.height = bool(each.iscrowd), bool(each.ignore), each.height
    if each.vis_ratio is not None:
        mark.visibility = each.vis_ratio
    elif mark.box:
        mark.visibility = visible_part(mark.box, each.vis_bbox or mark.box)


def _add_head(mark: Mark, each: _Annotation, parts: list[str]) -> None:
    values = each.keypoints or []
    if each.iscrowd:
        mark.problem = "an `iscrowd` region stands for an unknown number of people"
    elif len(values) % 3 or (len(values) > 3 and len(values) != 3 * len(parts)):
        mark.problem = "`keypoints` is not x, y, v for each keypoint of its category"
    elif values:
        of_head = [True] if len(values) == 3 else map(HEAD_PART.search, parts)
        keypoints = zip(values[::3], values[1::3], values[2::3], of_head, strict=True)
        mark.head = mean_point([(x, y) for x, y, seen, wanted in keypoints if seen > 0 and wanted])
    if not (mark.problem or mark.head or any(mark.box or ())):
        mark.problem = "an annotation has neither a head keypoint nor a box"


FORMAT = Format("COCO JSON", lambda file: file.has("images", "annotations"), _read)
