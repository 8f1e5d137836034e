"""Files of detections, each format recognised by its content.

A reader gives `_Boxes`: all that the file holds, paired with the labels' images. Choosing the
class and checking the numbers is the same for all of them.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from mmdgcl.errors import InputError
from mmdgcl.io.boxes import Box, Detections, ImageId, Truth, box_array, check_boxes, owners, to_xywh
from mmdgcl.io.boxes.image_lookup import ImageLookup
from mmdgcl.io.class_names import PERSON, class_key, require_class
from mmdgcl.io.folders import list_files
from mmdgcl.io.typed_json import Pixels, decode, decode_records, read_text

# Of the lines that `mmdgcl detect --json` prints.
VERSION = 1
# Ultralytics' and torchvision's names, with what the four numbers then are.
BOX_FORMATS = {
    "xywh": "x, y, width and height in pixels",
    "xyxy": "corners (x1, y1, x2, y2)",
    "cxcywh": "centres and sizes",
    "xywhn": "fractions of the image",
    "xyxyn": "corners in fractions of the image",
    "cxcywhn": "centres and sizes in fractions of the image",
}
_EXPECTED = (
    "COCO results (`image_id`, `category_id`, `bbox`, `score`), CrowdHuman results (`ID`, "
    "`width`, `height`, `dtboxes`), MOT's det.txt, a folder of YOLO text, or what `mmdgcl detect "
    "--json` prints"
)


class _CocoResult(Struct, gc=False):
    image_id: ImageId
    bbox: Box
    score: float
    category_id: int = 1
    file_name: str | None = None


class _CocoImage(Struct, gc=False):
    id: ImageId
    file_name: str | None = None
    height: Pixels = 0
    width: Pixels = 0


class _CocoCategory(Struct, gc=False):
    id: int
    name: str


class _CocoDataset(Struct):
    annotations: list[_CocoResult]
    images: list[_CocoImage] = []
    categories: list[_CocoCategory] = []


class _CrowdHumanBox(Struct, gc=False):
    bbox: Box = msgspec.field(name="box")
    score: float


class _CrowdHumanRecord(Struct, gc=False):
    ID: ImageId
    dtboxes: list[_CrowdHumanBox]
    height: Pixels = 0
    width: Pixels = 0


class _OurBox(Struct, gc=False):
    bbox: Box
    score: float
    name: str = msgspec.field(name="class")


class _OurRecord(Struct, gc=False):
    version: int
    path: str
    height: Pixels
    width: Pixels
    classes: list[str]
    boxes: list[_OurBox]
    frame: int | None = None


@dataclass(frozen=True)
class Results:
    """A file's detections of one class, paired with the labels' images.

    Attributes:
        detections: In pixels, as x, y, width and height.
        sizes_hw: The labels' image sizes, completed by those in the file.
        listed: For each labelled image, whether the file mentions it.
        other_classes: How many detections of other classes were left out.
        readings: What else the file may mean, by its cause and remedy.
    """

    detections: Detections
    sizes_hw: np.ndarray
    listed: np.ndarray
    other_classes: int
    readings: Mapping[str, Detections]


@dataclass(frozen=True)
class _Boxes:
    found: Detections  # of every class, in `box_format`
    category: np.ndarray | None = None  # (D,); None if the format has only people
    names: Mapping[int, str] = field(default_factory=dict)  # of the categories, if it gives them
    # If it has a record for each image, those, and the labels' index of each.
    records: Sequence[_CocoImage | _CrowdHumanRecord | _OurRecord] = ()
    index: Sequence[int] = ()
    by_name: np.ndarray | None = None  # (D,) the images, were its ids their file names
    box_format: str = "xywh"


def read_detections(
    path: str | os.PathLike[str],
    truth: Truth,
    class_name: str = PERSON,
    category_id: int | None = None,
    box_format: str | None = None,
) -> Results:
    """Read the detections of one class, and pair them with the labels' images by name or by id.

    Args:
        path: A file of detections, or a folder of YOLO text.
        truth: The labels, with all their classes.
        class_name: The class to keep.
        category_id: Its number in the file; by default the file's names or the labels' ids tell.
        box_format: One of `BOX_FORMATS`, if the boxes are not as their format prescribes.

    Raises:
        InputError: The file cannot be read, or does not belong to these labels.
    """
    path = Path(path)
    boxes = _read(path, ImageLookup(truth, path))
    found, sizes_hw = boxes.found, _sizes(boxes, truth, path)
    box_format = box_format or boxes.box_format
    if box_format not in BOX_FORMATS:
        raise InputError(f"There is no box format {box_format!r}; use {', '.join(BOX_FORMATS)}.")
    if box_format.endswith("n") and not (sized := sizes_hw[found.image].all(axis=1)).all():
        raise InputError(
            f"{path}: its boxes are fractions, and nothing gives the size of image "
            f"{truth.names[found.image[sized.argmin()]]!r}; name their folder with --images."
        )
    found = replace(found, xywh=as_xywh(found.xywh, box_format, sizes_hw[found.image]))
    check_boxes(found.xywh, path, lambda row: truth.names[found.image[row]])
    if not np.isfinite(found.score).all():
        raise InputError(f"{path}: a score is not finite; fix or remove that detection.")

    keep, readings = np.ones(len(found.image), bool), {}
    if boxes.category is not None:
        keep = np.isin(boxes.category, list(_wanted(boxes, truth, class_name, category_id, path)))
        others, times = np.unique(boxes.category[~keep], return_counts=True)
        for other in others[np.argsort(-times)[:100]].tolist():
            cause = f"the class to score is the file's number {other}; give --category-id {other}"
            readings[cause] = found[boxes.category == other]
    if boxes.by_name is not None:
        cause = "each `image_id` is the image's file name; give each result its `file_name`"
        readings[cause] = replace(found, image=boxes.by_name)[keep]
    listed = np.isin(np.arange(len(truth.ids)), np.r_[found.image, boxes.index])
    return Results(found[keep], sizes_hw, listed, int((~keep).sum()), readings)


def as_xywh(boxes: np.ndarray, box_format: str, sizes_hw: np.ndarray) -> np.ndarray:
    """Convert boxes (N, 4) from one of `BOX_FORMATS`, given their images' sizes (N, 2)."""
    if box_format.endswith("n"):
        boxes = boxes * np.tile(sizes_hw[:, ::-1], 2)
    if box_format.startswith("c"):
        return np.c_[boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]]
    return to_xywh(boxes) if box_format.startswith("xyxy") else boxes


def _read(path: Path, images: ImageLookup) -> _Boxes:
    if path.is_dir():
        return _read_yolo(path, images)
    if not path.is_file():
        raise InputError(f"{path}: no such file; expected {_EXPECTED}.")
    if path.suffix.lower() in (".pkl", ".pickle"):
        raise InputError(
            f"{path}: a pickle can run code, and is not opened; save COCO results instead, with "
            "CocoMetric's `outfile_prefix`."
        )
    text = read_text(path)
    if not text or text.isspace():
        raise InputError(f"{path}: empty; run the detector again. If it found nothing, write [].")
    if not re.match(r"\s*[\[{]", text):
        return _read_mot(text, path, images)
    key = re.search(r'"(annotations|image_id|dtboxes|boxes)"\s*:', text)
    if key and key[1] == "dtboxes":
        records = decode_records(text, _CrowdHumanRecord, path, _EXPECTED)
        index = [images.by_id(record.ID) for record in records]
        return _from_records(records, index, [record.dtboxes for record in records])
    if key and key[1] == "boxes":
        if failed := re.search(r'"status": "failed", "error": "(.{,200})', text):
            raise InputError(
                f"{path} has no result for an input that failed ({failed[1].rstrip('}')[:-1]}). "
                "Fix that, and run `mmdgcl detect --resume` again."
            )
        return _read_ours(decode_records(text, _OurRecord, path, _EXPECTED), path, images)
    if key and key[1] == "annotations":
        expected = "COCO results, with a `score` in each of the `annotations`; the labels go first"
        return _read_coco(decode(text, _CocoDataset, path, expected), images)
    return _read_coco(_CocoDataset(decode_records(text, _CocoResult, path, _EXPECTED)), images)


def _read_coco(file: _CocoDataset, images: ImageLookup) -> _Boxes:
    names = {str(image.id): image.file_name for image in file.images}
    keys = [(r.image_id, r.file_name or names.get(str(r.image_id))) for r in file.annotations]
    listed = [(image.id, image.file_name) for image in file.images]
    index, by_name = images.by_ids_and_names([*dict.fromkeys(keys + listed)])
    return _Boxes(
        _detections([index[key] for key in keys], file.annotations),
        np.array([result.category_id for result in file.annotations]),
        {category.id: category.name for category in file.categories},
        file.images,
        [index[key] for key in listed],
        np.array([by_name[key] for key in keys], np.intp) if by_name else None,
    )


def _read_ours(records: list[_OurRecord], path: Path, images: ImageLookup) -> _Boxes:
    for record in records:
        if record.version != VERSION:
            raise InputError(
                f"{path}: has version {record.version}, and this mmdgcl reads {VERSION}; upgrade "
                "mmdgcl."
            )
    index = [
        images.by_name(r.path) if r.frame is None else images.by_frame(r.frame, r.path)
        for r in records
    ]
    classes = dict.fromkeys(name for record in records for name in record.classes)
    number = {name: i for i, name in enumerate(classes)}
    category = np.array([number.get(box.name, -1) for r in records for box in r.boxes], np.intp)
    boxes = _from_records(records, index, [record.boxes for record in records])
    return replace(boxes, category=category, names=dict(enumerate(classes)))


def _read_mot(text: str, path: Path, images: ImageLookup) -> _Boxes:
    rows = _number_rows(text, path, range(7, 11), _EXPECTED)
    frames, place = np.unique(rows[:, 0], return_inverse=True)
    last = images.truth.ids[-1]
    if isinstance(last, int) and last == len(images.truth.ids) < frames.max(initial=0):
        raise InputError(
            f"{path}: goes on to frame {frames.max():.0f}, and the labels end at {last}. If nobody "
            "is in the later frames, state `seqLength=N` in the sequence's seqinfo.ini; if they "
            "are unlabelled, remove their detections."
        )
    index = np.array([images.by_id(int(frame)) for frame in frames], np.intp)
    return _Boxes(Detections(index[place], rows[:, 2:6], rows[:, 6]))


def _read_yolo(folder: Path, images: ImageLookup) -> _Boxes:
    # Ultralytics' folder of a run holds its predictions in `labels`.
    folder = folder / "labels" if (folder / "labels").is_dir() else folder
    errors: list[InputError] = []
    files = [f for f in list_files(folder, [".txt"], errors.append) if f.name != "classes.txt"]
    if errors or not files:
        raise errors[0] if errors else InputError(f"{folder}: holds no .txt; expected {_EXPECTED}.")
    expected = "class, centre x, centre y, width, height and score, as save_conf=True writes"
    tables = [_number_rows(read_text(file), file, range(6, 8), expected) for file in files]
    index = [images.by_name(file.relative_to(folder).as_posix()) for file in files]
    rows, image = np.concatenate(tables), np.array(index, np.intp)[owners(map(len, tables))]
    # With the labels' order of classes; `find_misreading` tells if the detector has another.
    return _Boxes(
        Detections(image, rows[:, 1:5], rows[:, 5]),
        rows[:, 0].astype(np.intp),
        dict(enumerate(images.truth.classes)),
        [_CocoImage(i) for i in index],
        index,
        box_format="cxcywhn",
    )


def _number_rows(text: str, path: Path, widths: range, expected: str) -> np.ndarray:
    """Return the first `widths.start` numbers of each line; the very first is a whole one."""
    rows: list[list[float]] = []
    for number, line in enumerate(text.split("\n"), 1):
        # One separator a line, so that an empty cell or a decimal comma shifts no column.
        values = line.partition("#")[0].replace('"', "").strip().rstrip(",; ")
        cells = values.split(next((mark for mark in ";\t," if mark in values), None))
        if not cells or (not rows and cells[0].strip().lower() == "frame"):
            continue
        try:
            row = [float(cell) for cell in cells]
        except ValueError:
            row = []
        if len(row) not in widths or not (row[0].is_integer() and 0 <= row[0] < 1e9):
            raise InputError(
                f"{path}, line {number}: cannot read {line.strip()[:80]!r}; expected {expected}."
            )
        rows.append(row[: widths.start])
    return np.array(rows).reshape(-1, widths.start)


def _from_records(records: Sequence[Any], index: list[int], boxes: list[list[Any]]) -> _Boxes:
    image = np.array(index, np.intp)[owners(map(len, boxes))]
    found = _detections(image, [box for group in boxes for box in group])
    return _Boxes(found, records=records, index=index)


def _detections(image: Sequence[int] | np.ndarray, boxes: Sequence[Any]) -> Detections:
    score = np.array([box.score for box in boxes], np.float64)
    return Detections(np.array(image, np.intp), box_array([box.bbox for box in boxes]), score)


def _sizes(boxes: _Boxes, truth: Truth, path: Path) -> np.ndarray:
    """Return the labels' image sizes, completed by the records', which must agree with them."""
    if not boxes.records:
        return truth.sizes_hw
    times = np.bincount(boxes.index)
    if times.max() > 1:
        raise InputError(
            f"{path}: has {times.max()} records for image {truth.names[int(times.argmax())]!r}; "
            "keep one."
        )
    sizes_hw = np.zeros_like(truth.sizes_hw)
    sizes_hw[boxes.index] = [(record.height, record.width) for record in boxes.records]
    differ = ((sizes_hw != truth.sizes_hw) & (sizes_hw > 0) & (truth.sizes_hw > 0)).any(axis=1)
    if differ.any():
        i = int(differ.argmax())
        found, labelled = ("{1}x{0}".format(*sizes[i]) for sizes in (sizes_hw, truth.sizes_hw))
        raise InputError(
            f"{path}: image {truth.names[i]!r} is {found} here and {labelled} in the labels; "
            "detect on the images as they were labelled."
        )
    return np.maximum(sizes_hw, truth.sizes_hw)


def _wanted(
    boxes: _Boxes, truth: Truth, class_name: str, category_id: int | None, path: Path
) -> set[int]:
    """Return the numbers under which the file holds the class."""
    present: set[int] = set() if boxes.category is None else set(boxes.category.tolist())
    names, others = boxes.names, set()
    if names and category_id is None:
        remedy = "name the detector's with --class, or its number with --category-id"
        require_class(class_name, list(names.values()), path, remedy)
        others = set(names)
    elif category_id is None and truth.category_ids:
        names = dict(zip(truth.category_ids, truth.classes, strict=True))
        others = {truth.category_ids[label] for label in np.unique(truth.label)}
    wanted = {number for number, name in names.items() if class_key(name) == class_key(class_name)}
    if category_id is not None:
        wanted = {category_id}
    elif not names and len(present) == len(truth.classes) == 1:
        wanted = present  # Labels without ids cannot say which of several categories is meant.
    if present and not present & (wanted | others):
        sought = f"not {min(wanted)}" if wanted else "and the labels number none"
        raise InputError(
            f"{path}: has the category ids {sorted(present)[:10]}, {sought}; "
            f"say with --category-id which is {class_name!r}."
        )
    return wanted
