"""YOLO text: a file for each image, with a line for each box, polygon or pose, in fractions."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from mmdgcl.errors import InputError
from mmdgcl.io.class_names import PERSON
from mmdgcl.io.labels.document import Document, Format
from mmdgcl.io.labels.marks import ImageLabels, Mark, mean_point, shape_marks
from mmdgcl.io.typed_json import read_text

# Where LabelImg, Label Studio, Darknet, CVAT, Roboflow and makesense keep the classes' names.
NAME_FILES = (
    *("classes.txt", "obj.names", "_darknet.labels", "labels.txt", "names.txt"),
    *("class_names.txt", "predefined_classes.txt"),
)
_LEVELS_UP = 5
_MAX_CLASSES = 100_000
# A full-body box may cross the border; pixels are far beyond.
_MAX_FRACTION = 3.0
_NUMBER = r"[-+]?[0-9.,]+(e[-+]?[0-9]+)?"
_FRACTION = r"[-+]?([012]?[.,][0-9]+|[01]|[0-9.]+e(-[0-9]+|\+0+))"
_FIRST_LINE = re.compile(
    rf"[^\s,;.]+(\s+{_NUMBER}){{4}}|[0-9]+(\.0*(e\+0+)?)?([\s,;]+{_FRACTION}){{4}}([\s,;].*)?", re.I
)


class _DataYaml(msgspec.Struct):
    names: list[str | int] | dict[int, str | int]
    kpt_shape: tuple[int, int] | None = None


class _Names(NamedTuple):
    classes: Sequence[str]
    keypoint_values: int | None = None  # 2 or 3 in a set of poses


def _read(file: Document) -> list[ImageLabels]:
    folder = file.path.parent
    if (folder, "yolo") not in file.cache:
        given = file.meaning.class_names
        file.cache[folder, "yolo"] = _Names(given) if given else _find_names(folder)
    names = file.cache[folder, "yolo"]
    labels = ImageLabels(file.path, units="fractions", classes=names.classes)
    for number, line in enumerate(file.text.split("\n"), 1):
        if not (fields := re.findall(r"[^\s,;]+", line.partition("#")[0])):
            continue
        try:
            label, *values = map(float, fields)
        except ValueError:
            label, values = -1.0, []
        where = f"{file.path}, line {number}"
        if len(values) == 5 and 0 <= values[4] <= 1:
            raise InputError(
                f"{where}: ends in a confidence, so it is a detector's result; to use such boxes "
                "as labels, save them without (save_conf=False)."
            )
        sound = label.is_integer() and 0 <= label < _MAX_CLASSES
        if sound and label >= len(names.classes):
            raise InputError(
                f"{where}: class {label:g} has no name; list the names in order, one a line, in "
                f"{folder / NAME_FILES[0]}."
            )
        mark = _mark(names.classes[int(label)], values, names.keypoint_values) if sound else None
        if mark is None:
            raise InputError(
                f"{where}: cannot read {line.strip()[:80]!r}; expected YOLO's class number, then "
                "centre x, centre y, width and height as fractions of the image. If it is another "
                "table, add a first line that names its columns, such as class x y width height."
            )
        labels.marks.append(mark)
    return [labels]


def _mark(name: str, values: list[float], step: int | None) -> Mark | None:
    if len(values) < 4 or not all(abs(value) <= _MAX_FRACTION for value in values):
        return None
    rest = values[4:]
    if step is None and rest and len(rest) % 3 == 0 and set(rest[2::3]) <= {0, 1, 2}:
        step = 3 if len(rest) % 2 or 2 in rest[2::3] else None
    if rest and step is None:
        points = list(zip(values[::2], values[1::2], strict=False))
        return None if len(values) % 2 else shape_marks(name, "polygon", points)[0]
    x, y, width, height = values[:4]
    step = step or 2
    if min(width, height) < 0 or len(rest) % step:
        return None
    keypoints = [rest[i : i + step] for i in range(0, len(rest), step)]
    # One keypoint is the head; of COCO's 17, the first five are.
    of_head = keypoints[:5] if len(keypoints) in (1, 17) else []
    head = mean_point([(k[0], k[1]) for k in of_head if k[-1] > 0])
    return Mark(name, (x - width / 2, y - height / 2, width, height), head)


def _find_names(labels: Path) -> _Names:
    """The names in the nearest file that has any. Without one, class 0 is people."""
    for folder in (labels, *labels.absolute().parents[:_LEVELS_UP]):
        # Ultralytics' file may have any name; it is the one with `names` at its top level.
        sets = {p: _from_yaml(p) for p in sorted(folder.glob("[!.]*.y*ml")) if _has_names(p)}
        steps = next((names.keypoint_values for names in sets.values()), None)
        for path in (*(folder / name for name in NAME_FILES), *sorted(folder.glob("[!.]*.names"))):
            # labels.txt may be the labels of labels.jpg.
            if path.is_file() and not _FIRST_LINE.match(text := read_text(path).strip()) and text:
                return _Names([line.strip() for line in text.split("\n") if line.strip()], steps)
        if len({tuple(names.classes) for names in sets.values()}) > 1:
            raise InputError(
                f"{' and '.join(map(str, sets))} name different classes; list the right ones in "
                f"{labels / NAME_FILES[0]}."
            )
        if sets:
            return next(iter(sets.values()))
    return _Names([PERSON])


def _has_names(path: Path) -> bool:
    return path.is_file() and bool(re.search(rb"(?m)^\S{0,3}names\W? *:", path.read_bytes()))


def _from_yaml(path: Path) -> _Names:
    try:
        file = msgspec.yaml.decode(read_text(path), type=_DataYaml, strict=False)
    except msgspec.DecodeError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: {cause}; expected the classes under `names`.") from None
    names = file.names if isinstance(file.names, dict) else dict(enumerate(file.names))
    count = min(max(names, default=-1) + 1, _MAX_CLASSES)
    steps = file.kpt_shape[1] if file.kpt_shape else None
    return _Names([str(names.get(i, i)) for i in range(count)], steps)


def _recognises(file: Document) -> bool:
    if file.path.suffix.lower() in (".csv", ".tsv") or not file.lines:
        return False
    line = file.lines[0].partition("#")[0].strip()
    # A title of a word and four numbers may stand above a table's header.
    return bool(_FIRST_LINE.fullmatch(line)) and not re.search(r"(?i)\by\b", " ".join(file.lines))


FORMAT = Format("YOLO text", _recognises, _read)
