"""CityPersons' labels, as `anno_*.mat` or as the files of `gtBboxCityPersons`."""

import numpy as np
from msgspec import Struct

from mmdgcl.errors import InputError
from mmdgcl.io.boxes import Box
from mmdgcl.io.class_names import PERSON, is_person
from mmdgcl.io.labels.document import Document, Format
from mmdgcl.io.labels.marks import ImageLabels, Mark, stated_size, visible_part
from mmdgcl.io.typed_json import Pixels

_CITYSCAPES_HW = (1024, 2048)


class _Object(Struct):
    label: str
    bbox: Box
    bboxVis: Box


class _File(Struct):
    imgHeight: Pixels
    imgWidth: Pixels
    objects: list[_Object]


def in_city_folder(name: str) -> str:
    """Return the path of `CITY_000000_000294_leftImg8bit.png`, which is in the folder `CITY`."""
    return name if "/" in name else f"{name.partition('_')[0]}/{name}"


def _mark(pedestrian: bool, box: Box, visible: Box) -> Mark:
    return Mark(PERSON, box, ignore=not pedestrian, visibility=visible_part(box, visible))


def _read(document: Document) -> list[ImageLabels]:
    path = document.path
    if document.kind == "json":
        file = document.decode(_File, "CityPersons' `imgWidth`, `imgHeight` and `objects`")
        name = path.stem.removesuffix("_gtBboxCityPersons") + "_leftImg8bit.png"
        marks = [_mark(is_person(box.label), box.bbox, box.bboxVis) for box in file.objects]
        size_hw = stated_size(file.imgHeight, file.imgWidth)
        return [ImageLabels(path, in_city_folder(name), size_hw, marks, category_ids=(1,))]
    entries = []
    try:
        (cells,) = (value for key, value in document.variables.items() if key.startswith("anno_"))
        for cell in cells.ravel():
            # Stored as 8- or 16-bit integers, in which areas overflow.
            rows = cell["bbs"].item().astype(np.float64)
            rows = rows.reshape(len(rows) if rows.size else 0, 10).tolist()
            name = f"{cell['cityname'].item().item()}/{cell['im_name'].item().item()}"
            marks = [_mark(row[0] == 1, tuple(row[1:5]), row[6:]) for row in rows]
            entries.append(ImageLabels(path, name, _CITYSCAPES_HW, marks, category_ids=(1,)))
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(
            f"{path}: damaged, or not CityPersons' anno_train.mat or anno_val.mat ({error!r}); "
            "use the file as downloaded."
        ) from None
    return entries


def _recognises(file: Document) -> bool:
    cells = (value for name, value in file.variables.items() if name.startswith("anno_"))
    is_mat = any(getattr(value, "dtype", None) == np.dtype(object) for value in cells)
    return is_mat or file.has("imgHeight", "objects")


FORMAT = Format("CityPersons", _recognises, _read)
