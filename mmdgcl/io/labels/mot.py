"""MOTChallenge's `gt.txt`: frame, track, x, y, width, height, flag, class and visibility."""

import re
from pathlib import Path

from mmdgcl.errors import InputError
from mmdgcl.io.class_names import PERSON
from mmdgcl.io.folders import natural_order
from mmdgcl.io.labels.document import Document, Format, NotLabelsError
from mmdgcl.io.labels.marks import ImageLabels, Mark, stated_size
from mmdgcl.io.labels.matching import is_image_name
from mmdgcl.io.typed_json import read_text

MAX_FRAMES = 1_000_000
_FIELD = re.compile(r'[^\s,;"]+')
# MOT16's other classes: people on vehicles, static people, distractors, reflections and crowds.
_IGNORED = (2, 7, 8, 12, 13)
_THINGS = {3: "car", 4: "bicycle", 5: "motorbike", 6: "vehicle", 9: "occluder", 10: "occluder"}


def _row(line: str) -> list[float] | None:
    try:
        row = list(map(float, _FIELD.findall(line)))
    except ValueError:
        return None
    sound = 6 <= len(row) <= 10 and row[0].is_integer() and row[1].is_integer()
    return row if sound and 0 <= row[0] <= MAX_FRAMES else None


def _read(file: Document) -> list[ImageLabels]:
    rows: list[list[float]] = []
    for number, line in enumerate(file.text.split("\n"), 1):
        if not _FIELD.search(line) or line.lstrip().startswith("#"):
            continue
        if (row := _row(line)) is None or (rows and len(row) != len(rows[0])):
            raise InputError(
                f"{file.path}, line {number}: cannot read {line.strip()[:80]!r}; expected MOT's "
                f"frame (up to {MAX_FRAMES:,}), track, x, y, width and height, as on line 1."
            )
        rows.append(row)
    if len(rows[0]) > 6 and all(r[1] == -1 for r in rows) and any(r[6] % 1 for r in rows):
        raise NotLabelsError(f"{file.path}: holds a detector's results for MOT, not labels.")

    folder = file.path.parent
    sequence = folder.absolute().parent if folder.absolute().name == "gt" else folder
    info = _sequence_info(sequence / "seqinfo.ini")
    size_hw = stated_size(info.get("imheight"), info.get("imwidth"))
    numbers = [int(row[0]) for row in rows]
    first, last = min(*numbers, 1), max(*numbers, min(info.get("seqlength", 0), MAX_FRAMES))
    names = _frame_names(sequence / "img1", first)
    frames = {
        n: ImageLabels(file.path, names.get(n, f"{n:06}.jpg"), size_hw, id=n)
        for n in range(first, max([last, *names]) + 1)
    }
    listing = folder / "labels.txt"  # CVAT's own classes
    own = read_text(listing).split("\n") if listing.is_file() and listing != file.path else []
    classes = dict(enumerate(filter(None, map(str.strip, own)), 1))
    for frame, _, x, y, width, height, *rest in rows:
        # MOT15's last three columns are a position in the world.
        kind = int(rest[1]) if len(rest) in (2, 3) else 1
        usual = PERSON if kind in (-1, 0, 1, *_IGNORED) else _THINGS.get(kind, "occluder")
        mark = Mark(classes.get(kind, usual), (x, y, width, height))
        mark.ignore = rest[:1] == [0] or (kind in _IGNORED and not classes)
        mark.visibility = rest[2] if len(rest) == 3 and rest[2] >= 0 else 1.0
        frames[int(frame)].marks.append(mark)
    return list(frames.values())


def _sequence_info(path: Path) -> dict[str, int]:
    text = read_text(path).lower() if path.is_file() else ""
    return {key: int(n) for key, n in re.findall(r"(?m)^(\w+) *= *([0-9]{1,9}) *$", text)}


def _frame_names(folder: Path, first: int) -> dict[int, str]:
    """The frames' files: by their numbers if they have MOT's, and else in order."""
    paths = sorted((p for p in folder.glob("[!.]*") if is_image_name(p.name)), key=natural_order)
    if all(re.fullmatch("[0-9]{1,6}", p.stem) and int(p.stem) >= first for p in paths):
        return {int(path.stem): path.name for path in paths}
    return {number: path.name for number, path in enumerate(paths, first)}


def _recognises(file: Document) -> bool:
    rows = [_row(line) for line in file.lines if _FIELD.search(line)]
    if not rows or rows[0] is None:
        return False
    # JHU-Crowd++'s six columns and VisDrone's eight start with x and y, and have flags here.
    sized = any(row and min(row[4:6]) > 3 for row in rows)
    return sized and (len(rows[0]) > 6 or file.path.stem == "gt")


FORMAT = Format("MOT text", _recognises, _read)
