"""Labelled boxes in any of the formats, told apart by suffix and by what a folder holds."""

import os
from dataclasses import replace
from pathlib import Path

from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.io.boxes import Truth
from mmdgcl.io.boxes.citypersons import LABEL_SUFFIX, read_bbox_folder, read_mat
from mmdgcl.io.boxes.coco import read_coco
from mmdgcl.io.boxes.crowdhuman import read_odgt

FORMATS = (
    "COCO .json, CityPersons' .mat or gtBboxCityPersons folder, CrowdHuman's .odgt, "
    "or a folder of YOLO text"
)
_READERS = {".json": read_coco, ".mat": read_mat, ".odgt": read_odgt}


def read_truth(
    path: str | os.PathLike[str], images: Path | None = None, unlabelled_is_empty: bool = False
) -> Truth:
    """Read labels. `images` and `unlabelled_is_empty` matter to YOLO text alone."""
    path = Path(path)
    if not path.exists():
        raise MissingDataError(f"{path}: not found; expected {FORMATS}.")
    if path.is_dir():
        if any(path.rglob(f"*{LABEL_SUFFIX}")):
            return read_bbox_folder(path)
        # Only this format needs the image libraries, which are slow to import.
        from mmdgcl.io.boxes.yolo import read_yolo

        return read_yolo(path, images, unlabelled_is_empty=unlabelled_is_empty)
    if path.suffix.lower() not in _READERS:
        raise InputError(f"{path}: not a kind of labels that can be read; expected {FORMATS}.")
    return _READERS[path.suffix.lower()](path)


def with_image_sizes(truth: Truth, folder: Path) -> Truth:
    """Fill in, from the images' headers, the sizes that the labels leave out."""
    from mmdgcl.io.media.images import image_size

    sizes_hw = truth.sizes_hw.copy()
    for i in (sizes_hw == 0).any(axis=1).nonzero()[0]:
        sizes_hw[i] = image_size(folder / truth.names[i])
    return replace(truth, sizes_hw=sizes_hw)
