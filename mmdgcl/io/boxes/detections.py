"""Files of detections: COCO results, CrowdHuman results, and `mmdgcl detect --json` lines."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec import Struct, field

from mmdgcl.errors import InputError
from mmdgcl.io.boxes import Box, Detections, ImageId, Truth, box_array, check_boxes, owners
from mmdgcl.io.class_names import PERSON, class_key, require_class
from mmdgcl.io.typed_json import Pixels, decode_records, read_text

# Of the lines that `mmdgcl detect --json` prints.
VERSION = 1
_EXPECTED = (
    "COCO results (`image_id`, `category_id`, `bbox`, `score`), CrowdHuman results (`ID`, "
    "`width`, `height`, `dtboxes`), or what `mmdgcl detect --json` prints"
)


class _CocoResult(Struct, gc=False):
    image_id: ImageId
    bbox: Box
    score: float
    category_id: int = 1


class _CrowdHumanBox(Struct, gc=False):
    bbox: Box = field(name="box")
    score: float


class _CrowdHumanRecord(Struct, gc=False):
    ID: ImageId
    dtboxes: list[_CrowdHumanBox]
    height: Pixels = 0
    width: Pixels = 0


class _OurBox(Struct, gc=False):
    bbox: Box
    score: float
    name: str = field(name="class")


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
    detections: Detections  # of people alone
    sizes_hw: np.ndarray  # the truth's, completed by those in the results
    unlisted: int = 0  # images that have no record, in a format that lists empty images too


def read_detections(
    path: str | os.PathLike[str],
    truth: Truth,
    class_name: str = PERSON,
    category_id: int | None = None,
) -> Results:
    """Read the detections of one class, and pair them with `truth`'s images by id or by name.

    `category_id` picks the class in COCO results; by default it is `class_name`'s id in `truth`.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file; expected {_EXPECTED}.")
    text = read_text(path)
    if not text or text.isspace():
        raise InputError(f"{path}: empty; run the detector again. If it found nothing, write [].")
    images = _Images(truth, path)
    key = re.search(r'"(image_id|dtboxes|boxes)"\s*:', text)
    if key and key[1] == "dtboxes":
        records = decode_records(text, _CrowdHumanRecord, path, _EXPECTED)
        index = [images.by_id(record.ID) for record in records]
        return _from_records(images, index, records, [record.dtboxes for record in records])
    if key and key[1] == "boxes":
        return _from_ours(images, decode_records(text, _OurRecord, path, _EXPECTED), class_name)

    results = decode_records(text, _CocoResult, path, _EXPECTED)
    categories = {result.category_id for result in results}
    wanted = _categories(categories, truth, class_name, category_id, path)
    known = {id_: images.by_id(id_) for id_ in dict.fromkeys(r.image_id for r in results)}
    if not categories <= wanted:
        results = [result for result in results if result.category_id in wanted]
    image = np.array([known[result.image_id] for result in results], np.intp)
    return Results(_detections(images, image, results), truth.sizes_hw)


@dataclass
class _Images:
    """Finds the truth's image that a result speaks of."""

    truth: Truth
    source: Path

    @cached_property
    def _ids(self) -> dict[str, int]:
        ids = [str(id_) for id_ in self.truth.ids]
        # Ultralytics gives 000123.jpg the id 123.
        bare = {id_.lstrip("0") or "0": i for i, id_ in enumerate(ids) if id_.isdigit()}
        return bare | {id_: i for i, id_ in enumerate(ids)}

    @cached_property
    def _names(self) -> dict[str, list[int]]:
        names = defaultdict(list)
        for i, name in enumerate(self.truth.names):
            for tail in _tails(name):
                names[tail].append(i)
        return names

    def by_id(self, id_: ImageId) -> int:
        if str(id_) in self._ids:
            return self._ids[str(id_)]
        if isinstance(id_, str):
            return self.by_name(id_)
        raise self._unknown(id_, self.truth.ids[0])

    def by_name(self, name: str) -> int:
        """The image whose path ends most like `name`; a changed suffix is no obstacle."""
        found = next((self._names[tail] for tail in _tails(name) if tail in self._names), None)
        if not found:
            raise self._unknown(name, self.truth.names[0])
        # a.jpg and north/a.jpg may both be labelled; south/a.jpg is then the first.
        whole = [i for i in found if _tails(self.truth.names[i])[1] in _tails(name)]
        if len(found) > 1 and len(whole) != 1:
            first, second = (self.truth.names[i] for i in found[:2])
            raise InputError(
                f"{self.source}: {name!r} could be {first!r} or {second!r}; give paths that "
                "end as those in the labels do."
            )
        return (whole or found)[0]

    def _unknown(self, given: ImageId, example: ImageId) -> InputError:
        return InputError(
            f"{self.source}: has results for image {given!r}, which is not in the labels (their "
            f"first is {example!r}); use the labels and the results of the same images."
        )


def _tails(name: str) -> list[str]:
    """`a/b.jpg` gives `a/b.jpg`, `a/b`, `b.jpg`, `b`: the surest match comes first."""
    parts = name.replace("\\", "/").split("/")
    tails = ("/".join(parts[i:]) for i in range(len(parts)))
    return [form for tail in tails for form in (tail, os.path.splitext(tail)[0])]


def _categories(
    present: set[int], truth: Truth, class_name: str, category_id: int | None, path: Path
) -> set[int]:
    """The ids under which COCO results hold the class."""
    if category_id is not None:
        wanted, others = {category_id}, set()
    elif truth.category_ids:
        keys = dict(zip(truth.category_ids, map(class_key, truth.classes), strict=True))
        wanted = {id_ for id_, key in keys.items() if key == class_key(class_name)}
        others = {truth.category_ids[label] for label in np.unique(truth.label)}
    else:
        # Labels without ids cannot say which of several categories is meant.
        wanted, others = present if len(present) == len(truth.classes) == 1 else set(), set()
    if present and not present & (wanted | others):
        sought = f"not {min(wanted)}" if wanted else "and the labels number none"
        raise InputError(
            f"{path}: has the category ids {sorted(present)[:10]}, {sought}; "
            f"say with --category-id which is {class_name!r}."
        )
    return wanted


def _from_ours(images: _Images, records: list[_OurRecord], class_name: str) -> Results:
    for record in records:
        if record.version != VERSION:
            raise InputError(
                f"{images.source}: has version {record.version}, and this mmdgcl reads "
                f"{VERSION}; upgrade mmdgcl."
            )
        if record.frame is not None:
            raise InputError(
                f"{images.source}: has frames of the video {record.path!r}; labels belong to "
                "images, so run `mmdgcl detect` on the labelled ones."
            )
    names: set[str] = set()
    for classes in {tuple(record.classes) for record in records}:
        require_class(class_name, classes, images.source, "name the detector's with --class")
        names.update(name for name in classes if class_key(name) == class_key(class_name))
    boxes = [[box for box in record.boxes if box.name in names] for record in records]
    return _from_records(images, [images.by_name(r.path) for r in records], records, boxes)


def _from_records(
    images: _Images,
    index: list[int],
    records: Sequence[_CrowdHumanRecord | _OurRecord],
    boxes: Sequence[Sequence[_CrowdHumanBox | _OurBox]],
) -> Results:
    truth, path = images.truth, images.source
    times = np.bincount(index, minlength=len(truth.ids))
    if times.max() > 1:
        raise InputError(
            f"{path}: has {times.max()} records for image {truth.names[int(times.argmax())]!r}; "
            "keep one."
        )
    sizes_hw = np.zeros_like(truth.sizes_hw)
    sizes_hw[index] = [(record.height, record.width) for record in records]
    differ = ((sizes_hw != truth.sizes_hw) & (sizes_hw > 0) & (truth.sizes_hw > 0)).any(axis=1)
    if differ.any():
        i = int(differ.argmax())
        found, labelled = ("{1}x{0}".format(*sizes[i]) for sizes in (sizes_hw, truth.sizes_hw))
        raise InputError(
            f"{path}: image {truth.names[i]!r} is {found} here and {labelled} in the labels; "
            "detect on the images as they were labelled."
        )
    image = np.array(index)[owners(map(len, boxes))]
    detections = _detections(images, image, [box for group in boxes for box in group])
    return Results(detections, np.maximum(sizes_hw, truth.sizes_hw), int((times == 0).sum()))


def _detections(
    images: _Images, image: np.ndarray, boxes: Sequence[_CocoResult | _CrowdHumanBox | _OurBox]
) -> Detections:
    xywh = box_array([box.bbox for box in boxes])
    check_boxes(xywh, images.source, lambda row: images.truth.names[image[row]])
    score = np.array([box.score for box in boxes], np.float64)
    if not np.isfinite(score).all():
        raise InputError(f"{images.source}: a score is not finite; mend or remove that detection.")
    return Detections(image, xywh, score)
