"""Boxes in COCO JSON, and in the dialect of CityPersons' `val_gt.json`."""

from pathlib import Path

import numpy as np
from msgspec import Struct

from mmdgcl.errors import InputError
from mmdgcl.io.boxes import Box, ImageId, Truth, box_array, checked, visible_share
from mmdgcl.io.class_names import PERSON
from mmdgcl.io.typed_json import Pixels, decode, read_text


class _Image(Struct, gc=False):
    id: ImageId
    file_name: str = ""
    im_name: str = ""
    height: Pixels | None = None
    width: Pixels | None = None


class _Annotation(Struct, gc=False):
    image_id: ImageId
    bbox: Box
    category_id: int = 1
    iscrowd: bool | None = None
    ignore: bool | None = None
    height: float | None = None
    vis_ratio: float | None = None
    vis_bbox: Box | None = None


class _Category(Struct, gc=False):
    id: int
    name: str


class _File(Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = []


def read_coco(path: Path) -> Truth:
    expected = "COCO labels: an object with `images`, `annotations` and `categories`"
    file = decode(read_text(path), _File, path, expected)
    boxes = file.annotations
    categories = file.categories or [_Category(1, PERSON)]
    image_index = {str(image.id): i for i, image in enumerate(file.images)}
    class_index = {category.id: i for i, category in enumerate(categories)}
    for box in boxes:
        if str(box.image_id) not in image_index:
            raise InputError(f"{path}: a box is on image {box.image_id!r}; add it to `images`.")
        if box.category_id not in class_index:
            raise InputError(
                f"{path}: a box has category {box.category_id}; add it to `categories`."
            )

    xywh = box_array(box.bbox for box in boxes)
    share = visible_share(xywh, box_array(box.vis_bbox or box.bbox for box in boxes))
    truth = Truth(
        ids=[image.id for image in file.images],
        names=[(i.file_name or i.im_name or str(i.id)).replace("\\", "/") for i in file.images],
        sizes_hw=np.array([(i.height or 0, i.width or 0) for i in file.images], np.intp),
        image=np.array([image_index[str(box.image_id)] for box in boxes], np.intp),
        xywh=xywh,
        ignore=np.array([bool(box.iscrowd or box.ignore) for box in boxes], bool),
        height=_given_or([box.height for box in boxes], xywh[:, 3]),
        visibility=_given_or([box.vis_ratio for box in boxes], share),
        label=np.array([class_index[box.category_id] for box in boxes], np.intp),
        classes=[category.name for category in categories],
        category_ids=[category.id for category in categories],
    )
    return checked(truth, path)


def _given_or(given: list[float | None], derived: np.ndarray) -> np.ndarray:
    return np.where([value is None for value in given], derived, np.array(given, np.float64))
