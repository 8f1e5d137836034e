"""Boxes in YOLO text: a file for each image, with a line `class cx cy w h` for each box."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec
import numpy as np

from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.io.boxes import Truth, checked, owners
from mmdgcl.io.class_names import PERSON
from mmdgcl.io.folders import list_files
from mmdgcl.io.media.images import IMAGE_SUFFIXES, image_size
from mmdgcl.io.typed_json import read_text

# Where labelImg, Label Studio, Darknet and CVAT keep the names of the classes.
_NAME_FILES = ("classes.txt", "obj.names", "classes.names")
_MAX_CLASSES = 100_000
# Fractions of the image's size. A full-body box may cross the border; pixels are far beyond.
_MAX_FRACTION = 3.0


class _DataYaml(msgspec.Struct):
    names: list[str] | dict[int, str]


def twin_folder(folder: Path, old: str, new: str) -> Path:
    """`a/labels/val` for `a/images/val` and the reverse, or `folder` if there is no such twin."""
    parts = list(folder.absolute().parts)
    for i in reversed(range(len(parts))):
        if parts[i] == old and (twin := Path(*parts[:i], new, *parts[i + 1 :])).is_dir():
            return twin
    return folder


def read_yolo(
    labels: Path,
    images: Path | None = None,
    class_names: Sequence[str] | None = None,
    unlabelled_is_empty: bool = False,
) -> Truth:
    """Read a folder of labels. The images' headers give the sizes that the boxes are scaled by."""
    images = images or twin_folder(labels, "labels", "images")
    pairs = _pair(labels, images, unlabelled_is_empty)
    tables = [_read_rows(label) if label else np.empty((0, 5)) for _, label in pairs]
    rows = np.concatenate(tables)
    image = owners(map(len, tables))
    label = rows[:, 0].astype(np.intp)
    classes = class_names or _find_class_names(labels) or (PERSON,)
    if (unnamed := label >= len(classes)).any():
        row = unnamed.argmax()
        raise InputError(
            f"{pairs[image[row]][1]}: class {label[row]} has no name; list the names in order, "
            f"one a line, in {labels / _NAME_FILES[0]}."
        )
    sizes_hw = np.array([image_size(path) for path, _ in pairs], np.intp)
    scale = sizes_hw[image, ::-1]
    xywh = np.concatenate([(rows[:, 1:3] - rows[:, 3:] / 2) * scale, rows[:, 3:] * scale], axis=1)
    # Six decimals of a fraction leave a 50-pixel person 49.9997 tall, and out of `reasonable`.
    xywh = xywh.round(2)
    names = [path.relative_to(images) for path, _ in pairs]
    truth = Truth(
        ids=[name.with_suffix("").as_posix() for name in names],
        names=[name.as_posix() for name in names],
        sizes_hw=sizes_hw,
        image=image,
        xywh=xywh,
        ignore=np.zeros(len(rows), bool),
        height=xywh[:, 3],
        visibility=np.ones(len(rows)),
        label=label,
        classes=classes,
    )
    return checked(truth, images)


def _files(folder: Path, suffixes: Collection[str]) -> list[tuple[Path, Path]]:
    """Each file, with its path below `folder` less the suffix."""

    def stop(error: InputError) -> None:
        raise error

    paths = list_files(folder, suffixes, on_error=stop)
    return [(path, path.relative_to(folder).with_suffix("")) for path in paths]


def _pair(labels: Path, images: Path, unlabelled_is_empty: bool) -> list[tuple[Path, Path | None]]:
    pictures = _files(images, IMAGE_SUFFIXES)
    if not pictures:
        raise MissingDataError(
            f"{images}: no images here. YOLO labels need theirs, beside them or in a twin folder "
            "`images`; or name the folder of images."
        )
    texts = {stem: path for path, stem in _files(labels, [".txt"]) if path.name not in _NAME_FILES}
    if strays := sorted(texts.keys() - {stem for _, stem in pictures}):
        raise InputError(
            f"{texts[strays[0]]}: has no image in {images} ({len(strays)} such files); "
            "add the image or remove the labels."
        )
    bare = [path for path, stem in pictures if stem not in texts]
    if bare and not (unlabelled_is_empty and texts):
        raise InputError(
            f"{bare[0]}: has no label file in {labels} ({len(bare)} such images); add an empty "
            "file for an empty scene, or set `unlabelled_is_empty` (--unlabelled-is-empty)."
        )
    return [(path, texts.get(stem)) for path, stem in pictures]


def _read_rows(path: Path) -> np.ndarray:
    rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not (fields := re.findall(r"[^\s,;]+", line.partition("#")[0])):
            continue
        try:
            label, *box = map(float, fields)
        except ValueError:
            label, box = -1.0, []
        if not (
            len(box) == 4
            and label.is_integer()
            and 0 <= label < _MAX_CLASSES
            and all(abs(value) <= _MAX_FRACTION for value in box)
            and min(box[2:]) >= 0
        ):
            raise InputError(
                f"{path}, line {number}: cannot read {line.strip()[:80]!r}; expected a class "
                "number, then centre x, centre y, width and height as fractions of the image."
            )
        rows.append([label, *box])
    return np.array(rows).reshape(-1, 5)


def _find_class_names(labels: Path) -> list[str] | None:
    """The names in the nearest file that has any, from the labels' folder up to the set's."""
    for folder in (labels, *labels.absolute().parents[:2]):
        for path in (folder / name for name in _NAME_FILES):
            if path.is_file():
                return [line.strip() for line in read_text(path).split("\n") if line.strip()]
        # Ultralytics' file may have any name; it is the one with `names` at its top level.
        texts = {path: read_text(path) for path in sorted(folder.glob("[!.]*.y*ml"))}
        lists = {p: _yaml_names(p, t) for p, t in texts.items() if re.search(r"(?m)^names *:", t)}
        if len({tuple(names) for names in lists.values()}) > 1:
            raise InputError(
                f"{' and '.join(map(str, lists))} name different classes; list the right ones in "
                f"{labels / _NAME_FILES[0]}."
            )
        if lists:
            return next(iter(lists.values()))
    return None


def _yaml_names(path: Path, text: str) -> list[str]:
    try:
        names = msgspec.yaml.decode(text, type=_DataYaml, strict=False).names
    except msgspec.DecodeError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: {cause}; expected the classes under `names`.") from None
    if isinstance(names, list):
        return names
    return [names.get(i, str(i)) for i in range(min(max(names, default=-1) + 1, _MAX_CLASSES))]
