"""CityPersons' labels, as `anno_*.mat` or as the folder `gtBboxCityPersons`."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from mmdgcl.errors import InputError
from mmdgcl.io.boxes import Box, Truth, box_array, checked, owners, visible_share
from mmdgcl.io.class_names import is_person
from mmdgcl.io.matlab import read_variables
from mmdgcl.io.typed_json import Pixels, decode, read_text

LABEL_SUFFIX = "_gtBboxCityPersons.json"
_CITYSCAPES_HW = (1024, 2048)


class _Object(Struct):
    label: str
    bbox: Box
    bboxVis: Box


class _File(Struct):
    imgHeight: Pixels
    imgWidth: Pixels
    objects: list[_Object]


class _Image(NamedTuple):
    name: str
    size_hw: tuple[int, int]
    pedestrian: np.ndarray
    xywh: np.ndarray
    visible_xywh: np.ndarray


def in_city_folder(name: str) -> str:
    """Cityscapes keeps `CITY_000000_000294_leftImg8bit.png` in the folder `CITY`."""
    return name if "/" in name else f"{name.partition('_')[0]}/{name}"


def read_mat(path: Path) -> Truth:
    variables = read_variables(path)
    try:
        (cells,) = (value for key, value in variables.items() if key.startswith("anno_"))
        images = []
        for cell in cells.ravel():
            # Stored as 8- or 16-bit integers, in which areas overflow.
            rows = cell["bbs"].item().astype(np.float64)
            rows = rows.reshape(len(rows) if rows.size else 0, 10)
            name = f"{cell['cityname'].item().item()}/{cell['im_name'].item().item()}"
            images.append(_Image(name, _CITYSCAPES_HW, rows[:, 0] == 1, rows[:, 1:5], rows[:, 6:]))
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(
            f"{path}: damaged, or not CityPersons' anno_train.mat or anno_val.mat ({error!r}); "
            "use the file as downloaded."
        ) from None
    return _gather(images, path)


def read_bbox_folder(folder: Path) -> Truth:
    """Read `gtBboxCityPersons/SPLIT`, or one city of it."""
    paths = sorted(folder.rglob(f"[!.]*{LABEL_SUFFIX}"))
    if len(splits := sorted({path.parent.parent.name for path in paths})) > 1:
        raise InputError(f"{folder}: holds the splits {splits}; name the folder of one.")
    images = []
    for path in paths:
        expected = "CityPersons labels with `imgWidth`, `imgHeight` and `objects`"
        file = decode(read_text(path), _File, path, expected)
        images.append(
            _Image(
                in_city_folder(path.name.removesuffix(LABEL_SUFFIX) + "_leftImg8bit.png"),
                (file.imgHeight, file.imgWidth),
                np.array([is_person(box.label) for box in file.objects], bool),
                box_array(box.bbox for box in file.objects),
                box_array(box.bboxVis for box in file.objects),
            )
        )
    return _gather(images, folder)


def _gather(images: list[_Image], source: Path) -> Truth:
    if not images:
        raise InputError(f"{source}: holds no CityPersons labels; use them as downloaded.")
    # The benchmark's results number the images from 1, in the order of their names.
    images = sorted(images, key=lambda image: image.name)
    xywh = np.concatenate([image.xywh for image in images])
    truth = Truth(
        ids=range(1, len(images) + 1),
        names=[image.name for image in images],
        sizes_hw=np.array([image.size_hw for image in images], np.intp),
        image=owners(len(image.xywh) for image in images),
        xywh=xywh,
        ignore=~np.concatenate([image.pedestrian for image in images]),
        height=xywh[:, 3],
        visibility=visible_share(xywh, np.concatenate([image.visible_xywh for image in images])),
        label=np.zeros(len(xywh), np.intp),
        category_ids=(1,),
    )
    return checked(truth, source)
